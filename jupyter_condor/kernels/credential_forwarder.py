"""Sending the user's credentials to a kernel's slot, inside its TLS connection."""

from __future__ import annotations

from ..credentials import copies
from ..credentials.kinds import credentials
from ..credentials.protocol import NAMES, NOUNS, Exported, Kind
from ..credentials.renewal import RenewalLoop
from ..errors import CondorError, NoTicket
from ..logs import dropped, tolerate
from ..settings import CondorSettings
from ..submit import delivery
from ..submit.credential_choice import has_producer
from ..tracking.pool_connection import PoolConnection
from . import records, status
from .records import Record
from .relay import Relay


class CredentialForwarder:
    """A slot only ever gets credentials of their first owners. `summaries` say what it has now."""

    def __init__(self, record: Record, relay: Relay, settings: CondorSettings) -> None:
        self.summaries: dict[Kind, str] = {}
        self.loop = RenewalLoop(settings, self.sync, record.fields.all_owners)
        self._record, self._relay, self._settings = record, relay, settings
        self._sent: dict[Kind, bytes] = {}

    def sync(self) -> None:
        """Send each one that has changed, and take back a ticket that was forgotten."""
        if self._relay.end_reason:
            self.loop.stop()
            return
        for kind, owner in self._record.fields.all_owners.items():
            withdrawn_at = copies.withdrawn_at() if kind == "kerberos" else 0
            try:
                exported = credentials(self._settings)[kind].export()
            except CondorError as error:
                dropped(f"get the {NAMES[kind]} for a kernel", error)
                cause = "You are not signed in." if error.code == NoTicket.code else error.message
                self._handle_missing(kind, withdrawn_at, cause)
                continue
            if exported.owner == owner:
                self._pass_on(exported, withdrawn_at)
            else:
                self._handle_missing(kind, withdrawn_at, f"You are signed in as {exported.owner}.")

    def _pass_on(self, exported: Exported, withdrawn_at: float) -> None:
        found, period = exported.status, exported.renew_every or 0
        self.summaries[found.kind] = found.warning or found.summary
        if withdrawn_at > self._last_withdrawal:
            self._record.fields.last_withdrawal = withdrawn_at
            self._record.save_when_possible()
        # The slot renews its ticket by itself only if our next one is late.
        self._send(found.kind, exported.content, period, (found.time_left or 0) - period)

    @property
    def _last_withdrawal(self) -> float:
        """Each `forget` until this time was followed by a new ticket."""
        fields = self._record.fields
        return fields.created if fields.last_withdrawal is None else fields.last_withdrawal

    def _handle_missing(self, kind: Kind, withdrawn_at: float, cause: str) -> None:
        noun, owner = NOUNS[kind], self._record.fields.all_owners[kind]
        hint = f"Sign in as {owner} to give the kernel a new {noun}."
        if withdrawn_at > self._last_withdrawal:
            self._send(kind, b"", 1, 1)
            self.summaries[kind] = f"This kernel has no ticket, because you used Forget. {hint}"
        else:
            self.summaries[kind] = f"This kernel's {noun} is no longer refreshed. {cause} {hint}"

    def _send(self, kind: Kind, content: bytes, renew_every: int, renew_in: int) -> None:
        if content != self._sent.get(kind):
            self._sent[kind] = content
            message = {"content": content.hex(), "renew_every": renew_every, "renew_in": renew_in}
            # An agent of an earlier release knows the first of these messages.
            self._relay.send_credential("ticket" if kind == "kerberos" else kind, message)


def remaining_ticket_notes(pool: PoolConnection) -> list[str]:
    """Finish a `forget`. Returns sentences that name the kernels and jobs that keep the ticket."""
    notes = [
        f"The kernel of job {record.fields.job} keeps its ticket until its Jupyter server runs "
        f"again. To end it now, run: jupyter-condor kernel stop {record.fields.id[:8]}"
        for record in records.stored()
        if record.fields.principal and not record.expired and status.of(record)["state"] == "away"
    ]
    with tolerate("take the ticket from the access point", OSError):
        for watcher in pool.watchers() if pool.site.ssh else ():
            delivery.deliver(watcher.schedd)
    with_ticket = (each for each in copies.stored() if "kerberos" in each.owners)
    if remote := {c.folder.parent.name for c in with_ticket if (r := c.record) and r.remote}:
        notes.append(
            f"Jobs on a schedd on another machine keep their ticket ({', '.join(sorted(remote))}). "
            "To take it from them, remove those jobs with `jupyter-condor remove`."
        )
    with tolerate("find out whether the site has a credential producer"):
        if has_producer(pool.site):
            notes.append("Your site's credd keeps the ticket that it has for your jobs.")
    return notes
