"""The Python environment that is sent to nodes, and the cache of its layers."""

from __future__ import annotations

import msgspec

from ...environments.stored_layers import delete_layers, list_layers
from ...personal.progress import silent
from ..request import Json, Request
from ..service import Service


class BuildBody(msgspec.Struct):
    python: str | None = None
    exclude_packages: list[str] = []


def show(service: Service, request: Request) -> Json:
    """It takes no Python, because a GET must not run a program that its address names."""
    return service.pool.describe_environment().to_dict()


def build(service: Service, request: Request) -> Json:
    body = request.body(BuildBody)
    built = service.pool.build_environment(
        body.python, exclude_packages=body.exclude_packages, progress=silent
    )
    return built.to_dict()


def list_all(service: Service, request: Request) -> Json:
    return {"layers": [each.to_dict() for each in list_layers(service.settings)]}


def delete(service: Service, request: Request) -> Json:
    names = [request.path["layer"]] if "layer" in request.path else []
    return {"deleted": [each.name for each in delete_layers(*names, settings=service.settings)]}
