"""A connection of its own for a kernel's variables. They pass through, and touch no disk here."""

from __future__ import annotations

import contextlib
import select
import socket
import threading
import time
from pathlib import Path
from typing import Any

from .connector import Connector

_STALL_SECONDS = 60


class VariableLink(threading.Thread):
    """Joins Jupyter to the kernel, once that connects to `address`. Either may end the link.

    `hello` tells Jupyter what the connection is for. The kernel has `timeout` seconds to connect.
    """

    def __init__(
        self, address: Path, connector: Connector, hello: dict[str, Any], timeout: float
    ) -> None:
        super().__init__(daemon=True)
        self.address = address
        self.awaits_kernel = self.was_announced = False
        self._connector, self._hello = connector, hello
        self._deadline = time.monotonic() + timeout
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def run(self) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            jupyter = self._connector.connect({**self._hello, "received": 0}, 5)[0]
            undo.enter_context(jupyter).settimeout(_STALL_SECONDS)
            server = socket.create_server(str(self.address), family=socket.AF_UNIX)
            undo.callback(self.address.unlink)
            if kernel := self._accept(undo.enter_context(server), jupyter):
                self._copy(undo.enter_context(kernel), jupyter)

    def _accept(self, server: socket.socket, jupyter: socket.socket) -> socket.socket | None:
        self.awaits_kernel = True
        try:
            while not self._cancelled.is_set() and time.monotonic() < self._deadline:
                if ready := select.select([server, jupyter], [], [], 0.1)[0]:
                    # Jupyter says nothing before the kernel does, so it has hung up.
                    return None if jupyter in ready else server.accept()[0]
            return None
        finally:
            self.awaits_kernel = False

    def _copy(self, kernel: socket.socket, jupyter: socket.socket) -> None:
        while not self._cancelled.is_set():
            for source in select.select([kernel, jupyter], [], [], 0.1)[0]:
                if not (data := source.recv(1 << 20)):
                    return
                (jupyter if source is kernel else kernel).sendall(data)
