"""The user's Kerberos ticket, X.509 proxy and bearer token."""

from __future__ import annotations

import base64
import shutil
from typing import Any

import msgspec

from ...credentials import copies, proxies, tickets, tokens
from ...credentials.kinds import credentials_status
from ...credentials.ticket import Ticket
from ...errors import InvalidInput, NotAllowed
from ...kernels import records
from ...kernels.credential_forwarder import remaining_ticket_notes
from ...logs import tolerate
from ..privacy import PLAIN_HTTP_REFUSED
from ..request import Json, Request
from ..service import Service


class SignInBody(msgspec.Struct):
    principal: str | None = None
    password: str | None = None
    keytab: str | None = None
    lifetime: Any = None  # `tickets.login` checks it.
    cache: str | None = None


class ProxyBody(msgspec.Struct):
    pass_phrase: str
    vo: str | None = None
    lifetime: Any = None  # `proxies.create` checks it.


def list_all(service: Service, request: Request) -> Json:
    needed = {*service.settings.forwarded_by_default, *copies.kinds_in_use()}
    needed |= {kind for record in records.stored() for kind in record.fields.all_owners}
    if service.has_pool:  # Every page asks for this list, which must start no worker.
        with tolerate("read the site's profile"):
            needed.add(service.pool.site.profile.credential or "")
    found = credentials_status(service.settings)
    can_get = {"x509": bool(shutil.which(proxies.PROGRAM))}
    can_get["token"] = tokens.Token(service.settings).can_renew
    rows = [
        each.to_dict()
        | {"needed": each.kind in needed, "can_get": can_get.get(each.kind, False)}
        | {"last_vo": proxies.last_vo(each) if each.kind == "x509" else ""}
        for each in found
    ]
    return {"credentials": rows}


def forward_all(service: Service, request: Request) -> Json:
    return {"message": service.pool.forward_credentials()}


def create_proxy(service: Service, request: Request) -> Json:
    if not request.private:
        raise NotAllowed(
            PLAIN_HTTP_REFUSED, "Use HTTPS or an ssh tunnel, or run voms-proxy-init in a terminal."
        )
    body = request.body(ProxyBody)
    return proxies.create(body.vo, body.pass_phrase, lifetime=body.lifetime).to_dict()


def renew_token(service: Service, request: Request) -> Json:
    return tokens.renew(service.settings).to_dict()


def show(service: Service, request: Request) -> Json:
    return _to_json(service, tickets.ticket(service.settings))


def sign_in(service: Service, request: Request) -> Json:
    if not request.private:
        raise NotAllowed(
            PLAIN_HTTP_REFUSED, "Use HTTPS or an ssh tunnel, or run kinit in a terminal."
        )
    body = request.body(SignInBody)
    if sum(each is not None for each in (body.password, body.keytab, body.cache)) != 1:
        raise InvalidInput(
            "Signing in takes exactly one of `password`, `keytab` and `cache`.",
            "Give one of these fields, and leave the other two out.",
        )
    if body.cache is not None:
        ticket = tickets.store(_decode(body.cache), service.settings)
    else:
        ticket = tickets.login(
            body.principal,
            body.password or "",
            keytab=body.keytab,
            lifetime=body.lifetime,
            settings=service.settings,
        )
    service.threads.start(service.after_sign_in)
    return _to_json(service, ticket)


def forget(service: Service, request: Request) -> Json:
    ticket, warnings = _to_json(service, tickets.forget(service.settings)), []
    with tolerate("find the jobs that still have the ticket"):  # There may be no pool.
        warnings = remaining_ticket_notes(service.pool)
    return ticket | {"warnings": [*tickets.kept_ticket_notes(service.settings), *warnings]}


def renew(service: Service, request: Request) -> Json:
    return _to_json(service, tickets.renew(service.settings))


def forward(service: Service, request: Request) -> Json:
    return {"message": service.pool.forward_ticket()}


def _to_json(service: Service, ticket: Ticket) -> Json:
    provider = service.server.identity_provider
    note = None if ticket.valid else getattr(provider, "delegation_note", None)
    in_kernels = any(record.fields.principal for record in records.stored())
    needed = in_kernels or tickets.needed(service.settings, service.root)
    return ticket.to_dict() | {"note": note, "needed": needed}


def _decode(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError as error:
        raise InvalidInput(
            "The field `cache` is not base64.", "Send the content of a FILE cache in base64."
        ) from error
