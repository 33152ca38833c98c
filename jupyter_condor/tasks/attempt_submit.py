"""Submitting the jobs of one attempt."""

from __future__ import annotations

import functools
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..environments.archive import RESULTS
from ..environments.folder_identity import identify_folder
from ..errors import CondorError, InvalidInput, NoAnswer
from ..jobs import submitting
from ..jobs.job_set import JobSet
from ..logs import tolerate
from ..paths import write_private
from ..schedd import rows
from ..submit import reboot, receipts, site_rules
from ..submit.options import SubmitOptions
from ..tracking.pool_connection import PoolConnection
from .attempt_jobs import AttemptJobs
from .job_policy import JobPolicy
from .payload import CONFIG, FUNCTION, INPUTS, SHARED
from .store import Attempt, Record, Shares, Store

_PROGRESS = "jupyter-condor-progress-"
_MAX_SHARE_BYTES = 64 << 20  # Another job would take too long to fetch a larger share's inputs.


@dataclass(frozen=True)
class StepInput:
    """What the jobs of a pipeline's step need besides those of a map.

    `config` is for the runner, and `entries` are for `transfer_input_files`.
    """

    config: dict[str, Any]
    entries: list[str]
    may_balance: bool


@dataclass(frozen=True)
class Prepared:
    """An attempt whose files are written. `keys` and `items` describe its jobs."""

    attempt: Attempt
    keys: dict[str, Any]
    items: list[dict[str, str]]
    options: SubmitOptions


def submit(
    pool: PoolConnection,
    store: Store,
    record: Record,
    shares: Shares,
    new_code: bool = False,
    removals: int = 0,
) -> JobSet:
    """Add an attempt to the record, and submit it. Its folder must have the function already."""
    prepared = prepare(pool, store, record, shares, new_code)
    before, attempt = store.read(), prepared.attempt
    folder = store.attempt_folder(len(record.attempts))
    attempt.removals = removals
    attempt.tag = receipts.tag_for(attempt.key)  # Another login node might derive another.
    record.attempts.append(attempt)
    store.write(record)  # The record comes first, so that no job is queued without one.
    try:
        jobs = submitting.submit(pool, prepared.keys, prepared.items, prepared.options)
    except NoAnswer:
        raise
    except (CondorError, OSError) as error:
        if isinstance(error, OSError):  # It may have been raised after the jobs were queued.
            with tolerate(f"remove the jobs of the run {record.name!r} after a failed submit"):
                AttemptJobs(pool, attempt, folder).remove()
        shutil.rmtree(folder)
        store.write(before)
        raise
    attempt.cluster = jobs.ids[0].cluster
    jobs.warnings = [each for each in jobs.warnings if each not in record.notes]
    # The jobs are queued, and can also be found by their tag.
    with tolerate(f"record the cluster of the run {record.name!r}", OSError):
        store.write(record)
    return jobs


def prepare(
    pool: PoolConnection,
    store: Store,
    record: Record,
    shares: Shares,
    new_code: bool,
    step: StepInput | None = None,
) -> Prepared:
    """Write the files of the record's next attempt."""
    from ..submit.environment_input import EnvironmentInput  # Most commands submit no run.
    from .attempt_input import AttemptInput

    options, folder = record.options, store.attempt_folder(len(record.attempts))
    schedd = pool.submit_watcher(options.schedd).schedd
    options.check_inputs_at_once(pool)
    attempt = Attempt(shares, schedd.name, uuid.uuid4().hex)
    in_scratch = options.value(pool, "transfer_input_files") or not os.path.isdir(options.folder)
    taken = AttemptInput(pool, store, record, attempt)
    taken.add_files(bool(in_scratch))
    taken.add_environment(new_code)
    label = f"run {record.name}"
    sent = EnvironmentInput(record.environment, folder, label) if record.environment else None
    safe = not step and options.is_reboot_safe(pool.settings)
    must_spool = functools.partial(options.must_spool, schedd, folder, taken.folders)
    spool = not step and (safe or site_rules.asking_for_keys(pool.site, must_spool))
    for job in shares:
        if not (inputs := store.files / f"{INPUTS}{job}").exists():
            inputs.symlink_to(f"{INPUTS}{int(job) % record.chunks}")
    policy = JobPolicy(pool, options, record.learned_limit, record.kind == "executor")
    if taken.config.get("version", 1) >= 3:  # An older run keeps the runner that it began with.
        attempt.has_policy, attempt.time_limit = True, policy.time_limit
        is_fixed = spool or taken.has_own_files or (step and not step.may_balance)
        attempt.balanced = not is_fixed and _can_balance(store, record, shares)
    config = taken.config | {"shares": shares, "live": not spool}
    config |= policy.config(record.total) | _runner_config(record, attempt)
    config |= step.config if step else {}
    # Later steps could not get a file that a job has written in place without our knowing.
    is_apart = in_scratch or (step and attempt.returns_files)
    config["folder"] = None if is_apart else identify_folder(Path(options.folder))
    homes = options.home_folders(pool)
    config["home"] = identify_folder(homes[0]) if homes else None
    write_private(folder / CONFIG, json.dumps(config))
    (folder / RESULTS).mkdir(mode=0o700)
    both_ways = _what_restarts_need(folder, attempt, config, spool, bool(pool.site.personal))
    files = [CONFIG, FUNCTION, f"../{SHARED}", f"../{INPUTS}$(chunk)", *taken.entries, *both_ways]
    files += step.entries if step else []
    keys: dict[str, Any] = {"output": "$(chunk).out", "error": "$(chunk).err"}
    keys |= options.runtime.submit_keys(
        pool,
        options.submit,
        Path(options.folder),
        files,
        also_bound=homes,
        iwd=folder,
        spool=spool,
        environment_bytes=sent.disk if sent else 0,
    )
    keys |= policy.keys(attempt.retry_on)
    keys["transfer_output_files"] = ", ".join(dict.fromkeys([RESULTS, *both_ways]))
    keys[f"MY.{rows.RUN}"] = True
    if spool:  # Chirp would not reach this folder, so HTCondor keeps the parts over an eviction.
        keys |= {
            "when_to_transfer_output": "ON_EXIT_OR_EVICT",
            "leave_in_queue": reboot.UNTIL_FETCHED,
        }
    else:
        keys["want_io_proxy"] = True
    if options.max_running and len(shares) > options.max_running and not step:
        keys["max_materialize"] = options.max_running
    submit_options = SubmitOptions(
        schedd=schedd.name,
        name=record.name,
        cwd=folder,
        spool=spool,
        idempotency_key=attempt.key,
        reboot_safe=safe,
        time=options.time,
        environment=sent,
        linked_folders=taken.folders if step else (),
    )
    return Prepared(attempt, keys, [{"chunk": job} for job in shares], submit_options)


def _can_balance(store: Store, record: Record, shares: Shares) -> bool:
    if record.fixed_shares or record.options.chunksize or not (len(shares) > 1 or record.keep_warm):
        return False
    return all(
        (store.files / f"{INPUTS}{job}").stat().st_size <= _MAX_SHARE_BYTES for job in shares
    )


def _runner_config(record: Record, attempt: Attempt) -> dict[str, Any]:
    options = record.options
    wanted = {"timeout": options.timeout, "retries": options.retries}
    if not attempt.has_policy and (any(wanted.values()) or options.inputs_at_once > 1):
        raise InvalidInput(
            "An earlier release started this run, and its jobs cannot take `timeout`, `retries` "
            "or `inputs_at_once`.",
            "Give the function again, as in: run.retry(f, timeout=…)",
        )
    return wanted | {
        "inputs_at_once": options.inputs_at_once,
        "balanced": attempt.balanced,
        "keep_warm": record.keep_warm,
    }


def _what_restarts_need(
    folder: Path, attempt: Attempt, config: dict[str, Any], spool: bool, is_personal: bool
) -> list[str]:
    """Files that go to a job and come back, so that it knows without chirp what it has done."""
    if spool:  # An eviction replaces the spool's folder with the job's, so that must be whole.
        return [RESULTS] * attempt.has_policy
    is_needed = attempt.has_policy and not is_personal
    for job in attempt.shares if is_needed else ():
        # HTCondor deletes a file that it cannot write whole, and a job that lacks an input file
        # can never start again. A folder stays.
        if config.get("progress_in_folder"):
            (folder / f"{_PROGRESS}{job}").mkdir(mode=0o700, exist_ok=True)
        else:
            (folder / f"{_PROGRESS}{job}").touch(0o600)
    return [f"{_PROGRESS}$(chunk)"] * is_needed
