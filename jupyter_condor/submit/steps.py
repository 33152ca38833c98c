"""The four steps of a submit, in their order: read, check, prepare, send."""

from __future__ import annotations

import functools
import uuid
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..errors import CondorError
from ..logs import tolerate
from ..model import JobId
from ..paths import prune, state_root
from ..schedd import events
from ..submitfile import checks
from ..submitfile.description import Description, Items, Source, describe
from ..submitfile.findings import Finding, refuse_errors
from ..submitfile.keys import assignments
from ..tracking import markers
from ..tracking.pool_connection import PoolConnection
from ..tracking.watcher import Watcher
from . import batch_record, receipts, results_folder, site_rules
from .options import SubmitOptions
from .preparation import SubmitPreparation
from .send import send

_MAX_QUERIED_AFTER_SUBMIT = 10_000


class Submitted(NamedTuple):
    watcher: Watcher
    ids: list[JobId]
    warnings: list[str]


def read(
    pool: PoolConnection,
    source: Source | Description,
    items: Items | None,
    cwd: Path,
    options: SubmitOptions,
) -> Description:
    """Step 1: the statements of a file, text or dict, with the items and options worked in."""
    append = options.append
    if time_keys := site_rules.time_keys(pool.site, options.time):
        append = {**(append or {}), **time_keys}
    try:
        description = describe(source, items, cwd, options.variables, append)
        if options.send_environment:
            from . import python_job

            description = python_job.apply(description, cwd, pool.site.submit_defaults)
    except OSError as error:  # A list of items may need a corrected copy.
        raise cannot_write(error) from error
    if options.results_folder is None:
        return description
    defaults = pool.site.submit_defaults
    return results_folder.apply(description, options.results_folder, cwd, defaults)


def find_mistakes(
    pool: PoolConnection, description: Description, cwd: Path, inputs_exist: bool = True
) -> list[Finding]:
    defaults = assignments(pool.site.submit_defaults)
    found = checks.find_mistakes(
        description, cwd, defaults, pool.recent_slots, inputs_exist, pool.site.access.finder()
    )
    of_site = site_rules.findings(pool.site, description, cwd)
    return found + [replace(each, file=each.file or description.label) for each in of_site]


def wants_check(pool: PoolConnection, options: SubmitOptions) -> bool:
    return pool.settings.check_submits if options.check is None else options.check


def check(
    pool: PoolConnection, description: Description, cwd: Path, options: SubmitOptions
) -> list[Finding]:
    """Step 2: raise CheckFailed for what is sure to fail, and return the warnings."""
    findings = find_mistakes(pool, description, cwd) if wants_check(pool, options) else []
    refuse_errors(findings)
    return findings


def prepare_and_send(
    pool: PoolConnection, description: Description, cwd: Path, options: SubmitOptions
) -> Submitted:
    """Steps 3 and 4: choose the schedd, queue the jobs there, and begin to watch them."""
    attempt = functools.partial(_prepare_and_send, pool, description, cwd, options)
    return site_rules.asking_for_keys(pool.site, attempt)


def _prepare_and_send(
    pool: PoolConnection, description: Description, cwd: Path, options: SubmitOptions
) -> Submitted:
    site_rules.require(pool.site, description, cwd)
    key = options.idempotency_key
    tag = receipts.tag_for(key) if key else uuid.uuid4().hex
    watcher = pool.submit_watcher(options.schedd or (key and receipts.schedd_for(tag)))
    if not (pool.site.ssh and watcher.has_just_answered):  # Over ssh it costs a round trip.
        watcher.probe()  # A submit to a hung schedd would wait far longer.
    with watcher.noting_failure():
        watcher.schedd.user()
    preparation = SubmitPreparation(watcher.schedd, description, cwd, tag, options)
    ids: list[JobId] = []
    is_users = batch_record.is_users_own(description)
    record = batch_record.draft(description, cwd, options) if is_users else None
    try:
        with preparation.prepared() as submission:
            ids = receipts.send_once(submission) if key else send(submission)
        if submission.spool:
            markers.note(markers.SPOOLED, watcher.schedd, ids[0].cluster, cwd)
    except OSError as error:
        if not ids:
            raise cannot_write(error) from error
        submission.warnings.append(
            f"The jobs are queued. {cannot_write(error).message} Results that wait on the "
            "schedd will be returned only when you run: jupyter-condor fetch"
        )
    if record and ids[0].cluster == ids[-1].cluster:
        with tolerate("record a submit", OSError):
            batch_record.store(
                watcher.schedd, ids[0].cluster, replace(record, tag=tag, total=len(ids))
            )
    pool.registry.note_submit(watcher, ids[0].cluster)
    watcher.add_submitted(ids, options.name or "", submission.event_log)
    with tolerate("query the jobs that were just submitted"):
        watcher.reconcile(ids[:_MAX_QUERIED_AFTER_SUBMIT])
        prune(events.folder_of(watcher.schedd))
    return Submitted(watcher, ids, submission.warnings)


def cannot_write(error: OSError) -> CondorError:
    return CondorError(
        f"Cannot write {error.filename or f'in {state_root()}'}: {error.strerror}.",
        "Nothing was queued. Free some space on that disk or correct its permissions, and submit "
        "again.",
    )
