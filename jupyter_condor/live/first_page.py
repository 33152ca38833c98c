"""A page of jobs in the order of their ids, while a large queue is still being read."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

from ..jobs.listing import Selection
from ..model import JobInfo
from ..schedd import constraints, rows
from ..tracking.mirror import FEW_ROWS, Mirror

_WINDOW = 5000  # Of ProcIds, after a first window that had too few jobs.


def can_be_read_alone(selection: Selection) -> bool:
    is_filtered = selection.statuses or selection.failed or selection.search
    near_start = selection.offset + selection.limit <= FEW_ROWS
    return selection.sort in ("id", "-id") and near_start and not is_filtered


def read(mirrors: list[Mirror], selection: Selection) -> tuple[list[JobInfo], int, Counter[str]]:
    """The page, the total and the counts. Those come from the ads of the clusters."""
    descending, wanted = selection.sort == "-id", selection.offset + selection.limit
    found: list[JobInfo] = []
    total, counts = 0, Counter[str]()
    for mirror in mirrors[::-1] if descending else mirrors:
        if selection.schedd not in (None, "", mirror.watcher.schedd.name):
            continue
        clusters = [
            c for c in mirror.clusters(selection.all_users) if selection.cluster in (None, c)
        ]
        clusters.sort(reverse=descending)
        for cluster in clusters:
            known = [row for row in mirror.watcher.rows_of(cluster) if _is_listed(row, selection)]
            # The cluster's ad counts those in the queue.
            queued, size = mirror.queued_counts(cluster)
            others = [row for row in known if not (row.in_queue and size)]
            total += size + len(others)
            counts += queued + Counter(row.status.value for row in others)
        found += _first_rows(mirror, clusters, wanted - len(found), selection)
    return found[selection.offset : wanted], total, counts


def _first_rows(
    mirror: Mirror, clusters: list[int], wanted: int, selection: Selection
) -> list[JobInfo]:
    descending, watcher = selection.sort == "-id", mirror.watcher
    found: list[JobInfo] = []
    for group in _groups(mirror, clusters, wanted):
        if len(found) >= wanted:
            break
        for constraint, procs in _windows(mirror, group, wanted, descending):
            if any(map(mirror.is_unread, group)):
                watcher.query(constraint, rows.JOB_ATTRIBUTES, False)
            known = (row for cluster in group for row in watcher.rows_of(cluster))
            listed = [row for row in known if row.id.proc in procs and _is_listed(row, selection)]
            found += sorted(listed, key=lambda row: row.id, reverse=descending)
            if len(found) >= wanted:
                break
    return found


def _groups(mirror: Mirror, clusters: list[int], wanted: int) -> Iterator[list[int]]:
    """Small clusters are read together, and each large one alone."""
    group: list[int] = []
    size = 0
    for cluster in clusters:
        present = mirror.queued_counts(cluster)[1]
        if group and (present > FEW_ROWS or size >= wanted):
            yield group
            group, size = [], 0
        group.append(cluster)
        size += present or len(mirror.watcher.rows_of(cluster))
    if group:
        yield group


def _windows(
    mirror: Mirror, group: list[int], wanted: int, descending: bool
) -> Iterator[tuple[str, range]]:
    """A query's own limit would give any jobs, and not the first ones."""
    ad = mirror.cluster_ads.get(group[0], {})
    made = rows.number(ad, "JobMaterializeNextProcId") or rows.number(ad, "TotalSubmitProcs") or 0
    if group[1:] or not FEW_ROWS < ad.get("JobsPresent", 0) <= made:
        yield constraints.in_clusters(group), range(2**31)
        return
    edges = [0, *range(wanted, made, _WINDOW), made]
    for start, end in itertools.pairwise(edges):
        procs = range(made - end, made - start) if descending else range(start, end)
        yield f"ClusterId == {group[0]} && ProcId >= {procs.start} && ProcId < {procs.stop}", procs


def _is_listed(row: JobInfo, selection: Selection) -> bool:
    return selection.finished or row.in_queue
