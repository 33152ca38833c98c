"""Batches: the list, those that can never start, and one batch in detail."""

from __future__ import annotations

import time

from ...errors import NotFound
from ...formatting import job_statistics
from ...jobs import rerun_log
from ...jobs.job_set import JobSet
from ...model import Batch, JobRef, Status
from ..explanations import MAX_INTERVALS
from ..request import Json, Request
from ..service import Service

_MAX_GROUPS = 10
_MAX_BLOCKED = 10


def list_all(service: Service, request: Request) -> Json:
    batches = service.monitor.batches(request.flag("all_users"), request.flag("refresh"))
    return rerun_log.mark_superseded(service.pool, batches).to_dict()


def list_blocked(service: Service, request: Request) -> Json:
    """Of the newest batches that wait with no job running, those that can never start."""
    batches = service.monitor.batches()
    waiting = [b for b in batches if b.counts["idle"] and not (b.counts["running"] or b.stale)]
    return {"batches": [b.id for b in waiting[:_MAX_BLOCKED] if _can_never_start(service, b)]}


def _can_never_start(service: Service, batch: Batch) -> bool:
    watcher = service.pool.registry.watcher(batch.schedd)
    idle = next((row for row in watcher.rows_of(batch.cluster) if row.status is Status.IDLE), None)
    if not idle or time.time() - (idle.submitted or 0) < service.pool.site.steady_interval:
        return False
    job = JobSet([idle], {batch.schedd: watcher})[0]
    explanation = service.explanations.get(job, MAX_INTERVALS)
    return explanation is not None and explanation["code"] == "never"


def show(service: Service, request: Request) -> Json:
    watcher = service.pool.registry.watcher(request.path["schedd"])
    schedd, cluster = watcher.schedd.name, JobRef.parse(request.path["batch"]).cluster
    monitor, all_users = service.monitor, request.flag("all_users")
    rows = [r for r in monitor.rows(all_users) if (r.id.cluster, r.id.schedd) == (cluster, schedd)]
    batch = next((b for b in monitor.batches(all_users) if b.id == f"{schedd}#{cluster}"), None)
    if not batch:
        raise NotFound(
            f"There is no recent batch {schedd}#{cluster}.", "GET /batches lists the recent ones."
        )
    unexplained = [
        r for r in rows if r.stuck or r.failed or r.removed_by_policy or r.status is Status.IDLE
    ]
    groups = JobSet(unexplained, {schedd: watcher}).alike()
    groups = sorted(groups, key=lambda group: (group[0].status is Status.IDLE, -len(group)))
    return batch.to_dict() | {
        "progress": job_statistics.progress(rows),
        "histograms": job_statistics.histograms(rows),
        "groups": [
            {
                "jobs": list(map(str, sorted(group.ids, key=lambda job: job.proc))),
                "explanation": service.explanations.get(group[0]),
            }
            for group in groups[:_MAX_GROUPS]
        ],
        "ungrouped": sum(map(len, groups[_MAX_GROUPS:])),
    }
