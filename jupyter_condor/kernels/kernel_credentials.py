"""The credentials with which a new kernel starts."""

from __future__ import annotations

from pathlib import Path

from ..credentials.kinds import credentials
from ..schedd.connection import Schedd
from ..submit import credential_choice, credential_warnings
from ..submitfile.keys import in_submit_language
from .profiles import Profile


class KernelCredentials:
    """They go through the kernel's own connection. Raises NotAuthenticated if one is missing."""

    def __init__(self, schedd: Schedd, profile: Profile, cwd: Path) -> None:
        site, ticket = schedd.site, credential_choice.keys_for(None, profile.forward_ticket)
        keys = in_submit_language(site.submit_defaults | profile.submit | ticket)
        choice = credential_choice.choose(schedd, [keys], cwd)
        exported = {kind: credentials(site.settings)[kind].export() for kind in choice.copied}
        self.other_owners = {kind: each.owner for kind, each in exported.items()}
        self.principal = self.other_owners.pop("kerberos", None)
        # The job names the proxy too, because sites admit and match jobs by it.
        self.job_keys = credential_choice.keys_of(
            {"kerberos": choice.ticket_by_credd, "token": False}
        )
        found = credential_warnings.before_time(site, choice, profile.time or 0)
        self.warnings = list(map(" ".join, found))
