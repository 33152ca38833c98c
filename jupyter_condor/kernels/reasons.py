"""Why a kernel's job waits or has ended, as sentences. `noun` is "kernel" or "shell"."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass

from ..diagnosis import time_limits
from ..environments.archive import NO_PYTHON, UNFIT_SLOT
from ..jobs.job import Job
from ..logs import tolerate
from ..model import JobInfo, Status
from ..units import format_size, parse_size
from ..waiting import attempts

_HOLD_TIMEOUT = 3
_HOLDS_BY_A_NODE = (6, 7, 8, 11, 18, 19, 23, 29, 35, 45)
_ANOTHER_IMAGE = "Check that the image runs with `apptainer exec`, or choose another image."
_NEEDS_PYTHON = (
    "To send your Python with the job, use --send-environment. Or use an image that has Python "
    "with ipykernel, or set --python to a path that the slots have or to a packed environment."
)


@dataclass(frozen=True)
class Ending:
    """An empty `hint` means `restart_hint`. `more_memory` is the MB for the next slot.

    With `blames_node`, the same job might start on another node.
    """

    reason: str
    hint: str = ""
    more_memory: int | None = None
    blames_node: bool = False


def restart_hint(noun: str, memory: int | None = None) -> str:
    if noun == "shell":
        larger = f" --memory {memory}MB" if memory else ""
        return f"To get a new slot, run: jupyter-condor shell{larger}"
    return (
        f"Restart the kernel to get a new slot{f' with {format_size(memory)}' if memory else ''}."
    )


def why_waiting(job: Job) -> tuple[str, bool]:
    """A sentence, and whether the job can ever start."""
    with tolerate(f"explain why job {job.id} waits"):
        return (why := job.explain()).summary, why.code != "never"
    return f"Job {job.id} is queued, and its schedd does not answer.", True


def why_vacated(job: Job, noun: str, stop: threading.Event) -> Ending:
    """For a job that has left its slot. A hold for memory can first look like an eviction."""
    for _ in attempts(_HOLD_TIMEOUT, shortest=1, stop=stop):
        with tolerate(f"refresh job {job.id}"):
            if ending := why_ended(job, job.refresh().info, noun):
                return ending
    error, requested = job.watcher.errors_in_slot.get(job.id, ""), job.info.request_memory
    if requested and "memory" in error:
        detail = f"Its job {job.id} asked for {format_size(requested)}.\nHTCondor said: {error}"
        return _out_of_memory(noun, detail, 2 * requested)
    return Ending(f"The {noun}'s job {job.id} was evicted from its slot. {error}".strip())


def cannot_start(job: Job, error: str, noun: str) -> Ending:
    """Apptainer's warnings are left out. They come before its error, and look like the cause."""
    cause = re.sub(
        r"(?:WARNING|INFO):.*?(?=WARNING:|INFO:|FATAL:|ERROR\s*:)", "", error, flags=re.S
    )
    in_container = re.search("singularity|apptainer|docker|container", error, re.IGNORECASE)
    hint = _ANOTHER_IMAGE if in_container else ""
    return Ending(f"The {noun}'s job {job.id} cannot start. {cause}", hint, blames_node=True)


def why_ended(job: Job, info: JobInfo, noun: str) -> Ending | None:
    """None if the job has not ended."""
    if info.stuck:
        return _held(job, info, noun)
    if info.status is Status.REMOVED:
        return _removed(info, noun)
    if info.status is Status.UNKNOWN:
        return Ending(f"The {noun}'s job {info.id} has left the queue.")
    if info.status is Status.COMPLETED:
        return _exited(job, info, noun)
    return None


def _out_of_memory(noun: str, detail: str, more: int | None, hint: str = "") -> Ending:
    reason = f"The {noun} ran out of memory and was stopped. {detail}"
    return Ending(reason, hint or restart_hint(noun, more), more)


def _removed(info: JobInfo, noun: str) -> Ending:
    reason = info.remove_reason or ""
    if time_limits.is_about_time(reason):
        return _out_of_time(noun, f"The site said: {reason}")
    said = f" HTCondor said: {reason}" if info.removed_by_policy else ""
    return Ending(f"The {noun}'s job {info.id} was removed.{said}")


def _out_of_time(noun: str, detail: str) -> Ending:
    command = "shell" if noun == "shell" else "kernel add"
    hint = f"{restart_hint(noun)}\nTo ask for more time, use: jupyter-condor {command} --time"
    return Ending(f"The {noun} reached its time limit and was stopped. {detail}", hint)


def _held(job: Job, info: JobInfo, noun: str) -> Ending:
    with tolerate(f"explain why job {job.id} is held"):
        why = job.explain()
        detail = f"{why.summary}\nHTCondor said: {info.hold_reason}"
        if why.code == "memory" and not why.fixes:
            return _out_of_memory(noun, detail, None, why.details[-1])
        if why.code == "memory":
            more = parse_size(why.fixes[0].changes["request_memory"], "M")
            return _out_of_memory(noun, detail, more)
        if why.code == "time":
            return _out_of_time(noun, detail)
    reason = f"The {noun}'s job {info.id} was held: {info.hold_reason}"
    return Ending(reason, blames_node=info.hold_code in _HOLDS_BY_A_NODE)


def _exited(job: Job, info: JobInfo, noun: str) -> Ending:
    stderr = ""
    with tolerate(f"read the stderr of job {job.id}"):
        stderr = job.read("stderr", -2000).text.strip()
    reason = f"The {noun}'s job {info.id} ended ({info.detail or 'no exit code'}). {stderr}"
    hint = _NEEDS_PYTHON if info.exit_code in (NO_PYTHON, UNFIT_SLOT) else ""
    return Ending(reason.strip(), hint, blames_node=info.failed)


def no_ssh_to_job(said: str, noun: str) -> Ending:
    return Ending(
        f"The {noun} can reach you only through condor_ssh_to_job, and this site does not offer "
        f"that: {said}",
        "Maps, cells and notebooks work without it. Ask the site's admin about ENABLE_SSH_TO_JOB.",
    )
