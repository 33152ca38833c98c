"""Stopping a kernel and cleaning up after it: its job, its record and its output files."""

from __future__ import annotations

import contextlib
import logging
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from ..environments.archive import RESULTS
from ..errors import JobNotFound
from ..jobs import lookup
from ..jobs.job import Job
from ..logs import tolerate
from ..model import Status
from ..settings import CondorSettings
from . import control_socket, description, records, saved_variables
from .profiles import Profile

log = logging.getLogger(__name__)


def stop(record: records.Record, settings: CondorSettings) -> None:
    """Stop a kernel or shell and free its slot. Its notebook then says that it was stopped.

    Args:
        record: The kernel, from `status.find`.
        settings: They are used to reach its pool if no process serves the kernel.

    Raises:
        Unreachable: No process serves the kernel, and its schedd does not answer.

    Example:
        >>> leftovers.stop(status.find("12.0"), pool.settings)
    """
    try:
        control_socket.request(record.sockets, {"stop": True})[0].close()
    except OSError:
        ownerless = record.claim()
        try:
            _remove_job(record, settings)
            if ownerless:
                finish(record)
        finally:
            record.release()


def sweep(settings: CondorSettings, cancel: threading.Event | None = None) -> None:
    """Clean up after kernels whose Jupyter server did not return within `kernel_grace`.

    A kernel whose pool does not answer is left for the next call. The job of a move that was cut
    short is removed too, and so are saved variables that have expired.

    Args:
        settings: They are used to reach each kernel's pool.
        cancel: When it is set, the remaining kernels are skipped.
    """
    saved_variables.delete_old()
    for record in records.stored():
        is_left = record.expired or record.fields.is_spare
        if is_left and not (cancel and cancel.is_set()) and record.claim():
            with tolerate(f"clean up after the job {record.fields.job}", TimeoutError):
                _remove_job(record, settings)
                finish(record)
            record.release()


def _remove_job(record: records.Record, settings: CondorSettings) -> None:
    with contextlib.suppress(JobNotFound):  # Then there is nothing to remove.
        job = job_of(record, settings)
        if job.status is Status.COMPLETED:
            job.wait(settings.submit_timeout)  # This fetches what was spooled.
        job.remove()


def job_of(record: records.Record, settings: CondorSettings) -> Job:
    """Look up a kernel's job in the pool that it was submitted to.

    Args:
        record: The kernel, from `status.find`.
        settings: They are used to reach its pool.

    Raises:
        JobNotFound: The schedd no longer knows the job.
        NoPool: The job was in the personal pool, which is not running.
    """
    if not record.fields.job:
        raise JobNotFound("It was not queued, because Jupyter stopped while it packed its Python.")
    pool = Profile.from_dict(record.fields.profile).open_pool(settings, start=False)
    job = lookup.job(pool, record.fields.job)
    if job.ad.get(description.KERNEL_ID) != record.fields.id:  # A new queue uses old numbers again.
        raise JobNotFound(f"The id {job.id} now belongs to another job.")
    return job


def bring_back(record: records.Record) -> bool:
    """Move the output files that HTCondor returned into the notebook's folder.

    Only the files in the profile's `transfer_output_files` are moved, and no symbolic link,
    because a slot must not choose paths on this machine.

    Args:
        record: A kernel whose job has ended.

    Returns:
        False if a file could not be moved. A warning then says where the files are.
    """
    root = record.folder.resolve() / RESULTS
    try:
        for name in Profile.from_dict(record.fields.profile).files("transfer_output_files"):
            for file in _files(root / name):
                target = Path(record.fields.cwd, file.relative_to(root))
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, target)
    except OSError as error:
        log.warning(
            "Some of a kernel's output files could not be moved, and stay in %s: %s", root, error
        )
        return False
    return True


def finish(record: records.Record) -> None:
    """Call `bring_back`, and delete the kernel's record unless files are left in it.

    Args:
        record: A kernel whose job has ended, and whose record this process owns.
    """
    record.delete() if bring_back(record) else record.release()


def _files(path: Path) -> Iterator[Path]:
    if path.resolve() != path:
        return
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in list(path.iterdir()):
            yield from _files(child)
