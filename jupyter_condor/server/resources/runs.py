"""Runs of Python work."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from ..request import Json, Request
from ..service import Service


class RetryBody(msgspec.Struct):
    changes: Json = msgspec.field(default_factory=dict)
    reload_modules: bool = True


def list_all(service: Service, request: Request) -> Json:
    return {"runs": [status.to_dict() for status in service.runs.statuses()]}


def show(service: Service, request: Request) -> Json:
    return service.runs.tracker(request.path["run"]).status().to_dict()


def output(service: Service, request: Request) -> Json:
    typed = request.path["index"]
    index: Any = int(typed) if re.fullmatch("[0-9]{1,18}", typed) else typed
    return {"text": service.runs.tracker(request.path["run"]).output(index)}


def cancel(service: Service, request: Request) -> Json:
    service.runs.tracker(request.path["run"]).cancel()
    return show(service, request)


def retry(service: Service, request: Request) -> Json:
    body = request.body(RetryBody)
    service.runs.tracker(request.path["run"]).retry(None, body.changes, body.reload_modules)
    return show(service, request)


def delete(service: Service, request: Request) -> Json:
    return {"warnings": service.pool.delete_run(request.path["run"])}
