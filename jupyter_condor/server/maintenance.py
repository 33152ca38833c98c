"""The server's maintenance loop. Apart from a request to do so, only these steps change a job.

Each step runs in a thread, and returns the seconds until it is due again. What it changes is
logged by the function that it calls.
"""

from __future__ import annotations

import logging

from ..credentials import tickets
from ..errors import CondorError
from ..jobs import maintenance
from ..tasks.store import Store
from ..tracking import markers
from ..transfer import awaited
from .service import Service

log = logging.getLogger(__name__)


class Maintenance:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._ticket_warning: str | None = None

    def renew_ticket(self) -> float:
        """Renew the ticket before it expires, and warn once when that will soon be impossible."""
        try:
            ticket = tickets.keep_fresh(self._service.settings)
            warning = ticket.summary if ticket.state == "expired" else ticket.warning
        except CondorError as error:
            warning = error.message
        if warning and warning != self._ticket_warning:
            log.warning(warning)
        self._ticket_warning = warning
        return self._service.settings.ticket_interval

    def release_jobs(self) -> float:
        """Release the jobs whose folder can be opened again, and update the jobs' ticket copies."""
        service = self._service
        if maintenance.is_due(service.settings, fetch=False):
            maintenance.run(service.pool, fetch=False)
        return service.settings.ticket_interval

    def fetch_results(self) -> float:
        """Follow the schedds that have spooled jobs of ours. The batch hook needs all schedds."""
        if self._service.hook:
            self._service.monitor.maintain()
        elif schedds := markers.schedds_with_results():
            self._service.monitor.maintain(schedds)
        awaited.deliver()
        return 1

    def maintain_runs(self) -> float:
        """Deliver the files of runs, and submit what their nodes lacked or their site removed."""
        if Store.names():
            self._service.runs.maintain()
        return 5
