"""A copy of one schedd's queue that is refreshed by asking only for what changed."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..model import Ad, Batch, JobId, JobInfo, Problem, Status, counts_by_status
from ..schedd import constraints, rows
from . import markers
from .watcher import Watcher

FEW_ROWS = 2000  # A query for this many rows costs a schedd almost nothing.
_ROWS_PER_QUERY = 20_000  # Bounds a worker's memory, and the time until it first answers.
FINISHED_SECONDS = 7 * 86400
FIRST_FINISHED_JOBS = 1000
_MAX_NEWLY_FINISHED = 20_000
_MAX_FINISHED_BATCHES = 200
_COUNTS = {"idle": "JobsIdle", "running": "JobsRunning", "held": "JobsHeld"}
_PROJECTION = (
    *rows.JOB_ATTRIBUTES,
    *_COUNTS.values(),
    *("JobsPresent", "TotalSubmitProcs", "JobMaterializeNextProcId", "ServerTime"),
)


class Batches(list[Batch]):
    """Batches, held ones first and then the newest, with the schedds that could not be asked.

    `warnings` say why batches that have finished may be missing.
    """

    def __init__(
        self, batches: Iterable[Batch], problems: list[Problem], warnings: Iterable[str] = ()
    ) -> None:
        order = ("held", "active", "finished")
        super().__init__(
            sorted(batches, key=lambda b: (order.index(b.state), -(b.submitted or 0), -b.cluster))
        )
        self.problems = problems
        self.warnings = list(filter(None, warnings))

    def to_dict(self) -> dict[str, object]:
        problems = [problem.to_dict() for problem in self.problems]
        batches = [batch.to_dict() for batch in self]
        return {"batches": batches, "problems": problems, "warnings": self.warnings}


class Mirror:
    """One scan of the queue gives the cluster ads and the changed jobs, and the history gives those
    that left. A cluster is read anew only if our count for it then differs from the schedd's.
    """

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        watcher.retain(self, None)  # A mirror drops old clusters by itself.
        self.all_users = False
        self.gap = ""  # Why jobs that left before the first refresh may be missing.
        self.cluster_ads: dict[int, Ad] = {}
        self._present: dict[int, set[int]] = {}  # As the schedd last listed them.
        self._leaving: set[JobId] = set()
        self._since: int | None = None  # On the schedd's clock.
        self._summaries: dict[int, tuple[object, Batch]] = {}

    def refresh(
        self,
        all_users: bool,
        max_rows: float = math.inf,
        on_batches: Callable[[], None] | None = None,
    ) -> None:
        """`on_batches` is called once the clusters are known, before their jobs are read."""
        watcher = self.watcher
        scope = watcher.constraint_for([], all_users)
        since = self._since if all_users <= self.all_users else None
        wanted = "ProcId is undefined"
        if since is not None:
            wanted += f" || JobStatus == 2 || EnteredCurrentStatus >= {since}"
        asked = int(time.time())
        changed, ads = watcher.query(f"{scope} && ({wanted})", _PROJECTION, True)
        self.cluster_ads, self.all_users = {ad["ClusterId"]: ad for ad in ads}, all_users
        if on_batches:
            on_batches()
        # An empty answer has no ServerTime. Whatever comes later is then found by its count.
        now = ads[0].get("ServerTime", asked) if ads else asked
        self._apply_changes(changed, scope, since, now)
        self._read(self._clusters_to_read(max_rows))
        self._resolve_vanished()
        self._since = now

    def _apply_changes(
        self, changed: list[JobInfo], scope: str, since: int | None, now: int
    ) -> None:
        first = since is None
        older = constraints.older_than(now - FINISHED_SECONDS if since is None else since - 5)
        limit = FIRST_FINISHED_JOBS if first else _MAX_NEWLY_FINISHED
        left = self.watcher.query_history(scope, limit, older, deep=not first)
        self.gap = left.gap if first else self.gap
        seen, gone = {row.id for row in changed}, {row.id for row in left} | self._leaving
        for job in seen:
            self._present.setdefault(job.cluster, set()).add(job.proc)
        for job in gone - seen:
            self._present.get(job.cluster, set()).discard(job.proc)
        self._leaving = gone & seen  # The cluster ads of this refresh still count them.

    def search_further_back(self) -> None:
        """Find the user's recent batches that a busy schedd's newest records no longer have."""
        watcher, earliest = self.watcher, time.time() - FINISHED_SECONDS
        unseen = set(markers.clusters(markers.SUBMITTED, watcher.schedd)) - set(watcher.clusters)
        times = (
            markers.submitted_at(watcher.schedd, c) or 0 for c in unseen - set(self.cluster_ads)
        )
        if oldest := min((each for each in times if each > earliest), default=0):
            scope, since = watcher.constraint_for([], False), constraints.before_submit_at(oldest)
            watcher.query_history(scope, FIRST_FINISHED_JOBS, since, deep=True)

    def _clusters_to_read(self, max_rows: float) -> list[int]:
        with self.watcher.lock:
            edited, self.watcher.edited = self.watcher.edited, set()
        sizes = {cluster: ad.get("JobsPresent", 0) for cluster, ad in self.cluster_ads.items()}
        differing = [c for c in sizes if c in edited or sizes[c] != len(self._present.get(c, ()))]
        return [cluster for cluster in differing if sizes[cluster] <= max_rows]

    def _read(self, clusters: list[int]) -> None:
        found: dict[int, set[int]] = {cluster: set() for cluster in clusters}
        for constraint in self._pages(clusters):
            for row in self.watcher.query(constraint, rows.JOB_ATTRIBUTES, False)[0]:
                found[row.id.cluster].add(row.id.proc)
        self._present |= found
        for cluster, procs in found.items():
            materialized = self.cluster_ads[cluster].get("JobMaterializeNextProcId", math.inf)
            known = self.watcher.rows_of(cluster)
            self.watcher.resolve_missing(
                {
                    r.id
                    for r in known
                    if r.in_queue and r.id.proc not in procs and r.id.proc < materialized
                }
            )

    def _pages(self, clusters: list[int]) -> Iterator[str]:
        group: list[int] = []
        size = 0
        for cluster in clusters:
            ad = self.cluster_ads[cluster]
            if ad.get("JobsPresent", 0) > _ROWS_PER_QUERY:
                pages = math.ceil(ad["JobsPresent"] / _ROWS_PER_QUERY)
                yield from (
                    f"ClusterId == {cluster} && ProcId % {pages} == {n}" for n in range(pages)
                )
                continue
            group.append(cluster)
            size += ad.get("JobsPresent", 0)
            if size >= _ROWS_PER_QUERY or len(group) >= 1000:
                yield constraints.in_clusters(group)
                group, size = [], 0
        if group:
            yield constraints.in_clusters(group)

    def _resolve_vanished(self) -> None:
        watcher, finished = self.watcher, []
        for cluster in sorted(set(watcher.clusters) - set(self.cluster_ads)):
            self._present.pop(cluster, None)
            known = self.watcher.rows_of(cluster)
            if known and not self._in_scope(known[0].owner, self.all_users):
                watcher.forget(cluster)
                continue
            # It may also have been submitted just after the scan, so ask and do not assume.
            watcher.reconcile([row.id for row in known if row.in_queue])
            if not any(row.in_queue for row in self.watcher.rows_of(cluster)):
                finished.append(cluster)
        for cluster in finished[:-_MAX_FINISHED_BATCHES]:
            watcher.forget(cluster)
            self._summaries.pop(cluster, None)

    def _in_scope(self, owner: str, all_users: bool) -> bool:
        return all_users or owner == self.watcher.schedd.known_user

    @property
    def unread(self) -> int:
        """The number of jobs in clusters that have never been read."""
        return sum(
            ad.get("JobsPresent", 0) for c, ad in self.cluster_ads.items() if self.is_unread(c)
        )

    def is_unread(self, cluster: int) -> bool:
        return cluster in self.cluster_ads and cluster not in self._present

    def clusters(self, all_users: bool) -> list[int]:
        return [batch.cluster for batch in self.batches(all_users)]

    def queued_counts(self, cluster: int) -> tuple[Counter[str], int]:
        """The schedd's counts of a cluster's jobs in the queue: by status, and in all."""
        ad = self.cluster_ads.get(cluster, {})
        by_status = Counter({status: ad.get(name, 0) for status, name in _COUNTS.items()})
        return by_status, ad.get("JobsPresent", 0)

    def jobs(self, all_users: bool) -> list[JobInfo]:
        """Every known job, finished ones too, in the order of their ids."""
        found: list[JobInfo] = []
        with self.watcher.lock:
            for _, procs in sorted(self.watcher.clusters.items()):
                if procs and self._in_scope(next(iter(procs.values())).owner, all_users):
                    found += map(procs.__getitem__, sorted(procs))
        return found

    def batches(self, all_users: bool) -> list[Batch]:
        found = map(self._batch, {*self.cluster_ads, *list(self.watcher.clusters)})
        mine = [batch for batch in found if batch and self._in_scope(batch.owner, all_users)]
        mine = self._with_later_runs(mine)
        stale = self.watcher.error is not None
        return [replace(b, stale=True) if stale and b.state != "finished" else b for b in mine]

    def _with_later_runs(self, batches: list[Batch]) -> list[Batch]:
        """Mark each earlier run of a DAG as superseded by the latest."""
        latest: dict[tuple[str, str], str] = {}
        found = []
        for batch in sorted(batches, key=lambda each: -each.cluster):
            manager = self.watcher.row(JobId(batch.schedd, batch.cluster, 0))
            if manager and manager.dag_file:
                newest = latest.setdefault((manager.owner, manager.dag_file), batch.id)
                batch = batch if newest == batch.id else replace(batch, superseded_by=newest)
            found.append(batch)
        return found

    def _batch(self, cluster: int) -> Batch | None:
        ad = self.cluster_ads.get(cluster, {})
        key = (self.watcher.cluster_versions.get(cluster), ad, cluster in self._present)
        if cluster in self._summaries and self._summaries[cluster][0] == key:
            return self._summaries[cluster][1]
        known = self.watcher.rows_of(cluster)
        if not (known or ad):
            return None
        sample = known[0] if known else rows.job_row(self.watcher.schedd.name, ad | {"ProcId": 0})
        counts = Counter(row.status.value for row in known)
        total = max(ad.get("TotalSubmitProcs") or self.watcher.totals.get(cluster, 0), len(known))
        unmaterialized = range(
            materialized
            if (materialized := rows.number(ad, "JobMaterializeNextProcId")) is not None
            else total,
            total,
        )
        if len(known) < ad.get("JobsPresent", 0) or (
            ad and cluster not in self._present and not known
        ):
            counts = Counter({status: ad.get(name, 0) for status, name in _COUNTS.items()})
            counts["idle"] += len(unmaterialized)
        else:
            counts["idle"] += len(unmaterialized) - sum(
                row.id.proc in unmaterialized for row in known
            )
        batch = Batch(
            schedd=self.watcher.schedd.name,
            cluster=cluster,
            name=sample.name,
            owner=sample.owner,
            submitted=sample.submitted,
            total=total,
            dag_node=sample.dag_node,
            counts=counts_by_status(counts),
            failed=sum(row.failed for row in known) if counts["completed"] else 0,
            removed_by_policy=sum(r.removed_by_policy for r in known) if counts["removed"] else 0,
            uploading=sum(r.status is Status.HELD and not r.stuck for r in known)
            if counts["held"]
            else 0,
        )
        self._summaries[cluster] = (key, batch)
        return batch
