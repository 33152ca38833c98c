"""The jobs of one submit of an executor, with their first calls and those that are added later."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import operator
import os
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..environments.archive import RESULTS
from ..errors import JobHeld, TaskFailed
from ..logs import tolerate, warn_caller
from ..paths import write_private
from ..transfer import selection
from ..transfer.delivery import Destination
from . import claim_log, failures, local_modules, parts, payload
from .attempt_jobs import AttemptJobs
from .parts import Fault
from .payload import PackedFunction
from .pickling import Packer, shared_among
from .returned_files import ReturnedFiles, with_hint
from .run import Cursor, Run

Call = tuple[functools.partial[Any], Future[Any]]
_FIRST_ADDED = 10**12  # The keys of added calls, which no share of a run can have.
_MAX_ADDITIONS = 1000  # Then new jobs take over, so that the files of these can be deleted.
_HELD_HINT = "pool.executor() takes submit keys, such as request_memory."


@dataclass
class _Added:
    calls: dict[int, Call]  # Those that have no outcome yet, by their place.
    files: ReturnedFiles


class ExecutorJobs:
    """Calls are added as a file beside the jobs' own, and an entry in their log of claims."""

    def __init__(self, run: Run, calls: list[Call]) -> None:
        self.run, self._tracker = run, run.tracker
        self._cursor, self._first = Cursor(run), calls
        self._added: dict[str, _Added] = {}
        self._keys = itertools.count(_FIRST_ADDED)
        self._number = 0  # The attempt whose jobs have the added calls.
        self._has_returned, self._function = False, PackedFunction.of(operator.call)
        self._notes: set[str] = set()
        self._file_stamps = self._stamps_of_files()
        self.used_at, self.is_closed, self.has_only_copy = time.monotonic(), False, False

    @property
    def _jobs(self) -> AttemptJobs:
        return self._tracker.jobs_of(self._number)

    @property
    def _folder(self) -> Path:
        return self._tracker.store.attempt_folder(self._number)

    @property
    def pending(self) -> int:
        first = sum(sum(self._tracker.index.pending_in(n).values()) for n in self._attempts)
        return first + sum(len(each.calls) for each in self._added.values())

    @property
    def _attempts(self) -> list[int]:
        return self._tracker.open_attempts

    @property
    def count(self) -> int:
        """The number of its jobs that are in the queue, and not held."""
        jobs = [
            (self._tracker.jobs_of(n), self._tracker.record.attempts[n]) for n in self._attempts
        ]
        return sum(len(each.active if each.rows else attempt.shares) for each, attempt in jobs)

    @property
    def running(self) -> int:
        return self._jobs.running

    @property
    def is_quick(self) -> bool:
        """Whether it has returned an outcome in the last second."""
        return self._has_returned and time.monotonic() < self.used_at + 1

    @property
    def may_be_warm(self) -> bool:
        record = self._tracker.record
        return bool(record.keep_warm and record.attempts[-1].balanced) and not self.is_closed

    @property
    def is_warm(self) -> bool:
        """The log exists only if a job has started, and chirp works."""
        is_last = self._number == len(self._tracker.record.attempts) - 1
        has_log = (self._folder / claim_log.NAME).exists()
        return self.may_be_warm and is_last and has_log and bool(self._jobs.active)

    def add(self, calls: list[Call]) -> bool:
        """Returns False if the jobs lack something that these calls need, and then closes them."""
        inputs, key = [call for call, _ in calls], str(next(self._keys))
        with tolerate("give more calls to an executor's jobs", Exception):  # It runs users' code.
            packer = Packer(shared := shared_among(inputs))
            pickles = packer.pack(shared, sharing=False) + packer.pack(inputs)
            if self._have_all_for(inputs, packer):
                path, site = self._folder / f"{payload.CALLS}{key}", self._tracker.pool.site
                write_private(path, json.dumps(packer.sources).encode() + b"\n" + pickles)
                site.access.send(path)
                to = Destination(self._working_folder, time.time(), "input", self.run.folder)
                self._added[key] = _Added(dict(enumerate(calls)), ReturnedFiles(to))
                claim_log.append(site, self._folder, ["add", key, len(calls)])
                self._warn(self._function.warnings(packer, len(calls), "executor"))
                if int(key) >= _FIRST_ADDED + _MAX_ADDITIONS:
                    self.close()
                return True
        self.close()
        return False

    @property
    def _working_folder(self) -> Path:
        return Path(self._tracker.record.options.folder)

    def _have_all_for(self, inputs: list[Any], packer: Packer) -> bool:
        record, deps = self._tracker.record, local_modules.find_dependencies(packer.modules)
        if deps.files:
            sent = json.loads((self._folder / payload.CONFIG).read_bytes())["globals"]
            ours = {local_modules.module_name(inside) for inside in deps.files}
            values = {name: each for name, each in sent.items() if name in ours}
            if not payload.has_modules(record.modules, deps):
                return False
            if local_modules.globals_to_set(deps) != values:
                return False
        if not record.attempts[self._number].returns_files:
            return True
        finder = selection.InputPaths(self._working_folder)
        names_files = any(map(finder.of, inputs)) or finder.has_absolute
        return not names_files and self._stamps_of_files() == self._file_stamps

    def _stamps_of_files(self) -> list[tuple[str, int, int]]:
        named = selection.Patterns(self._tracker.record.options.files, self._working_folder).files()
        return [(path, *_stamp(path)) for path in named]

    def close(self) -> None:
        """Its jobs end when they have done what they were given."""
        if self.may_be_warm:
            claim_log.append(self._tracker.pool.site, self._folder, ["close"])
        self.is_closed = True

    def poll(self) -> list[Call]:
        """Ask about the jobs. Returns the added calls that came too late for them."""
        tracker = self._tracker
        tracker.maintain(until_over=True)
        why = tracker.explanation
        if why and (held := tracker.held_jobs(why)):
            tracker.remove_jobs(*held, Fault("held", why.summary))
        if not self._added:
            self._number = len(tracker.record.attempts) - 1
        late = self._take_left_calls() if self._added and not self._jobs.active else []
        if self.pending:
            self.run.check_progress()
        elif self.is_closed:
            self._jobs.remove_unneeded()
        return late

    def _take_left_calls(self) -> list[Call]:
        """They fail if a job has failed. If all have just ended, new jobs will run them."""
        self.read_outcomes()
        jobs, keys = self._jobs, list(self._tracker.record.attempts[self._number].shares)
        left = [call for each in self._added.values() for call in each.calls.values()]
        self._added, self.is_closed, fault = {}, True, None
        if jobs.is_blocked and (why := jobs.explain(keys, None)):
            fault = Fault("held", why.summary)
        elif jobs.has_failed(cause := jobs.cause_for(keys[0])) and not jobs.wrong_guesses(keys):
            fault = jobs.fault_of(cause)
        for call in left if fault else ():
            assert fault
            self._set(call, self._error(call, 0, fault, b""))
        return [] if fault else left

    @property
    def is_over(self) -> bool:
        tracker = self._tracker
        return not self.pending and tracker.done and not (self._attempts and not tracker.problem)

    def read_outcomes(self) -> None:
        """Complete the futures whose outcome has come. It asks no schedd."""
        if self._first:
            self._tracker.scan()
            if is_done := self._tracker.done:
                self.run.warn_about_files()
            for index, outcome in self._cursor.read_new():
                self._set(self._first[index], outcome)
            self._first = [] if is_done else self._first
        for name in os.listdir(self._folder / RESULTS) if self._added else ():
            span = parts.NAME.fullmatch(name)
            if span and span[1] in self._added:
                self._read_part(self._folder / RESULTS / name, span[1], int(span[2]))

    def _read_part(self, path: Path, key: str, start: int) -> None:
        if not (header := parts.header_of(path)):
            return
        added = self._added[key]
        if files := [each for each in header.files if start + each.at in added.calls]:
            added.files.add(path, files)
            added.files.deliver()
        self._warn([*header.notes, *added.files.warnings()])
        for at, data in enumerate(parts.pickles_in(path)):
            if call := added.calls.pop(start + at, None):
                if fault := header.failures.get(str(at)):
                    outcome = with_hint(fault, str(self._working_folder))
                else:
                    outcome, data = failures.result_of(data, header.notes), memoryview(b"")
                is_fault = isinstance(outcome, Fault)
                self._set(
                    call, self._error(call, start + at, outcome, data) if is_fault else outcome
                )
        if added.files.are_waiting:
            self.has_only_copy = True
        if not added.calls:
            del self._added[key]
            # Until now a restarted job needed the parts, to know what it has done.
            done = () if self.has_only_copy else path.parent.glob(f"{key}.*")
            for each in (self._folder / f"{payload.CALLS}{key}", *done):
                each.unlink(missing_ok=True)

    def _error(self, call: Call, at: int, fault: Fault, data: bytes | memoryview) -> TaskFailed:
        return failures.error_for(self._tracker.record, at, lambda: call[0], fault, data, ())

    def _warn(self, warnings: list[str]) -> None:
        for warning in set(warnings) - self._notes - set(self._tracker.record.notes):
            self._notes.add(warning)
            warn_caller(warning)

    def _set(self, call: Call, outcome: object) -> None:
        future, self.used_at, self._has_returned = call[1], time.monotonic(), True
        if not isinstance(outcome, TaskFailed):
            future.set_result(outcome)
        elif outcome.kind in ("held", "memory"):
            future.set_exception(JobHeld(outcome.summary, _HELD_HINT))
        elif isinstance(outcome.exception, BaseException):
            outcome.exception.__cause__ = outcome
            future.set_exception(outcome.exception)
        else:
            future.set_exception(outcome)

    def fail(self, error: BaseException) -> None:
        added = (call for each in self._added.values() for call in each.calls.values())
        for _, future in (*self._first, *added):
            if not future.done():
                future.set_exception(error)

    def delete(self) -> None:
        with tolerate(f"delete the run {self.run.name!r}"):
            # It may have the only copy of files that could not be delivered.
            if not (self.has_only_copy or self._tracker.index.files.are_waiting):
                self.run.delete()


def _stamp(path: str) -> tuple[int, int]:
    with contextlib.suppress(OSError):
        return (found := os.stat(path)).st_size, found.st_mtime_ns
    return 0, 0
