"""Buffering Jupyter's requests until the kernel runs, and answering them while it does not."""

from __future__ import annotations

import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from jupyter_client.session import Session

from .messages import CONTENT, DELIMITER, HEADER, PARENT, part
from .ports import Ports

Json = dict[str, Any]
# Front ends cache kernel_info, so we wait this many seconds for the real one.
_PLACEHOLDER_AFTER = 3
_PYTHON = {"mimetype": "text/x-python", "file_extension": ".py", "pygments_lexer": "ipython3"}


@dataclass
class Request:
    channel: str
    frames: list[bytes]
    header: Json
    arrived: float
    notice: str = ""

    @property
    def kind(self) -> str:
        return str(self.header.get("msg_type"))


class RequestBuffer:
    """Holds requests until the kernel is up, and answers them if it never will be."""

    def __init__(self, ports: Ports, session: Session, language: str, debugger: bool) -> None:
        self.ports = ports
        self.kernel_info = _placeholder_info(language, debugger)
        self._session = Session(
            key=session.key, signature_scheme=session.signature_scheme, username="jupyter-condor"
        )
        self._held: list[Request] = []
        self._running: dict[str, Request] = {}

    def collect(self, ready: Container[object]) -> bool:
        """Read the requests that Jupyter has sent. Returns whether a cell is among them."""
        before = len(self._held)
        for channel, frames in self.ports.receive(ready):
            if header := part(frames, HEADER):
                self._held.append(Request(channel, frames, header, time.monotonic()))
        return any(each.kind == "execute_request" for each in self._held[before:])

    @property
    def has_running_cell(self) -> bool:
        return bool(self._running)

    def release(self, hold_cells: bool = False, hold_shell: bool = False) -> list[Request]:
        """The held requests, for a kernel that is ready. A held cell holds those behind it too."""
        if self.ports.awaiting_viewer or hold_shell:  # The kernel's own answer would be late.
            self._answer_kernel_info()
        released: list[Request] = []
        requests, self._held = self._held, []
        for each in requests:
            waits = each.kind == "execute_request" or (self._held and each.channel == "shell")
            is_held = (hold_cells and waits) or (hold_shell and each.channel == "shell")
            (self._held if is_held else released).append(each)
        for request in released:
            if request.notice:
                self._publish(request, "clear_output", {"wait": False})
            if request.kind == "execute_request":
                self._running[str(request.header.get("msg_id"))] = request
        return released

    def forward(self, channel: str, frames: list[bytes]) -> None:
        """Send one of the kernel's messages to Jupyter."""
        if channel == "shell":
            self._running.pop(str(part(frames, PARENT).get("msg_id")), None)
        if frames:
            self.ports.send(channel, frames, urgent=channel == "control")

    def answer_while_waiting(self, notice: str) -> bool:
        """Answer for a kernel that is not up yet. Returns whether it was told to shut down."""
        shutdown = self._answer_control()
        asked = [each.arrived for each in self._held if each.kind == "kernel_info_request"]
        if asked and time.monotonic() - asked[0] >= _PLACEHOLDER_AFTER:
            self._answer_kernel_info(banner=notice)
            if not any(each.notice for each in self._held):
                # JupyterLab ignores a kernel_info's status, and would show "Unknown".
                self._send("iopub", "status", {"execution_state": "idle"}, {}, [b"status"])
        self.notify(notice)
        return shutdown

    def notify(self, notice: str) -> None:
        """Show why they wait under the cells that have been held for a while."""
        for request in self._held:
            is_due = time.monotonic() - request.arrived >= _PLACEHOLDER_AFTER
            if is_due and request.kind == "execute_request" and request.notice != notice:
                request.notice = notice
                self._publish(request, "status", {"execution_state": "busy"})
                self._publish(request, "clear_output", {"wait": True})
                self._publish(
                    request, "display_data", {"data": {"text/plain": notice}, "metadata": {}}
                )

    def say(self, text: str, cell: Json | None = None) -> bool:
        """Add a line to a cell's output, by default the running one's. False if there is none."""
        shown = (
            each for each in self._running.values() if not part(each.frames, CONTENT).get("silent")
        )
        if cell := cell or next((each.header for each in shown), None):
            self._send("iopub", "stream", {"name": "stderr", "text": text}, cell, [b"stream"])
        return bool(cell)

    def answer_after_end(self, reason: str) -> bool:
        """Answer for a kernel that is gone. Returns whether it was told to shut down."""
        shutdown = self._answer_control()
        self._answer_kernel_info(banner=reason)
        self._held[:0], self._running = self._running.values(), {}
        for request in self._take(lambda kind: True):
            self._fail(request, "KernelJobEnded", reason)
        return shutdown

    def interrupt(self) -> None:
        for request in self._take(lambda kind: kind == "execute_request"):
            self._fail(
                request,
                "KeyboardInterrupt",
                "The cell was interrupted before the kernel had started.",
            )

    def _answer_control(self) -> bool:
        for request in self._take(lambda kind: kind == "interrupt_request"):
            self.interrupt()
            self._reply(request, {"status": "ok"})
        shutdowns = self._take(lambda kind: kind == "shutdown_request")
        for request in shutdowns:
            self._reply(
                request, {"status": "ok", "restart": part(request.frames, CONTENT).get("restart")}
            )
        return bool(shutdowns)

    def _answer_kernel_info(self, **changes: str) -> None:
        for request in self._take(lambda kind: kind == "kernel_info_request"):
            self._reply(request, self.kernel_info | changes)

    def _take(self, wanted: Callable[[str], bool]) -> list[Request]:
        taken = [request for request in self._held if wanted(request.kind)]
        self._held = [request for request in self._held if not wanted(request.kind)]
        return taken

    def _fail(self, request: Request, name: str, text: str) -> None:
        error = {"ename": name, "evalue": text, "traceback": [text]}
        is_cell = request.kind == "execute_request"
        self._reply(
            request,
            {"status": "error", "execution_count": None, **error},
            error if is_cell else None,
        )

    def _reply(self, request: Request, content: Json, error: Json | None = None) -> None:
        self._publish(request, "status", {"execution_state": "busy"})
        if request.notice:
            self._publish(request, "clear_output", {"wait": False})
        if error:
            self._publish(request, "error", error)
        if request.kind.endswith("_request"):
            kind = request.kind.replace("_request", "_reply")
            route = request.frames[: request.frames.index(DELIMITER)]
            self._send(request.channel, kind, content, request.header, route)
        self._publish(request, "status", {"execution_state": "idle"})

    def _publish(self, request: Request, kind: str, content: Json) -> None:
        self._send("iopub", kind, content, request.header, [kind.encode()])

    def _send(
        self, channel: str, kind: str, content: Json, parent: Json, route: list[bytes]
    ) -> None:
        frames = self._session.serialize(self._session.msg(kind, content, parent), route)
        self.ports.send(channel, frames, urgent=self.ports.awaiting_viewer)


def _placeholder_info(language: str, debugger: bool) -> Json:
    return {
        "status": "ok",
        "protocol_version": "5.3",
        "implementation": "jupyter-condor",
        "implementation_version": "1",
        "language_info": {"name": language, "version": ""}
        | (_PYTHON if language == "python" else {}),
        "help_links": [],
        "debugger": debugger,
        "supported_features": ["debugger"] if debugger else [],
    }
