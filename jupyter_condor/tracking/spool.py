"""Fetching the results of spooled jobs from the schedd, each only once."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ..credentials import mounts
from ..errors import CondorError
from ..model import JobId, Status
from ..paths import home_folder, locked
from ..schedd import constraints, rows
from ..schedd.connection import Schedd
from ..units import count_of
from . import markers
from .watcher import Watcher

_STILL_ON_SCHEDD = (
    "The results stay on the schedd. Check that the job's folder can be written, and then run: "
    "jupyter-condor fetch"
)


def outstanding(schedd: Schedd) -> dict[int, Path]:
    """The marker file of each cluster whose results are yet to be fetched."""
    return markers.clusters(markers.SPOOLED, schedd)


def fetch(watcher: Watcher, ids: Collection[JobId]) -> list[JobId]:
    """Fetch what is waiting for these jobs, and let them leave the queue. Returns those fetched."""

    def waiting() -> list[JobId]:
        found = filter(None, map(watcher.row, ids))
        return [row.id for row in found if row.to_fetch and row.status is Status.COMPLETED]

    if not waiting():
        return []
    schedd = watcher.schedd
    # The schedd marks a job as fetched, so the lock need only keep two fetches from overlapping.
    with locked(home_folder("locks") / f"fetch-{schedd.file_name}"):
        watcher.reconcile(waiting())
        due = waiting()
        logs = _logs(schedd, due)
        # Each job has its own piece of a log, and HTCondor would write one over the other.
        for job, log in logs.items():
            with _appending_to(log):
                _retrieve(schedd, [job])
        _retrieve(schedd, [job for job in due if job not in logs])
        watcher.reconcile(due)
    if due:
        logging.getLogger(__name__).info("Fetched the results of %s.", count_of(len(due), "job"))
    return due


def _logs(schedd: Schedd, due: list[JobId]) -> dict[JobId, Path]:
    """The jobs' own logs. Raises if a folder is closed, which HTCondor would find out halfway."""
    wanted = ["ClusterId", "ProcId", "SUBMIT_Iwd", "UserLog", "SUBMIT_UserLog"]
    ads = [ad for constraint in constraints.exactly(due) for ad in schedd.query(constraint, wanted)]
    here = schedd.site.access.as_here
    for folder in {here(rows.text(ad, "SUBMIT_Iwd")) for ad in ads} - {""}:
        if not mounts.is_open(folder):
            raise CondorError(
                f"Cannot fetch the results of job {due[0]}: {folder} cannot be opened.",
                "The results stay on the schedd. Restore the folder, or sign in if it needs a "
                "ticket.",
            )
    return {
        JobId(schedd.name, ad["ClusterId"], ad["ProcId"]): Path(
            here(os.path.join(rows.text(ad, "SUBMIT_Iwd"), log))
        )
        for ad in ads
        if (log := rows.text(ad, "SUBMIT_UserLog") or rows.text(ad, "UserLog"))
    }


@contextlib.contextmanager
def _appending_to(log: Path) -> Iterator[None]:
    """What the log held is set aside, where the next try finds it if this one is cut off."""
    earlier = log.with_name(f".{log.name}.earlier")

    def join() -> None:
        if earlier.exists():
            piece = log.read_bytes() if log.exists() else b""
            with earlier.open("a+b") as file:
                file.seek(max(file.tell() - len(piece), 0))
                file.write(b"" if file.read() == piece else piece)
            earlier.replace(log)

    try:
        join()
        if log.is_file() and not log.is_symlink():
            log.replace(earlier)
        try:
            yield
        finally:
            join()
    except OSError as error:
        raise CondorError(
            f"Cannot add to the log {log}: {error.strerror}.", _STILL_ON_SCHEDD
        ) from error


def _retrieve(schedd: Schedd, due: list[JobId]) -> None:
    timeout = schedd.site.settings.submit_timeout
    for constraint in constraints.exactly(due):
        try:
            try:
                schedd.call("retrieve", timeout, constraint=constraint)
            except CondorError as error:
                if "(errno 2)" not in error.message or not _drop_garbled_list(schedd, constraint):
                    raise
                schedd.call("retrieve", timeout, constraint=constraint)
        except CondorError as error:
            message = f"Cannot fetch the results of job {due[0]}. {error.message}"
            raise type(error)(message, _STILL_ON_SCHEDD) from error
        schedd.site.access.catch_up()
        schedd.call("edit", constraint=constraint, values={"LeaveJobInQueue": "false"})


def _drop_garbled_list(schedd: Schedd, constraint: str) -> bool:
    """HTCondor 25.14 garbles the list of a checkpointed job's files. It also works with no list."""
    garbled = f"({constraint}) && SuccessCheckpointExitCode isnt undefined"
    if found := bool(schedd.query(garbled, ["ProcId"])):
        schedd.call("edit", constraint=garbled, values={"SpooledOutputFiles": "undefined"})
    return found
