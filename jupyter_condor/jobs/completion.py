"""Waiting until tracked jobs have ended."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable

from ..errors import JobHeld, Unreachable
from ..formatting import display, job_statistics
from ..logs import dropped, tolerate
from ..model import JobInfo
from ..schedd.connection import until
from ..transfer import awaited
from ..units import count_of
from ..waiting import attempts
from . import credentials, fixes, missing_input
from .tracked import TrackedJobs

_CONFIRM_TIMEOUT = 2


def wait(jobs: TrackedJobs, timeout: float | None, on_poll: Callable[[], None] | None) -> None:
    """Raises JobHeld, NoPool or TimeoutError. Without `on_poll`, a progress bar is shown."""
    deadline = None if timeout is None else time.monotonic() + timeout
    watchers = [watcher for watcher, _ids in jobs.by_schedd()]
    renewing = credentials.renewing(watchers)
    with display.progress_bar() as bar, renewing:
        report = on_poll or functools.partial(bar, functools.partial(_progress, jobs))
        for _ in attempts(timeout, backoff=0):
            with until(deadline):
                if ended := _have_ended(jobs):
                    credentials.pass_on(watchers)
            report()
            if ended:
                return
            for watcher, _ids in jobs.by_schedd():
                watcher.raise_if_pool_is_stopped()
    waiting = ", ".join(f"{n} {status}" for status, n in jobs.counts().items())
    why = " ".join(map(str, jobs.current_problems()))
    raise TimeoutError(f"After {timeout:g} s the jobs are: {waiting}. {why}".strip())


def held_error(jobs: TrackedJobs, held: list[JobInfo]) -> JobHeld:
    first = held[0]
    message = f"Job {first.id} is held: {first.hold_reason}"
    hint = "Call release() to let it run again, or remove() to end it."
    with tolerate(f"explain job {first.id}"):
        why = fixes.explain(jobs, first)
        if jobs.last_known(first).stuck:
            message, _, hint = repr(why).replace("\n\n", "\n").partition("\n")
    others = f" {count_of(len(held), 'job')} are held in all." if held[1:] else ""
    return JobHeld(message + others, hint)


def _progress(jobs: TrackedJobs) -> tuple[int, int, str]:
    state = job_statistics.progress(jobs.snapshot())
    sentences = [state["text"], *(problem.message for problem in jobs.current_problems())]
    return state["done"], state["total"], " ".join(sentences)


def _have_ended(jobs: TrackedJobs) -> bool:
    infos = jobs.infos()
    if any(row.stuck for row in infos) or all(row.done for row in infos):
        _let_schedds_catch_up(jobs)
        infos = jobs.infos()
    if stuck := [row for row in infos if row.stuck]:
        for name, watcher in jobs.watchers.items():
            missing_input.send(watcher, [row for row in stuck if row.id.schedd == name])
        if held := [row for row in jobs.snapshot() if row.stuck]:
            raise held_error(jobs, held)
        return False
    if not all(row.done for row in infos):
        return False
    try:
        jobs.fetch()
        jobs.catch_up()
    except Unreachable as error:
        dropped("fetch the results yet", error)
        return False
    awaited.deliver()
    return True


def _let_schedds_catch_up(jobs: TrackedJobs) -> None:
    """An event can reach its log before the schedd knows of it. The next query must agree."""
    for watcher, ids in jobs.by_schedd():
        with tolerate(f"confirm the end of jobs with {watcher.schedd.title}"):
            for _ in attempts(_CONFIRM_TIMEOUT, shortest=0.025):
                watcher.reconcile([job for job in ids if watcher.is_ahead_of_schedd(job)])
                if not any(map(watcher.is_ahead_of_schedd, ids)):
                    break
