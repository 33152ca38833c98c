"""The parts of a batch's report: its failures by cause, and its usage against its requests."""

from __future__ import annotations

import contextlib
import random
import signal
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..diagnosis import batch as rules
from ..diagnosis import time_limits as time_reasons
from ..diagnosis.batch import HostShare, Use
from ..diagnosis.holds import WATCHDOG
from ..formatting.job_statistics import histogram
from ..logs import tolerate
from ..model import JobId, JobInfo, Status
from ..schedd import rows
from ..sites import time_limits
from ..sites.profile import SiteProfile
from ..submit.chosen_requests import as_value
from ..units import format_duration, format_size
from . import causes
from .whole_batch import WholeBatch

_MAX_LISTED_JOBS = 20
_MAX_MESSAGE = 500
_RESOURCE_HOLD = 34


@dataclass(frozen=True)
class FailureGroup:
    """Jobs that failed, are held or were removed for one cause.

    Attributes:
        state: "failed", "held" or "removed".
        cause: A few words, such as "exit code 3".
        message: The last line of the first job's stderr, or the reason for its hold or removal.
        count: The number of jobs. `jobs` has the ids of the first 20.
        host: The host that ran most of them, unless it also ran most of those that succeeded.
    """

    state: str
    cause: str
    message: str
    count: int
    jobs: list[JobId]
    host: HostShare | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    hold_code: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"jobs": list(map(str, self.jobs)), "host": host_to_dict(self.host)}


@dataclass(frozen=True)
class Usage:
    """What the jobs used of one resource. Sizes are in MB, and times in seconds.

    Attributes:
        key: "request_memory", "request_disk" or "time".
        measured: The number of jobs that have a measurement.
        request: What they asked for. If that differs between jobs, it is the largest request.
        bins: A histogram of the usage, with `from`, `to` and `jobs` for each bin.
        better: A better request, such as "256MB", if the present one is far off.
    """

    key: str
    title: str
    measured: int
    median: int | None
    highest: int | None
    request: int | None
    bins: list[dict[str, int]]
    better: str | None = None

    @property
    def format(self) -> Callable[[float], str]:
        return format_duration if self.key == "time" else format_size

    @property
    def used(self) -> str:
        if self.median is None or self.highest is None:
            return "not measured"
        return f"typically {self.format(self.median)}, at most {self.format(self.highest)}"

    def __str__(self) -> str:
        return self.used + (f", of {self.format(self.request)} requested" if self.request else "")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"summary": self.used}


def host_to_dict(host: HostShare | None) -> dict[str, Any] | None:
    return asdict(host) | {"summary": str(host)} if host else None


def failures(
    batch: WholeBatch, jobs: list[JobInfo], never_made: Sequence[int], successes: Mapping[str, int]
) -> list[FailureGroup]:
    """The largest group comes first."""
    lines = _last_lines(batch, [job for job in jobs if job.failed])
    found = []
    groups = causes.groups(jobs, {batch.watcher.schedd.name: batch.watcher}, lines)
    for group in _with_unread(groups, lines) if len(lines) >= causes.MAX_READ else groups:
        ordered = sorted(group, key=lambda job: job.id.proc)
        first = next((job for job in ordered if job.id in lines), ordered[0])
        is_read = first.id in lines or not first.failed
        message = lines.get(first.id) or first.hold_reason or first.remove_reason or ""
        by_hand = first.hold_code == 1 or (first.remove_reason and not first.removed_by_policy)
        hosts = () if by_hand and WATCHDOG not in message else (job.host or "" for job in group)
        found.append(
            FailureGroup(
                first.state,
                _cause(first) + ", stderr not read" * (not is_read),
                batch.watcher.schedd.site.access.as_here(message)[:_MAX_MESSAGE],
                len(group),
                [job.id for job in ordered[:_MAX_LISTED_JOBS]],
                rules.host_of_most(hosts, successes),
                first.exit_code,
                first.exit_signal,
                first.hold_code,
            )
        )
    if never_made:
        ids = list(map(batch.job_id, never_made[:_MAX_LISTED_JOBS]))
        cause = "removed before they were made"
        found.append(FailureGroup("removed", cause, "", len(never_made), ids))
    return sorted(found, key=lambda group: (-group.count, group.jobs[0]))


def _with_unread(groups: list[list[JobInfo]], lines: causes.Lines) -> Iterator[list[JobInfo]]:
    """Where all jobs of a large sample have one message, the others are taken to have it too."""
    alike: dict[object, list[list[JobInfo]]] = {}
    for group in groups:
        alike.setdefault(group[0].cause, []).append(group)
    for each in alike.values():
        is_sampled = sorted(group[0].id in lines for group in each) == [False, True]
        yield from [each[0] + each[1]] if is_sampled else each


def _last_lines(batch: WholeBatch, failed: list[JobInfo]) -> dict[JobId, str]:
    """Of too many, a sample is read that has each exit code. Waiting results are not fetched."""
    schedd, turns = batch.watcher.schedd, Counter[object]()

    def turn(job: JobInfo) -> int:
        turns[cause := (job.exit_code, job.exit_signal)] += 1
        return turns[cause]

    if not (failed and batch.is_users):
        return {}
    with tolerate("bring the jobs' files here"):
        schedd.site.access.catch_up()
    readable = [job for job in failed if not job.spooled_from]
    random.Random(0).shuffle(readable)
    files = (
        (job, batch.files_of(job.id.proc)) for job in sorted(readable, key=turn)[: causes.MAX_READ]
    )
    return {job.id: causes.last_line(schedd, job, own) for job, own in files if own}


def _cause(job: JobInfo) -> str:
    if job.exit_signal:
        with contextlib.suppress(ValueError):
            return f"{job.detail} ({signal.Signals(job.exit_signal).name})"
        return job.detail
    return f"exit code {job.exit_code}" if job.failed else job.status.value


def usage(batch: WholeBatch, uses: Sequence[Use], troubled: list[JobInfo]) -> list[Usage]:
    """A request is lowered only if most of the whole work has succeeded, and no job was killed."""
    profile = batch.watcher.schedd.site.profile
    succeeded = [use for use in uses if use.state == "completed"]
    at_limit = set(map(_exceeded, troubled))
    killed = any(job.exit_signal == signal.SIGKILL or job.exit_code == 137 for job in troubled)
    may_lower = not killed and rows.RERUN_OF not in batch.sample and len(uses) >= batch.total
    limits = (
        time_limits.granted(profile, batch.sample),
        batch.sample.get("AllowedExecuteDuration"),
    )
    limit = min((each for each in limits if isinstance(each, int)), default=None)
    found = []
    for key, title, field, rule, requests in (
        ("request_memory", "Memory", "memory", rules.MEMORY, {u.request_memory for u in uses}),
        ("request_disk", "Disk", "disk", rules.DISK, {use.request_disk for use in uses}),
        ("time", "Run time", "seconds", rules.TIME, {limit}),
    ):
        at, asked = Use._fields.index(field), sorted(filter(None, requests))
        values: list[Any] = [use[at] for use in uses if use[at] is not None]
        highest, better = max(values, default=None), None
        # Requests that differ were chosen for each job.
        if highest is not None and len(asked) == 1:
            typical = may_lower and 2 * sum(use[at] is not None for use in succeeded) > batch.total
            better = rules.better_request(rule, asked[0], highest, key in at_limit, typical)
            better = _time_at_site(profile, asked[0], better) if key == "time" else better
        median = int(statistics.median_low(values)) if values else None
        request, text = max(asked, default=None), as_value(key, better) if better else None
        found.append(
            Usage(key, title, len(values), median, highest, request, histogram(values), text)
        )
    return found


def _exceeded(job: JobInfo) -> str:
    """The key of the request at which the job was stopped, if it was."""
    reason = (job.remove_reason if job.status is Status.REMOVED else job.hold_reason) or ""
    if job.hold_code in time_reasons.HOLD_CODES or (
        job.hold_code != 1 and time_reasons.is_about_time(reason)
    ):
        return "time"
    if job.hold_code == _RESOURCE_HOLD or reason.startswith(WATCHDOG):
        return "request_disk" if "disk" in reason.lower() else "request_memory"
    return ""


def _time_at_site(profile: SiteProfile, asked: int, better: int | None) -> int | None:
    """The site may have only a few lengths, and a longest one."""
    if not better:
        return None
    better = min(better, profile.time.max_seconds or better)
    better = next((each for each in profile.time.class_seconds.values() if each >= better), better)
    return None if better == asked else better
