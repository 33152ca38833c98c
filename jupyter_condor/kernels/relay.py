"""The thread that carries messages between a kernel's lobby and its tunnel."""

from __future__ import annotations

import contextlib
import enum
import json
import logging
import queue
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import zmq

from . import tunnel
from .lobby import Lobby
from .report import SlotReport

log = logging.getLogger(__name__)


class _Phase(enum.Enum):
    QUEUED = enum.auto()  # No agent has reported yet.
    STARTING = enum.auto()
    READY = enum.auto()
    STOPPED = enum.auto()  # The kernel has exited, or none was asked for.


class Relay:
    """Serves the kernels of one job, one after another. Its methods may be called from any thread.

    When the job ends, the kernel still counts as alive. Jupyter would otherwise restart it again
    and again and then drop it, and the user would never read why.
    """

    def __init__(self, wants_container: bool, grace: float) -> None:
        self.report: SlotReport | None = None
        self.exit_code: int | None = None
        self.end_reason: str | None = None
        self.notice = "Waiting for a slot."
        self._wants_container = wants_container
        self._grace = grace
        self._phase = _Phase.STOPPED
        self._order: dict[str, Any] = {"id": 0}
        self._lobby: Lobby | None = None
        self._tunnel = tunnel.Tunnel()
        self._connected_at = 0.0
        self._calls: queue.SimpleQueue[tuple[Callable[[], object], Future[None]]] = (
            queue.SimpleQueue()
        )
        self._bell, self._ear = socket.socketpair()
        self._closed = False
        threading.Thread(target=self._run, daemon=True, name="jupyter-condor-relay").start()

    def launch(self, open_lobby: Callable[[], Lobby], order: dict[str, Any]) -> Future[None]:
        """Open a lobby, and start a kernel as soon as there is a slot."""

        def begin() -> None:
            self._close_lobby()
            self._lobby = open_lobby()
            self._order = {**order, "id": self._order["id"] + 1}
            self.exit_code, self._phase = None, _Phase.QUEUED
            if self.report:
                self._start_kernel()

        return self._call(begin)

    def admit(self, connection: ssl.SSLSocket, peer_received: int) -> None:
        def attach() -> None:
            try:
                tunnel.send_hello(connection, {"received": self._tunnel.received})
                self._tunnel.attach(connection, peer_received)
            except OSError:
                connection.close()

        self._call(attach)

    def send_signal(self, number: int) -> Future[None]:
        def deliver() -> None:
            ready = self._phase is _Phase.READY and not self.end_reason
            if ready or (self.report and number != signal.SIGINT):
                self._tunnel.tell("signal", number=number)
            if number == signal.SIGKILL or (number == signal.SIGTERM and not ready):
                self._stopped(-number)
            elif number == signal.SIGINT and not ready and self._lobby:
                self._lobby.interrupt()

        return self._call(deliver)

    def end(self, reason: str) -> None:
        """The job is over. From now on each cell gets `reason` as its error."""
        self.end_reason = self.end_reason or reason
        self._call(lambda: None)

    def close(self) -> Future[None]:
        def leave() -> None:
            self._tunnel.tell("leave")
            self._tunnel.flush()
            self._tunnel.detach()
            self._close_lobby()
            self._closed = True

        return self._call(leave)

    def _call(self, function: Callable[[], object]) -> Future[None]:
        future: Future[None] = Future()
        if self._closed:
            future.set_result(None)
            return future
        self._calls.put((function, future))
        with contextlib.suppress(OSError):
            self._bell.send(b".")
        return future

    def _run(self) -> None:
        with self._bell, self._ear:
            while not self._closed:
                try:
                    self._turn()
                except Exception as error:  # Whatever a slot sends, Jupyter must get an answer.
                    log.exception("A kernel's relay failed")
                    self._tunnel.detach()
                    self.end(f"The connection to the kernel failed: {error!r}")
                    time.sleep(0.1)

    def _turn(self) -> None:
        poller = zmq.Poller()
        poller.register(self._ear.fileno(), zmq.POLLIN)
        self._tunnel.register(poller)
        if self._lobby:
            self._lobby.register(poller)
        if self._ear.fileno() in dict(poller.poll(500)):
            self._ear.recv(4096)
        for channel, frames in self._tunnel.receive():
            if channel == "agent":
                self._hear(json.loads(frames[0]))
            elif self._lobby and self._phase is _Phase.READY:
                self._lobby.pass_on(channel, frames)
        self._check_connection()
        self._serve_lobby()
        while not self._calls.empty():
            function, future = self._calls.get()
            try:
                function()
                future.set_result(None)
            except Exception as error:
                future.set_exception(error)
        self._tunnel.flush()

    def _serve_lobby(self) -> None:
        if not self._lobby:
            return
        self._lobby.collect()
        if self.end_reason:
            shutdown = self._lobby.refuse(
                f"{self.end_reason}\nRestart the kernel to get a new slot."
            )
        elif self._phase is _Phase.READY:
            shutdown = False
            for request in self._lobby.release():
                self._tunnel.send(request.channel, request.frames)
        else:
            shutdown = self._lobby.stand_in(self.notice)
        if shutdown:
            self._stopped(0)

    def _check_connection(self) -> None:
        if self._tunnel.connected:
            self._connected_at = time.monotonic()
        elif (
            self.report
            and not self.end_reason
            and time.monotonic() - self._connected_at > self._grace
        ):
            self.end(f"The kernel's slot has been out of reach for {self._grace:g} s.")

    def _hear(self, news: dict[str, Any]) -> None:
        current = news.get("id") == self._order["id"]
        if news["type"] == "report":
            self.report = SlotReport.from_agent(news)
            if self._wants_container and not self.report.runtime:
                self.end(
                    f"The kernel was to run in a container, but {self.report.host} ran it on the "
                    "bare host. Ask the pool's admin how jobs get containers there."
                )
            elif self._phase is _Phase.QUEUED:
                self._start_kernel()
        elif news["type"] == "ready" and current and self._phase is _Phase.STARTING:
            self._phase = _Phase.READY
        elif news["type"] == "exited" and current and self._phase is _Phase.STARTING:
            self.end(f"The kernel exited with code {news['code']} as it started:\n{news['said']}")
        elif news["type"] == "exited" and current:
            self._stopped(int(news["code"]))

    def _start_kernel(self) -> None:
        self._phase = _Phase.STARTING
        self._tunnel.tell("launch", **self._order)

    def _stopped(self, code: int) -> None:
        if self.exit_code is None:
            self.exit_code, self._phase = code, _Phase.STOPPED

    def _close_lobby(self) -> None:
        if self._lobby:
            self._lobby.close()
        self._lobby = None
