"""The server's maintenance loop. Apart from a request to do so, only these steps change a job.

Each step runs in a thread, and returns the seconds until it is due again. What it changes is
logged by the function that it calls.
"""

from __future__ import annotations

from ..jobs import maintenance
from ..tasks.store import Store
from ..tracking import markers
from ..transfer import awaited
from .service import Service


class Maintenance:
    def __init__(self, service: Service) -> None:
        self._service = service

    def release_jobs(self) -> float:
        """Release the jobs whose folder can be opened again, and send input that nodes lacked."""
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
