"""A job's files for a GET or a listing command, which may not change the job."""

from __future__ import annotations

from dataclasses import replace

from . import job_files
from .job import Job
from .job_files import JobFiles

_NOT_FETCHED = "The job's files are listed when it has ended and its results have been fetched."


def without_fetching(job: Job) -> JobFiles:
    """Like `job.files()`, but the results of a spooled job stay on the schedd."""
    if job.info.to_fetch:
        return replace(job_files.of(job.watcher.schedd.site, job.info, job.ad), note=_NOT_FETCHED)
    return job.files()
