"""Submitting descriptions, DAGs and forms, and previewing them. `Pool` describes each call."""

from __future__ import annotations

import functools
import os
import shlex
from dataclasses import replace
from pathlib import Path

from ..errors import InvalidSubmit, WrongState
from ..schedd.rows import DAG_FILE, RUN
from ..submit import chosen_requests, credential_warnings, dag_manager, site_rules, steps
from ..submit.dry_run import DryRun, dry_run
from ..submit.form import SubmitForm
from ..submit.kinds import Kind, kind_of
from ..submit.options import Folder, SubmitOptions, working_folder
from ..submitfile import dag_checks, text_files
from ..submitfile.description import Description, Items, Source, describe
from ..submitfile.findings import Finding, refuse_errors
from ..tracking.pool_connection import PoolConnection
from .job import Job
from .job_set import JobSet


def submit(
    pool: PoolConnection, source: Source, items: Items | None, options: SubmitOptions
) -> JobSet:
    cwd = working_folder(options.cwd)
    description, findings = _read(pool, source, items, cwd, options)
    findings += steps.check(pool, description, cwd, options)
    return _queue(pool, description, cwd, options, [*description.notes, *map(str, findings)])


def check(pool: PoolConnection, source: Source, items: Items | None, cwd: Folder) -> list[Finding]:
    folder = working_folder(cwd)
    if kind_of(source) is Kind.DAG:
        path = text_files.resolve(str(source), folder)
        return dag_checks.findings(path, folder, pool.recent_slots, pool.site.access.finder())
    description, findings = _read(pool, source, items, folder, SubmitOptions())
    findings += steps.find_mistakes(pool, description, folder)
    return findings + credential_warnings.findings(pool, description, folder, None)


def preview(
    pool: PoolConnection, source: Source, items: Items | None, options: SubmitOptions
) -> DryRun:
    cwd = working_folder(options.cwd)
    if kind_of(source) is not Kind.DAG:
        description, findings = _read(pool, source, items, cwd, options)
        findings += steps.check(pool, description, cwd, options)
        findings += credential_warnings.findings(pool, description, cwd, None)
        return dry_run(pool.site, description, cwd, findings)
    if items is not None or options.variables or options.append or options.time:
        raise InvalidSubmit(
            "A DAG takes no items, time or submit keys.",
            "Give values to its nodes with VARS lines.",
        )
    findings = check(pool, source, None, cwd) if steps.wants_check(pool, options) else []
    refuse_errors(findings)
    plan = dag_manager.plan(text_files.resolve(str(source), cwd), cwd)
    return DryRun([], list(map(str, findings)), plan)


def submit_dag(
    pool: PoolConnection, file: str | os.PathLike[str], options: SubmitOptions, afresh: bool = False
) -> JobSet:
    cwd, schedd = working_folder(options.cwd), pool.submit_watcher(options.schedd).schedd
    path = text_files.resolve(file, cwd)
    write = functools.partial(dag_manager.write_submit_file, schedd, path, cwd, afresh)
    manager, warnings = site_rules.asking_for_keys(pool.site, write)
    if steps.wants_check(pool, options):
        warnings += map(
            str, dag_checks.findings(path, cwd, pool.recent_slots, pool.site.access.finder())
        )
    options = SubmitOptions(
        schedd=schedd.name,
        name=options.name or os.path.basename(file),
        spool=False,
        idempotency_key=options.idempotency_key,
        reboot_safe=False,
        append={f"MY.{DAG_FILE}": Path(os.path.abspath(path)), **(options.append or {})}
        | dag_manager.keys_for(schedd, describe(manager, None, cwd)),
    )
    description = steps.read(pool, manager, None, cwd, options)
    return _queue(pool, description, cwd, options, [*warnings, *description.notes])


def resume_dag(pool: PoolConnection, job: Job) -> JobSet:
    if RUN in job.ad:
        raise WrongState(
            f"Job {job.id} is the DAG of the pipeline {job.info.name!r}, which is not resumed.",
            f"Retry it instead: jupyter-condor pipelines retry {shlex.quote(job.info.name)}",
        )
    if not (dag := job.dag()).rescue:
        raise WrongState(
            f"{dag.file} cannot be resumed, because its last run has not failed.",
            f"To run it again, submit it: jupyter-condor submit {shlex.quote(dag.file)}",
        )
    return submit_dag(pool, dag.file, SubmitOptions(job.id.schedd, job.info.name, dag.folder))


def submit_form(
    pool: PoolConnection, form: SubmitForm, cwd: Folder, idempotency_key: str | None
) -> JobSet:
    folder, options = working_folder(cwd), replace(form.options, idempotency_key=idempotency_key)
    description, findings = _read(pool, form.keys(folder), form.item_rows(), folder, options)
    findings += steps.check(pool, description, folder, options)
    findings += form.findings() if steps.wants_check(pool, options) else []
    return _queue(pool, description, folder, options, [*map(str, findings), *description.notes])


def check_form(pool: PoolConnection, form: SubmitForm, cwd: Folder) -> list[Finding]:
    folder = working_folder(cwd)
    description, findings = _read(pool, form.keys(folder), form.item_rows(), folder, form.options)
    findings += steps.find_mistakes(pool, description, folder) + form.findings()
    return findings + credential_warnings.findings(pool, description, folder, form.options.schedd)


def _read(
    pool: PoolConnection, source: Source, items: Items | None, cwd: Path, options: SubmitOptions
) -> tuple[Description, list[Finding]]:
    """The description with the requests that were chosen in a report, and a warning for each."""
    description = steps.read(pool, source, items, cwd, options)
    return chosen_requests.apply(pool.site, description, cwd, options.append or ())


def _queue(
    pool: PoolConnection,
    description: Description,
    cwd: Path,
    options: SubmitOptions,
    warnings: list[str],
) -> JobSet:
    watcher, ids, later_warnings = steps.prepare_and_send(pool, description, cwd, options)
    return JobSet(
        filter(None, map(watcher.row, ids)),
        {watcher.schedd.name: watcher},
        warnings=warnings + later_warnings,
        whole={(job.schedd, job.cluster) for job in ids},
    )
