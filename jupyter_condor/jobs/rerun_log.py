"""Which jobs of a batch were already submitted again, so that none is submitted twice."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from ..logs import tolerate
from ..paths import home_folder, locked, prune
from ..records import RecordFormat
from ..schedd import constraints, rows
from ..schedd.connection import Schedd
from ..submit import receipts
from ..submit.send import OF_FAILED_SUBMIT, find_tagged, is_of_failed_submit
from ..tracking.mirror import Batches
from ..tracking.pool_connection import PoolConnection
from .whole_batch import WholeBatch

_FOLDER = "reruns"


@dataclass
class Entry:
    """One rerun. Its job n repeats `procs[n]`. `cluster` is 0 until its jobs are queued."""

    key: str
    started: float
    procs: list[int]
    changes: str  # A digest.
    cluster: int = 0


@dataclass
class RerunLog:
    """`batch` is the batch's tag or time of submit, because a new pool uses old numbers again."""

    batch: str
    entries: list[Entry] = field(default_factory=list)


FORMAT = RecordFormat(RerunLog)


def lock(batch: WholeBatch) -> AbstractContextManager[object]:
    return locked(home_folder("locks") / f"rerun-{batch.watcher.schedd.file_name}")


def read(batch: WholeBatch) -> list[Entry]:
    """A submit that was cut off may have queued its jobs all the same, so they are looked up."""
    log = _stored(batch.watcher.schedd, batch.cluster)
    entries = log.entries if log and log.batch == _identity(batch) else []
    for each in entries:
        if not each.cluster:
            ids = find_tagged(batch.watcher.schedd, receipts.tag_for(each.key), each.started)
            each.cluster = ids[0].cluster if ids else 0
    return [each for each in entries if each.cluster]


def write(batch: WholeBatch, entries: list[Entry]) -> None:
    folder = home_folder(_FOLDER, batch.watcher.schedd.file_name)
    FORMAT.write(folder / f"{batch.cluster}.json", RerunLog(_identity(batch), entries))
    prune(folder)


def mark_superseded(pool: PoolConnection, batches: Batches) -> Batches:
    """Mark each finished batch whose failed jobs have all been rerun. No schedd is asked."""
    for at, batch in enumerate(batches):
        if batch.state == "finished" and (failed := batch.failed + batch.removed_by_policy):
            with tolerate(f"read the reruns of batch {batch.id}"):
                log = _stored(pool.registry.watcher(batch.schedd).schedd, batch.cluster)
                entries = [e for e in (log.entries if log else []) if e.cluster > batch.cluster]
                # A new pool uses old numbers again.
                entries = [each for each in entries if each.started >= (batch.submitted or 0)]
                if len(new_jobs(entries)) >= failed:
                    latest = f"{batch.schedd}#{entries[-1].cluster}"
                    batches[at] = replace(batch, superseded_by=latest)
    return batches


def new_jobs(entries: list[Entry]) -> dict[int, tuple[int, int]]:
    """By a job's ProcId, the cluster and the ProcId of the job that repeats it."""
    return {proc: (each.cluster, n) for each in entries for n, proc in enumerate(each.procs)}


def on_schedd(batch: WholeBatch, since: int, known: list[Entry]) -> dict[int, tuple[int, int]]:
    """Like `new_jobs`, for the reruns from other machines. None can be older than `since`."""
    schedd, start = batch.watcher.schedd, f"{batch.cluster}."
    these = (
        f'substr({rows.RERUN_OF}, 0, {len(start)}) == "{start}" && ClusterId > {batch.cluster} && '
        f"{schedd.mine()} && !{constraints.in_clusters([0, *(each.cluster for each in known)])}"
    )
    wanted = ["ClusterId", "ProcId", rows.RERUN_OF, *OF_FAILED_SUBMIT]
    older = constraints.before_submit_at(since)
    ads = schedd.query(these, wanted) + schedd.history(these, wanted, limit=-1, since=older)
    return {
        int(proc): (ad["ClusterId"], ad["ProcId"])
        for ad in ads
        if (proc := rows.text(ad, rows.RERUN_OF).removeprefix(start)).isdecimal()
        and not is_of_failed_submit(ad)
    }


def _identity(batch: WholeBatch) -> str:
    tag = batch.record.tag if batch.record else rows.text(batch.sample, rows.TAG)
    return tag or str(batch.submitted)


def _stored(schedd: Schedd, cluster: int) -> RerunLog | None:
    return FORMAT.find(_FOLDER, schedd.file_name, f"{cluster}.json")
