"""Why one of a cluster's jobs has ended or cannot start, as an error with its next step."""

from __future__ import annotations

import math

from ..diagnosis import time_limits
from ..environments.archive import NO_PYTHON, NOT_LOADED, NOT_UNPACKED, UNFIT_SLOT
from ..errors import CondorError, JobHeld, Unreachable, WrongState
from ..jobs.job import Job
from ..logs import tolerate
from ..model import JobInfo, Status

NO_CLIENT, NO_SCHEDULER, NO_TIME = 68, 69, 70  # Exit codes of daemons/dask_slot.
_WITHOUT_DASK = "pool.map and pool.executor need no connection to the nodes."
_NEEDS_PYTHON = (
    "The jobs need this version of Python, with distributed. Set send_environment=True to send "
    "yours, and do not leave it out with exclude_packages. Or set python= or image=."
)


def of_job(job: Job, info: JobInfo, role: str, address: str = "") -> CondorError:
    """For a job that is held or has ended. `address` is the scheduler's, if it runs here."""
    subject = f"The Dask {role} in job {job.id}"
    option = "{}=…" if role == "worker" else 'scheduler_job={{"{}": …}}'

    def ask_for(name: str) -> str:
        return f"Ask for more {name.split('_')[-1]}: pool.dask({option.format(name)})"

    if info.stuck:
        with tolerate(f"explain why job {job.id} is held"):
            key = {"memory": "request_memory", "time": "time"}.get((why := job.explain()).code)
            hint = ask_for(key) if key else "".join(why.details[-1:])
            return JobHeld(f"{subject} was stopped. {why.summary}", hint)
        return JobHeld(f"{subject} was held: {info.hold_reason}")
    if info.status is Status.REMOVED:
        said = f" HTCondor said: {info.remove_reason}" if info.removed_by_policy else ""
        is_time = time_limits.is_about_time(info.remove_reason or "")
        return WrongState(f"{subject} was removed.{said}", ask_for("time") if is_time else "")
    stderr = ""
    with tolerate(f"read the stderr of job {job.id}", TimeoutError):
        job.wait(10)  # Its files may still be on their way.
        stderr = job.read("stderr", -1500).text.strip()
    last_line = "".join(stderr.splitlines()[-1:])
    if info.exit_code == NO_SCHEDULER:
        return _no_scheduler(f"{subject} on {info.host or 'its node'}", address, last_line)
    if info.exit_code == NO_TIME:
        return CondorError(f"{subject} could not start. {last_line}", ask_for("time"))
    if info.exit_code in (NO_PYTHON, UNFIT_SLOT):
        return CondorError(f"{subject} could not start. {last_line}", _NEEDS_PYTHON)
    if info.exit_code == NOT_LOADED:
        hint = "Check `worker_options`, and the plugins that the workers load."
        return CondorError(f"{subject} could not start. {last_line}", hint)
    if info.exit_code == NOT_UNPACKED:
        return CondorError(f"{subject} could not start. {last_line}", ask_for("request_disk"))
    ended = f"{subject} has ended ({info.detail or 'no exit code'})."
    return CondorError(f"{ended} The end of its stderr is:\n{stderr}" if stderr else ended)


def _no_scheduler(subject: str, address: str, why: str) -> Unreachable:
    if not address:
        return Unreachable(
            f"{subject} cannot reach the scheduler's job: {why}.",
            f"Dask needs nodes that can connect to each other. {_WITHOUT_DASK}",
        )
    return Unreachable(
        f"{subject} cannot reach the scheduler at {address}: {why}.",
        "Run the scheduler on a node too, with pool.dask(scheduler_job=True). Or choose an address "
        "and ports that the nodes can reach, with the settings kernel_address and kernel_ports.",
    )


def unreachable_worker(job: Job, where: str, is_scheduler_here: bool) -> Unreachable:
    in_job = "Run the scheduler on a node too, with pool.dask(scheduler_job=True). "
    return Unreachable(
        f"The scheduler cannot reach the Dask worker in job {job.id}, at {where}.",
        f"{in_job * is_scheduler_here}If the nodes have only some open ports, name them, as in "
        f'worker_options={{"worker_port": "10000:10100"}}. {_WITHOUT_DASK}',
    )


def evicted(job: Job, info: JobInfo) -> CondorError:
    said = job.watcher.errors_in_slot.get(job.id, "")
    for_memory = "memory" in said or (info.memory_used or 0) > (info.request_memory or math.inf)
    return CondorError(
        f"The Dask worker in job {job.id} was evicted, so a new job replaces it. {said}".strip(),
        "It used too much memory. Ask for more: pool.dask(request_memory=…)" * for_memory,
    )


def cannot_start(job: Job) -> CondorError | None:
    """HTCondor would try a broken image again and again, and never hold the job."""
    said = job.watcher.errors_in_slot.get(job.id)
    hint = "Correct the options of pool.dask(), such as its image."
    return CondorError(f"Job {job.id} cannot start. {said}", hint) if said else None


def never_starts(job: Job) -> WrongState | None:
    """For an idle job that no slot can match."""
    with tolerate(f"explain why job {job.id} waits"):
        if (why := job.explain()).code == "never":
            return WrongState(why.summary, "Close this cluster, and ask for less in pool.dask().")
    return None
