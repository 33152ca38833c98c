"""The Kerberos ticket as a Credential."""

from __future__ import annotations

from ..errors import CondorError
from ..settings import CondorSettings
from . import tickets
from .protocol import CredentialStatus, Exported
from .ticket import exported, status_of


class Kerberos:
    def __init__(self, settings: CondorSettings) -> None:
        self._settings = settings

    def status(self) -> CredentialStatus:
        try:
            return status_of(tickets.ticket(self._settings))
        except CondorError as error:
            return CredentialStatus("kerberos", "unreadable", error.message, hint=error.hint)

    def keep_fresh(self) -> CredentialStatus:
        return status_of(tickets.keep_fresh(self._settings))

    def export(self) -> Exported:
        return exported(*tickets.for_jobs(self._settings))
