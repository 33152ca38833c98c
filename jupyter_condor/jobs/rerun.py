"""Submitting the failed and removed jobs of batches again. `JobSet.rerun` describes it."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import time
import uuid
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import CondorError, InvalidSubmit, WrongState
from ..logs import tolerate
from ..model import JobId, JobInfo, Status
from ..schedd import earlier_output
from ..submit import chosen_requests, rerun_description, site_rules, steps
from ..submit.options import SubmitOptions, working_folder
from ..submitfile import expansion, named_files
from ..submitfile.description import Description
from ..submitfile.statements import Statement
from ..tracking import spool
from ..tracking.pool_connection import PoolConnection
from ..tracking.watcher import Watcher
from ..units import count_of
from . import rerun_log, rerun_source, whole_batch
from .tracked import TrackedJobs
from .whole_batch import WholeBatch

Part = tuple[Watcher, int, Collection[int] | None]  # A cluster's ProcIds, or None for all.


@dataclass
class Result:
    """`new` has, for each job that was rerun, the job that repeats it."""

    new: dict[JobId, JobId] = field(default_factory=dict)
    watchers: dict[str, Watcher] = field(default_factory=dict)
    whole: set[tuple[str, int]] = field(default_factory=set)  # The clusters that were just made.
    warnings: list[str] = field(default_factory=list)

    def tracked(self) -> TrackedJobs:
        rows = (self.watchers[job.schedd].row(job) for job in sorted(self.new.values()))
        return TrackedJobs(filter(None, rows), self.watchers, whole=self.whole)

    def to_dict(self) -> dict[str, Any]:
        jobs = list(map(str, sorted(self.new.values())))
        return {"jobs": jobs, "submitted": bool(self.whole), "warnings": self.warnings}


def rerun(parts: Sequence[Part], changes: Mapping[str, Any], check: bool | None = None) -> Result:
    batches = [
        (whole_batch.read(watcher, cluster, procs), procs) for watcher, cluster, procs in parts
    ]
    due = [(batch, found) for batch, procs in batches if (found := unsuccessful(batch, procs))]
    for batch, _ in due or batches:
        if error := rerun_source.obstacle(batch):
            raise error
    if not due:
        raise _nothing_failed(batches)
    result = Result()
    for batch, procs in due:
        result.watchers[batch.watcher.schedd.name] = batch.watcher
        try:
            with rerun_log.lock(batch):
                _rerun(batch, procs, changes, check, result)
        except CondorError as error:
            if result.whole:
                error.message += " The batches before that one were rerun."
            raise
    for batch, chosen in batches:
        if count := _states(batch, chosen)[Status.UNKNOWN.value]:
            result.warnings.append(f"{batch.why_unknown(count)} Those were not rerun.")
    return result


def unsuccessful(batch: WholeBatch, procs: Collection[int] | None) -> list[int]:
    ended = (proc for proc, each in batch.troubles.items() if each.row.done)
    return sorted(proc for proc in (*ended, *batch.never_made) if procs is None or proc in procs)


def _rerun(
    batch: WholeBatch,
    procs: list[int],
    changes: Mapping[str, Any],
    check: bool | None,
    result: Result,
) -> None:
    site = batch.watcher.schedd.site
    keys = {key: value for key, value in changes.items() if key != "time"}
    changed = rerun_description.changed_keys(keys | site_rules.time_keys(site, changes.get("time")))
    text = repr(sorted((each.key, each.value) for each in changed))
    digest, entries = hashlib.sha256(text.encode()).hexdigest(), rerun_log.read(batch)
    done = rerun_log.new_jobs(entries)
    if not done.keys() >= set(procs):
        ends = (batch.troubles[p].row.since if p in batch.troubles else None for p in procs)
        done |= rerun_log.on_schedd(batch, min(each or batch.submitted for each in ends), entries)
    due, earlier = [p for p in procs if p not in done], {p: done[p] for p in procs if p in done}
    try:
        source = rerun_source.choose(batch, due, changed) if due else None
    except WrongState as error:
        if not earlier:
            raise
        source = None  # The first rerun has left these out too.
        result.warnings.append(f"{error.message} {error.hint}")
    if not source:
        same = {each.cluster for each in entries if each.changes == digest}
        is_same = not changed or same >= {cluster for cluster, _ in earlier.values()}
        _report_earlier(batch, earlier, is_same, result)
        return
    entry = rerun_log.Entry(uuid.uuid4().hex, time.time(), list(source.procs.values()), digest)
    result.warnings += source.warnings
    ids = _submit(batch, source, changed, changes.keys(), check, [*entries, entry], result.warnings)
    result.new |= dict(zip(map(batch.job_id, entry.procs), ids, strict=False))
    result.whole |= {(job.schedd, job.cluster) for job in ids}
    if earlier:
        result.warnings.append(_already(batch, earlier))


def _submit(
    batch: WholeBatch,
    source: rerun_source.Source,
    changed: list[Statement],
    given: Collection[str],
    check: bool | None,
    entries: list[rerun_log.Entry],
    warnings: list[str],
) -> list[JobId]:
    """The last of `entries` is for this submit."""
    pool, cwd, entry = (
        PoolConnection.of(batch.watcher),
        working_folder(source.record.cwd),
        entries[-1],
    )

    def read(keys: list[Statement]) -> tuple[Description, SubmitOptions]:
        draft, items, options = rerun_description.describe(
            source.record, batch.cluster, source.procs, keys, source.per_job
        )
        options = replace(options, check=options.check if check is None else check)
        return steps.read(pool, draft, items, cwd, options), options

    description, options = read(changed)
    work = rerun_source.work_of(batch)
    description, chosen = chosen_requests.apply(pool.site, description, cwd, given, work)
    if (findings := steps.check(pool, description, cwd, options)) and changed:
        # The others were shown at the first submit, or are about lines that the user did not write.
        old = {each.message for each in steps.find_mistakes(pool, read([])[0], cwd)}
        chosen += [replace(each, line=0) for each in findings if each.message not in old]
    warnings += [*map(str, chosen), *_keep_output(batch, entry.procs, description, cwd)]
    options = replace(options, schedd=batch.watcher.schedd.name, idempotency_key=entry.key)
    _write(batch, entries)
    try:
        _, ids, later = steps.prepare_and_send(pool, description, cwd, options)
    except InvalidSubmit:
        _write(batch, entries[:-1])  # Half a spooled submit has left removed jobs with its tag.
        raise
    entry.cluster = ids[0].cluster
    with tolerate("note a rerun"):  # The next one then finds the jobs by their tag.
        _write(batch, entries)
    # A line may be unused now because only the old queue statement used it.
    unused = {each: re.search(r"'([\w.]+)(?: =|').* unused by", each) for each in later}
    keys = {each.key for each in changed}
    warnings += [each for each, key in unused.items() if not key or key[1].lower() in keys]
    return ids


def _write(batch: WholeBatch, entries: list[rerun_log.Entry]) -> None:
    try:
        rerun_log.write(batch, entries)
    except OSError as error:
        raise steps.cannot_write(error) from error


def _keep_output(
    batch: WholeBatch, procs: list[int], description: Description, cwd: Path
) -> list[str]:
    """Copy the stdout and stderr files that the new jobs will replace."""
    watcher, schedd = batch.watcher, batch.watcher.schedd
    ended = [batch.troubles[proc].row for proc in procs if proc in batch.troubles]
    if waiting := [row.id for row in ended if row.to_fetch]:
        watcher.reconcile(waiting)
        spool.fetch(watcher, waiting)
    schedd.site.access.catch_up()
    paths, is_exact = set(), True
    for group in expansion.groups(description.statements, cwd):
        files = named_files.GroupFiles(group, cwd, None)
        folder = next(filter(None, map(files.template, named_files.FOLDER_KEYS)), "")
        for template in filter(None, map(files.template, ("output", "stdout", "error", "stderr"))):
            if not re.search(r"(?i)\$\(Cluster(Id)?\)", folder + template):
                paths |= {os.path.join(cwd, *each) for each in files.values(folder, template)}
        is_exact &= not group.conditional & set(named_files.KEYS)
    known = {path for path in paths if named_files.UNKNOWN not in path}
    if known != paths or not is_exact:  # Only HTCondor knows the new names, so keep all old files.
        old = filter(None, (batch.files_of(row.id.proc) for row in ended))
        known |= {schedd.site.access.as_here(p) for f in old for p in (f.stdout, f.stderr) if p}
    known.discard(os.devnull)
    here, there = (set(), known) if description.remote_folders else (known, set())
    folders = earlier_output.keep(schedd, batch.cluster, batch.submitted, here, there)
    more = f" and {count_of(len(folders) - 1, 'other folder')}" if folders[1:] else ""
    return [f"The earlier stdout and stderr are kept in {each}{more}." for each in folders[:1]]


def _report_earlier(
    batch: WholeBatch, earlier: dict[int, tuple[int, int]], is_same: bool, result: Result
) -> None:
    watcher, name = batch.watcher, batch.watcher.schedd.name
    latest = shlex.quote(f"{name}#{max(cluster for cluster, _ in earlier.values())}")
    hint = f"If they have failed there too, use: jupyter-condor rerun {latest}"
    if not is_same:
        raise WrongState(
            f"{_already(batch, earlier)} Nothing was queued, so your changes were not used.",
            f"If those jobs are still in the queue, edit them. {hint}",
        )
    new = {batch.job_id(proc): JobId(name, *job) for proc, job in earlier.items()}
    unseen = [job for job in new.values() if not watcher.row(job)]
    for job in unseen:
        watcher.put(JobInfo(job, Status.IDLE, watcher.schedd.user()))
    watcher.reconcile(unseen)
    result.new |= new
    result.warnings.append(f"{_already(batch, earlier)} Nothing more was queued. {hint}")


def _already(batch: WholeBatch, earlier: Mapping[int, tuple[int, int]]) -> str:
    clusters = " and ".join(map(str, sorted({cluster for cluster, _ in earlier.values()})))
    return f"Batch {clusters} already repeats {count_of(len(earlier), 'job')} of batch {batch.id}."


def _states(batch: WholeBatch, procs: Collection[int] | None) -> Counter[str]:
    uses = map(batch.uses.get, range(batch.total) if procs is None else procs)
    return Counter(use.state if use else Status.UNKNOWN.value for use in uses)


def _nothing_failed(batches: list[tuple[WholeBatch, Collection[int] | None]]) -> WrongState:
    states = sum((_states(*each) for each in batches), Counter[str]())
    listed = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
    hint = "To run them all again, submit their description again."
    if states["held"]:
        hint = "Held jobs are still in the queue. Use `jupyter-condor fix` or `release` for them."
    elif count := states[Status.UNKNOWN.value]:
        hint = f"{batches[0][0].why_unknown(count)} Submit the items that have no result again."
    elif states.keys() - {"completed"}:
        hint = "Wait until they have ended."
    return WrongState(
        f"None of these jobs has failed or was removed ({listed or 'no jobs'}).", hint
    )
