"""Which inputs of a pipeline its jobs are working on now."""

from __future__ import annotations

from collections.abc import Mapping

from ...errors import WrongState
from ...tracking.pool_connection import PoolConnection
from .dag_jobs import DagJobs
from .records import PipelineStore
from .stored_step import StoredStep


class StillRunning(WrongState):
    """Another DAG would have to repeat the work of jobs that are running now."""

    def __init__(self, pipeline: str, step: str) -> None:
        super().__init__(
            f"The step {step} is still running, and its jobs' work would be lost.",
            f"Nothing was submitted. Call pool.pipeline({pipeline!r}).wait() first, or .cancel(), "
            "which keeps the results so far.",
        )


def running_inputs(
    pool: PoolConnection, pipeline: PipelineStore, stored: Mapping[str, StoredStep]
) -> dict[str, set[int]] | None:
    """By step, the inputs that jobs may be working on. None if no DAG has work left."""
    found: dict[str, set[int]] | None = None
    dags: dict[str | None, DagJobs] = {}
    for name, each in stored.items():
        if not (attempt := each.open_attempt) or attempt.over:
            continue
        if attempt.dag not in dags:
            dags[attempt.dag] = DagJobs(pool, pipeline, attempt)
            dags[attempt.dag].refresh()
        if not (dag := dags[attempt.dag]).has_ended:
            found, number = found or {}, len(each.record.attempts) - 1
            busy = [key for key in attempt.shares if dag.is_running(attempt.nodes + key)]
            busy = list(attempt.shares) if busy and attempt.balanced else busy
            if indices := {i for key in busy for i in each.index.pending_of(number, key)}:
                found[name] = indices
    return found
