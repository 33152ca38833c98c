"""The new run of a step that has changed, or that has inputs to run."""

from __future__ import annotations

import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...submit.submission import OUTPUT_FOLDER
from ...submitfile import expansion, quoting, statements
from ...tracking.pool_connection import PoolConnection
from .. import input_keys, kept, mapping, payload
from ..retries import Retry
from ..store import Record, Store
from . import records
from .dag_builder import DagBuilder, reads_in_place
from .definitions import Definition
from .planning import Plan
from .records import StepRecord
from .stored_step import StoredStep


def create(dag: DagBuilder, draft: Store, plan: Plan) -> Record:
    definition, found = plan.definition, plan.kept
    values, function, options = definition.values, definition.function, definition.options
    identity = (uuid.uuid4().hex, draft.name, time.time(), len(values))
    chunks = _job_count(dag.pool, definition, dag.stored) if function else len(values)
    record = Record(*identity, chunks, function.digest if function else "", "", [], options)
    record.subfolder, record.pipeline = draft.files.name, draft.name.partition("/")[0]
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
        dag.add_retry(draft, plan.to_run, Retry(options))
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
