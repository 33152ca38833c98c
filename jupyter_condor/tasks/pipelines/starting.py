"""Submitting a block's steps, or the inputs of a stored pipeline that have no result."""

from __future__ import annotations

import contextlib
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import BadConfig, CondorError, NoAnswer, NotFound, WrongState
from ...logs import tolerate
from ...submit.submission import OUTPUT_FOLDER
from ...submitfile import expansion, quoting, statements
from ...tracking.pool_connection import PoolConnection
from .. import attempt_jobs, input_keys, kept, mapping, payload, retries
from ..retries import Retry
from ..store import Record, Shares, Store
from . import planning, records
from .dag_builder import DagBuilder, reads_in_place
from .dag_jobs import DagJobs
from .definitions import Definition
from .planning import Plan
from .records import PipelineRecord, PipelineStore, StepRecord
from .stored_step import StoredStep, dependent

_KEEPS_OPTIONS = (
    "The pipeline is still running, and keeps the options that it was started with. Nothing new "
    "was submitted."
)


class StillRunning(WrongState):
    """Another DAG would have to repeat the work of jobs that are running now."""

    def __init__(self, pipeline: str, step: str) -> None:
        super().__init__(
            f"The step {step} is still running, and its jobs' work would be lost.",
            f"Nothing was submitted. Call pool.pipeline({pipeline!r}).wait() first, or .cancel(), "
            "which keeps the results so far.",
        )


def start(
    pool: PoolConnection, name: str, definitions: Sequence[Definition], afresh: bool
) -> list[str]:
    """Returns warnings. If it fails, the stored steps are unchanged."""
    pipeline, names = PipelineStore(name), [each.name for each in definitions]
    known = sorted({*names, *pipeline.step_names()})
    with Store(names[0]).writing(), pipeline.locked(known):
        pool.site.access.catch_up()
        stored = {} if afresh else _stored_steps(name, known, names)
        running = _running(pool, pipeline, stored)
        plans = planning.plan(definitions, stored)
        is_same = all(each.is_unchanged for each in plans)
        if is_same and running is not None:
            if all(map(_has_same_options, plans)):
                return []
            if running:
                return [_KEEPS_OPTIONS]
        for plan in plans:
            if plan.same.keys() & (running or {}).get(plan.definition.name, set()):
                raise StillRunning(name, plan.definition.name)
        changed = [each for each in plans if each.to_run or not each.is_unchanged]
        return _replace(pool, pipeline, plans, changed, known)


def _stored_steps(
    pipeline: str, known: Sequence[str], wanted: Sequence[str]
) -> dict[str, StoredStep]:
    found = {}
    for store in filter(Store.exists, map(Store, known)):
        if (record := store.read()).pipeline == pipeline:
            found[record.name] = step = StoredStep.of(store.of(record), record)
            step.index.files.deliver()
        elif record.name in wanted:
            raise WrongState(
                f"The run {record.name!r} already exists, and is no step of this pipeline.",
                "Nothing was submitted. Give the step another name, or add replace=True.",
            )
    return found


def _running(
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
    dag_name = _dag_of(pipeline)

    def commit() -> None:
        for draft in reversed(drafts.values()):  # No step is ever newer than one that takes it.
            draft.commit()
        steps = {each.definition.name: ids[each.definition.name] for each in plans}
        pipeline.write(PipelineRecord(pipeline.name, time.time(), steps, dag_name))

    if not changed:
        commit()
    else:
        with _undoing(lambda: _erase(drafts.values()), commit) as stack:
            dag = DagBuilder(pool, pipeline, plans[0].definition.options.schedd, stack)
            for plan in plans:
                if draft := drafts.get(plan.definition.name):
                    ids[draft.name] = _create(pool, dag, draft, plan).id
                elif plan.old:
                    dag.stored[plan.definition.name] = plan.old
            dag_name = dag.folder.name if dag.added else dag_name
            _submit(dag)
        commit()
        warnings += dag.warnings
    replaced = [
        each
        for each in old
        if each.name in drafts or each.name not in ids or each.id != ids[each.name]
    ]
    for record in replaced:
        if record.pipeline == pipeline.name or record.name in drafts:
            warnings += attempt_jobs.remove_all(pool, Store(record.name), record)
    for plan in changed:
        drafts[plan.definition.name].erase_others(plan.kept.folders)
    _erase_unused_dags(pipeline, known, [a.dag for each in old for a in each.attempts])
    return list(dict.fromkeys(warnings))


def _dag_of(pipeline: PipelineStore) -> str:
    with contextlib.suppress(NotFound, BadConfig):
        return pipeline.read().dag
    return ""


@contextlib.contextmanager
def _undoing(undo: Callable[[], None], keep: Callable[[], None]) -> Iterator[contextlib.ExitStack]:
    """After a lost reply the DAG may be queued, and is then found by its tag."""
    try:
        with contextlib.ExitStack() as stack:
            yield stack
    except NoAnswer:
        keep()
        raise
    except BaseException:
        undo()
        raise


def _submit(dag: DagBuilder) -> None:
    if not dag.added:
        return
    try:
        dag.submit()
    except NoAnswer:
        raise
    except BaseException as error:
        if not isinstance(error, CondorError):  # It may have been raised after the submit.
            with tolerate("remove the DAG of a failed submit"):
                attempt_jobs.remove_tagged(dag.pool, dag.schedd.name, dag.tag)
        shutil.rmtree(dag.folder, ignore_errors=True)
        raise
    for each in dag.added:
        with tolerate(f"record the cluster of {each.record.name!r}", OSError):
            each.store.write(each.record)


def _erase(drafts: Iterable[Store]) -> None:
    for draft in drafts:
        draft.erase()
        with contextlib.suppress(OSError):
            draft.folder.rmdir()


def _create(pool: PoolConnection, dag: DagBuilder, draft: Store, plan: Plan) -> Record:
    definition, found = plan.definition, plan.kept
    values, function, options = definition.values, definition.function, definition.options
    identity = (uuid.uuid4().hex, draft.name, time.time(), len(values))
    chunks = _job_count(pool, definition, dag.stored) if function else len(values)
    record = Record(*identity, chunks, function.digest if function else "", "", [], options)
    record.subfolder, record.pipeline, record.modules = (
        draft.files.name,
        draft.name.partition("/")[0],
        {},
    )
    draft.folder.mkdir(mode=0o700, exist_ok=True)
    if function:
        mapping.write_files(draft, record, function, values, definition.named)
    else:
        draft.files.mkdir(mode=0o700)
        payload.write_inputs(draft.files, values, chunks)
    records.write_step(draft, _with_streams(plan.step, record))
    if found.indices or not values:
        kept.add_attempt(draft, record, found, dag.schedd.name)
    if not plan.to_run:
        dag.stored[record.name] = StoredStep.of(draft, record)
    elif found.indices:
        _add_retry(dag, draft, plan.to_run, Retry(options), bool(function))
    else:
        dag.add(draft, record, record.whole_shares())
    return record


def _job_count(
    pool: PoolConnection, definition: Definition, stored: Mapping[str, StoredStep]
) -> int:
    options, total = definition.options, len(definition.values)
    jobs = options.job_count(pool, total, None)
    if options.chunksize or reads_in_place(pool, options.image):
        return jobs
    for earlier in (stored[e.step] for e in definition.arguments if e and e.how == "each"):
        if earlier.step.kind == "map":  # Then each job is sent what one earlier job has returned.
            return earlier.record.chunks
    return jobs if options.max_running else options.smaller_jobs(pool, total, jobs)


def _with_streams(step: StepRecord, record: Record) -> StepRecord:
    """A description's job that has no file for its stdout or stderr gets one."""
    if not step.jobs:
        return step
    work = Path(record.options.folder)
    folder, jobs = work / OUTPUT_FOLDER / f"step-{input_keys.digest(record.name)[:8]}", []
    groups = expansion.groups(statements.parse(step.description), work)
    for job, token in zip(step.jobs, step.tokens, strict=True):
        for key, stream in (("output", "stdout"), ("error", "stderr")):
            if not {key, stream} & {*groups[job.queue].keys, *record.options.submit}:
                folder.mkdir(parents=True, exist_ok=True)
                path = str(folder / f"{token}.{stream[3:]}")
                changes: dict[str, Any] = {
                    stream: path,
                    "text": f"{key} = {quoting.literal(path)}\n{job.text}",
                }
                job = replace(job, **changes)
        jobs.append(job)
    return replace(step, jobs=jobs)


def _add_retry(
    dag: DagBuilder, store: Store, indices: list[int], retry: Retry, is_python: bool
) -> None:
    if is_python:
        with retries.next_attempt(store, indices, retry) as (record, shares):
            dag.add(store, record, shares, retry.new_code, retry.removals)
    else:
        (record := store.read()).options = retry.options
        shutil.rmtree(store.attempt_folder(len(record.attempts)), ignore_errors=True)
        each_alone: Shares = {str(index): [0] for index in indices}
        dag.add(store, record, each_alone)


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
        stored = _stored_steps(name, known, ())
        for step, run_id in current.steps.items():
            if step not in stored or stored[step].record.id != run_id:
                raise WrongState(
                    f"The pipeline {name!r} cannot go on, because its step {step} was deleted.",
                    "Run the pipeline's block again. It keeps the results that are still valid.",
                )
        steps = [stored[step] for step in current.steps]
        if running := _running(pool, pipeline, stored):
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
    with steps[0].store.writing(), _undoing(undo, commit) as stack:
        dag = DagBuilder(pool, pipeline, steps[0].record.options.schedd, stack)
        for each in steps:
            record = each.record
            outdated = dependent(each.step.arguments, record.total, to_run)
            to_run[record.name] = indices = sorted({*each.unfinished, *outdated})
            if indices:
                _add_retry(dag, each.store, indices, retry_for(record), each.step.kind != "submit")
            else:
                dag.stored[record.name] = each
        _submit(dag)
    commit()
    for attempt in {
        a.dag: a for each in steps for a in each.record.attempts if not a.over
    }.values():
        try:
            attempt_jobs.remove_tagged(pool, attempt.schedd, attempt.tag or "")
        except CondorError as error:
            dag.warnings.append(f"The DAG that this one replaces is still queued. {error.message}")
    return list(dict.fromkeys(dag.warnings))


def _erase_unused_dags(pipeline: PipelineStore, known: list[str], also: list[str | None]) -> None:
    """`also` are those of the runs that were just replaced, which DAGMan may still write to."""
    found = attempt_jobs.stored_records([Store(name) for name in known])[0]
    pipeline.erase_dags({*also, *(attempt.dag for each in found for attempt in each.attempts)})
