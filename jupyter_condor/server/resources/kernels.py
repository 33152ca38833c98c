"""Kernels that run in slots."""

from __future__ import annotations

import sys
from typing import Any

import msgspec

from ...errors import NotAllowed, WrongState
from ...kernels import leftovers, moving, saved_variables, status
from ...kernels.questions import unit_questions
from ..request import Json, Reply, Request
from ..service import Service


class MoveBody(msgspec.Struct, kw_only=True):
    force: bool = False
    strict: bool = False
    free_first: bool = False
    # Profile checks these, because its errors can suggest units.
    cpus: Any = None
    gpus: Any = None
    memory: Any = None
    time: Any = None


class RestoreBody(msgspec.Struct):
    saved: str | None = None


def list_all(service: Service, request: Request) -> Json:
    return {"kernels": status.running()}


def stop(service: Service, request: Request) -> Reply:
    record, manager = status.find(request.path["kernel"]), service.server.kernel_manager
    if record.fields.id in manager:
        service.run_on_event_loop(manager.shutdown_kernel(record.fields.id))
    else:
        leftovers.stop(record, service.settings)
    return Reply(status=204)


def move(service: Service, request: Request) -> Reply:
    body = request.body(MoveBody)
    sizes = {"cpus": body.cpus, "memory": body.memory, "gpus": body.gpus, "time": body.time}
    flags = {"force": body.force, "strict": body.strict, "free_first": body.free_first}
    message = moving.checked_request(sizes, **flags)
    warnings = [question.warning for question in unit_questions(sizes)]
    progress = moving.ask(request.path["kernel"], message)["move"]
    return Reply.json(progress | {"warnings": warnings}, 202)


def cancel_move(service: Service, request: Request) -> Reply:
    moving.cancel(request.path["kernel"])
    return Reply(status=204)


def restore(service: Service, request: Request) -> Reply:
    saved = request.body(RestoreBody).saved
    return Reply.json(moving.restore(request.path["kernel"], saved, wait=False), 202)


def list_saved(service: Service, request: Request) -> Json:
    return {"saved": saved_variables.stored()}


def discard_saved(service: Service, request: Request) -> Reply:
    saved_variables.discard(request.path["saved"])
    return Reply(status=204)


def open_terminal(service: Service, request: Request) -> Reply:
    record = status.find(request.path["kernel"])
    if not (terminals := service.server.web_app.settings.get("terminal_manager")):
        raise NotAllowed(
            "Terminals are turned off on this server.",
            f"In a terminal of your own, run: jupyter-condor shell {record.fields.id[:8]}",
        )
    if (row := status.of(record))["state"] != "running":
        raise WrongState(f"A terminal can be opened only while the kernel runs. {row['summary']}")

    async def create() -> Any:
        command = [sys.executable, "-m", "jupyter_condor", "shell", "--tab", record.fields.id]
        return terminals.create(shell_command=command)

    return Reply.json({"name": service.run_on_event_loop(create())["name"]}, 201)
