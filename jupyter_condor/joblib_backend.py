"""The joblib backend "condor". It hands each call to `Pool.executor`."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

import joblib
from joblib.parallel import ParallelBackendBase

from .errors import CondorError, InvalidInput
from .pool import Pool

_DEFAULT_PRE_DISPATCH = "2*n_jobs"
_AHEAD_OF_A_GENERATOR = 1000  # Its inputs may never end.
_LARGE_BYTES = 1 << 16
_MAX_MEMBERS, _MAX_DEPTH = 32, 2


class CondorBackend(ParallelBackendBase):
    """`options` are those of `Pool.executor`. All `Parallel` calls of one block share its jobs."""

    default_n_jobs = -1  # So an estimator that leaves n_jobs unset runs in the pool too.
    supports_retrieve_callback = True

    def __init__(
        self, nesting_level: int | None = None, pool: Pool | None = None, **options: Any
    ) -> None:
        if not hasattr(ParallelBackendBase, "submit"):
            raise CondorError(
                f'The backend "condor" needs joblib 1.5 or later, but found {joblib.__version__}.',
                'Run: pip install "jupyter-condor[joblib]"',
            )
        if not isinstance(pool, Pool | None):
            raise InvalidInput(f"`pool` cannot be {pool!r:.60}.", "Give a jupyter_condor.Pool.")
        super().__init__(nesting_level=nesting_level)
        self._pool, self._options = pool or Pool(), options
        self._limit: int | None = None
        self._executors: dict[int | None, Executor] = {}  # By their limit on running jobs.
        self._function: tuple[Any, ...] = ()
        # It is made now, so that a wrong option is refused where it was written.
        self._capacity: int = self._executor._max_workers  # type: ignore[attr-defined]
        # joblib does not tell a backend that its block has ended.
        weakref.finalize(self, _shut_down, self._executors, wait=False)

    @property
    def _executor(self) -> Executor:
        if self._limit not in self._executors:
            limit = {"max_running": self._limit} if self._limit else {}
            self._executors[self._limit] = self._pool.executor(**self._options | limit)
        return self._executors[self._limit]

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        n_jobs = self.default_n_jobs if n_jobs is None else n_jobs
        if n_jobs == 0:
            raise InvalidInput(
                "`n_jobs` cannot be 0.", "Give a number of jobs, or -1 for no limit."
            )
        # With 1, joblib would make the calls on this machine.
        return n_jobs if n_jobs > 0 else max(self._capacity + 1 + n_jobs, 2)

    def configure(self, n_jobs: int = -1, parallel: Any = None, **unused: Any) -> int:
        count = self.effective_n_jobs(n_jobs)
        self._limit = (
            None if n_jobs == -1 else min(count, self._options.get("max_running") or count)
        )
        if parallel:
            parallel.batch_size = 1  # The executor groups the calls itself.
            # joblib's default would make each call wait for a round trip to a job.
            if str(parallel.pre_dispatch).replace(" ", "") == _DEFAULT_PRE_DISPATCH:
                ahead = max(_AHEAD_OF_A_GENERATOR, 2 * count)
                parallel.pre_dispatch = ahead if parallel.return_generator else "all"
        return count

    def submit(self, batch: Any, callback: Callable[[Future[Any]], object]) -> Future[Any]:
        """The executor sends an argument only once if all calls have that very object.

        So the call is taken out of joblib's batch, and what else may be large becomes an argument.
        """
        ((function, args, kwargs),) = batch.items
        if not self._function or not _is_same(self._function[0], function):
            self._function = (function, self.get_nested_backend())
        inner = _large_within([*args, *kwargs.values()], _MAX_DEPTH)
        future = self._executor.submit(_call, self._function, len(args), *args, *inner, **kwargs)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> list[Any]:
        return [future.result()]

    def terminate(self) -> None:
        self._function = ()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        _shut_down(self._executors, cancel_futures=True)


def _shut_down(executors: dict[int | None, Executor], **how: bool) -> None:
    while executors:
        executors.popitem()[1].shutdown(**how)


def _is_same(one: object, other: object) -> bool:
    """`model.predict` is a new object each time, and `==` could call the user's own code."""
    parts = ("__self__", "__func__")
    return one is other or all(getattr(one, p, 0) is getattr(other, p, 1) for p in parts)


def _large_within(values: Iterable[Any], depth: int) -> Iterator[object]:
    """The large arrays and tables inside those of `values` that are tuples, lists or dicts."""
    for value in values if depth else ():
        if type(value) in (tuple, list, dict):
            inside = value.values() if isinstance(value, dict) else value
            members = list(itertools.islice(inside, _MAX_MEMBERS))
            yield from filter(_is_large, members)
            yield from _large_within(members, depth - 1)


def _is_large(value: object) -> bool:
    size = getattr(value, "size", None)  # It counts numbers, which mostly have 8 bytes.
    return isinstance(size, int) and 8 * size > _LARGE_BYTES


def _new_call() -> Callable[..., Any]:
    """A nested function is pickled with its code, so the slot needs no jupyter_condor."""

    def call(what: tuple[Any, ...], count: int, /, *args: Any, **kwargs: Any) -> Any:
        function, (backend, n_jobs) = what
        with joblib.parallel_config(backend=backend, n_jobs=n_jobs):
            return function(*args[:count], **kwargs)

    return call


_call = _new_call()
