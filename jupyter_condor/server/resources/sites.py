"""Site profiles, and the keys that are remembered for this site."""

from __future__ import annotations

import msgspec

from ...sites.choosing import list_sites
from ..request import Json, Request
from ..service import Service


class KeysBody(msgspec.Struct):
    keys: dict[str, str | None]


def list_all(service: Service, request: Request) -> Json:
    return {"sites": [each.to_dict() for each in list_sites()]}


def show(service: Service, request: Request) -> Json:
    return service.pool.describe_site().to_dict()


def remember(service: Service, request: Request) -> Json:
    service.pool.remember(request.body(KeysBody).keys)
    return show(service, request)
