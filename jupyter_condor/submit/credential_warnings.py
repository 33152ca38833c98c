"""What a user should know about credentials before the jobs are queued."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..credentials.kinds import credentials
from ..credentials.protocol import NOUNS, Credential
from ..credentials.proxies import Proxy
from ..credentials.tokens import Token
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..schedd.site import Site
from ..sites import time_limits
from ..submitfile import rewriting
from ..submitfile.description import Description
from ..submitfile.findings import Finding
from ..submitfile.rewriting import Keys
from ..tracking.pool_connection import PoolConnection
from ..units import format_duration
from . import credential_choice, forwarding
from .credential_choice import Choice

Advice = tuple[str, str]  # A message and its hint.
_NO_WAY = {
    "kerberos": "They must start before this one expires, and then renew it themselves, up to its "
    "limit.",
    "token": "They must end before this one expires. For longer jobs, ask your site for "
    "use_oauth_services, or log in to that machine with `jupyter-condor connect`.",
}


def findings(
    pool: PoolConnection, description: Description, cwd: Path, schedd: str | None
) -> list[Finding]:
    """For a check or a dry run, which queue no test job and so go by what is known."""
    in_force = rewriting.keys_at_queues(description, cwd, pool.site.submit_defaults)
    if not any(credential_choice.wanted(pool.site, k) or "x509userproxy" in k for k in in_force):
        return []
    chosen = pool.submit_watcher(schedd).schedd
    choice = credential_choice.choose(chosen, in_force, cwd)
    folder = forwarding.folder_for_copies(chosen)
    found = list(of_submit(chosen, choice, in_force, AccessPointView(chosen).may_see(folder)))
    for kind in choice.copied:
        status = credentials(pool.settings)[kind].status()
        if not (status.valid or (kind == "token" and Token(pool.settings).can_renew)):
            found.append((f"The jobs need your {status.name}. {status.summary}", status.hint))
    return [Finding(False, description.label, 0, *each) for each in found]


def of_submit(
    schedd: Schedd, choice: Choice, in_force: list[Keys], is_read: bool
) -> Iterator[Advice]:
    site = schedd.site
    for kind in () if is_read else choice.fetched:
        noun = NOUNS[kind]
        message = f"{schedd.name} is on another machine, so no later {noun} can reach these jobs."
        yield message, _NO_WAY[kind]
    in_place = any(k.get("should_transfer_files", "").upper() == "NO" for k in in_force)
    if in_place and (choice.own_proxies or choice.proxy_of_access_point):
        yield (
            "HTCondor does not refresh the proxy of a job that has should_transfer_files = NO.",
            "For a job that outlasts its proxy, set that key to YES.",
        )
    if not is_read:  # Those have their warning already.
        choice = replace(choice, copied=[k for k in choice.copied if k not in choice.fetched])
    yield from before_time(site, choice, max(_time_of(site, keys) for keys in in_force))


def before_time(site: Site, choice: Choice, seconds: int) -> Iterator[Advice]:
    """For each proxy or token that would expire in a job of that length, unless the user acts."""
    sent: list[Credential] = [Proxy(each) for each in choice.own_proxies]
    if "x509" in choice.copied:
        sent.append(Proxy())
    if "token" in choice.copied and (site.ssh or not Token(site.settings).can_renew):
        sent.append(Token(site.settings))
    when = " while this machine is connected" if site.ssh else ""
    for status in (each.status() for each in sent if seconds):
        if status.time_left and status.time_left < seconds:
            yield (
                f"Your {status.name} expires in {format_duration(status.time_left)}, but a job "
                f"may run for {format_duration(seconds)}.",
                f"Get a new one before then. It reaches running jobs{when}.",
            )


def _time_of(site: Site, keys: Keys) -> int:
    own = keys.get(time_limits.OWN_KEY, "")
    return time_limits.asked(site.profile, keys) or (int(own[:12]) if own.isdecimal() else 0)
