"""The program of a kernel job. It dials back to Jupyter and runs kernels as its own children.

It travels with the job and needs only Python 3.9 and pyzmq.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import socket
import ssl
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

try:
    import zmq
except ImportError:
    print(f"The slot's Python ({sys.executable}) has no ipykernel.", file=sys.stderr)
    sys.exit(78)

if TYPE_CHECKING:
    from jupyter_condor.kernels import tunnel

    from . import confinement
    from .kernel import Kernel
else:
    import confinement
    import tunnel
    from kernel import Kernel

SECRET = "jupyter-condor-secret.json"
_FIRST_DIAL_PATIENCE = 30
_LONGEST_SOCKET_FOLDER = 90


class Agent:
    def __init__(self, secret: dict[str, Any], folder: Path) -> None:
        self._secret = secret
        self._folder = folder
        self._tunnel = tunnel.Tunnel()
        self._instance = uuid.uuid4().hex
        self._kernel: Kernel | None = None
        self._launch_id = 0
        self._announced = False
        self._leaving = False

    def run(self) -> None:
        self._dial(min(_FIRST_DIAL_PATIENCE, self._secret["grace"]))
        self._tunnel.tell("report", **confinement.report())
        try:
            while not self._leaving:
                if not self._tunnel.connected:
                    self._dial(self._secret["grace"])
                self._sleep()
                for channel, frames in self._tunnel.receive():
                    self._deliver(channel, frames)
                self._collect()
                self._tunnel.flush()
        finally:
            if self._kernel:
                self._kernel.close()

    def _dial(self, patience: float) -> None:
        address = (self._secret["host"], self._secret["port"])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # The one certificate that we trust is this kernel's.
        context.load_verify_locations(cadata=self._secret["certificate"])
        hello = {"token": self._secret["token"], "instance": self._instance}
        deadline, pause = time.monotonic() + patience, 0.1
        while True:
            try:
                with contextlib.ExitStack() as undo:
                    plain = undo.enter_context(socket.create_connection(address, timeout=10))
                    secure = undo.enter_context(context.wrap_socket(plain))
                    tunnel.send_hello(secure, {**hello, "received": self._tunnel.received})
                    self._tunnel.attach(secure, tunnel.read_hello(secure)["received"])
                    undo.pop_all()
                    return
            except (OSError, ValueError) as error:
                if time.monotonic() > deadline:
                    sys.exit(f"The slot cannot reach Jupyter at {address[0]}:{address[1]}: {error}")
            time.sleep(pause)
            pause = min(pause * 2, 5)

    def _sleep(self) -> None:
        poller = zmq.Poller()
        self._tunnel.register(poller)
        for name in self._channels():
            poller.register(self._kernel.sockets[name] if self._kernel else None, zmq.POLLIN)
        poller.poll(100 if self._announced else 20)

    def _channels(self) -> list[str]:
        """Output waits while the tunnel is full, so that our memory stays bounded."""
        names = list(self._kernel.sockets) if self._kernel else []
        return [name for name in names if name != "iopub" or not self._tunnel.full]

    def _deliver(self, channel: str, frames: list[bytes]) -> None:
        if channel != "agent":
            if self._kernel:
                self._kernel.sockets[channel].send_multipart(frames)
            return
        order = json.loads(frames[0])
        if order["type"] == "launch":
            self._launch(order)
        elif order["type"] == "signal" and self._kernel:
            self._kernel.signal(order["number"])
        elif order["type"] == "leave":
            self._leaving = True

    def _launch(self, order: dict[str, Any]) -> None:
        if self._kernel:
            self._kernel.close()
        self._kernel, self._announced, self._launch_id = None, False, order["id"]
        try:
            self._kernel = Kernel(order, self._folder)
        except OSError as error:
            self._tunnel.tell("exited", id=order["id"], code=127, said=str(error))

    def _collect(self) -> None:
        if not self._kernel:
            return
        code = self._kernel.poll()
        for name in self._channels():
            for _ in range(100):
                frames = self._kernel.receive(name)
                if frames is None:
                    break
                self._tunnel.send(name, frames)
        if code is not None:
            self._tunnel.tell("exited", id=self._launch_id, code=code, said=self._kernel.close())
            self._kernel = None
        elif self._kernel.ready and not self._announced:
            self._announced = True
            self._tunnel.tell("ready", id=self._launch_id)


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """A 0700 folder in the job's scratch space, by a path that is short enough for sockets."""
    folder = Path(tempfile.mkdtemp(prefix=".jupyter-", dir=".")).absolute()
    handle = os.open(folder, os.O_RDONLY)
    try:
        short = len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER
        yield folder if short else Path(f"/proc/{os.getpid()}/fd/{handle}")
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    secret = json.loads(Path(SECRET).read_text())
    os.unlink(SECRET)
    with private_folder() as folder:
        Agent(secret, folder).run()


if __name__ == "__main__":
    main()
