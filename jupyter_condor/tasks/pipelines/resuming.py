"""Another DAG for a stored pipeline, with the inputs that have no result."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import replace

from ...errors import CondorError, WrongState
from ...tracking.pool_connection import PoolConnection
from .. import attempt_jobs
from ..retries import Retry
from ..store import Record
from .dag_builder import DagBuilder
from .records import PipelineRecord, PipelineStore
from .running import StillRunning, running_inputs
from .stored_step import StoredStep, dependent, read_steps


def resume(
    pool: PoolConnection,
    name: str,
    retry_for: Callable[[Record], Retry],
    only_after: str | None = None,
) -> list[str]:
    """Submit the inputs that have no result, and those that take one of them. Returns warnings.

    With `only_after`, nothing is done unless that is still the pipeline's latest DAG.
    """
    pipeline = PipelineStore(name)
    with pipeline.locked(known := pipeline.step_names()):
        if only_after not in (None, (current := pipeline.read()).dag):
            return []
        pool.site.access.catch_up()
        stored = read_steps(name, known, ())
        for step, run_id in current.steps.items():
            if step not in stored or stored[step].record.id != run_id:
                raise WrongState(
                    f"The pipeline {name!r} cannot go on, because its step {step} was deleted.",
                    "Run the pipeline's block again. It keeps the results that are still valid.",
                )
        steps = [stored[step] for step in current.steps]
        if running := running_inputs(pool, pipeline, stored):
            raise StillRunning(name, min(running))
        if not any(each.unfinished for each in steps):
            return []
        return _retry(pool, pipeline, current, steps, retry_for)


def _retry(
    pool: PoolConnection,
    pipeline: PipelineStore,
    current: PipelineRecord,
    steps: list[StoredStep],
    retry_for: Callable[[Record], Retry],
) -> list[str]:
    def undo() -> None:
        for each in steps:
            each.store.write(each.record)
            shutil.rmtree(each.store.attempt_folder(len(each.record.attempts)), ignore_errors=True)

    def commit() -> None:
        pipeline.write(replace(current, dag=dag.folder.name))

    to_run: dict[str, list[int]] = {}
    dag = DagBuilder(pool, pipeline, steps[0].record.options.schedd)
    with steps[0].store.writing(), dag.submitting(commit, undo):
        for each in steps:
            record = each.record
            outdated = dependent(each.step.arguments, record.total, to_run)
            to_run[record.name] = indices = sorted({*each.unfinished, *outdated})
            if indices:
                dag.add_retry(each.store, indices, retry_for(record))
            else:
                dag.stored[record.name] = each
    replaced = {a.dag: a for each in steps for a in each.record.attempts if not a.over}
    for attempt in replaced.values():
        try:
            attempt_jobs.remove_tagged(pool, attempt.schedd, attempt.tag or "")
        except CondorError as error:
            dag.warnings.append(f"The DAG that this one replaces is still queued. {error.message}")
    return list(dict.fromkeys(dag.warnings))
