"""Run: a function's results over many inputs. They are kept on disk until you delete them."""

from __future__ import annotations

import contextlib
import json
import linecache
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from ..errors import CondorError, InvalidInput, JobHeld, NoPool, TaskFailed, WrongState
from ..formatting import display
from ..formatting.job_statistics import pandas_module
from ..jobs import credentials
from ..jobs.job_set import JobSet
from ..logs import dropped, warn_caller
from ..tracking.watcher import Watcher
from ..units import count_of
from ..waiting import attempts
from . import failures, parts
from .maintainer import Maintainer
from .parts import Fault
from .payload import CONFIG, FUNCTION, INPUTS, SHARED, PackedFunction
from .pickling import unpack
from .reduction import Reduction
from .result_index import OutcomeBatch
from .status import FailureGroup, RunStatus
from .tracker import Tracker

Errors = Literal["raise", "return", "skip"]
_MIN_POLL_INTERVAL = 0.02
_NO_PROGRESS_CODES = ("never", "loop")
_UNFINISHED = Fault("unfinished", "It has not finished yet")
_PARTIAL_RESULTS_HINT = "To get the results so far, call run.results(wait=False)."


class Run:
    """The calls of one function on many inputs, which run in jobs.

    `pool.map` starts a run, and `pool.load` finds it again, also in another process. An input is
    known by its index. In a notebook, a run shows as a live view.

    Its maintenance fetches spooled results, delivers returned files, sends jobs what their nodes
    turn out to lack, and submits the inputs of jobs that the site has removed. That is done by
    the methods that wait, and by a thread that lives until this object is freed or its Pool is
    closed. `status` never changes a job or a file.

    Any method raises NotFound if the run was deleted, and WrongState if it was replaced.

    Attributes:
        name: The name by which `pool.load` finds the run.
        folder: The folder with its inputs and results.

    Example:
        >>> run = pool.map(simulate, range(1000), name="scan")
        >>> good = run.results(errors="skip")
        >>> everything = run.retry(request_memory="4GB").results()
    """

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.name = tracker.record.name
        self.folder = tracker.store.files
        self._shared: list[object] | None = None
        self._chunk: tuple[int, list[Any]] = (-1, [])
        self._warned: set[str] = set()
        self._maintainer: Maintainer | None = None

    def __len__(self) -> int:
        return self.tracker.record.total

    def status(self) -> RunStatus:
        """Return the progress now. If the schedd cannot be asked, the status has a note on it."""
        return self.tracker.status()

    @property
    def done(self) -> bool:
        """Whether every input has a result or has failed. It collects what has come, to tell."""
        self.tracker.collect()
        return self.tracker.done

    @property
    def jobs(self) -> JobSet:
        """The jobs of the last submit or retry. Their `stdout()` has what the function printed."""
        self.tracker.poll()
        count = len(self.tracker.record.attempts)
        return self.tracker.jobs_of(count - 1).jobs if count else JobSet([], {})

    def wait(self, timeout: float | None = None) -> Run:
        """Wait until every input has a result or has failed, and return the run.

        A notebook or terminal shows a progress bar.

        Args:
            timeout: The longest wait in seconds. None means no limit.

        Raises:
            JobHeld: A job is held. The message has the cause and the fix.
            WrongState: No slot of the personal pool can ever run a job.
            NoPool: The personal pool was stopped.
            TimeoutError: The time has passed. The jobs go on.
        """
        with display.progress_bar() as bar:
            for _ in self.polls(timeout):
                bar(self._progress)
        return self

    def results(
        self, errors: Errors = "raise", timeout: float | None = None, *, wait: bool = True
    ) -> list[Any]:
        """Wait for the results, and return them in the order of the inputs.

        Args:
            errors: What to do for a failed input. "raise" raises its TaskFailed, "return" puts
                that into the list, and "skip" leaves the input out.
            timeout: The longest wait in seconds. None means no limit.
            wait: False returns the results so far at once. Unfinished inputs are then left out.
                With `errors="return"`, each is a TaskFailed of the kind "unfinished" instead.

        Raises:
            TaskFailed: An input has failed, and `errors` is "raise".
            JobHeld, WrongState, NoPool, TimeoutError: As for `wait`.

        Example:
            >>> pool.map(lambda x: 6 // x, [1, 0, 2]).results(errors="skip")
            [6, 3]
        """
        _check(errors)
        self.wait(timeout) if wait else self.tracker.maintain()
        if errors == "raise" and (faults := self.tracker.index.faults):
            raise self._first_failure(min(faults))
        found: list[Any] = [_UNFINISHED] * len(self)
        for index, outcome in self.as_completed("return", wait=wait):
            found[index] = outcome
        if errors == "return":
            return [self._unfinished(i) if e is _UNFINISHED else e for i, e in enumerate(found)]
        failed = [each for each in found if isinstance(each, TaskFailed)]
        if errors == "raise" and failed:
            raise failed[0]
        return [e for e in found if e is not _UNFINISHED and not isinstance(e, TaskFailed)]

    def as_completed(
        self, errors: Errors = "raise", timeout: float | None = None, *, wait: bool = True
    ) -> Iterator[tuple[int, Any]]:
        """Yield `(index, result)` for each input, as soon as its result is returned.

        The arguments and errors are those of `results`. With `wait=False` it ends after the
        results so far.

        Example:
            >>> for index, result in run.as_completed():
            ...     print(run.input(index), result)
        """
        _check(errors)
        cursor = Cursor(self)
        for _ in self.polls(timeout):
            for index, outcome in cursor.read_new():
                if errors == "raise" and isinstance(outcome, TaskFailed):
                    raise outcome
                if errors == "return" or not isinstance(outcome, TaskFailed):
                    yield index, outcome
            if not wait:
                return

    def to_pandas(self, timeout: float | None = None, *, wait: bool = True) -> Any:
        """Wait for the results, and return a DataFrame with a row for each input.

        Its columns are `input`, `result` and `error`. An input or result that is a dict gets a
        column for each key instead.

        Args:
            timeout: The longest wait in seconds. None means no limit.
            wait: False returns at once. The `error` of an unfinished input then says so.

        Raises:
            CondorError: pandas is not installed.
            JobHeld, WrongState, NoPool, TimeoutError: As for `wait`.
        """
        pandas = pandas_module()
        outcomes, chunks = self.results("return", timeout, wait=wait), self.tracker.record.chunks
        rows: list[dict[Any, Any]] = [{}] * len(self)
        for chunk in range(chunks):
            for index in range(chunk, len(self), chunks):
                rows[index] = _row(self.input(index), outcomes[index])
        frame = pandas.DataFrame(rows or {"error": []})
        return frame[[*(name for name in frame if name != "error"), "error"]]

    def failures(self) -> list[FailureGroup]:
        """Return the failures so far, grouped by their cause, with the largest group first."""
        self.tracker.poll()
        return self.tracker.failure_groups()

    def input(self, index: int) -> Any:
        """Return a copy of one input, as it was sent to its job.

        Args:
            index: The input's position, from 0.

        Raises:
            InvalidInput: There is no such input.
        """
        chunks = self.tracker.record.chunks
        self.tracker.record.check_index(index)
        if self._shared is None:
            self._shared = unpack((self.folder / SHARED).read_bytes())
        if (loaded := self._chunk)[0] != index % chunks:
            data = (self.folder / f"{INPUTS}{index % chunks}").read_bytes()
            self._chunk = loaded = (index % chunks, unpack(data, self._shared or ()))
        return loaded[1][index // chunks]

    def output(self, index: int) -> str:
        """Return what the function printed for one input: its stdout, and then its stderr.

        Of each, the last 64 kB are kept.

        Args:
            index: The input's position, from 0.

        Raises:
            InvalidInput: There is no such input.
            WrongState: The input has not finished yet.
        """
        return self.tracker.output(index)

    def reduce(
        self,
        function: Callable[[Any, Any], Any],
        *,
        errors: Literal["raise", "skip"] = "raise",
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        """Wait for the results, combine them in jobs, and return the one value.

        The results are combined in the order of the inputs, but in groups. So `function` must be
        associative, as a sum is. This process loads only the final value.

        Args:
            function: It takes two values, and returns one of the same kind.
            errors: "raise" raises the TaskFailed of a failed input, and "skip" leaves it out.
            timeout: The longest wait in seconds, for the results and for combining them.
            options: Submit keys and options of `map` for the jobs. The run's own are the default.

        Raises:
            TaskFailed: An input has failed and `errors` is "raise", or `function` has failed.
            WrongState: There is no result to combine.
            JobHeld, NoPool, TimeoutError: As for `wait`.

        Example:
            >>> total = pool.map(histogram, files).reduce(operator.add)
        """
        if errors not in ("raise", "skip"):
            raise InvalidInput(f"`errors` cannot be {errors!r}.", 'Give "raise" or "skip".')
        plan = Reduction(self.tracker, function, options)
        end = math.inf if timeout is None else time.monotonic() + timeout
        self.wait(timeout)
        if errors == "raise" and (faults := self.tracker.index.faults):
            raise self._first_failure(min(faults))
        level = self
        with contextlib.ExitStack() as levels:
            while tracker := plan.start_level(level.tracker):
                levels.callback((level := Run(tracker)).delete)
                level.wait(None if timeout is None else max(end - time.monotonic(), 0))
                if faults := tracker.index.faults:
                    raise plan.error_for(level._first_failure(min(faults)))
            return next(level.as_completed("skip" if level is self else "raise"))[1]

    def rerun(self, index: int) -> Any:
        """Call the function on one input in this process, so that you can use `%debug` on it.

        Args:
            index: The input's position, from 0.

        Returns:
            What the function returns. The run's stored results do not change.

        Raises:
            InvalidInput: There is no such input. The function's own exceptions are raised too.
        """
        value = self.input(index)
        return self._stored_function()(value)

    def _stored_function(self) -> Any:
        folder = self.tracker.store.attempt_folder(len(self.tracker.record.attempts) - 1)
        for name, lines in json.loads((folder / CONFIG).read_bytes())["sources"].items():
            linecache.cache.setdefault(name, (0, None, lines, name))
        return unpack((folder / FUNCTION).read_bytes())

    def retry(
        self,
        function: Callable[[Any], Any] | None = None,
        *,
        reload_modules: bool = True,
        **submit_keys: Any,
    ) -> Run:
        """Run the failed and cancelled inputs again, and those of held jobs. It returns at once.

        Args:
            function: A function to use in place of the stored one, such as one that you fixed.
            reload_modules: Whether to send your local modules as they are on disk now. With a new
                `function` that is always done.
            submit_keys: Submit keys to change, and options of `map` such as `chunksize` or
                `python`. Later retries keep them.

        Returns:
            This run. The results that it already has stay as they are.

        Raises:
            InvalidInput: An option is wrong, or the function cannot be pickled. Nothing changes.
            Unreachable: The schedd cannot be asked.

        Example:
            >>> run.retry(request_memory="8GB").results()
        """
        packed = None if function is None else PackedFunction.of(function)
        self.tracker.retry(packed, submit_keys, reload_modules)
        self.start_maintenance()
        return self

    def cancel(self) -> None:
        """Remove the run's jobs. The results so far are kept, and `retry` runs the other inputs.

        Raises:
            Unreachable: The schedd cannot be asked.
        """
        self.tracker.cancel()

    def delete(self) -> None:
        """Remove the run's jobs, and delete its results.

        If a schedd cannot be reached, the results are still deleted, and a warning says that jobs
        may remain.
        """
        self.stop_maintenance()
        for warning in self.tracker.delete():
            warn_caller(warning)

    def start_maintenance(self) -> None:
        """Internal: maintain the run in a thread, if it needs that. An earlier thread ends."""
        self._maintainer = Maintainer(self.tracker)

    def stop_maintenance(self) -> None:
        """Internal: end that thread."""
        if self._maintainer:
            self._maintainer.stop()

    def outcomes_of(self, batch: OutcomeBatch) -> Iterator[tuple[int, Any]]:
        """Internal: unpickle a batch, and yield each input's index with its result or error."""
        result_index = self.tracker.index
        if not any(result_index.is_current(index, batch) for index in batch.indices):
            return
        result_index.files.deliver()
        for note in list(result_index.notes):
            self._warn_once(note)
        pickles = [memoryview(b"")] * len(batch.indices)
        if batch.part:
            try:
                pickles = parts.pickles_in(batch.part)
            except CondorError as error:
                dropped(f"read a part of the run {self.name!r}", error)
                self.tracker.refresh_record()  # This raises if the whole run was deleted.
                result_index.mark_damaged(batch, batch.part)
        for index, data in zip(batch.indices, pickles, strict=True):
            if not result_index.is_current(index, batch):
                continue
            if fault := result_index.faults.get(index):
                yield index, self._failure(index, fault, data)
                continue
            if isinstance(result := failures.result_of(data, result_index.notes), Fault):
                result = self._failure(index, result, b"")
            yield index, result

    def _first_failure(self, index: int) -> TaskFailed:
        batches = (each for each in reversed(self.tracker.index.batches) if index in each.indices)
        found: TaskFailed = next(o for b in batches for i, o in self.outcomes_of(b) if i == index)
        if others := len(self.tracker.index.faults) - 1:
            found.message += f"\n{count_of(others, 'other input')} failed too: see run.failures()."
        return found

    def _failure(self, index: int, fault: Fault, pickled: bytes | memoryview) -> TaskFailed:
        record, notes = self.tracker.record, self.tracker.index.notes
        return failures.error_for(record, index, lambda: self.input(index), fault, pickled, notes)

    def _unfinished(self, index: int) -> TaskFailed:
        failure = TaskFailed(f"Input {index} of {self.name} has not finished yet.")
        failure.index, failure.kind, failure.summary = index, _UNFINISHED.kind, _UNFINISHED.summary
        return failure

    def polls(self, timeout: float | None) -> Iterator[None]:
        """Internal: the wait loop. It yields after each poll, and ends when the run is done."""
        tracker = self.tracker
        with credentials.renewing(tracker.pool):
            for _ in attempts(timeout, shortest=_MIN_POLL_INTERVAL):
                tracker.maintain()
                done = tracker.done
                if done:
                    self.warn_about_files()
                yield
                if done:
                    return
                self.check_progress()
                if isinstance(tracker.problem, NoPool):
                    self._watcher().raise_if_pool_is_stopped()
        lines = (f"The run is not done after {timeout:g} s.", str(tracker.snapshot()))
        raise TimeoutError("\n".join([*lines, _PARTIAL_RESULTS_HINT]))

    def warn_about_files(self) -> None:
        """Internal: deliver the last files of a run that is done, and tell of any clashes."""
        self.tracker.index.files.deliver()
        for warning in self.tracker.index.files.warnings():
            self._warn_once(warning)

    def check_progress(self) -> None:
        """Internal: raise or warn if the run needs the user's help."""
        tracker = self.tracker
        if problem := tracker.problem:
            self._warn_once(f"{problem.message} The wait for the run continues.")
        if not (why := tracker.explanation):
            return
        option = 'request_memory="…"' if why.code in ("memory", "never") else ""
        step = f"Call run.retry({option}) to continue, or run.cancel(). {_PARTIAL_RESULTS_HINT}"
        if is_executor := tracker.record.kind == "executor":  # It deals with each hold by itself.
            step = f"Make an executor with other options: pool.executor({option or '…'})"
        hint = "\n".join([*why.details[-1:], step])
        if not is_executor and tracker.held_jobs(why):
            raise JobHeld(why.summary, hint)
        if why.code == "never" and tracker.pool.site.personal:  # No machine will ever join it.
            raise WrongState(why.summary, hint)
        if why.code in _NO_PROGRESS_CODES or (why.code == "memory" and not is_executor):
            self._warn_once(why.summary)

    def _watcher(self) -> Watcher:
        return self.tracker.pool.registry.watcher(self.tracker.record.attempts[-1].schedd)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            warn_caller(warning)

    def _progress(self) -> tuple[int, int, str]:
        status = self.tracker.snapshot()
        texts = (status.text, status.rate_text)
        return status.done, len(self), " ".join([", ".join(filter(None, texts)), *status.notes])

    def __repr__(self) -> str:
        return str(self.status())

    def _ipython_display_(self) -> None:
        display.show(self)


class Cursor:
    """Yields each input's outcome once, in the order in which the outcomes were returned."""

    def __init__(self, run: Run) -> None:
        self._run, self._index = run, run.tracker.index
        self._yielded, self._position = bytearray(len(run)), 0

    def read_new(self) -> Iterator[tuple[int, Any]]:
        if self._index is not self._run.tracker.index:  # There was a retry.
            self._index, self._position = self._run.tracker.index, 0
        while self._position < len(self._index.batches):
            self._position += 1
            for index, outcome in self._run.outcomes_of(self._index.batches[self._position - 1]):
                if not self._yielded[index]:
                    self._yielded[index] = 1
                    yield index, outcome


def _check(errors: str) -> None:
    if errors not in ("raise", "return", "skip"):
        raise InvalidInput(f"`errors` cannot be {errors!r}.", 'Give "raise", "return" or "skip".')


def _row(value: object, outcome: object) -> dict[Any, Any]:
    row = dict(value) if isinstance(value, Mapping) else {"input": value}
    if isinstance(outcome, TaskFailed):
        return _merged(row, {"error": outcome.summary})
    results = outcome if isinstance(outcome, Mapping) else {"result": outcome}
    return _merged(_merged(row, results), {"error": None})


def _merged(row: dict[Any, Any], more: Mapping[Any, Any]) -> dict[Any, Any]:
    """If both have a column of the same name, the one of `row` gets a leading underscore."""
    return {f"_{name}" if name in more else name: v for name, v in row.items()} | dict(more)
