"""A job's state in one sentence, with detail and fixes."""

from __future__ import annotations

import signal
import time

from ..model import Explanation, Fix, Status
from ..units import format_duration, format_size
from . import credentials, holds, idle, time_limits
from .facts import Facts

_SHELL_EXIT_CODES = {
    126: "a command could not be run; it may need chmod +x",
    127: "a command was not found",
}


def explain(facts: Facts) -> Explanation:
    """Why the job is in its state. It uses nothing but `facts` and the clock."""
    job = facts.job
    if not job.removal_stuck and (timed_out := time_limits.explain(facts)):
        return timed_out
    if job.removal_stuck or (job.status is Status.REMOVED and job.in_queue):
        return _removal(facts)
    if job.status is Status.HELD:
        return holds.explain(facts)
    if job.done:
        return _ended(facts)
    if loop := idle.explain_loop(facts):
        return loop
    if job.status is Status.IDLE:
        return idle.explain(facts)
    since = format_duration(time.time() - (job.since or time.time()))
    where = f" on {job.host}" if job.host else ""
    return Explanation(
        job.id,
        str(job.status),
        f"Job {job.id} has been {job.status}{where} for {since}{_memory(facts)}.",
    )


def _memory(facts: Facts) -> str:
    used, requested = facts.job.memory_used, facts.job.request_memory
    return (
        f", using {format_size(used)} of memory ({format_size(requested)} requested)"
        if used and requested
        else ""
    )


def _ended(facts: Facts) -> Explanation:
    job = facts.job
    after = f"after {format_duration(job.run_seconds)}"
    if job.status is Status.REMOVED:
        reason = job.remove_reason or facts.ad.get("RemoveReason")
        return Explanation(
            job.id, "removed", f"Job {job.id} was removed{f' ({reason})' if reason else ''}."
        )
    if job.status is Status.UNKNOWN:
        summary = (
            f"Job {job.id} has left the queue, and it is not known how it ended, because the "
            "schedd's history has no record of it."
        )
        return Explanation(job.id, "unknown", summary, ["Look at its output, or at its own `log`."])
    if not job.failed:
        how = "with exit code 0" if job.exit_code == 0 else "with an unknown exit code"
        details = ["Its results are still on the schedd."] if job.spooled_from else []
        return Explanation(
            job.id, "completed", f"Job {job.id} completed {how} {after}{_memory(facts)}.", details
        )
    if facts.dag_reasons:
        first, *others = facts.dag_reasons
        again = facts.dag_superseded_by
        details = others + [f"The DAG was run again as job {again}."] * bool(again)
        return Explanation(job.id, "failed", f"The DAG of job {job.id} failed. {first}", details)
    if job.exit_signal:
        names = {each.value: f" ({each.name})" for each in signal.Signals}
        how = f"was killed by signal {job.exit_signal}{names.get(job.exit_signal, '')} {after}"
    else:
        meaning = _SHELL_EXIT_CODES.get(job.exit_code or 0)
        how = f"failed with exit code {job.exit_code}{f' ({meaning})' if meaning else ''} {after}"
    stderr = f"The end of its stderr:\n{facts.stderr}" if facts.stderr else "Its stderr is empty."
    details = [*credentials.of_failure(facts), stderr]
    return Explanation(job.id, "failed", f"Job {job.id} {how}.", details)


def _removal(facts: Facts) -> Explanation:
    job, ad = facts.job, facts.ad
    if ad.get("JobUniverse") == 9:
        remote = ad.get("GridJobId") or f"whatever it started at {ad.get('GridResource')}"
        warning = f"Its remote job may go on running, and must then be removed there: {remote}"
        cause = "the remote site has not confirmed the removal"
    elif ad.get("LeaveJobInQueue") not in (None, False):
        warning = "Any of its results that are still on the schedd will be lost."
        cause = f"its leave_in_queue ({ad['LeaveJobInQueue']}) keeps it there"
    else:
        summary = f"Job {job.id} is marked as removed, and is still being stopped."
        if not job.removal_stuck:
            return Explanation(
                job.id, "stopping", summary, ["A forced removal would leave its slot claimed."]
            )
        warning, cause = "If it is still running, its slot stays claimed until its lease ends.", ""
    if job.removal_stuck:
        summary = f"Job {job.id} cannot be removed: it is held again each time ({job.hold_reason})."
    else:
        summary = f"Job {job.id} is removed, but stays in the queue because {cause}."
    fix = Fix("force_remove", "Remove it by force", "force_remove", warning=warning)
    return Explanation(job.id, "removal_stuck", summary, [warning], [fix])
