"""Many jobs: the queue, the history, and actions."""

from __future__ import annotations

from typing import Any

import msgspec

from ...errors import InvalidInput
from ...formatting import job_statistics
from ...jobs import listing, lookup
from ...jobs.job_set import act_by_name
from ...jobs.listing import Selection
from ...model import JobInfo, Problem
from ..request import MAX_ENTRIES, MAX_ROWS, NO_LIMIT, Json, Reply, Request
from ..service import Service


class ActionBody(msgspec.Struct):
    action: str
    jobs: list[Any]  # Each id is checked when it is parsed.
    reason: str | None = None
    force: bool = False
    changes: Json | None = None
    fix: str | None = None


def list_page(service: Service, request: Request) -> Json:
    if not request.query.get("constraint"):
        selection = _selection(service, request, 100, MAX_ROWS)
        return service.monitor.page(selection, request.flag("refresh"))
    selection, rows, problems = _select(service, request, 100, MAX_ROWS)
    return selection.page(rows, problems)


def list_ids(service: Service, request: Request) -> Json:
    selection, rows, _ = _select(service, request, MAX_ENTRIES, MAX_ENTRIES)
    return {"jobs": [str(row.id) for row in selection.rows(rows)]}


def list_as_csv(service: Service, request: Request) -> Reply:
    selection, rows, _ = _select(service, request, NO_LIMIT, NO_LIMIT)
    text = job_statistics.as_csv(selection.rows(rows))
    return Reply(text, content_type="text/csv; charset=utf-8")


def history(service: Service, request: Request) -> Json:
    limit = request.number("limit", 50, 1, MAX_ROWS)
    found = service.pool.history(limit, request.query.get("constraint"), request.flag("all_users"))
    return listing.to_dict(found.snapshot(), found.problems) | {"warnings": found.warnings}


def act(service: Service, request: Request) -> Json:
    body = request.body(ActionBody)
    if not body.jobs:
        raise InvalidInput("The field `jobs` is empty.", 'Give at least one id, such as "12.0".')
    jobs, unknown = lookup.select_on(service.pool, request.path["schedd"], body.jobs)
    outcomes = act_by_name(jobs, body.action, body.reason, body.force, body.changes, body.fix)
    return {"results": [outcome.to_dict() for outcome in [*outcomes, *unknown]]}


def _select(
    service: Service, request: Request, default_limit: int, max_limit: int
) -> tuple[Selection, list[JobInfo], list[Problem]]:
    selection = _selection(service, request, default_limit, max_limit)
    if constraint := request.query.get("constraint"):  # Only a schedd can evaluate a constraint.
        found = service.pool.jobs(None, constraint, selection.all_users)
        return selection, found.snapshot(), found.problems
    rows = service.monitor.rows(selection.all_users, request.flag("refresh"))
    return selection, rows, service.monitor.problems()


def _selection(service: Service, request: Request, default_limit: int, max_limit: int) -> Selection:
    query = request.query
    schedd = query.get("schedd")
    return Selection(
        schedd=schedd and service.pool.registry.watcher(schedd).schedd.name,
        cluster=request.number("cluster", 0) if query.get("cluster") else None,
        **listing.states_in(query.get("status", "")),
        search=query.get("q", "")[:200],
        all_users=request.flag("all_users"),
        finished=request.flag("finished"),
        sort=query.get("sort") or "id",
        offset=request.number("offset", 0),
        limit=request.number("limit", default_limit, 0, max_limit),
    )
