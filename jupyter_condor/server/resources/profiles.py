"""The profiles of kernels in slots, and whether the pool has room for one."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import msgspec

from ...kernels import kernelspecs
from ...kernels.profiles import Profile
from ...kernels.questions import unit_questions
from ..request import Json, Reply, Request
from ..service import Service


class ChoicesBody(msgspec.Struct, kw_only=True):
    image: str | None = None
    python: str | None = None
    submit: Json | None = None
    confined: bool | None = None
    forward_ticket: bool | None = None
    credentials: list[str] | None = None
    send_environment: bool | None = None
    files: list[str] | None = None
    # Profile checks these, because its errors can suggest units.
    cpus: Any = None
    gpus: Any = None
    memory: Any = None
    time: Any = None
    folder_limit: Any = None


class ProfileBody(ChoicesBody, kw_only=True):
    name: str
    display_name: str | None = None
    kernel: str | None = None


def list_all(service: Service, request: Request) -> Json:
    return {"profiles": list(kernelspecs.installed(service.server.kernel_spec_manager).values())}


def add(service: Service, request: Request) -> Reply:
    body = request.body(ProfileBody)
    kernelspecs.add(body.name, _profile(service, body), body.display_name, kernel=body.kernel)
    added = kernelspecs.installed(service.server.kernel_spec_manager)[body.name.lower()]
    warnings = [question.warning for question in unit_questions(request.fields)]
    return Reply.json(added | {"warnings": warnings}, 201)


def remove(service: Service, request: Request) -> Reply:
    kernelspecs.remove(request.path["profile"], service.server.kernel_spec_manager)
    return Reply(status=204)


def room(service: Service, request: Request) -> Json:
    profile = _profile(service, request.body(ChoicesBody))
    found = profile.room_in(service.pool.recent_slots())
    return {
        "fits": found.fits,
        "summary": found.text,
        "size": profile.size,
        "image": profile.image,
        "questions": list(map(asdict, unit_questions(request.fields))),
    }


def _profile(service: Service, body: ChoicesBody) -> Profile:
    choices = {name: getattr(body, name) for name in ChoicesBody.__struct_fields__}
    given = {name: value for name, value in choices.items() if value not in (None, "")}
    return Profile.of(**given).bound_to(service.pool)
