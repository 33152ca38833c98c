"""Bringing back the results of spooled jobs, once."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ..errors import CondorError
from ..model import JobId, Status
from ..paths import SPOOLED, locked, state_folder
from . import rows
from .schedd import Schedd
from .watcher import Watcher


def marker_folder(schedd: Schedd) -> Path:
    """Holds an empty file for each cluster whose results a server or daemon is to bring back."""
    return state_folder(SPOOLED, schedd.file_name)


def fetch(watcher: Watcher, ids: Collection[JobId]) -> list[JobId]:
    """Fetch what is waiting for these jobs, and let them leave the queue. Returns those fetched."""

    def waiting() -> list[JobId]:
        found = filter(None, map(watcher.row, ids))
        return [row.id for row in found if row.to_fetch and row.status is Status.COMPLETED]

    if not waiting():
        return []
    schedd = watcher.schedd
    # The schedd marks a job as fetched, so the lock need only keep two fetches from overlapping.
    with locked(state_folder("locks") / f"fetch-{schedd.file_name}"):
        watcher.reconcile(waiting())
        due = waiting()
        for constraint in rows.exactly(due):
            try:
                schedd.call("retrieve", schedd.site.settings.submit_timeout, constraint=constraint)
            except CondorError as error:
                raise type(error)(
                    f"Cannot fetch the results of job {due[0]}. {error.message}",
                    "They stay on the schedd. Check that the job's folder exists and can be "
                    "written, and try again.",
                ) from None
            schedd.call("edit", constraint=constraint, values={"LeaveJobInQueue": "false"})
        watcher.reconcile(due)
    return due
