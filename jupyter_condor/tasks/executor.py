"""A concurrent.futures.Executor. Calls that are made close together are submitted as one run."""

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
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

from ..errors import InvalidInput, JobHeld, TaskFailed
from ..logs import tolerate
from ..threads import ThreadGroup
from ..tracking.pool_connection import PoolConnection
from ..waiting import attempts
from . import mapping
from .options import Options
from .orphans import OrphanGuard
from .parts import Fault
from .pickling import can_pickle, pickling_error
from .run import Cursor, Run
from .tracker import checked

P = ParamSpec("P")
T = TypeVar("T")
Call = tuple[functools.partial[Any], Future[Any]]
_BATCH_GAP = 0.05  # A batch is submitted after this many seconds without a new call,
_MAX_BATCH_DELAY = 1  # or this long after its first call.
_POLL_INTERVAL = 0.025
_SPLIT_INTO = 8
_HELD_HINT = "Its job was removed. pool.executor() takes submit keys, such as request_memory."


@dataclass
class _Batch:
    run: Run
    cursor: Cursor
    futures: list[Future[Any]]


class CondorExecutor(Executor):
    """A future raises the call's own exception, with a TaskFailed as its cause.

    A future counts as running once its job is queued. Nothing stays on disk after that job ends.
    """

    def __init__(self, pool: PoolConnection, options: Options) -> None:
        self._pool, self._options = pool, checked(options)
        self._max_workers = options.max_running or options.parallel_jobs(pool)  # dask reads this.
        self._first_at = self._last_at = 0.0
        self._closed = self._cancelled = False
        self._reset()
        _register_fork_hooks()
        _executors.add(self)

    def _reset(self) -> None:
        self._waiting: list[Call] = []
        self._batches: list[_Batch] = []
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
        self._threads.stop(None if wait else 0)

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _work(self) -> None:
        for _ in attempts(shortest=_POLL_INTERVAL, longest=_POLL_INTERVAL):
            if calls := self._take_due_calls():
                self._submit_batch(calls)
            self._batches = [batch for batch in self._batches if self._poll(batch)]
            with self._fork_lock, self._lock:
                if not self._waiting and not self._batches:
                    if self._guard:
                        self._guard.close()
                    self._working, self._guard = False, None
                    return

    def _free_jobs(self) -> int:
        if not (limit := self._options.max_running):
            return self._max_workers
        trackers = [batch.run.tracker for batch in self._batches]
        return limit - sum(len(t.index.pending_in(n)) for t in trackers for n in t.open_attempts)

    def _take_due_calls(self) -> list[Call]:
        with self._lock:
            now = time.monotonic()
            complete = now - self._last_at > _BATCH_GAP or now - self._first_at > _MAX_BATCH_DELAY
            if not self._cancelled and not (complete and self._free_jobs() > 0):
                return []
            calls, self._waiting = self._waiting, []
        for _, future in calls if self._cancelled else ():
            future.cancel()
        return [call for call in calls if call[1].set_running_or_notify_cancel()]

    def _submit_batch(self, calls: list[Call]) -> None:
        options = replace(self._options, max_running=max(self._free_jobs(), 1))
        inputs = [call for call, _ in calls]
        try:
            with self._fork_lock:
                self._guard = self._guard or OrphanGuard(self._pool)
                name = f"{self._guard.prefix}{uuid.uuid4().hex[:6]}"
                run = mapping.start(
                    self._pool, operator.call, inputs, options, name, kind="executor"
                )
        except Exception as error:  # Each future must get the error, or it would never be done.
            unpicklable = [
                c for c in calls if isinstance(error, InvalidInput) and not can_pickle(c[0])
            ]
            for call, future in unpicklable:
                future.set_exception(_unpicklable(call))
            for _, future in () if unpicklable else calls:
                future.set_exception(error)
            if rest := [call for call in calls if not call[1].done()]:
                self._submit_batch(rest)
        else:
            self._batches.append(_Batch(run, Cursor(run), [future for _, future in calls]))

    def _poll(self, batch: _Batch) -> bool:
        """Complete the futures that have an outcome. Returns whether to poll the batch again."""
        tracker = batch.run.tracker
        try:
            if self._cancelled:
                raise CancelledError("The executor was shut down.")
            with self._fork_lock:
                tracker.maintain(until_over=True)
                _isolate_held_job(batch.run)
                if tracker.done:
                    batch.run.warn_about_files()
            for index, outcome in batch.cursor.read_new():
                _set_outcome(batch.futures[index], outcome)
            if not tracker.done:
                with self._fork_lock:
                    batch.run.check_progress()
            if not tracker.done or (tracker.open_attempts and not tracker.problem):
                return True
        except Exception as error:
            for future in batch.futures:
                if not future.done():
                    future.set_exception(error)
        with self._fork_lock, tolerate(f"delete the run {batch.run.name!r}"):
            if not tracker.index.files.are_waiting:  # Otherwise it has the only copy of them.
                batch.run.delete()
        return False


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


def _isolate_held_job(run: Run) -> None:
    """Make a hold fail only the calls that caused it."""
    tracker = run.tracker
    if not (why := tracker.explanation) or not (held := tracker.held_job(why)):
        return
    number, job = held
    has_several_calls = len(tracker.record.indices(tracker.record.attempts[number], job)) > 1
    if why.code == "memory" and has_several_calls:  # We cannot tell which call needed the memory.
        size = math.ceil(len(tracker.index.pending_of(number, job)) / _SPLIT_INTO)
        tracker.resubmit({number: [job]}, replace(tracker.record.options, chunksize=size or 1))
    else:
        tracker.remove_job(number, job, Fault("held", why.summary))


def _set_outcome(future: Future[Any], outcome: object) -> None:
    if not isinstance(outcome, TaskFailed):
        future.set_result(outcome)
        return
    if outcome.kind == "held":
        future.set_exception(JobHeld(outcome.summary, _HELD_HINT))
    elif isinstance(outcome.exception, BaseException):
        outcome.exception.__cause__ = outcome
        future.set_exception(outcome.exception)
    else:
        future.set_exception(outcome)


def _unpicklable(call: functools.partial[Any]) -> InvalidInput:
    value = call.keywords if can_pickle(call.func) else call.func
    return pickling_error("The call", value, TypeError("it cannot be pickled"))
