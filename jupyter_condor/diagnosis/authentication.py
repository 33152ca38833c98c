"""Why authentication failed, method by method, and what would work."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..errors import NotAuthenticated

_GET_A_TOKEN = (
    "A token (IDTOKENS) works from any host: on {host}, run condor_token_fetch, and save what it "
    "prints in a file under ~/.condor/tokens.d here."
)
_ASK_FOR_TOKENS = " If it takes no tokens, ask its admin to add IDTOKENS to its methods."


@dataclass(frozen=True)
class Peer:
    """What we know of a daemon without its help."""

    host: str = "the daemon's own host"
    remote: bool = False
    version: str = ""


def explain(daemon: str, peer: Peer, said: str) -> NotAuthenticated:
    """`said` has HTCondor's error, and its security log where that could be had."""
    tried = list(dict.fromkeys(reversed(re.findall(r"Failed to authenticate using (\w+)", said))))
    token_hint = _GET_A_TOKEN.format(host=peer.host)
    if not tried:
        return NotAuthenticated(
            f"Could not authenticate to {daemon}: it accepts none of the methods that can be used "
            "from here. A method that needs a token counts only when there is one.",
            token_hint + _ASK_FOR_TOKENS,
        )
    findings = [_finding(method, peer, said) for method in tried]
    causes = " ".join(f"{m} failed because {c}." for m, (c, _) in zip(tried, findings, strict=True))
    cures = [cure for _, cure in findings if cure]
    token_hint += "" if "IDTOKENS" in tried else _ASK_FOR_TOKENS
    return NotAuthenticated(
        f"Could not authenticate to {daemon}. Tried: {', '.join(tried)}. {causes}",
        " ".join([*cures, token_hint]),
    )


def _finding(method: str, peer: Peer, said: str) -> tuple[str, str]:
    """A cause, and a cure that is special to it."""
    if method == "FS":
        return _file_system(peer, said)
    if method == "KERBEROS":
        return _kerberos(said)
    if method in ("IDTOKENS", "TOKEN"):
        if re.search("No token found|Failed to fetch a login name", said):
            return "there is no token for this pool here", ""
        return "the token was refused: it has expired, was revoked or is another pool's", ""
    return {
        "SCITOKENS": ("there is no valid bearer token here", "Get one, as with htgettoken."),
        "SSL": ("one side does not trust the other's certificate", ""),
        "FS_REMOTE": ("the daemon does not share FS_REMOTE_DIR with this host", ""),
        "MUNGE": ("munged does not run here with the pool's key", ""),
        "PASSWORD": ("it is for daemons, which hold the pool's password", ""),
    }.get(method, ("the daemon refused it", ""))


def _file_system(peer: Peer, said: str) -> tuple[str, str]:
    how = "it proves who you are by a file in the daemon's own /tmp"
    if peer.remote:
        return f"{how}, so it cannot work from another host, and the daemon is on {peer.host}", ""
    if "doesn't match server's network address" in said:
        version = f" ({peer.version})" if peer.version else ""
        return (
            f"this client has a newer, stricter FS than the daemon{version}",
            "The setting allow_old_fs_authentication accepts the older one, by turning off a "
            "security check.",
        )
    return f"{how}, which this process does not see, as from another host or a container", ""


def _kerberos(said: str) -> tuple[str, str]:
    if "Ticket expired" in said:
        return "your Kerberos ticket has expired", "Get a new ticket with kinit."
    if "No credentials cache found" in said:
        return "you have no Kerberos ticket", "Get a ticket with kinit."
    if "init_daemon" in said:
        return "for root, HTCondor uses the host's keytab and not a ticket", "Run as yourself."
    words = re.findall(r"(?:KERBEROS|AUTH_ERROR): (.+)", said)
    return f"Kerberos said: {words[-1]}" if words else "no ticket was accepted", "Check klist."
