"""The state of a pipeline's steps. A step's tracker also polls the steps that it takes."""

from __future__ import annotations

import threading
import weakref
from dataclasses import replace
from typing import Any

from ...errors import BadConfig, InvalidInput, NotFound, WrongState
from ...logs import tolerate
from ...model import Explanation
from ...tracking.pool_connection import PoolConnection
from ..attempt_jobs import AttemptJobs
from ..payload import PackedFunction
from ..retries import Retry, needs_repack
from ..status import RunStatus
from ..store import Attempt, Record, Store
from ..tracker import JobsByAttempt, Tracker, checked
from ..tracker import delete as delete_run
from .dag_jobs import DagJobs
from .records import PipelineStore, read_step
from .running import StillRunning
from .step_jobs import StepJobs

_shared = weakref.WeakValueDictionary[tuple[int, str], "PipelineTracker"]()
_shared_lock = threading.Lock()


class PipelineTracker:
    """What the steps of one pipeline share in this process: their trackers and their DAGs."""

    def __init__(self, pool: PoolConnection, name: str) -> None:
        self.pool, self.store = pool, PipelineStore(name)
        self._trackers: dict[str, StepTracker] = {}
        self._dags = weakref.WeakValueDictionary[str, DagJobs]()

    @classmethod
    def of(cls, pool: PoolConnection, name: str) -> PipelineTracker:
        with _shared_lock:
            return _shared.setdefault((id(pool), name), cls(pool, name))

    def step(self, name: str, wait: bool = False) -> StepTracker:
        if (known := self._trackers.get(name)) and known.is_reusable():
            return known
        self._trackers[name] = tracker = StepTracker(self, name, wait)
        return tracker

    def steps(self) -> list[StepTracker]:
        """Those of the latest block, without any that were deleted."""
        return self.existing(list(self.store.read().steps))

    def existing(self, names: list[str]) -> list[StepTracker]:
        found = []
        for name in names:
            with tolerate(f"find the step {name!r}", NotFound, BadConfig):
                found.append(self.step(name))
        return found

    def dag(self, attempt: Attempt) -> DagJobs:
        return self._dags.setdefault(str(attempt.dag), DagJobs(self.pool, self.store, attempt))

    def retry(self, changes: dict[str, dict[str, Any]], reload_modules: bool) -> list[str]:
        """`changes` has the options to change, by step."""
        from . import resuming, submit_definition  # Most commands submit nothing.

        def retry_for(record: Record) -> Retry:
            own = changes.get(record.name, {})
            options = record.options.changed(own)
            check = checked if record.function else submit_definition.check_options
            return Retry(check(options), None, reload_modules, True, repack=needs_repack(own))

        for each in self.steps():
            Tracker.poll(each, fetch=True)
        warnings = resuming.resume(self.pool, self.store.name, retry_for)
        self.steps()  # This reads their new records.
        return warnings

    def maintain(self) -> None:
        """A step maintains those that it takes."""
        steps = self.steps()
        taken = {name for each in steps for name in each.step.earlier}
        for each in steps:
            if each.record.name not in taken:
                each.maintain()

    def cancel(self) -> None:
        steps = self.steps()
        for each in steps:
            Tracker.poll(each, fetch=True)
        pending = [(e, n) for e in steps for n in e.open_attempts if e.index.pending_in(n)]
        for each, number in pending:
            each.jobs_of(number).cancel()
        for each, number in pending:
            each.fail_as_cancelled(number)

    def delete(self) -> list[str]:
        if not self.store.exists():
            self.store.read()  # It raises NotFound.
        warnings = []
        for name in reversed(self.store.step_names()):
            if _may_be_step(Store(name)):
                warnings += delete_run(self.pool, name)
        self.store.erase()
        return warnings

    def erase_if_empty(self) -> None:
        with self.store.locked(()):
            if not self.store.step_names():
                self.store.erase()


def _may_be_step(store: Store) -> bool:
    with tolerate(f"read the run {store.name!r}"):
        return store.read().pipeline is not None
    return True


class StepTracker(Tracker):
    def __init__(self, pipeline: PipelineTracker, name: str, wait: bool) -> None:
        super().__init__(pipeline.pool, name, wait)
        if not self.record.pipeline:
            raise self.store.missing()
        self.pipeline, self.step = pipeline, read_step(self.store, self.record)
        self._has_caught_up = False

    def earlier(self) -> list[StepTracker]:
        """All steps that it depends on, each after those that it depends on itself."""
        found: dict[str, StepTracker] = {}
        seen = {self.record.name}

        def add(tracker: StepTracker) -> None:
            for each in self.pipeline.existing(tracker.step.earlier):
                if each.record.name not in seen:
                    seen.add(each.record.name)
                    add(each)
                    found[each.record.name] = each

        add(self)
        return list(found.values())

    def _new_jobs(self, number: int) -> AttemptJobs:
        if not (attempt := self.record.attempts[number]).dag:
            return super()._new_jobs(number)
        folder, dag = self.store.attempt_folder(number), self.pipeline.dag(attempt)
        return StepJobs(self.pool, attempt, folder, self.step, dag, self._may_go_on)

    def _may_go_on(self) -> bool:
        return not all(each.done for each in self.earlier())

    def poll(self, *, until_over: bool = False, fetch: bool = False) -> None:
        self.refresh_record()
        earlier = self.earlier()
        for each in earlier:
            with tolerate(f"poll the step {each.record.name!r}"):  # It may just have been replaced.
                # A held job keeps later steps waiting, even if others have done its inputs.
                Tracker.poll(each, until_over=not self.done, fetch=fetch)
        super().poll(until_over=until_over, fetch=fetch)
        if not self.done and not self.explanation:
            self.explanation = next(filter(None, (e.why_blocked() for e in earlier)), None)
        if fetch and self.done and self.step.jobs and not self._has_caught_up:
            self.pool.site.access.catch_up()  # Over ssh its files may come after its results.
            self._has_caught_up = True

    def why_blocked(self) -> Explanation | None:
        last = self.open_attempts[-1:]
        return self.explanation or next((self.jobs_of(n).explain([], None) for n in last), None)

    def held_jobs(self, why: Explanation) -> tuple[int, list[str]] | None:
        for each in (self, *self.earlier()):
            if found := Tracker.held_jobs(each, why):
                return found
        managers = (
            self.pipeline.dag(self.record.attempts[n]).manager or () for n in self.open_attempts
        )
        return (0, []) if any(job.id == why.id for jobs in managers for job in jobs) else None

    def _submit_what_is_due(self) -> None:
        for each in (*self.earlier(), self):
            Tracker._submit_what_is_due(each)

    def _release_and_remove(self, until_over: bool) -> None:
        for each in self.earlier():
            Tracker._release_and_remove(each, not self.done)
        super()._release_and_remove(until_over)

    def resubmit(self, stuck: JobsByAttempt, retry: Retry) -> None:
        """A DAG takes no more nodes, so the next is submitted once no job of this one runs."""
        from . import resuming  # Most commands submit nothing.

        def retry_for(record: Record) -> Retry:
            return retry if record.id == self.record.id else Retry(record.options)

        try:
            dag = self.record.attempts[max(stuck)].dag
            self.warnings += resuming.resume(self.pool, self.pipeline.store.name, retry_for, dag)
        except StillRunning:
            return
        self.pipeline.steps()  # This reads their new records.

    def retry(
        self, function: PackedFunction | None, changes: dict[str, Any], reload_modules: bool = True
    ) -> None:
        if function:
            raise InvalidInput(
                f"The step {self.record.name} cannot be retried with another function.",
                "Change the function in the pipeline's block, and run that block again.",
            )
        if self.is_outdated:
            raise WrongState(self.outdated_note, "Add it to the block, and run that again.")
        self.record.options.changed(changes)  # It refuses a wrong option.
        self.warnings += self.pipeline.retry({self.record.name: changes}, reload_modules)

    def cancel(self) -> None:
        self.refresh_record()
        if not self.done:
            self.pipeline.cancel()

    def delete(self) -> list[str]:
        warnings = super().delete()
        self.pipeline.erase_if_empty()
        return warnings

    @property
    def is_outdated(self) -> bool:
        """Whether the pipeline's latest block no longer has this step."""
        with tolerate(f"read the pipeline of {self.record.name!r}"):
            return self.record.name not in self.pipeline.store.read().steps
        return False

    @property
    def outdated_note(self) -> str:
        return (
            f"{self.record.name} is no longer a step of its pipeline, so its results may be out of "
            "date."
        )

    @property
    def is_waiting(self) -> bool:
        """Whether DAGMan has submitted none of its jobs yet."""
        return not self.done and not any(self.jobs_of(n).rows for n in self.open_attempts[-1:])

    def snapshot(self) -> RunStatus:
        status, notes = super().snapshot(), [self.outdated_note] * self.is_outdated
        if self.is_waiting:
            names = [e.record.name for e in self.pipeline.existing(self.step.earlier) if not e.done]
            notes += [f"It waits for {' and '.join(names)}."] * bool(names)
        return replace(status, notes=[*notes, *status.notes])
