"""What becomes of the inputs that ended jobs have left undone: they fail, or run again."""

from __future__ import annotations

import functools
import math

from .attempt_jobs import AttemptJobs
from .parts import Fault
from .retries import Retry
from .store import Record

_MAX_REMOVALS = 3
_MIN_LIMIT = 2
# A site looks at its limit only now and then, so that is shorter than the job has run.
_OF_TIME_RUN, _OF_LAST_LIMIT = 0.9, 0.75


def sort_out(
    record: Record, number: int, jobs: AttemptJobs, keys: list[str]
) -> tuple[dict[str, Fault], Retry | None]:
    """The faults of those shares that fail, and how to submit the others again.

    They run again if the site has removed their job for its time, or if a retry has replaced it.
    """
    attempt, fault_of = record.attempts[number], functools.cache(jobs.fault_of)
    ran = jobs.seconds_until_removal
    last = _OF_LAST_LIMIT * (attempt.time_limit or math.inf)
    faults, limits = {}, []
    for key in keys:
        fault = fault_of(cause := jobs.cause_for(key))
        # An input that had a job to itself would only be cut off again.
        shared_a_job = record.total > 1 and (attempt.balanced or record.indices(attempt, key)[1:])
        may_run = attempt.has_policy and attempt.removals < _MAX_REMOVALS and shared_a_job
        limit = int(min(_OF_TIME_RUN * ran(cause), last)) if fault.kind == "time" and may_run else 0
        if limit >= _MIN_LIMIT:
            limits.append(limit)
        elif fault.kind != "removed" or not jobs.was_replaced(cause):
            faults[key] = fault
    if len(faults) == len(keys):
        return faults, None
    learned, removals = min(limits, default=None), attempt.removals + bool(limits)
    return faults, Retry(record.options, learned_limit=learned, removals=removals)
