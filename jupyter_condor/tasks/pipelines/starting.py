"""Submitting the steps of a block, as far as they differ from those that are stored."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

from ...tracking.pool_connection import PoolConnection
from .. import attempt_jobs, mapping
from ..store import Record, Store
from . import new_step, planning
from .dag_builder import DagBuilder
from .definitions import Definition
from .planning import Plan
from .records import PipelineRecord, PipelineStore
from .running import StillRunning, running_inputs
from .stored_step import read_steps

_HAS_FAILURES = (
    "The pipeline is still running, so nothing was submitted. To run its failed inputs again, run "
    "this block once it has ended."
)
_KEEPS_OPTIONS = (
    "The pipeline is still running, and keeps the options that it was started with. Nothing new "
    "was submitted."
)


def start(
    pool: PoolConnection, name: str, definitions: Sequence[Definition], afresh: bool
) -> list[str]:
    """Returns warnings. If it fails, the stored steps are unchanged."""
    pipeline, names = PipelineStore(name), [each.name for each in definitions]
    known = sorted({*names, *pipeline.step_names()})
    with Store(names[0]).writing(), pipeline.locked(known):
        pool.site.access.catch_up()
        stored = {} if afresh else read_steps(name, known, names)
        running = running_inputs(pool, pipeline, stored)
        plans = planning.plan(definitions, stored)
        is_same = all(each.is_unchanged for each in plans)
        if is_same and running is not None:
            if all(map(_has_same_options, plans)):
                return [_HAS_FAILURES] * any(each.index.faults for each in stored.values())
            if running:
                return [_KEEPS_OPTIONS]
        for plan in plans:
            if plan.same.keys() & (running or {}).get(plan.definition.name, set()):
                raise StillRunning(name, plan.definition.name)
        changed = [each for each in plans if each.to_run or not each.is_unchanged]
        return _replace(pool, pipeline, plans, changed, known)


def _has_same_options(plan: Plan) -> bool:
    old, new = plan.old and plan.old.record.options, plan.definition.options
    return not (old and plan.to_run) or replace(old, schedd=None) == replace(new, schedd=None)


def _replace(
    pool: PoolConnection,
    pipeline: PipelineStore,
    plans: list[Plan],
    changed: list[Plan],
    known: list[str],
) -> list[str]:
    """Each step that changes gets a new run, which takes its name once the DAG is queued."""
    stores = [each for name in known for each in (Store(name), *Store(name).drafts())]
    old, warnings = attempt_jobs.stored_records(stores)
    drafts = {plan.definition.name: Store(plan.definition.name).draft() for plan in changed}
    ids = {each.definition.name: each.old.record.id for each in plans if each.old}
    dag = DagBuilder(pool, pipeline, plans[0].definition.options.schedd) if changed else None

    def commit() -> None:
        for draft in reversed(drafts.values()):  # No step is ever newer than one that takes it.
            draft.commit()
        steps = {each.definition.name: ids[each.definition.name] for each in plans}
        latest = dag.folder.name if dag else ""
        pipeline.write(PipelineRecord(pipeline.name, time.time(), steps, latest))

    def undo() -> None:
        for draft in drafts.values():
            draft.erase()
            with contextlib.suppress(OSError):
                draft.folder.rmdir()

    if dag:
        with dag.submitting(commit, undo):
            for plan in plans:
                if draft := drafts.get(plan.definition.name):
                    ids[draft.name] = new_step.create(dag, draft, plan).id
                elif plan.old:
                    dag.stored[plan.definition.name] = plan.old
        warnings += dag.warnings
    else:
        commit()
    replaced = [
        each
        for each in old
        if each.name in drafts or each.name not in ids or each.id != ids[each.name]
    ]
    for record in replaced:
        if record.pipeline == pipeline.name or record.name in drafts:
            warnings += attempt_jobs.remove_all(pool, Store(record.name), record)
    for plan in changed:
        mapping.erase_replaced(pool, drafts[plan.definition.name], plan.kept)
    _erase_unused_dags(pipeline, known, old)
    return list(dict.fromkeys(warnings))


def _erase_unused_dags(pipeline: PipelineStore, known: list[str], replaced: list[Record]) -> None:
    """DAGMan may still write to those of the runs that were just replaced."""
    found = [*replaced, *attempt_jobs.stored_records([Store(name) for name in known])[0]]
    pipeline.erase_dags({attempt.dag for each in found for attempt in each.attempts})
