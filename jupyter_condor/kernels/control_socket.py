"""The Unix socket at which other processes get a slot's status, stop it or open a terminal."""

from __future__ import annotations

import contextlib
import functools
import json
import queue
import secrets
import select
import socket
import ssl
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ..errors import CondorError
from ..threads import ThreadGroup
from . import tunnel
from .relay import Relay

_NAME = "desk"  # A server of an older release may still listen at this name.
_CONNECT_SECONDS = 30
_MAX_LINE = 1 << 24
_Socket = TypeVar("_Socket", bound=socket.socket)


def request(sockets: str, message: dict[str, Any]) -> tuple[socket.socket, dict[str, Any]]:
    """The open connection and the answer. Raises OSError if no process serves that slot."""
    with contextlib.ExitStack() as undo:
        connection = undo.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(3 + _CONNECT_SECONDS * ("terminal" in message))
        connection.connect(str(Path(sockets, _NAME)))
        tunnel.send_hello(connection, message)
        answer = _read_line(connection)
        undo.pop_all()
        return connection, answer


class ControlSocket:
    """It is in a private folder, so only the user can connect to it.

    `on_move` gets the requests to move, to restore and to cancel, and may raise CondorError.
    """

    def __init__(
        self,
        sockets: str,
        relay: Relay,
        status: Callable[[], dict[str, Any]],
        on_move: Callable[[dict[str, Any]], None] = lambda message: None,
    ) -> None:
        self._relay = relay
        self._status = status
        self._on_move = on_move
        self._terminals: dict[str, queue.SimpleQueue[ssl.SSLSocket | None]] = {}
        self._connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()
        Path(sockets, _NAME).unlink(missing_ok=True)
        self._socket = socket.create_server(str(Path(sockets, _NAME)), family=socket.AF_UNIX)
        self._acceptor, self._handlers = ThreadGroup("control"), ThreadGroup("control-request")
        self._acceptor.start(self._accept)

    def close(self) -> None:
        """Stop listening, and disconnect all terminals."""
        tunnel.shut_down(self._socket)
        self._acceptor.stop()
        self._socket.close()
        with self._lock:
            for connection in self._connections:
                tunnel.shut_down(connection)
        for waiting in list(self._terminals.values()):
            waiting.put(None)
        self._handlers.stop()

    def attach_terminal(self, connection: ssl.SSLSocket, terminal: object) -> None:
        """Take the connection that the agent has opened for a terminal."""
        if waiting := self._terminals.pop(str(terminal), None):
            waiting.put(self._track(connection))
        else:
            connection.close()

    def _track(self, connection: _Socket) -> _Socket:
        with self._lock:
            self._connections.add(connection)
        return connection

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self._track(self._socket.accept()[0])
                self._handlers.start(functools.partial(self._handle, client))

    def _handle(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, queue.Empty):
            if "stop" in (message := _read_line(client)):
                job = self._status()["job_id"]
                self._relay.was_stopped = True
                self._relay.end(f"The {self._relay.noun}'s job {job} was stopped.")
            elif message.keys() & {"move", "restore", "cancel"}:
                try:
                    self._on_move(message)
                except CondorError as error:
                    tunnel.send_hello(client, {"error": error.to_dict()})
                    return
            status = self._status()
            if "terminal" not in message or status["state"] != "running":
                tunnel.send_hello(client, status)
                return
            name = secrets.token_hex(8)
            waiting = self._terminals[name] = queue.SimpleQueue()
            self._relay.send_event("terminal", id=name, **message["terminal"])
            if not self._acceptor.stopping.is_set() and (
                agent := waiting.get(timeout=_CONNECT_SECONDS)
            ):
                with agent:
                    tunnel.send_hello(agent, {"received": 0})
                    tunnel.send_hello(client, status)
                    _splice(client, agent)


def _splice(one: socket.socket, other: socket.socket) -> None:
    poller, ends = select.poll(), {one.fileno(): (one, other), other.fileno(): (other, one)}
    for number in ends:
        poller.register(number, select.POLLIN)
    while True:
        for number, _ in poller.poll():
            source, sink = ends[number]
            if not (data := source.recv(1 << 16)):
                return
            sink.sendall(data)


def _read_line(connection: socket.socket) -> dict[str, Any]:
    """It reads without a buffer, because a terminal's messages may follow the line."""
    with connection.makefile("rb", buffering=0) as file:
        try:
            return dict(json.loads(file.readline(_MAX_LINE)))
        except (ValueError, TypeError) as error:
            raise ConnectionError("the other end closed the connection") from error
