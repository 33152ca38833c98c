"""The ZeroMQ sockets that Jupyter connects to as if they were the kernel's."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Container, Iterator

import zmq

from . import multipart
from .channels import PORTS
from .tunnel import READ

_STALLED_SECONDS = 3
_SETTLE_SECONDS = 5


class Ports:
    """Delivers messages as fast as the slowest client reads. The others wait in `backlog`.

    With `await_viewer`, the kernel's messages wait for a client. A Jupyter server that has just
    started listens only to watch for activity, so messages sent to it alone would be lost.

    With `curve_secret_key`, every socket is a CurveZMQ server and refuses plain clients.
    """

    def __init__(
        self, prefix: str, await_viewer: bool, curve_secret_key: bytes | None = None
    ) -> None:
        self.backlog: collections.deque[tuple[str, list[bytes]]] = collections.deque()
        self._opens_at = math.inf if await_viewer else 0
        self._subscribers = 0
        self._blocked_at: float | None = None
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        for name, port in PORTS.items():
            kind = zmq.XPUB if name == "iopub" else zmq.ROUTER
            socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
            socket.linger = 500
            if name == "iopub":
                socket.sndhwm, socket.xpub_nodrop, socket.xpub_verbose = 200, 1, 1
            else:
                socket.router_handover = 1  # A reloaded page comes back under its old identity.
            if curve_secret_key:
                socket.curve_secretkey, socket.curve_server = curve_secret_key, True
            socket.bind(f"ipc://{prefix}-{port}")
            self._sockets[name] = socket

    @property
    def awaiting_viewer(self) -> bool:
        return time.monotonic() < self._opens_at

    @property
    def poll_timeout(self) -> float:
        """Seconds that may pass until the next flush. ZeroMQ cannot say when there is room."""
        return 0.002 if self._blocked_at else math.inf

    def close(self) -> None:
        for each in self._sockets.values():
            each.close()

    def register(self, poller: zmq.Poller) -> None:
        for each in self._sockets.values():
            poller.register(each, READ)

    def receive(self, ready: Container[object]) -> Iterator[tuple[str, list[bytes]]]:
        for name, each in self._sockets.items():
            if each not in ready or not (frames := multipart.receive(each)):
                continue
            if name == "hb":
                each.send_multipart(frames)
            elif name == "iopub":
                self._subscribers += frames[0].startswith(b"\x01")
                if self._subscribers > 1:  # A client that only listens.
                    self._opens_at = min(self._opens_at, time.monotonic() + _SETTLE_SECONDS)
            else:
                if not frames[0].startswith(b"\x00"):  # The server's own probes have no name.
                    self._opens_at = 0
                yield name, frames

    def send(self, channel: str, frames: list[bytes], urgent: bool = False) -> None:
        if urgent:
            self._deliver(channel, frames)
        else:
            self.backlog.append((channel, frames))

    def flush(self) -> None:
        while self.backlog and not self.awaiting_viewer:
            if not self._deliver(*self.backlog[0]):
                self._blocked_at = self._blocked_at or time.monotonic()
                if time.monotonic() - self._blocked_at < _STALLED_SECONDS:
                    return
                self._skip_stalled_client(self.backlog[0][1])
            self._blocked_at = None
            self.backlog.popleft()

    def _deliver(self, channel: str, frames: list[bytes]) -> bool:
        return multipart.send(self._sockets[channel], frames)

    def _skip_stalled_client(self, frames: list[bytes]) -> None:
        """A client that has stopped reading misses output, as it would with a local kernel."""
        self._sockets["iopub"].xpub_nodrop = 0
        self._deliver("iopub", frames)
        self._sockets["iopub"].xpub_nodrop = 1
