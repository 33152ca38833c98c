"""The sockets that lead to a kernel, and what the agent itself asks through them."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path
from typing import Any

import zmq

from jupyter_condor.kernels import messages, multipart

from .kernel_process import KernelProcess

_READ_IN_ORDER = ("control", "iopub", "stdin", "shell")
# It leaves no name in the user's namespace, and no entry on their path.
_CALL = """
import sys
sys.path.append({folder!r})
try:
    import _jupyter_condor_kernel as ours
finally:
    sys.path.remove({folder!r})
ours.{function}({address!r})
"""


class Kernel:
    def __init__(self, process: KernelProcess) -> None:
        self.info: dict[str, Any] | None = None
        self._process = process
        self._signer = messages.Signer(process.request["key"], process.request["signature_scheme"])
        self._answered_at: float | None = None
        self._publishes = False
        self._subshells: set[str] = set()
        self.calls_running, self.call_has_failed = 0, False
        self.sockets = {name: self._connect(name) for name in _READ_IN_ORDER}
        self._request_info()

    @property
    def ready(self) -> bool:
        return self._publishes and self.info is not None

    @property
    def is_ipython(self) -> bool:
        return bool(self.info and self.info.get("implementation") == "ipython")

    def call(self, function: str, address: Path) -> None:
        """Run a function of `in_kernel`. It is no cell: it has no number and no history."""
        folder = os.path.join(os.path.abspath(sys.argv[0]), "in-kernel")
        code = _CALL.format(folder=folder, function=function, address=str(address))
        content = {"code": f"__import__('builtins').exec({code!r}, {{}})", "silent": True}
        content.update(store_history=False, allow_stdin=False, stop_on_error=False)
        self.sockets["shell"].send_multipart(self._signer.make("execute_request", {}, content))
        self.calls_running += 1

    def _connect(self, name: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(
            zmq.SUB if name == "iopub" else zmq.DEALER
        )
        socket.linger, socket.reconnect_ivl, socket.sndhwm = 0, 5, 0
        if name == "iopub":
            socket.subscribe(b"")
        else:
            socket.identity = b"agent"  # The same on stdin as on shell, or input() gets no answer.
        socket.connect(self._process.address_of(name))
        return socket

    def _request_info(self) -> None:
        """Make the kernel publish something. Until that arrives, its output could be lost."""
        self.sockets["shell"].send_multipart(self._signer.make("kernel_info_request", {}, {}))

    def send(self, name: str, frames: list[bytes]) -> None:
        """After a move, a page still names the old kernel's subshells, and would get no answer."""
        header = messages.part(frames, messages.HEADER) if name == "shell" else {}
        if (subshell := header.pop("subshell_id", None)) and str(subshell) not in self._subshells:
            frames = self._signer.with_header(frames, header)
        multipart.send(self.sockets[name], frames)

    def receive(self, name: str) -> list[bytes] | None:
        """The next message that is meant for Jupyter, if one is waiting."""
        while True:
            if not (frames := multipart.receive(self.sockets[name])):
                return None
            self._publishes |= name == "iopub"
            if name == "control" and messages.kind(frames) == "create_subshell_reply":
                self._subshells.add(str(messages.part(frames, messages.CONTENT).get("subshell_id")))
            if name != "shell" or frames[0] != messages.DELIMITER:
                return frames
            if messages.kind(frames) == "execute_reply":
                self.calls_running -= 1
                self.call_has_failed = messages.part(frames, messages.CONTENT)["status"] == "error"
            else:
                self.info = messages.part(frames, messages.CONTENT)
                self._answered_at = time.monotonic()

    def poll(self) -> int | None:
        if not self.ready and self._answered_at and time.monotonic() - self._answered_at > 0.02:
            self._answered_at = None
            self._request_info()
        return self._process.poll()

    def signal(self, number: int) -> None:
        self._process.signal(number)

    def close(self) -> str:
        """End the kernel with its children, and return the end of its log."""
        self._process.kill()
        for each in self.sockets.values():
            each.close()
        return self._process.log_tail()
