"""One kernel process, a child of the agent, and the sockets that lead to it."""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import zmq

_PORTS = {"shell": 1, "control": 2, "stdin": 3, "iopub": 4, "hb": 5}
_DELIMITER = b"<IDS|MSG>"


class Kernel:
    """`folder` is private and has a short path, as the kernel's Unix sockets go there."""

    def __init__(self, order: dict[str, Any], folder: Path) -> None:
        self.ready = False
        self._key = order["key"].encode()
        self._digest = order["signature_scheme"].partition("-")[2]
        self._log = folder / "kernel.log"
        self._answered_at: float | None = None
        connection = {"transport": "ipc", "ip": str(folder / "k"), "key": order["key"]}
        connection["signature_scheme"] = order["signature_scheme"]
        connection.update({f"{name}_port": port for name, port in _PORTS.items()})
        file = folder / "kernel.json"
        file.write_text(json.dumps(connection))
        self._process = self._start(order, file)
        self.sockets = {name: self._connect(name, folder) for name in _PORTS if name != "hb"}
        self._greet()

    def _start(self, order: dict[str, Any], file: Path) -> subprocess.Popen[bytes]:
        env = {**os.environ, "JPY_PARENT_PID": str(os.getpid())}
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
        if not os.access(env.get("HOME", ""), os.W_OK):
            env["HOME"] = os.getcwd()  # A slot's account often has none, and IPython wants one.
        env.update(order["env"])
        with self._log.open("wb") as log:
            return subprocess.Popen(
                [word.replace("{connection_file}", str(file)) for word in order["argv"]],
                cwd=order["cwd"] if os.access(order["cwd"], os.X_OK) else None,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _connect(self, name: str, folder: Path) -> zmq.Socket[bytes]:
        made: zmq.Socket[bytes] = zmq.Context.instance().socket(
            zmq.SUB if name == "iopub" else zmq.DEALER
        )
        made.linger, made.reconnect_ivl, made.sndhwm = 0, 5, 0
        if name == "iopub":
            made.subscribe(b"")
        else:
            made.identity = b"agent"  # The same on stdin as on shell, or input() finds no way back.
        made.connect(f"ipc://{folder}/k-{_PORTS[name]}")
        return made

    def _greet(self) -> None:
        """Make the kernel publish something. Until that arrives, its output could be lost."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "kernel_info_request", "version": "5.3"}
        header.update(session="agent", username="agent", date="1970-01-01T00:00:00Z")
        parts = [json.dumps(header).encode(), b"{}", b"{}", b"{}"]
        signed = hmac.new(self._key, b"".join(parts), self._digest).hexdigest() if self._key else ""
        self.sockets["shell"].send_multipart([_DELIMITER, signed.encode(), *parts])

    def receive(self, name: str) -> list[bytes] | None:
        """The next message that is meant for Jupyter, if one is waiting."""
        while True:
            try:
                frames = self.sockets[name].recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return None
            if name == "iopub":
                self.ready = True
            if name != "shell" or frames[0] != _DELIMITER:
                return frames
            self._answered_at = time.monotonic()

    def poll(self) -> int | None:
        if not self.ready and self._answered_at and time.monotonic() - self._answered_at > 0.05:
            self._answered_at = None
            self._greet()
        return self._process.poll()

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def close(self) -> str:
        """End the kernel with its children, and return its last words."""
        self.signal(signal.SIGKILL)
        self._process.wait()
        for each in self.sockets.values():
            each.close()
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 2000, 0))
            return log.read().decode(errors="replace").strip()
