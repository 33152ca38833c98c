"""A batch's report, the requests that are chosen in it, and the rerun of its failed jobs."""

from __future__ import annotations

import msgspec

from ...jobs import report, rerun
from ...model import JobRef
from ...submit import chosen_requests
from ..request import Json, Reply, Request
from ..service import Service


class RerunBody(msgspec.Struct):
    changes: Json | None = None
    check: bool | None = None


def show(service: Service, request: Request) -> Json:
    return report.make(*_batch(service, request)).to_dict()


def use_better_requests(service: Service, request: Request) -> Json:
    return {"chosen": report.make(*_batch(service, request)).use_better_requests()}


def forget_requests(service: Service, request: Request) -> Json:
    watcher, cluster, _ = _batch(service, request)
    return {"forgotten": chosen_requests.forget(f"{watcher.schedd.name}#{cluster}")}


def rerun_failed(service: Service, request: Request) -> Reply:
    body = request.body(RerunBody) if request.data else RerunBody()
    result = rerun.rerun([_batch(service, request)], body.changes or {}, body.check)
    return Reply.json(result.to_dict(), 201 if result.whole else 200)


def _batch(service: Service, request: Request) -> rerun.Part:
    ref = JobRef.parse(request.path["batch"])
    watcher = service.pool.registry.watcher(request.path["schedd"])
    return watcher, ref.cluster, None if ref.proc is None else {ref.proc}
