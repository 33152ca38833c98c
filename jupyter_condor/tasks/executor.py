"""A concurrent.futures.Executor. Calls go to jobs that wait for more, or else start new ones."""

from __future__ import annotations

import functools
import math
import operator
import os
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

from ..errors import InvalidInput
from ..jobs import credentials
from ..threads import ThreadGroup
from ..tracking.pool_connection import PoolConnection
from . import mapping
from .executor_jobs import Call, ExecutorJobs
from .options import Options, seconds_of
from .orphans import OrphanGuard
from .pickling import can_pickle, pickling_error
from .run import Run
from .tracker import checked

P = ParamSpec("P")
T = TypeVar("T")
_BATCH_GAP = 0.05  # New jobs are submitted after this many seconds without a new call,
_MAX_BATCH_DELAY = 1  # or this long after the first call.
_MIN_PAUSE, _POLL_INTERVAL, _IDLE_INTERVAL = 0.0002, 0.025, 0.2
_MAX_KEEP_WARM = 3600
_MAKE_ROOM_AFTER = 3
_SHUT_DOWN = "The executor was shut down."


class CondorExecutor(Executor):
    """A future raises the call's own exception, with a TaskFailed as its cause.

    A future counts as running once it was given to jobs. Nothing stays on disk after those end.
    """

    def __init__(self, pool: PoolConnection, options: Options, keep_warm: object = 0) -> None:
        self._pool, self._options = pool, checked(options)
        options.check_inputs_at_once(pool)
        self._keep_warm = 0 if keep_warm == 0 else seconds_of("keep_warm", keep_warm)
        if self._keep_warm > _MAX_KEEP_WARM:
            raise InvalidInput(
                "`keep_warm` cannot be more than an hour, because other users need the slots.",
                "Give a shorter time. To hold slots for a session, use pool.dask().",
            )
        self._max_jobs = options.max_running or options.parallel_jobs(pool)
        self._max_workers = self._max_jobs * options.inputs_at_once  # dask reads this.
        self._first_at = self._last_at = 0.0
        self._closed = self._cancelled = False
        self._reset()
        _register_fork_hooks()
        _executors.add(self)

    def _reset(self) -> None:
        self._waiting: list[Call] = []
        self._groups: list[ExecutorJobs] = []
        self._wake = threading.Event()
        # As with other executors, Python waits for the thread before it exits.
        self._threads, self._working = ThreadGroup("executor", daemon=False), False
        self._guard: OrphanGuard | None = None
        self._lock = threading.Lock()
        # A child that is forked during a submit would keep our locks and condor_submit's pipes.
        self._fork_lock = threading.RLock()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._last_at = time.monotonic()
            self._first_at = self._first_at if self._waiting else self._last_at
            self._waiting.append((functools.partial(fn, *args, **kwargs), future))
            if not self._working:
                self._working = True
                self._threads.start(self._work)
        self._wake.set()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Accept no more calls. The executor's thread ends when all futures are done.

        Args:
            wait: Whether to wait for that.
            cancel_futures: Whether to cancel the waiting calls, and remove the queued and running
                jobs.
        """
        with self._lock:
            self._closed = True
            self._cancelled |= cancel_futures
        self._wake.set()
        self._threads.stop(None if wait else 0)

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _work(self) -> None:
        with credentials.renewal_loop(self._pool):
            self._serve_until_idle()

    def _serve_until_idle(self) -> None:
        polled_at = 0.0
        while True:
            self._wake.clear()
            self._dispatch()
            is_due = time.monotonic() > polled_at + _POLL_INTERVAL
            polled_at = time.monotonic() if is_due else polled_at
            self._groups = [each for each in self._groups if self._serve(each, is_due)]
            self._close_idle_jobs()
            with self._fork_lock, self._lock:
                if not self._waiting and not self._groups:
                    if self._guard:
                        self._guard.close()
                    self._working, self._guard = False, None
                    return
            quiet = time.monotonic() - max([self._last_at, *(e.used_at for e in self._groups)])
            is_idle = not self._waiting and all(e.is_warm and not e.pending for e in self._groups)
            longest = _IDLE_INTERVAL if is_idle else _POLL_INTERVAL
            self._wake.wait(min(max(quiet / 20, _MIN_PAUSE), longest))

    def _serve(self, group: ExecutorJobs, ask_schedd: bool) -> bool:
        """Complete the futures that have an outcome. Returns whether its jobs are still there."""
        try:
            if self._cancelled:
                raise CancelledError(_SHUT_DOWN)
            group.read_outcomes()
            if ask_schedd:
                with self._fork_lock:
                    self._put_back(group.poll())
                group.read_outcomes()
            if not group.is_over:
                return True
        except Exception as error:
            group.fail(error)
        with self._fork_lock:
            group.delete()
        return False

    def _close_idle_jobs(self) -> None:
        now, idle = time.monotonic(), [each for each in self._groups if not each.pending]
        is_ending = not self._waiting and (self._closed or not threading.main_thread().is_alive())
        # Our own idle jobs may have the slots that our other jobs wait for.
        starved = [e for e in self._groups if e.pending and not e.running]
        needs_room = any(now > each.used_at + _MAKE_ROOM_AFTER for each in starved)
        for each in idle:
            if is_ending or needs_room or now > each.used_at + self._keep_warm:
                with self._fork_lock:
                    each.close()

    def _free_jobs(self) -> int:
        """Without `max_running`, jobs that can take no more calls do not count."""
        counted = (e for e in self._groups if self._options.max_running or e.may_be_warm)
        return self._max_jobs - sum(each.count for each in counted)

    def _free_in(self, group: ExecutorJobs) -> int:
        return group.running * self._options.inputs_at_once - group.pending

    def _dispatch(self) -> None:
        """Calls go to free workers at once. The others are spread over warm jobs and new ones."""
        if not self._waiting:
            return
        warm = [each for each in self._groups if each.is_warm and not self._cancelled]
        for group in warm:
            free = self._free_in(group)
            is_all = len(warm) == 1 and self._free_jobs() <= 0
            if free >= len(self._waiting) or (is_all and free > 0):
                self._add(group, self._take(len(self._waiting)))
        now, new = time.monotonic(), max(self._free_jobs(), 0)
        is_complete = now - self._last_at > _BATCH_GAP or now - self._first_at > _MAX_BATCH_DELAY
        if not self._waiting or not (is_complete or self._cancelled):
            return
        # Calls that would wait long behind others stay here, where they can still be cancelled.
        warm = [e for e in warm if not e.is_closed and (self._free_in(e) > 0 or e.is_quick)]
        if not (warm or new or self._cancelled):
            return
        count = len(calls := self._take(len(self._waiting)))
        # Each job gets about the same number, with what it has already.
        level = (count + sum(e.pending for e in warm)) / max(new + sum(e.count for e in warm), 1)
        for group in warm:
            size = max(math.ceil(max(level, 1) * group.count) - group.pending, 0)
            size = len(calls) if group is warm[-1] and not new else size
            self._add(group, calls[:size])
            calls = calls[size:]
        if calls:
            self._submit_jobs(calls, new)

    def _take(self, count: int) -> list[Call]:
        with self._lock:
            calls, self._waiting = self._waiting[:count], self._waiting[count:]
        for _, future in calls if self._cancelled else ():
            if not future.cancel():  # It was given to jobs that have ended.
                future.set_exception(CancelledError(_SHUT_DOWN))
        calls = [call for call in calls if call[1].cancelled() or not call[1].done()]
        return [
            call for call in calls if call[1].running() or call[1].set_running_or_notify_cancel()
        ]

    def _add(self, group: ExecutorJobs, calls: list[Call]) -> None:
        with self._fork_lock:
            if calls and not group.add(calls):
                self._put_back(calls)

    def _put_back(self, calls: list[Call]) -> None:
        with self._lock:
            self._waiting[:0] = calls

    def _submit_jobs(self, calls: list[Call], jobs: int) -> None:
        options = replace(self._options, max_running=max(jobs, 1))
        inputs = [call for call, _ in calls]
        try:
            with self._fork_lock:
                self._guard = self._guard or OrphanGuard(self._pool)
                name = f"{self._guard.prefix}{uuid.uuid4().hex[:6]}"
                how: dict[str, Any] = {"kind": "executor", "keep_warm": self._keep_warm}
                run = Run(mapping.start(self._pool, operator.call, inputs, options, name, **how))
        except Exception as error:  # Each future must get the error, or it would never be done.
            unpicklable = [
                c for c in calls if isinstance(error, InvalidInput) and not can_pickle(c[0])
            ]
            for call, future in unpicklable:
                future.set_exception(_unpicklable(call))
            for _, future in () if unpicklable else calls:
                future.set_exception(error)
            if rest := [call for call in calls if not call[1].done()]:
                self._submit_jobs(rest, jobs)
        else:
            self._groups.append(ExecutorJobs(run, calls))


_executors: weakref.WeakSet[CondorExecutor] = weakref.WeakSet()
_paused = threading.local()


def _before_fork() -> None:
    _paused.executors = sorted(_executors, key=id)
    for executor in _paused.executors:
        executor._fork_lock.acquire()


def _after_fork_in_parent() -> None:
    for executor in _paused.executors:
        executor._fork_lock.release()


def _after_fork_in_child() -> None:
    """The calls that were submitted before the fork belong to the parent."""
    for executor in _paused.executors:
        if executor._guard:
            executor._guard.close_pipe()
        executor._reset()


@functools.cache
def _register_fork_hooks() -> None:
    # The hook that was registered last runs first. filelock's hook blocks all file locks until the
    # fork is over, so ours must run before it, or it would wait for a submit that cannot end.
    import filelock  # noqa: F401

    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )


def _unpicklable(call: functools.partial[Any]) -> InvalidInput:
    value = call.keywords if can_pickle(call.func) else call.func
    return pickling_error("The call", value, TypeError("it cannot be pickled"))
