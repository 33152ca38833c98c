"""Giving the jobs of a submit their credentials."""

from __future__ import annotations

import re
import shlex
import time
from pathlib import Path
from typing import Any

from .. import paths
from ..credentials import copies, tickets
from ..credentials.copies import CopyRecord, CredentialCopy
from ..credentials.kinds import credentials
from ..credentials.protocol import NOUNS, Exported
from ..errors import BadConfig
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..schedd.site import Site
from ..submitfile import quoting
from ..submitfile.rewriting import Keys
from . import reboot, wrapper
from .credential_choice import Choice

_WRAPPER = "jupyter-condor-with-credentials"
_MAX_FETCH_SECONDS = 20


def folder_for_copies(schedd: Schedd) -> Path:
    """The state folder, unless only the home can be seen from the schedd's machine."""
    state, home = paths.state_root(), paths.home_root()
    if state == home or schedd.site.ssh or AccessPointView(schedd).sees(state):
        return paths.state_folder()
    return paths.state_folder() if reboot.needs_ticket(schedd.site, home) else paths.home_folder()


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


def make_copy(
    schedd: Schedd, tag: str, choice: Choice, spooled: bool, is_read: bool
) -> CredentialCopy:
    """`is_read` says whether the schedd sees `folder_for_copies`."""
    site, withdrawn_at = schedd.site, copies.withdrawn_at()
    exported = [credentials(site.settings)[kind].export() for kind in choice.copied]
    in_home = is_read and folder_for_copies(schedd) != paths.state_folder()
    make_folder = paths.home_folder if in_home else paths.state_folder
    copy = CredentialCopy(make_folder(paths.TICKETS, schedd.file_name, tag))
    owners = {each.status.kind: each.owner for each in exported}
    record = CopyRecord(owners, time.time(), False, not is_read, spooled, choice.own_proxies)
    copy.write(record, exported)
    if "kerberos" in owners and copies.withdrawn_at() != withdrawn_at:
        paths.write_private(copy.file("kerberos"), b"")  # A `forget` ran before the copy existed.
    if exported:
        _write_wrapper(site, copy, [e for e in exported if e.status.kind != "x509"], is_read)
    return copy


def _write_wrapper(
    site: Site, copy: CredentialCopy, fetched: list[Exported], is_read: bool
) -> None:
    names = [NOUNS[each.status.kind] for each in fetched]
    renew_every = next(filter(None, (each.renew_every for each in fetched)), 3600)
    values = {
        "jc_names": " ".join(names),
        "jc_source": site.access.path_there(copy.folder) if is_read else "",
        "jc_period": max(round(site.settings.ticket_interval), 1),
        "jc_renew_every": renew_every,
        "jc_timeout": min(renew_every // 2 + 1, _MAX_FETCH_SECONDS),
        "jc_hook": shlex.join(site.settings.after_ticket_command),
    }
    header = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    script = paths.shipped("credentials/with-credentials.sh").read_text()
    script = script.replace("# @SETTINGS@\n", header) + wrapper.script()
    paths.write_private(copy.folder / _WRAPPER, script, 0o700)


def wrapper_keys(keys: Keys, copy: CredentialCopy, schedd: Schedd) -> dict[str, Any]:
    """HTCondor refreshes no file of a job that does without file transfer, so this turns it on."""
    record = copy.record or CopyRecord({}, 0)
    files = [copy.file(kind) for kind in record.owners if kind != "x509"]
    transfer = keys.get("should_transfer_files", "IF_NEEDED").upper()
    # Where HTCondor would have run the job in its own folder, the wrapper goes back there.
    in_place = wrapper.may_run_in_place(keys, record.spooled)
    in_place = in_place and "transfer_output_files" not in keys
    domain = schedd.site.params["FILESYSTEM_DOMAIN"] if in_place else ""
    # HTCondor 23 cannot spool a path with a space. The wrapper then fetches the first ones too.
    by_chirp = record.spooled and not record.remote and " " in str(copy.folder)
    inputs = [] if by_chirp else [quoting.literal(str(each)) for each in files]
    made = wrapper.command_keys(keys, copy.folder / _WRAPPER, inputs)
    made |= {"MY.JupyterCondorSharedIn": f'"{domain}"', "should_transfer_files": "YES"}
    if in_place and transfer == "NO":
        made["requirements"] = f'($(requirements:true)) && TARGET.FileSystemDomain == "{domain}"'
    if files:
        encrypted = ", ".join(["$(encrypt_input_files)", *(each.name for each in files)])
        made |= {"want_io_proxy": True, "encrypt_input_files": encrypted}
    return made


def credd_keys(keys: Keys, schedd: Schedd) -> dict[str, Any]:
    """HTCondor would bring a credential that it has refreshed back as output."""
    listed = keys.get("transfer_output_remaps", "").strip('"')
    shared = keys.get("should_transfer_files", "").upper() == "NO"
    if shared or "transfer_output_files" in keys:
        return {}
    remaps = filter(None, (listed.rstrip("; "), f"{schedd.user()}.cc=/dev/null"))
    return {"transfer_output_remaps": f'"{";".join(remaps)}"'}


def require_ticket(site: Site) -> None:
    """The site's producer finds out itself over ssh, and without our `kerberos` extra."""
    if not site.ssh and (found := tickets.ticket(site.settings)).state in ("none", "expired"):
        raise found.error()
