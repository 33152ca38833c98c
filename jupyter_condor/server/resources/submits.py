"""Submitting, and looking at a submit before it is made."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from ...errors import InvalidInput
from ...jobs import listing
from ...submit.form import SubmitForm
from ...submit.options import working_folder
from ...submitfile.description import Source
from ..request import Json, Reply, Request, missing_field
from ..service import Service


class FormBody(msgspec.Struct):
    form: Json
    cwd: str = ""


class CheckBody(msgspec.Struct):
    description: str | Json | None = None
    file: str | None = None
    cwd: str = ""


class DryRunBody(CheckBody):
    items: list[Any] | str | None = None
    variables: Json | None = None
    append: Json | None = None
    check: bool | None = None
    results_folder: str | None = None
    time: str | int | None = None
    credentials: list[str] | None = None


class SubmitBody(DryRunBody):
    name: str | None = None
    output: str | None = None
    kernel: str | None = None
    image: str | None = None
    python: str | None = None
    files: list[str] | None = None
    exclude_packages: list[str] | None = None
    send_environment: bool | None = None
    spool: bool | None = None
    afresh: bool | None = None
    forward_ticket: bool | None = None
    reboot_safe: bool | None = None


def submit(service: Service, request: Request) -> Reply:
    key, schedd = request.headers.get("Idempotency-Key"), request.path.get("schedd")
    if "form" in request.fields:
        form, cwd = _form(service, request)
        jobs = service.pool.submit_form(replace(form, schedd=schedd or form.schedd), cwd, key)
    else:
        source, options = _arguments(service, request.body(SubmitBody))
        jobs = service.pool.submit_any(source, **options, schedd=schedd, idempotency_key=key)
    return Reply.json(listing.submitted_to_dict(jobs), 201)


def preview(service: Service, request: Request) -> Json:
    form, cwd = _form(service, request)
    findings = [finding.to_dict() for finding in service.pool.check_form(form, cwd)]
    fit = form.fit(service.pool.recent_slots())
    return form.preview(cwd, service.pool.site) | {"fit": fit, "findings": findings}


def dry_run(service: Service, request: Request) -> Json:
    source, options = _arguments(service, request.body(DryRunBody))
    return service.pool.dry_run(source, **options).to_dict()


def check(service: Service, request: Request) -> Json:
    source, options = _arguments(service, request.body(CheckBody))
    return {"findings": [finding.to_dict() for finding in service.pool.check(source, **options)]}


def _form(service: Service, request: Request) -> tuple[SubmitForm, Path]:
    body = request.body(FormBody)
    return SubmitForm.from_dict(body.form), working_folder(service.root / body.cwd)


def _arguments(service: Service, body: CheckBody) -> tuple[Source, Json]:
    """The description, and the other fields as keyword arguments for a method of Pool."""
    options = msgspec.structs.asdict(body) | {"cwd": working_folder(service.root / body.cwd)}
    file, description = options.pop("file"), options.pop("description")
    if file and description is not None:
        raise InvalidInput("The body has both `file` and `description`.", "Give only one of them.")
    if file:
        return Path(file), options
    if description is None:
        raise missing_field("description")
    # Without a line break, the text would be taken for the path of a file.
    return description + "\n" if isinstance(description, str) else description, options
