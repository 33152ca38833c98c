"""Sending the user's Kerberos ticket to a kernel's slot, inside its TLS connection."""

from __future__ import annotations

import threading
import time
from typing import Any

from ..credentials import copies, tickets
from ..errors import CondorError, NoTicket
from ..logs import dropped, tolerate
from ..settings import CondorSettings
from ..submit.forwarding import has_producer, renewal_period
from ..tracking.pool_connection import PoolConnection
from ..waiting import attempts
from . import records, status
from .records import Record
from .relay import Relay


class TicketForwarder:
    """A slot only ever gets tickets of its first principal. `summary` says what it has now."""

    def __init__(self, record: Record, relay: Relay, settings: CondorSettings) -> None:
        self.summary = ""
        self._record = record
        self._relay = relay
        self._settings = settings
        self._sent: bytes | None = None

    def run(self, stop: threading.Event) -> None:
        """Sync once in each `ticket_interval`, and at once after a sign-in or a `forget`."""
        interval, renew_at, seen = self._settings.ticket_interval, 0.0, None
        pause = min(interval, 0.5)
        for _ in attempts(shortest=pause, longest=pause, stop=stop):
            if self._relay.end_reason:
                return
            with tolerate("forward the ticket to a kernel", OSError):
                if seen != (seen := copies.changed_at()):
                    self.sync()
                if time.monotonic() >= renew_at:
                    renew_at = time.monotonic() + interval
                    with tolerate("renew the ticket"):  # The KDC may be back before it expires.
                        tickets.keep_fresh(self._settings)
                    self.sync()

    def sync(self) -> None:
        """Send the ticket if it has changed, or take it back if it was forgotten."""
        principal, withdrawn_at = self._record.fields.principal, copies.withdrawn_at()
        try:
            ticket, content = tickets.for_jobs(self._settings)
        except CondorError as error:
            dropped("get a ticket for a kernel", error)
            cause = "You are not signed in." if error.code == NoTicket.code else error.message
            self._handle_missing_ticket(withdrawn_at, cause)
            return
        if ticket.principal != principal:
            self._handle_missing_ticket(withdrawn_at, f"You are signed in as {ticket.principal}.")
            return
        self.summary = ticket.warning or ticket.summary
        if withdrawn_at > self._last_withdrawal:
            self._record.fields.last_withdrawal = withdrawn_at
            self._record.save_when_possible()
        # The slot renews its ticket by itself only if our next one is late.
        period = renewal_period(ticket)
        self._send(content, period, ticket.time_left - period)

    @property
    def _last_withdrawal(self) -> float:
        """Each `forget` until this time was followed by a new ticket."""
        fields = self._record.fields
        return fields.created if fields.last_withdrawal is None else fields.last_withdrawal

    def _handle_missing_ticket(self, withdrawn_at: float, cause: str) -> None:
        hint = f"Sign in as {self._record.fields.principal} to give the kernel a new ticket."
        if withdrawn_at > self._last_withdrawal:
            self._send(b"", 1, 1)
            self.summary = f"This kernel has no ticket, because you used Forget. {hint}"
        else:
            self.summary = f"This kernel's ticket is no longer refreshed. {cause} {hint}"

    def _send(self, content: bytes, renew_every: int, renew_in: int) -> None:
        if content != self._sent:
            self._sent = content
            message: dict[str, Any] = {"renew_every": renew_every, "renew_in": renew_in}
            self._relay.send_ticket(message | {"content": content.hex()})


def remaining_ticket_notes(pool: PoolConnection) -> list[str]:
    """Sentences that name the kernels and jobs that still have the ticket after a `forget`."""
    notes = [
        f"The kernel of job {record.fields.job} keeps its ticket until its Jupyter server runs "
        f"again. To end it now, run: jupyter-condor kernel stop {record.fields.id[:8]}"
        for record in records.stored()
        if record.fields.principal and not record.expired and status.of(record)["state"] == "away"
    ]
    if remote := {c.folder.parent.name for c in copies.stored() if (r := c.record) and r.remote}:
        notes.append(
            f"Jobs on a schedd on another machine keep their ticket ({', '.join(sorted(remote))}). "
            "To take it from them, remove those jobs with `jupyter-condor remove`."
        )
    with tolerate("find out whether the site has a credential producer"):
        if has_producer(pool.site):
            notes.append("Your site's credd keeps the ticket that it has for your jobs.")
    return notes
