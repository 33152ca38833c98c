"""Sorting jobs into groups that are in the same state for the same reason."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from ..logs import tolerate
from ..model import JobId, JobInfo
from ..schedd import constraints, output
from ..schedd.connection import Schedd
from ..schedd.output import OutputFiles
from ..tracking.watcher import Watcher

Lines = Mapping[JobId, str]
_MAX_MESSAGES = 8
MAX_READ = 2000
_LAST_BYTES = 2000
_NUMBER = re.compile(r"0x[0-9a-f]+|[0-9]+")


def groups(
    jobs: Sequence[JobInfo], watchers: Mapping[str, Watcher], lines: Lines | None = None
) -> list[list[JobInfo]]:
    """Failed jobs are told apart by the last line of their stderr, and held ones by the reason.

    Those lines are read here, unless they are given.
    """
    found = []
    for alike in _by(lambda job: job.cause, jobs):
        if alike[1:] and alike[0].failed:
            watcher = watchers[alike[0].id.schedd]
            found += _by_message(alike, _last_lines(alike, watcher) if lines is None else lines)
        elif alike[1:] and alike[0].stuck:
            found += _by(lambda job: _without_numbers(job, job.hold_reason or ""), alike)
        elif alike[1:] and alike[0].removed_by_policy:
            found += _by(lambda job: _without_numbers(job, job.remove_reason or ""), alike)
        else:
            found.append(alike)
    # The job that used the most memory comes first, so that its fix is enough for the group.
    return [sorted(group, key=lambda job: -(job.memory_used or 0)) for group in found]


def _by(key: Callable[[JobInfo], Hashable], jobs: Iterable[JobInfo]) -> list[list[JobInfo]]:
    found: dict[Hashable, list[JobInfo]] = {}
    for job in jobs:
        found.setdefault(key(job), []).append(job)
    return list(found.values())


def _by_message(jobs: list[JobInfo], lines: Lines) -> list[list[JobInfo]]:
    exact = _by(lambda job: lines.get(job.id), jobs)
    if len(exact) <= _MAX_MESSAGES:
        return exact
    # With so many, it is probably one message that has each job's own values in it.
    return _by(lambda job: job.id in lines and _without_numbers(job, lines[job.id]), jobs)


def _last_lines(jobs: list[JobInfo], watcher: Watcher) -> Lines:
    lines = watcher.last_stderr_lines
    unread = [job for job in jobs if job.id not in lines and not job.to_fetch][:MAX_READ]
    with tolerate("read the stderr of the failed jobs"):
        if unread and jobs[0].owner == watcher.schedd.user():
            for constraint in constraints.exactly(
                j.id for j in unread if j.id not in watcher.files
            ):
                watcher.query_history(constraint, len(unread), deep=True)
            for job in unread:
                lines[job.id] = last_line(watcher.schedd, job, watcher.files.get(job.id))
    return lines


def last_line(schedd: Schedd, job: JobInfo, files: OutputFiles | None) -> str:
    """That of the job's stderr. It is empty if there is none, or if it cannot be read."""
    text = ""
    with tolerate(f"read the stderr of job {job.id}"):
        text = output.read(schedd, job, files, "stderr", -_LAST_BYTES, None).text if files else ""
    return text.strip().rpartition("\n")[2]


def _without_numbers(job: JobInfo, message: str) -> str:
    """Also without the job's arguments and slot, which differ where the cause is the same."""
    own = {word.strip("'") for word in job.arguments.split()}
    message = re.sub(r"^Error from \S+: ", "", message)
    return _NUMBER.sub("", re.sub(r"[\w./-]+", lambda w: "" if w[0] in own else w[0], message))
