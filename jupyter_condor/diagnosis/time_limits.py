"""Why a site has stopped a job, if that was for its time."""

from __future__ import annotations

import re

from ..model import Explanation, Fix, Status, is_by_policy
from ..units import exact_duration, format_duration
from .facts import Facts

# Sites end jobs with a policy of their own, which has no code. So its words must tell.
_ABOUT_TIME = re.compile(
    r"wall[ -]?(clock|time)|run[ -]?time|time limit|too long|longer than|duration|"
    r"running for (more than|over)|complete in \d|exceed.* time",
    re.IGNORECASE,
)
_ABOUT_OTHER_THINGS = re.compile(r"\b(memory|disk|held|on hold|idle|proxy)\b", re.IGNORECASE)
HOLD_CODES = (46, 47)  # For `allowed_job_duration` and `allowed_execute_duration`.
_SITES_HOLD_CODES = (21, 26)
_NEAR_THE_LIMIT = 0.98


def is_about_time(reason: str, ran: float = 0, limit: int | None = None) -> bool:
    if not is_by_policy(reason) or _ABOUT_OTHER_THINGS.search(reason):
        return False
    return bool(_ABOUT_TIME.search(reason) or (limit and ran >= _NEAR_THE_LIMIT * limit))


def explain(facts: Facts) -> Explanation | None:
    job, time = facts.job, facts.time
    removed = job.status is Status.REMOVED
    reason = (job.remove_reason if removed else job.hold_reason) or ""
    is_sites = job.hold_code in _SITES_HOLD_CODES or (removed and "PeriodicRemove" not in reason)
    if not is_sites or not is_about_time(reason, job.run_seconds, time.limit):
        return None
    limit = f"its time limit of {exact_duration(time.limit)}" if time.limit else "its time limit"
    summary = (
        f"Job {job.id} {'was removed' if removed else 'is held'} because it reached {limit}. "
        f"The site said: {reason.rstrip('.')}."
    )
    details, fixes = [f"It ran for {format_duration(job.run_seconds)}."], []
    if not time.longer:
        details.append(
            "The site allows no more time, so split the work into shorter jobs."
            if time.limit
            else "We do not know how a job asks this site for more time. Put that into a site "
            "profile, which `jupyter-condor doctor` drafts for you."
        )
    elif removed and time.instead_of_resubmit:
        details.append(time.instead_of_resubmit)
    else:
        more = exact_duration(time.longer)
        label = f"Submit it again with {more}" if removed else f"Allow {more} and release it"
        fixes = [Fix("more_time", label, "resubmit" if removed else "release", {"time": more})]
        details.append("For later submits, give a larger `time` too.")
    return Explanation(job.id, "time", summary, details, fixes)
