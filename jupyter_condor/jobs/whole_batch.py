"""How every job of a batch stands: from the queue, the history, and else our own event log."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..diagnosis.batch import Use
from ..logs import tolerate
from ..model import Ad, JobId, JobInfo, Status
from ..schedd import constraints, events, history_file, rows
from ..schedd.output import OUTPUT_ATTRIBUTES, OutputFiles
from ..sites import time_limits
from ..submit import batch_record
from ..submit.batch_record import BatchRecord
from ..tracking import markers
from ..tracking.transitions import apply_event
from ..tracking.watcher import Watcher
from ..waiting import attempts
from .actions import not_found

_OF_USAGE = ("LastRemoteWallClockTime", "ResidentSetSize", "ImageSize", "DiskUsage", "RequestDisk")
_NEXT_PROC = "JobMaterializeNextProcId"
_OF_THE_BATCH = (
    *(rows.TAG, rows.RUN, rows.KERNEL, rows.DASK, rows.RERUN_OF, "SUBMIT_Cmd", "TransferInput"),
    *("TotalSubmitProcs", _NEXT_PROC, "JobMaterializePaused", "AllowedExecuteDuration"),
)
_REMOVED_FACTORY = 3  # JobMaterializePaused, while the cluster's last jobs are being stopped.
_RUNNING = (Status.RUNNING.number, Status.TRANSFERRING.number)
_COMPLETED = Status.COMPLETED.number
_MAX_EVENT_LEAD = 10
_MAX_CLOCK_SKEW = 600


class Trouble(NamedTuple):
    """A job that failed, is held or was removed. Its ad is partial, or empty if it has none."""

    row: JobInfo
    ad: Ad


@dataclass
class WholeBatch:
    """The jobs are listed by their ProcId. `sample` is the partial ad of one of them, or empty."""

    watcher: Watcher
    cluster: int
    record: BatchRecord | None
    total: int = 0
    sample: Ad = field(default_factory=dict)
    uses: dict[int, Use] = field(default_factory=dict)
    troubles: dict[int, Trouble] = field(default_factory=dict)
    never_made: range = range(0)  # Late materialization had not made them at their removal.
    gap: str = ""

    @property
    def id(self) -> str:
        return f"{self.watcher.schedd.name}#{self.cluster}"

    @property
    def submitted(self) -> int:
        return rows.number(self.sample, "QDate") or (self.record.submitted if self.record else 0)

    @property
    def is_users(self) -> bool:
        return rows.text(self.sample, "Owner") in ("", self.watcher.schedd.user())

    def job_id(self, proc: int) -> JobId:
        return JobId(self.watcher.schedd.name, self.cluster, proc)

    def files_of(self, proc: int) -> OutputFiles | None:
        ad = self.troubles[proc].ad
        return OutputFiles.of(ad) if ad else self.watcher.files.get(self.job_id(proc))

    def why_unknown(self, count: int) -> str:
        gap = self.gap or "The history no longer has them, or the schedd does not search that far."
        return f"It is not known how {count:,} of the jobs of batch {self.id} ended. {gap}"


def read(watcher: Watcher, cluster: int, procs: Collection[int] | None = None) -> WholeBatch:
    """It changes no job. Raises JobNotFound if that batch, or one of `procs`, is not known."""
    schedd = watcher.schedd
    batch = WholeBatch(watcher, cluster, batch_record.find(schedd, cluster))
    time_key = time_limits.attribute_of(schedd.site.profile.time.key or "AllowedExecuteDuration")
    names = [*rows.JOB_ATTRIBUTES, *OUTPUT_ATTRIBUTES, *_OF_USAGE, *_OF_THE_BATCH, time_key]
    ours = markers.clusters(markers.SPOOLED, schedd)
    factory: Ad = {}
    for ad in _queued(watcher, cluster, names):
        batch.sample = batch.sample or ad
        if ad.get("ProcId") is None:
            factory = ad
        else:
            _add(batch, rows.job_row(schedd.name, ad, ours=ours), ad)
    made = rows.number(factory, _NEXT_PROC)
    for ad in _left(batch, names, made):
        if (proc := ad.get("ProcId")) is None or proc in batch.uses:
            continue
        batch.sample = batch.sample or ad
        if _has_succeeded(ad):  # Most have, and a row for each would take most of the time.
            host = rows.text(ad, "LastRemoteHost").rpartition("@")[2]
            batch.uses[proc] = _use("completed", host, rows.number(ad, "MemoryUsage"), ad)
        else:
            _add(batch, rows.job_row(schedd.name, ad, in_queue=False), ad)
    if batch.record and batch.sample and batch.sample.get(rows.TAG) != batch.record.tag:
        batch.record = None
    total = batch.record.total if batch.record else rows.number(batch.sample, "TotalSubmitProcs")
    batch.total = total or watcher.totals.get(cluster, 0)
    is_logged = len(batch.uses) < (made or batch.total or 1) and _add_without_ads(batch)
    if not (batch.uses or batch.total):
        raise not_found(batch.id, batch.gap)
    made = max(
        made or 0, rows.number(batch.sample, _NEXT_PROC) or 0, max(batch.uses, default=-1) + 1
    )
    batch.total = max(batch.total, made)
    if procs and max(procs) >= batch.total:
        raise not_found(batch.job_id(max(procs)))
    if factory and factory.get("JobMaterializePaused") != _REMOVED_FACTORY:
        batch.uses |= dict.fromkeys(range(made, batch.total), Use("idle"))
    elif is_logged or _NEXT_PROC in batch.sample:
        batch.never_made = range(made, batch.total)
        batch.uses |= dict.fromkeys(batch.never_made, Use("removed"))
    return batch


def _queued(watcher: Watcher, cluster: int, names: list[str]) -> list[Ad]:
    """A wait ends at a job's last event, which the schedd hears of a moment later."""

    def lags(ad: Ad) -> bool:
        job = JobId(watcher.schedd.name, cluster, ad.get("ProcId", -1))
        return ad.get("JobStatus") in _RUNNING and watcher.is_ahead_of_schedd(job)

    ads: list[Ad] = []
    for _ in attempts(_MAX_EVENT_LEAD, backoff=0.5):
        with watcher.noting_health():
            ads = watcher.schedd.query(f"ClusterId == {cluster}", names, clusters=True)
        if not any(map(lags, ads)):
            break
    return ads


def _left(batch: WholeBatch, names: list[str], made: int | None) -> Iterator[Ad]:
    """The ads in the history. The caller adds each to the batch before it gets the next."""

    def missing() -> int:
        total = made or rows.number(batch.sample, "TotalSubmitProcs")
        return total - len(batch.uses) if total else -1

    if not missing():
        return
    schedd, these = batch.watcher.schedd, f"ClusterId == {batch.cluster}"
    with tolerate("read the history's files", OSError):
        if files := history_file.paths(schedd):
            for ad in _in_files(batch, files, names):
                yield ad
                if not missing():
                    break
            return
    if not batch.sample:  # Any one job's record has the size of its cluster.
        yield from (found := batch.watcher.history_of(these, names, 1, [batch.cluster]))
        batch.gap = found.gap
    if batch.sample and (count := missing()):
        # The jobs that were in the queue may have left it since.
        limit = count + len(batch.uses) if count > 0 else -1
        since = constraints.before_submit_at(batch.submitted)
        with batch.watcher.noting_health():
            found = schedd.history(these, names, limit=limit, since=since, deep=True)
        batch.gap = found.gap
        yield from found


def _in_files(batch: WholeBatch, files: list[str], names: list[str]) -> Iterator[Ad]:
    schedd, parser = batch.watcher.schedd, history_file.Parser([*names, "StageInStart"])

    def is_enough(oldest: bytes, others: int) -> bool:
        ad = parser.parse(oldest)
        ended = time.time() if "StageInStart" in ad else rows.number(ad, "EnteredCurrentStatus")
        if batch.sample and ended and ended < batch.submitted - _MAX_CLOCK_SKEW:
            return True
        batch.gap = schedd.gap_after(others)
        return bool(batch.gap)

    return map(parser.parse, history_file.records(files, batch.cluster, is_enough))


def _has_succeeded(ad: Ad) -> bool:
    return ad.get("JobStatus") == _COMPLETED and not (ad.get("ExitCode") or ad.get("ExitBySignal"))


def _add(batch: WholeBatch, row: JobInfo, ad: Ad, numbers: Ad | None = None) -> None:
    use = _use(row.state, row.host or "", row.memory_used, ad or numbers or {})
    batch.uses[row.id.proc] = use if row.done or row.stuck else use._replace(seconds=None)
    if row.failed or row.stuck or row.status is Status.REMOVED:
        batch.troubles[row.id.proc] = Trouble(row, ad)


def _use(state: str, host: str, memory: int | None, ad: Ad) -> Use:
    """A job that has never started has only estimates. A default request equals the usage."""
    disk, asked_disk = rows.number(ad, "DiskUsage"), rows.number(ad, "RequestDisk")
    asked_memory = rows.number(ad, "RequestMemory")
    by_default = ad.get("MemoryUsage", -(-(rows.number(ad, "ImageSize") or 0) // 1024))
    if asked_memory == by_default and not (host and state == "held"):
        asked_memory = None
    seconds = rows.number(ad, "LastRemoteWallClockTime") or rows.number(ad, "RemoteWallClockTime")
    asked_disk = -(-asked_disk // 1024) if asked_disk and asked_disk != disk else None
    if not host:
        return Use(state, host, None, None, None, asked_memory, asked_disk)
    disk = -(-disk // 1024) if disk else None
    return Use(state, host, memory or None, disk, seconds, asked_memory, asked_disk)


def _add_without_ads(batch: WholeBatch) -> bool:
    """Add what our event log or this process has seen. Returns whether there is such a log."""
    logged: dict[int, tuple[JobInfo, Ad]] = {}
    with tolerate("read the event log of a batch"):
        logged = _from_log(batch)
    seen: dict[int, tuple[JobInfo, Ad]] = {
        row.id.proc: (row, {})
        for row in batch.watcher.rows_of(batch.cluster)
        if row.done and row.status is not Status.UNKNOWN and (row.command or row.starts)
    }
    for proc, (row, numbers) in (seen | logged).items():
        if proc not in batch.uses and row.done:
            known = {"RequestMemory": row.request_memory, "RemoteWallClockTime": row.run_seconds}
            _add(batch, replace(row, in_queue=False), {}, known | numbers)
        elif proc not in batch.uses:
            batch.uses[proc] = Use(Status.UNKNOWN.value)
    return bool(logged)


def _from_log(batch: WholeBatch) -> dict[int, tuple[JobInfo, Ad]]:
    if not batch.record:
        return {}
    schedd, found = batch.watcher.schedd, dict[int, tuple[JobInfo, Ad]]()
    schedd.site.access.catch_up()
    for event in events.EventLog(events.folder_of(schedd) / f"{batch.record.tag}.log").read():
        if event.cluster != batch.cluster:
            continue
        if event.proc not in found:
            job = batch.job_id(event.proc)
            found[event.proc] = JobInfo(job, Status.IDLE, submitted=batch.submitted), {}
        row, numbers = found[event.proc]
        if event.code == events.TERMINATED:
            numbers["DiskUsage"] = event.number(r"Disk \(KB\) +: +(\d+) +\d+ +\d+")
            numbers["RequestDisk"] = event.number(r"Disk \(KB\) +: +\d+ +(\d+) +\d+")
            numbers["RequestMemory"] = event.number(r"Memory \(MB\) +: +\d+ +(\d+) +\d+")
        found[event.proc] = apply_event(row, events.as_here(schedd, event)), numbers
    return found
