"""Why ssh ended before our agent ran on the access point, from what it printed."""

from __future__ import annotations

import re

from ..errors import CondorError, Disconnected, LoginFailed

CHANGED_KEY = re.compile("REMOTE HOST IDENTIFICATION HAS CHANGED|REVOKED HOST KEY")
_OLD_KEY = re.compile("Offending .*key in (.*)")
_REFUSED = re.compile(
    r"Permission denied \(|Too many authentication failures|Authentication failed"
)
# These come before the server has seen a user's name, so they count as no failed login.
_NO_NETWORK = re.compile(
    "Could not resolve hostname|connect to host .* port|kex_exchange_identification|"
    "during banner exchange|open failed: connect failed"
)
_FULL = re.compile("Disk quota exceeded|No space left on device")
_OF_OUR_OWN = re.compile(r"Warning: Permanently added|@@@|^\s*$")


def explain(host: str, said: str, logged_in: bool) -> CondorError:
    """Only Disconnected means that another try can do no harm."""
    lines = [line.strip() for line in said.splitlines() if not _OF_OUR_OWN.search(line)]
    last = " ".join(lines[-3:])[-400:]
    quoted = f" It said: {last}" if last else ""
    if CHANGED_KEY.search(said):
        where = "".join(f" The old key is at {at}." for at in _OLD_KEY.findall(said)[:1])
        return LoginFailed(
            f"The host key of {host} has changed, so you were not logged in. Either the site has "
            f"replaced it, or another machine is posing as that host.{where}",
            "Compare the new key with the one that the site publishes. If they agree, remove the "
            "old one with `ssh-keygen -R HOST`, and connect again.",
        )
    if logged_in and (full := _FULL.search(said)):
        return CondorError(
            f"Our programs cannot be stored on {host}: {full[0]}.",
            "Free some space there, or name a folder on another disk in the setting `ssh_folder`. "
            "Then connect again.",
        )
    if logged_in:
        return CondorError(
            f"You were logged in to {host}, but our agent did not start there.{quoted}",
            f"Check that `ssh {host} sh -c true` ends by itself, and then connect again.",
        )
    if "Host key verification failed" in said:
        return LoginFailed(
            f"The host key of {host} is not known, and was not accepted.",
            "Connect again, and accept the key if it is the one that the site publishes.",
        )
    if _REFUSED.search(said):
        return LoginFailed(
            f"{host} refused the login.{quoted}",
            f"Check that `ssh {host}` works. The login is not repeated by itself, because that "
            "could lock your account.",
        )
    if _NO_NETWORK.search(said):
        return Disconnected(
            f"{host} cannot be reached.{quoted}",
            "Check the host's name, your network and any VPN that the site needs.",
        )
    return LoginFailed(
        f"ssh ended before it had started our agent on {host}.{quoted}",
        f"Check that `ssh {host} sh -c true` works. A start-up file of your shell there must "
        "neither wait for input nor start another shell, unless it has a terminal.",
    )
