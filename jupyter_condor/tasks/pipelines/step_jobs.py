"""The jobs of one attempt of a step. DAGMan submits each when its turn has come."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from ...environments.archive import RESULTS
from ...jobs.job import Job
from ...jobs.job_set import JobSet
from ...model import Explanation, JobInfo, Status
from ...schedd.dag_log import NodeLog
from ...tracking.pool_connection import PoolConnection
from ..attempt_jobs import CANCELLED, AttemptJobs, has_long_been_idle, last_lines
from ..parts import Fault
from ..store import Attempt
from .dag_jobs import DagJobs
from .records import StepRecord

_SKIPPED = Fault("skipped", "It was skipped, because an earlier step has failed")
_DAG_REMOVED = Fault("removed", "The job that managed its pipeline was removed")


class StepJobs(AttemptJobs):
    """`may_go_on` says whether an earlier step has inputs that a client is to submit again."""

    def __init__(
        self,
        pool: PoolConnection,
        attempt: Attempt,
        folder: Path,
        step: StepRecord,
        dag: DagJobs,
        may_go_on: Callable[[], bool],
    ) -> None:
        super().__init__(pool, attempt, folder)
        self._step, self.dag, self._may_go_on = step, dag, may_go_on
        self._is_over = False
        self._recorded: set[str] = set()  # The jobs whose POST script has run.

    @property
    def jobs(self) -> JobSet:
        """Those that DAGMan has submitted so far."""
        self.dag.read_log()
        return self._job_set(list(self._own_rows().values()))

    def _job(self, row: JobInfo) -> Job:
        return self._job_set([row])[0]

    def _job_set(self, found: list[JobInfo]) -> JobSet:
        watcher = self._pool.registry.watcher(self._attempt.schedd)
        for row in found:
            if not watcher.row(row.id):  # A schedd may keep no history.
                watcher.put(row)
        watcher.reconcile([row.id for row in found])
        return JobSet([watcher.row(row.id) or row for row in found], {watcher.schedd.name: watcher})

    def _own_rows(self) -> dict[str, JobInfo]:
        nodes = ((key, self.dag.rows.get(self._attempt.nodes + key)) for key in self._keys)
        return {key: row for key, row in nodes if row}

    def _update_rows(self) -> None:
        self.dag.refresh()
        self._is_over = self.dag.has_ended and not self._may_go_on()
        self.rows = self._own_rows()
        if self._step.jobs:
            with contextlib.suppress(FileNotFoundError):
                self._recorded = {n.partition(".")[0] for n in os.listdir(self._folder / RESULTS)}

    @property
    def _past_rows(self) -> dict[str, JobInfo]:
        self.dag.read_log()
        return self._own_rows()

    def has_ended(self, key: str) -> bool:
        if self._is_over or self._step.jobs:
            return self._is_over or key in self._recorded
        return key in self.rows and self.rows[key].done

    def has_failed(self, key: str) -> bool:
        return key in self.rows and self.rows[key].done and self.rows[key].exit_code != 0

    def fault_of(self, key: str) -> Fault:
        row = self.rows.get(key) or self._past_rows.get(key)
        if self.is_cancelled:
            return CANCELLED
        if not row and not self._attempt.cluster:
            return super().fault_of(key)
        if self.dag.was_removed and not (row and row.exit_code):
            return _DAG_REMOVED
        if not row:
            return self._why_not_submitted(key)
        if not self._step.jobs or row.remove_reason:
            return super().fault_of(key)
        tail = last_lines(Path(self._step.jobs[int(key)].stderr))
        stderr = f". The last line of its stderr is: {tail.splitlines()[-1]}" if tail else ""
        kind = "signal" if row.exit_signal else "exit"
        return Fault(kind, f"Its job has failed ({row.detail or row.status}){stderr}", tail)

    def _why_not_submitted(self, key: str) -> Fault:
        report = self.dag.report
        node = report.nodes.get(self._attempt.nodes + key, NodeLog())
        why = node.refusal or node.detail or "".join(report.errors[:1])
        return Fault("lost", f"Its job was never queued. {why}") if why else _SKIPPED

    def explain(self, keys: list[str], max_memory: int | None) -> Explanation | None:
        row = self.dag.manager.snapshot()[0] if self.dag.manager else None
        if row and row.status is Status.IDLE and row.starts and (error := self.dag.crash):
            summary = f"DAGMan keeps ending with an error, so the pipeline cannot go on: {error}"
            return Explanation(row.id, "loop", summary, ["Show this message to the pool's admin."])
        if row and (row.stuck or has_long_been_idle(row)):
            return self._cached_explanation(row)
        return super().explain(keys, max_memory)

    def fetch(self) -> None:
        """No node is spooled."""

    def remove_unneeded(self) -> None:
        """DAGMan would take that for a failure, and start no later step."""
