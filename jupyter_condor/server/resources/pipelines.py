"""Pipelines. Their steps are runs."""

from __future__ import annotations

from ...tasks.pipelines.pipeline import Pipeline
from ..request import Json, Request
from ..service import Service


def _pipeline(service: Service, request: Request) -> Pipeline:
    pipeline = service.pool.pipeline(request.path["pipeline"])
    for step in pipeline.tracker.steps() if pipeline.tracker.store.exists() else ():
        service.runs.tracker(step.record.name)  # The next request then reads only what is new.
    return pipeline


def list_all(service: Service, request: Request) -> Json:
    return {"pipelines": [status.to_dict() for status in service.pool.pipelines()]}


def show(service: Service, request: Request) -> Json:
    return _pipeline(service, request).status().to_dict()


def cancel(service: Service, request: Request) -> Json:
    _pipeline(service, request).cancel()
    return show(service, request)


def retry(service: Service, request: Request) -> Json:
    warnings = _pipeline(service, request).tracker.retry({}, reload_modules=True)
    status = show(service, request)
    return status | {"notes": [*status["notes"], *warnings]}


def delete(service: Service, request: Request) -> Json:
    return {"warnings": service.pool.pipeline(request.path["pipeline"]).tracker.delete()}
