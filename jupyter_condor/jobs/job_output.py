"""Reading a tracked job's stdout and stderr."""

from __future__ import annotations

from ..errors import NotAllowed
from ..model import JobInfo
from ..schedd import output
from ..schedd.output import Chunk, Stream
from ..tracking import spool
from ..transfer import awaited
from .actions import not_found
from .tracked import TrackedJobs


def read(jobs: TrackedJobs, job: JobInfo, stream: Stream, offset: int, limit: int | None) -> Chunk:
    watcher = jobs.watchers[job.id.schedd]
    if job.id not in watcher.files:
        watcher.reconcile([job.id])
    if not (files := watcher.files.get(job.id)):
        raise not_found(job.id)
    make_readable(jobs, job)
    return output.read(watcher.schedd, jobs.current(job), files, stream, offset, limit)


def make_readable(jobs: TrackedJobs, job: JobInfo) -> None:
    """A spooled job's files can only be read once they have been fetched."""
    watcher = jobs.watchers[job.id.schedd]
    if (owner := jobs.current(job).owner) != watcher.schedd.user():
        raise NotAllowed(f"Job {job.id} belongs to {owner}.", "Only its owner can read its output.")
    spool.fetch(watcher, [job.id])
    if jobs.current(job).done:
        watcher.catch_up()
    awaited.deliver()
