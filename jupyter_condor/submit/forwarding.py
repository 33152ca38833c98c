"""Giving batch jobs the user's Kerberos ticket."""

from __future__ import annotations

import contextlib
import re
import shlex
import time
from pathlib import Path
from typing import Any

from ..bindings.client import CallFailed
from ..credentials import copies, tickets
from ..credentials.copies import TicketCopy
from ..credentials.ticket import Ticket
from ..diagnosis.failures import one_line
from ..errors import BadConfig, CondorError
from ..model import Status
from ..paths import shipped, state_folder, state_root, write_private
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..schedd.rows import TAG
from ..schedd.site import Site
from ..settings import CondorSettings
from ..submitfile import quoting
from ..submitfile.rewriting import Keys
from ..tracking.pool_connection import PoolConnection
from ..units import format_duration
from . import sign_in, wrapper

_WRAPPER = "jupyter-condor-with-ticket"
_ENDED = (Status.REMOVED.number, Status.COMPLETED.number)


def has_producer(site: Site) -> bool:
    """Then HTCondor itself sends each job a credential, and no cache of ours may go."""
    return bool(site.params["SEC_CREDENTIAL_PRODUCER"])


def is_wanted(settings: CondorSettings, asked: bool | None) -> bool:
    return settings.forward_ticket if asked is None else asked


def folders_to_read(site: Site, asked: bool | None) -> list[Path]:
    """The folder of ours from which the schedd would read the jobs' ticket, if there is one."""
    return [state_folder()] if is_wanted(site.settings, asked) and not has_producer(site) else []


def reads_our_copies(schedd: Schedd) -> bool:
    """Only then can a running job fetch a renewed ticket."""
    return not schedd.site.ssh and bool(AccessPointView(schedd).sees(state_root()))


def trust_clause(schedd: Schedd) -> str:
    """A requirement for nodes of trusted domains. A glidein or another pool has another domain."""
    site = schedd.site
    own = site.params["UID_DOMAIN"] if schedd.runs_beside_tools else schedd.domain()
    tests = []
    for domain in site.settings.trusted_domains or [own]:
        if not re.fullmatch(r"(\*\.)?[\w.-]+", domain, re.ASCII):
            raise BadConfig(
                f"{domain!r} is not a domain to which a ticket can be restricted.",
                "Set `trusted_domains` to names such as example.org or *.example.org.",
            )
        ending = f'substr(TARGET.UidDomain, -{len(domain) - 1}) == "{domain[1:]}"'
        tests.append(ending if domain[0] == "*" else f'TARGET.UidDomain == "{domain}"')
    return f"({' || '.join(tests)})"


def obstacle(in_force: list[Keys]) -> str | None:
    forced = {"+requirements", "my.requirements"} & {key for keys in in_force for key in keys}
    own = f"it sets {min(forced)} instead of `requirements`" if forced else None
    return wrapper.obstacle(in_force) or own


def make_copy(schedd: Schedd, tag: str) -> TicketCopy:
    settings = schedd.site.settings
    withdrawn_at = copies.withdrawn_at()
    ticket, content = tickets.for_jobs(settings)
    is_read = reads_our_copies(schedd)
    copy = TicketCopy.create(schedd.file_name, tag, ticket, content, remote=not is_read)
    if copies.withdrawn_at() != withdrawn_at:  # A `forget` ran before this copy existed.
        write_private(copy.file, b"")
    values = {
        "jc_source": copy.file if is_read else "",
        "jc_period": max(round(settings.ticket_interval), 1),
        "jc_renew_every": renewal_period(ticket),
        "jc_timeout": min(renewal_period(ticket) // 2 + 1, 20),
        "jc_hook": shlex.join(settings.after_ticket_command),
    }
    header = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    script = shipped("ticket/with-ticket.sh").read_text().replace("# @SETTINGS@\n", header)
    write_private(copy.folder / _WRAPPER, script + wrapper.script(), 0o700)
    return copy


def renewal_period(ticket: Ticket) -> int:
    return max(ticket.lifetime // 3, 1)


def wrapper_keys(keys: Keys, copy: TicketCopy, schedd: Schedd, spooled: bool) -> dict[str, Any]:
    transfer = keys.get("should_transfer_files", "IF_NEEDED").upper()
    # Where HTCondor would have run the job in its own folder, the wrapper goes back there.
    in_place = wrapper.may_run_in_place(keys, spooled) and "transfer_output_files" not in keys
    domain = schedd.site.params["FILESYSTEM_DOMAIN"] if in_place else ""
    # HTCondor 23 cannot spool a path with a space. The wrapper then fetches its first ticket too.
    by_chirp = spooled and reads_our_copies(schedd) and " " in str(copy.file)
    inputs = [] if by_chirp else [quoting.literal(str(copy.file))]
    shared = {"requirements": f'($(requirements)) && TARGET.FileSystemDomain == "{domain}"'}
    return (shared if in_place and transfer == "NO" else {}) | {
        **wrapper.command_keys(keys, copy.folder / _WRAPPER, inputs),
        "MY.JupyterCondorSharedIn": f'"{domain}"',
        "should_transfer_files": "YES",
        "want_io_proxy": True,
        "encrypt_input_files": f"$(encrypt_input_files), {copy.file.name}",
    }


def credd_keys(keys: Keys, schedd: Schedd) -> dict[str, Any]:
    """HTCondor would bring a credential that it has refreshed back as output."""
    listed = keys.get("transfer_output_remaps", "").strip('"')
    shared = keys.get("should_transfer_files", "").upper() == "NO"
    if shared or "transfer_output_files" in keys:
        return {}
    remaps = filter(None, (listed.rstrip("; "), f"{schedd.user()}.cc=/dev/null"))
    return {"transfer_output_remaps": f'"{";".join(remaps)}"'}


def forward(pool: PoolConnection) -> str:
    """Pass the present ticket on to jobs that are queued or running. Says what was done."""
    site = pool.site
    if not has_producer(site):
        tickets.for_jobs(site.settings)
        tickets.keep_fresh(site.settings)
        copies.announce_change()
        wait = format_duration(site.settings.ticket_interval)
        return f"Kernels that were given a ticket get this one now. Jobs get it within {wait}."
    require_ticket(site)
    schedds = (each.schedd for each in pool.watchers() if pool.registry.is_users(each))
    credds = {tuple(sign_in.credd_for(schedd).items()) for schedd in schedds}
    try:
        for credd in credds or [()]:
            env = site.env | dict(credd)
            site.bindings.call("issue_credentials", site.settings.submit_timeout, env=env)
    except CallFailed as failed:
        raise CondorError(
            f"The site's credd did not take the ticket: {one_line(f'{failed.text} {failed.log}')}",
            "Show this message to the pool's admin.",
        ) from failed
    return "The site's credd has the ticket, for jobs that start from now on."


def require_ticket(site: Site) -> None:
    """The site's producer finds out itself over ssh, and without our `kerberos` extra."""
    if not site.ssh and (found := tickets.ticket(site.settings)).state in ("none", "expired"):
        raise found.error()


def delete_unused_copies(schedd: Schedd) -> None:
    """Delete the copies whose last job has ended."""
    limit = time.time() - 2 * schedd.site.settings.submit_timeout

    def settled(copy: TicketCopy) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return copy.queued or copy.folder.stat().st_mtime < limit
        return False

    if not (known := list(filter(settled, copies.stored(schedd.file_name)))):
        return
    tags = ",".join(f'"{each.folder.name}"' for each in known)
    wanted = [TAG, "JobStatus", "ProcId", "JobMaterializeNextProcId"]
    ads = schedd.query(f"member({TAG}, {{{tags}}})", wanted, clusters=True)
    alive = {
        ad.get(TAG)
        for ad in ads
        if (ad.get("JobStatus") not in _ENDED if "ProcId" in ad else wanted[-1] in ad)
    }
    for each in known:
        if each.folder.name not in alive:
            each.delete()
