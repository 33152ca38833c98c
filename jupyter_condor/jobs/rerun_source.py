"""What a rerun is made from: our record of the submit, or else the ads of the jobs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..bindings.wire import EXPRESSIONS
from ..errors import NotAllowed, WrongState
from ..model import Ad, Expression
from ..schedd import constraints, events, rows
from ..submit import chosen_requests, record_from_ads, rerun_description, resubmit
from ..submit.batch_record import NOTEBOOK_FILES, BatchRecord
from ..submitfile import expansion, limits, rewriting
from ..submitfile.description import Description
from ..submitfile.statements import Statement
from ..units import count_of
from .whole_batch import WholeBatch

MAX_ADS = 50_000  # A worker needs about 15 kB for each whole ad.
_OF_A_PIPELINE = "is a pipeline. To run what has failed again, use: jupyter-condor pipelines retry"
_NEXT_STEPS = {
    rows.RUN: "belongs to a run. To run its failed inputs again, use: jupyter-condor runs retry",
    rows.KERNEL: "is a kernel's job. Restart that kernel to get a new one.",
    rows.DASK: "belongs to a Dask cluster. Call the cluster's `scale` to get new workers.",
    "DAGManJobId": "is a node of a DAG. Submit the DAG's file again, which resumes it.",
    rows.DAG_FILE: "is a DAG. Submit its file again, which resumes it.",
}


class Source(NamedTuple):
    """The fields are those of `rerun_description.describe`."""

    record: BatchRecord
    procs: dict[int, int]
    per_job: dict[str, list[str]]
    warnings: list[str]


def obstacle(batch: WholeBatch) -> WrongState | NotAllowed | None:
    """Why none of the batch's jobs can be rerun, as far as one of its ads tells."""
    ad = batch.sample
    if not batch.is_users:
        return NotAllowed(f"Batch {batch.id} belongs to {ad['Owner']}.", "Ask them to rerun it.")
    step = next((text for name, text in _NEXT_STEPS.items() if name in ad), "")
    if rows.text(ad, "Cmd").endswith("condor_dagman"):
        step = _OF_A_PIPELINE if rows.RUN in ad else _NEXT_STEPS[rows.DAG_FILE]
    # The files of a notebook's job are deleted once it has returned its copy.
    is_notebook = (
        NOTEBOOK_FILES in f"{ad.get('Cmd')} {ad.get('SUBMIT_Cmd')} {ad.get('TransferInput')}"
    )
    if is_notebook and not step and any(each.row.failed for each in batch.troubles.values()):
        step = "ran a notebook. Correct the notebook, and submit it again."
    what, _, hint = step.partition(". ")
    return (
        WrongState(f"Batch {batch.id} cannot be rerun, because it {what}.", hint) if step else None
    )


def work_of(batch: WholeBatch) -> tuple[str, str]:
    """The folder and the program by which a later submit of this work is known."""
    record = batch.record
    if record and not (batch.sample and record_from_ads.has_columns(record)):
        keys = rewriting.keys_at_queues(Description(record.statements, ""), Path(record.cwd), {})[0]
        folder, program, words = record.cwd, keys.get("executable", ""), keys.get("arguments", "")
    else:
        ad = rows.as_here(batch.watcher.schedd.site.access, batch.sample)
        folder, words = resubmit.folder_of(ad), rows.text(ad, "Arguments") or rows.text(ad, "Args")
        program = rows.text(ad, rows.COMMAND) or rows.text(ad, "SUBMIT_Cmd") or rows.text(ad, "Cmd")
    return folder, chosen_requests.program_of(folder, program, words)


def choose(batch: WholeBatch, procs: list[int], changed: Sequence[Statement]) -> Source:
    """`procs` are in ascending order. Those that nothing describes are left out, with a warning."""
    record = batch.record if batch.record and batch.record.queues else None
    with_ads = [proc for proc in procs if proc in batch.troubles and batch.troubles[proc].ad]
    if record and record.is_repeatable:
        return _from_record(batch, record, procs, [])
    if record and (with_ads != procs or rerun_description.needs_record(record, changed)):
        return _from_record(batch, record, procs, [_read_anew(batch)])
    ads = _whole_ads(batch, with_ads)
    if why := next(filter(None, map(resubmit.lacks, ads)), None):
        if record:
            return _from_record(batch, record, procs, [_read_anew(batch)])
        raise WrongState(
            f"Batch {batch.id} cannot be submitted again from its ads, because {why}.",
            "Submit its description again, with only the items that failed.",
        )
    found = [ad["ProcId"] for ad in ads]
    lost = sorted(set(procs) - set(found))
    if lost and not found:
        raise WrongState(*_without_ads(batch, lost))
    warnings = [" ".join(_without_ads(batch, lost))] if lost else []
    return Source(_from_ads(batch, ads), dict(enumerate(found)), {}, warnings)


def _from_record(
    batch: WholeBatch, record: BatchRecord, procs: list[int], warnings: list[str]
) -> Source:
    """A request that was raised in the queue, as by `fix`, stays raised."""
    per_job = {}
    group, *others = expansion.groups(record.statements, Path(record.cwd))
    names = {*record.queues[0].variables, *(record.items[0] if record.items else ())}
    for key in () if others else sorted({"request_memory", "request_disk"} - names):
        described = chosen_requests.amount_in({key: group.value(key)}, key)
        if described or not {key, key.replace("_", "")} & {*group.keys, *group.conditional}:
            amounts = [_request(batch, proc, key, bool(described)) or described for proc in procs]
            if any(each != described for each in amounts):
                largest = max(filter(None, amounts))
                per_job[key] = [f"{each or largest}MB" for each in amounts]
    return Source(record, {proc: proc for proc in procs}, per_job, warnings)


def _request(batch: WholeBatch, proc: int, key: str, is_described: bool) -> int | None:
    """A default request follows the job's usage, and so tells nothing."""
    use = batch.uses[proc]
    if key == "request_disk":
        return use.request_disk if is_described else None
    is_default = not is_described and (use.request_memory or 0) <= max(use.memory or 0, 128)
    return None if is_default else use.request_memory


def _whole_ads(batch: WholeBatch, procs: list[int]) -> list[Ad]:
    if not procs:
        return []
    hint = f'Rerun them in parts, as in pool.select("{batch.id}")[:{MAX_ADS}].rerun().'
    limits.check(len(procs), MAX_ADS, "jobs to submit again from their ads", hint)
    schedd, wanted = batch.watcher.schedd, set(procs)
    span = f"ClusterId == {batch.cluster} && ProcId >= {procs[0]} && ProcId <= {procs[-1]}"
    these = f"{span} && ({constraints.FAILED} || JobStatus == 3)"
    ads = schedd.query(these, [])
    if not wanted <= {ad["ProcId"] for ad in ads}:
        # Any job that has not succeeded may be among the matches by now.
        others = (proc for proc, use in batch.uses.items() if use.state != "completed")
        limit = sum(procs[0] <= proc <= procs[-1] for proc in others)
        since = constraints.before_submit_at(batch.submitted)
        ads += schedd.history(these, [], limit=limit, since=since, deep=True)
    found = {ad["ProcId"]: ad for ad in reversed(ads) if ad["ProcId"] in wanted}
    for ad in found.values():
        for name in ad.pop(EXPRESSIONS, ()):
            ad[name] = Expression(ad[name])
    return [found[proc] for proc in sorted(found)]


def _from_ads(batch: WholeBatch, ads: list[Ad]) -> BatchRecord:
    access = batch.watcher.schedd.site.access
    folders = {resubmit.folder_of(ad) for ad in ads}
    if not any(map(access.path_here, folders)):  # They were submitted on the access point itself.
        # Our event log is then the only file of this machine.
        return record_from_ads.make(ads, str(events.folder_of(batch.watcher.schedd)), ["/"])
    ads = [rows.as_here(access, ad) for ad in ads]
    folders = set(map(access.as_here, folders))
    if missing := [each for each in sorted(folders) if not os.path.isdir(each)]:
        raise WrongState(
            f"Batch {batch.id} cannot be rerun here, because there is no folder {missing[0]}.",
            "Rerun it on the machine from which it was submitted, or restore that folder.",
        )
    return record_from_ads.make(ads, os.path.commonpath(folders))


def _read_anew(batch: WholeBatch) -> str:
    return (
        f"The description of batch {batch.id} uses the environment, the date or a random number. "
        "The new jobs get the present values, which may differ."
    )


def _without_ads(batch: WholeBatch, procs: list[int]) -> tuple[str, str]:
    why = "were removed before they were made" if procs[0] in batch.never_made else "have no ad"
    span = f"$(Process) {procs[0]} to {procs[-1]}"
    return (
        f"{count_of(len(procs), 'job')} of batch {batch.id} ({span}) cannot be rerun. They {why}, "
        "and there is no record of their items here.",
        "Submit the description again, with only those items.",
    )
