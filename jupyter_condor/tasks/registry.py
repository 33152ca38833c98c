"""All of the user's runs."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..errors import CondorError, NotFound
from ..logs import dropped, tolerate
from ..threads import ThreadGroup
from ..tracking.pool_connection import PoolConnection
from .opening import open_tracker
from .status import RunStatus
from .store import Store
from .tracker import Tracker

LISTING_TIMEOUT = 3


@dataclass(frozen=True)
class _Task:
    """A thread that works through the runs of one schedd."""

    future: concurrent.futures.Future[None]
    started: float


class RunRegistry:
    """It keeps a Tracker for each run, so that a later call reads only what is new.

    Each schedd is asked in a thread of its own, so a hung schedd delays only its own runs.
    """

    def __init__(self, pool: PoolConnection) -> None:
        self._pool = pool
        self._trackers: dict[str, Tracker] = {}
        self._tasks: dict[tuple[object, str], _Task] = {}  # By step and schedd.
        self._tasks_lock = threading.Lock()
        self._threads = ThreadGroup("runs")

    def tracker(self, name: str) -> Tracker:
        if (known := self._trackers.get(name)) and known.is_reusable():
            return known
        self._trackers[name] = tracker = open_tracker(self._pool, name, wait=False)
        return tracker

    def statuses(self, timeout: float = LISTING_TIMEOUT) -> list[RunStatus]:
        """The status of each run, newest first. It changes no job.

        If a schedd needs more than `timeout` seconds, its runs have their last known counts.
        """
        trackers, statuses = self._scan()
        unanswered = self._for_each_schedd(_poll, trackers, timeout)
        for tracker in trackers:
            status = tracker.snapshot()
            if not tracker.done and not tracker.problem and _schedd_of(tracker) in unanswered:
                note = (
                    f"The schedd {_schedd_of(tracker)} has not answered yet, so the counts may be "
                    "out of date."
                )
                status = replace(status, notes=[*status.notes, note])
            statuses.append(status)
        return sorted(statuses, key=lambda status: -status.created)

    def maintain(self) -> None:
        """Do `Tracker.maintain` for the runs that need it."""
        trackers = []
        for tracker in (each for each in self._scan()[0] if each.needs_maintenance):
            with tolerate(f"deliver the files of the run {tracker.record.name!r}"):
                trackers += [tracker] * tracker.maintain_locally()
        self._for_each_schedd(_maintain, trackers, LISTING_TIMEOUT)

    def close(self) -> None:
        """Stop the threads. One that waits for a hung schedd ends at its query's deadline."""
        self._threads.stop(timeout=1)

    def _scan(self) -> tuple[list[Tracker], list[RunStatus]]:
        """Read the runs' folders. A run that cannot be read gets a status, so it can be deleted."""
        names, trackers, unreadable = Store.names(), [], []
        self._trackers = {n: each for n, each in self._trackers.copy().items() if n in names}
        for name in names:
            try:
                if not (tracker := self.tracker(name)).scan():
                    tracker.forget_jobs()
                trackers.append(tracker)
            except NotFound as error:  # It was just deleted, or is still being submitted.
                dropped(f"list the run {name!r}", error)
            except CondorError as error:
                size, notes = Store(name).size(), [error.message, error.hint]
                unreadable.append(RunStatus(name, "failed", 0, 0, {}, size, notes=notes))
        return trackers, unreadable

    def _for_each_schedd(
        self, step: Callable[[Tracker], None], trackers: list[Tracker], timeout: float
    ) -> set[str]:
        """Do `step` for the unfinished runs. Returns the schedds that needed over `timeout`."""
        by_schedd: dict[str, list[Tracker]] = {}
        for tracker in (each for each in trackers if not each.done):
            by_schedd.setdefault(_schedd_of(tracker), []).append(tracker)
        tasks = {schedd: self._start(step, schedd, runs) for schedd, runs in by_schedd.items()}
        for task in tasks.values():
            with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
                task.future.result(max(task.started + timeout - time.monotonic(), 0))
        return {schedd for schedd, task in tasks.items() if not task.future.done()}

    def _start(self, step: Callable[[Tracker], None], schedd: str, runs: list[Tracker]) -> _Task:
        """A task that is still going on is shared, so threads do not pile up on a hung schedd."""
        with self._tasks_lock:
            task = self._tasks.get((step, schedd))
            if not task or task.future.done():
                future = self._threads.submit(functools.partial(self._apply, step, runs))
                self._tasks[step, schedd] = task = _Task(future, time.monotonic())
            return task

    def _apply(self, step: Callable[[Tracker], None], runs: list[Tracker]) -> None:
        for tracker in runs:
            if not self._threads.stopping.is_set():
                with tolerate(f"{step.__name__[1:]} the run {tracker.record.name!r}"):
                    step(tracker)


def list_runs(pool: PoolConnection) -> list[RunStatus]:
    """One listing. It has no earlier counts to show, so it waits as long as a query may take."""
    with contextlib.closing(RunRegistry(pool)) as registry:
        return registry.statuses(pool.settings.query_timeout)


def _schedd_of(tracker: Tracker) -> str:
    return tracker.record.attempts[-1].schedd


def _poll(tracker: Tracker) -> None:
    tracker.poll()


def _maintain(tracker: Tracker) -> None:
    tracker.maintain()
