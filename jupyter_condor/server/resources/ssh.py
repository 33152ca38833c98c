"""The ssh login to an access point."""

from __future__ import annotations

import os

import msgspec

from ... import connecting
from ...access.login import Login
from ...access.login_status import CONNECTED, CONNECTING, LoginStatus
from ...errors import NotAllowed, WrongState
from ..privacy import PLAIN_HTTP_REFUSED
from ..request import Json, Reply, Request
from ..service import Service


class ConnectBody(msgspec.Struct):
    host: str | None = None


class AnswerBody(msgspec.Struct):
    question: str
    answer: str


def show(service: Service, request: Request) -> Json:
    """A host that is being tried becomes the server's once the login has worked."""
    service.follow_ssh_setting()
    if not (host := service.trying or service.settings.ssh):
        return LoginStatus("").to_dict() | {"summary": "No access point has been named."}
    status = _login(service, host).status()
    if status.state == CONNECTED and host == service.trying:
        connecting.remember(host)
        service.use_access_point(host)
    if status.state != CONNECTING:
        service.trying = ""
    return status.to_dict()


def connect(service: Service, request: Request) -> Reply:
    login = _login(service, request.body(ConnectBody).host)
    if os.environ.get("JUPYTER_CONDOR_POOL") == "personal":
        raise WrongState(
            "This server must use the personal pool, because JUPYTER_CONDOR_POOL is personal.",
            "Start Jupyter without that variable.",
        )
    login.begin(may_ask=True)
    service.trying = login.host
    return Reply.json(show(service, request), 202)


def answer(service: Service, request: Request) -> Json:
    if not request.private:
        raise NotAllowed(
            PLAIN_HTTP_REFUSED, "Use HTTPS, or run `jupyter-condor connect` in a terminal."
        )
    body = request.body(AnswerBody)
    return _login(service, service.trying or None).answer(body.question, body.answer).to_dict()


def disconnect(service: Service, request: Request) -> Json:
    host, service.trying = service.trying or None, ""
    clean, forget = request.flag("clean"), request.flag("forget")
    done = connecting.disconnect(host, clean=clean, forget=forget, settings=service.settings)
    if forget and not host:
        service.use_access_point("")
    return done.to_dict()


def _login(service: Service, host: str | None) -> Login:
    return Login(connecting.settings_for(host, service.settings))
