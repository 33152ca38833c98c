"""The agent's loop. Kernels and terminals are its children, so the job's limits apply."""

from __future__ import annotations

import itertools
import json
import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import zmq

from jupyter_condor.kernels import messages, tunnel
from jupyter_condor.transfer import sync

from . import confinement
from .connector import Connector
from .credentials import VARIABLES, TicketCache, store
from .kernel import Kernel
from .output_buffer import OutputBuffer
from .shared_folder import has_python
from .startup import EVICTED, EVICTION_SIGNALS, Startup
from .terminal import Terminal
from .time_limits import TimeLimits
from .usage import UsageMeter
from .variable_link import VariableLink

_FIRST_CONNECT_TIMEOUT = 90
_SAMPLE_SECONDS = 3
_MAX_AT_ONCE = 200
_LAST_FILES_SECONDS = 100
_SIGNAL_SECONDS = 30  # Compiled code does not notice a signal until it returns.
_LAST_VARIABLES_SECONDS = 600


class Agent:
    def __init__(self, startup: Startup) -> None:
        secret, folder = startup.secret, startup.folder
        self._startup, self._secret = startup, secret
        self._sockets, self._workspace = startup.sockets, startup.workspace
        self._connector = Connector(secret)
        self._tunnel = tunnel.Tunnel()
        self._limits = TimeLimits(secret)
        self._report = confinement.report()
        self._meter = UsageMeter(self._report["memory"])
        self._ticket = secret["ticket"] and TicketCache(folder, secret["ticket"]["hook"])
        self._kernel: Kernel | None = None
        self._output: OutputBuffer | None = None
        self._terminals: list[Terminal] = []
        self._link: VariableLink | None = None
        self._last_address = self._sockets / "last-variables"
        self._evicted: list[int] = []
        self._launch_id = ""
        self._last_event: dict[str, Any] = {}  # The last event about that launch.
        self._cells_running = 0
        self._ended_cell = ""  # The id of the last cell whose files were looked for.
        self._install_notes: dict[str, str] = {}  # By the id of a cell.
        self._files: Iterator[list[bytes]] | None = None  # They go before any more output.
        self._warning: str | None = None
        self._sampled_at = self._check_at = 0.0
        self._connecting = False
        self._connect_result: tuple[socket.socket, int] | ConnectionError | None = None
        self._wake_reader, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def run(self) -> None:
        """It ends by raising SystemExit. If that has a text, the text goes to the job's stderr."""
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.set_wakeup_fd(self._wake_writer, warn_on_full_buffer=False)
        try:
            self._connect(min(_FIRST_CONNECT_TIMEOUT, self._secret["grace"]))
            for number in EVICTION_SIGNALS:  # An exit in the middle of a step would cut a message.
                signal.signal(number, lambda number, frame: self._evicted.append(number))
            while not self._evicted:
                self._step()
            self._save_last_variables()
            sys.exit(EVICTED)
        finally:
            if self._kernel:
                self._kernel.close()
            self._return_last_files()
            self._workspace.gather_results()

    def _step(self) -> None:
        self._stay_connected()
        ready = self._poll()
        for channel, frames in self._tunnel.receive():
            self._deliver(channel, frames)
        self._tunnel.confirm()
        self._collect(ready)
        self._call_for_variables()
        self._send_some()
        if time.monotonic() > self._check_at:
            self._check_limits()
            self._tunnel.flush()

    def _send_some(self) -> None:
        while (self._files or self._output) and not self._tunnel.full and self._tunnel.connected:
            if self._files:
                if message := next(self._files, None):
                    self._tunnel.send("files", message)
                else:
                    self._files = None
            elif self._output:
                channel, frames = self._output.take()
                if channel == "files":  # It marks the end of a cell, and holds its time.
                    self._return_files(float(frames[0]))
                else:
                    self._tunnel.send(channel, frames)
        self._tunnel.flush()

    def _return_files(self, cell_ended: float = math.inf, *then: list[bytes]) -> None:
        """What is newer than the end of a cell belongs to the next one, if that runs already."""
        if copy := self._workspace.copy:
            written = copy.written(lambda: cell_ended if self._cells_running else math.inf)
            self._files = itertools.chain(self._files or (), written, then)

    def _return_last_files(self) -> None:
        """At a time limit or an eviction, the files of the running cell are returned too."""
        self._files = None  # An error may have ended it in the middle of a file.
        self._return_files()
        deadline = time.monotonic() + _LAST_FILES_SECONDS
        while self._workspace.copy and self._tunnel.connected and time.monotonic() < deadline:
            self._send_some()
            if not self._files and self._tunnel.all_confirmed:
                return
            self._idle()

    def _idle(self) -> None:
        """Keep the connection alive, and obey nothing that comes over it."""
        self._tunnel.register(poller := zmq.Poller())
        poller.poll(50)
        self._tunnel.receive()

    def _call_for_variables(self) -> None:
        """The call is repeated if the kernel has dropped it, as it does after a failed cell."""
        kernel, link = self._kernel, self._link
        is_idle = kernel and not kernel.calls_running and not self._cells_running
        if not (kernel and is_idle and link and link.awaits_kernel):
            return
        if link.was_announced and kernel.call_has_failed:
            link.cancel()
        else:
            link.was_announced, files = True, self._workspace.files_only_here()
            self._tunnel.send_event("files_only_here", first=files[:10], count=len(files))
            kernel.call("serve", link.address)

    def _save_last_variables(self) -> None:
        """The slot is being given up. The kernel stops where it is, and sends its variables."""
        kernel = self._kernel
        if not (kernel and kernel.ready and kernel.is_ipython and self._tunnel.connected):
            return
        hello = {"variables": "last", "cell_is_running": self._cells_running > 0}
        link = VariableLink(self._last_address, self._connector, hello, _SIGNAL_SECONDS)
        link.start()
        deadline, has_returned_files = time.monotonic() + _LAST_VARIABLES_SECONDS, False
        while link.is_alive() and self._tunnel.connected and time.monotonic() < deadline:
            if kernel.poll() is not None:
                link.cancel()
            elif link.awaits_kernel:
                kernel.signal(signal.SIGURG)
                if not has_returned_files:  # The notice may be too short for them to wait.
                    has_returned_files = True
                    self._return_last_files()
            self._send_some()
            self._idle()

    def _stay_connected(self) -> None:
        """Reconnect in a thread, so that the kernel's output is still read meanwhile."""
        if isinstance(self._connect_result, ConnectionError):
            sys.exit(str(self._connect_result))
        if self._connect_result:
            self._tunnel.attach(*self._connect_result)
            self._connect_result, self._connecting = None, False
            location = {"folder": self._workspace.folder, "shared": self._workspace.shared}
            location["copied"] = self._workspace.copy is not None
            location["has_python"] = has_python(self._secret["local_python"])
            self._tunnel.send_event("report", **self._report, **location)
        elif not self._tunnel.connected and not self._connecting:
            self._connecting = True
            if self._link:  # Its connection may be dead too, and the kernel would wait for ever.
                self._link.cancel()
            threading.Thread(
                target=self._connect, args=(self._secret["grace"],), daemon=True
            ).start()

    def _connect(self, timeout: float) -> None:
        try:
            self._connect_result = self._connector.connect(self._tunnel.position, timeout)
        except ConnectionError as error:
            self._connect_result = error
        os.write(self._wake_writer, b".")

    def _poll(self) -> dict[object, int]:
        poller = zmq.Poller()
        poller.register(self._wake_reader, tunnel.READ)
        self._tunnel.register(poller)
        for each in self._kernel.sockets.values() if self._kernel else ():
            poller.register(each, tunnel.READ)
        starting = self._kernel and not self._kernel.ready
        soon = starting or (self._link and self._link.is_alive())
        ready = dict(poller.poll(10 if soon else int(self._tunnel.poll_timeout * 1000)))
        if self._wake_reader in ready:
            os.read(self._wake_reader, 4096)
        return ready

    def _deliver(self, channel: str, frames: list[bytes]) -> None:
        if channel == "agent":
            self._handle_command(json.loads(bytes(frames[0])))
        elif channel == "files" and self._workspace.copy:
            self._workspace.copy.receive(json.loads(bytes(frames[0])), frames[1])
        elif self._kernel:
            self._kernel.send(channel, frames)
            kind = messages.kind(frames)
            self._cells_running += kind == "execute_request"
            code = kind == "execute_request" and messages.part(frames, messages.CONTENT).get("code")
            if code and (note := self._workspace.note_on_installs(code)):
                self._install_notes[messages.part(frames, messages.HEADER)["msg_id"]] = note
            if kind in ("comm_msg", "complete_request", "debug_request"):
                self._limits.used_at = time.monotonic()
            elif kind == "interrupt_request" and self._output:
                self._output.drop_backlog()

    def _handle_command(self, command: dict[str, Any]) -> None:
        if command["type"] == "launch":
            self._launch(command)
        elif command["type"] == "signal" and self._kernel:
            self._kernel.signal(command["number"])
            if self._output:
                self._output.drop_backlog()
        elif command["type"] == "terminal":
            self._terminals.append(Terminal(command, self._connector, self._workspace))
            self._terminals[-1].start()
        elif command["type"] == "variables":
            address, hello = self._sockets / command["id"][:8], {"variables": command["id"]}
            self._link = VariableLink(address, self._connector, hello, math.inf)
            self._link.start()
            self._limits.used_at = time.monotonic()
        elif command["type"] == "ticket":
            self._ticket.update(command)
        elif command["type"] in VARIABLES:
            store(self._startup.folder, command["type"], command)
        elif command["type"] == "return_files":
            self._return_files(math.inf, sync.message("done"))
        elif command["type"] == "leave":
            sys.exit(0)

    def _launch(self, command: dict[str, Any]) -> None:
        if command["id"] == self._launch_id:  # A restarted Jupyter repeats its last request.
            if self._last_event:
                self._send_launch_event(**self._last_event)
            return
        if self._kernel:
            self._kernel.close()
        self._kernel, self._launch_id, self._last_event, self._cells_running = (
            None,
            command["id"],
            {},
            0,
        )
        self._limits.used_at = time.monotonic()
        signer = messages.Signer(command["key"], command["signature_scheme"])
        self._output = OutputBuffer(self._secret["buffer"], signer)
        try:
            self._kernel = Kernel(self._startup.process_for(command))
        except OSError as error:
            self._send_launch_event(kind="exited", code=127, said=str(error), was_ready=False)

    def _send_launch_event(self, **event: Any) -> None:
        self._last_event = event
        self._tunnel.send_event(**event, id=self._launch_id)

    def _collect(self, ready: dict[object, int]) -> None:
        kernel = self._kernel
        if not kernel:
            return
        code = kernel.poll()
        for name, each in kernel.sockets.items():
            for _ in range(_MAX_AT_ONCE if each in ready or code is not None else 0):
                if (frames := kernel.receive(name)) is None:
                    break
                self._buffer_output(name, frames)
        if code is not None:
            self._kernel, self._cells_running = None, 0
            self._return_files()
            self._send_launch_event(
                kind="exited", code=code, said=kernel.close(), was_ready=kernel.ready
            )
        elif kernel.ready and not self._last_event:
            if kernel.is_ipython:
                kernel.call("listen", self._last_address)
                self._limits.can_move = True
            self._send_launch_event(kind="ready", info=kernel.info, can_move=kernel.is_ipython)
            self._sampled_at = 0.0

    def _buffer_output(self, channel: str, frames: list[bytes]) -> None:
        kind = messages.kind(frames)
        if kind == "execute_reply":
            self._cells_running = max(self._cells_running - 1, 0)
        if kind in ("execute_reply", "stream", "display_data"):
            self._limits.used_at = time.monotonic()
        if channel == "control" or self._output is None:  # It must not wait behind output.
            self._tunnel.send(channel, frames)
            return
        cell = _finished_cell(frames) if kind == "status" else None
        if kind == "status" and _is_of_our_call(frames):
            return
        ended = messages.part(frames, messages.PARENT) if kind == "execute_reply" else cell
        if ended and self._workspace.copy and ended.get("msg_id") != self._ended_cell:
            self._ended_cell = ended.get("msg_id", "")
            self._output.put("files", [str(time.time()).encode()], "")
        for warning in self._warnings_after(cell) if cell else ():
            self._output.warn(cell or {}, f"[HTCondor: {warning}]\n")
        self._output.put(channel, frames, kind)

    def _warnings_after(self, cell: dict[str, Any]) -> list[str]:
        warnings = [self._install_notes.pop(cell.get("msg_id", ""), "")]
        if copy := self._workspace.copy:
            warnings, copy.notes = warnings + copy.notes, []
        return list(filter(None, [*warnings, self._workspace.files_at_risk()]))

    def _check_limits(self) -> None:
        limits, now = self._limits, time.monotonic()
        self._check_at = now + 0.25
        self._terminals = [each for each in self._terminals if each.is_alive()]
        uses = [each.used_at for each in self._terminals]
        limits.used_at = now if self._cells_running else max([limits.used_at, *uses])
        if reason := limits.exceeded:
            self._save_last_variables()
            if self._kernel and self._workspace.copy:
                self._kernel.signal(signal.SIGKILL)
            self._return_last_files()  # Jupyter removes the job as soon as it hears the reason.
            self._tunnel.send_event("leaving", reason=reason)
            self._tunnel.flush()
            print(reason, file=sys.stderr)
            sys.exit(0)
        if (warning := limits.warning) != self._warning:
            self._warning, self._sampled_at = warning, 0.0
            for each in self._terminals:
                each.notice = warning or ""
        if now - self._sampled_at > _SAMPLE_SECONDS and self._tunnel.connected:
            self._sampled_at = now
            sample = self._meter.sample()
            self._tunnel.send_event("usage", **sample, time_left=limits.time_left, warning=warning)


def _finished_cell(status: list[bytes]) -> dict[str, Any] | None:
    """The header of the cell whose last message this is."""
    parent = messages.part(status, messages.PARENT)
    idle = messages.part(status, messages.CONTENT).get("execution_state") == "idle"
    return parent if idle and parent.get("msg_type") == "execute_request" else None


def _is_of_our_call(frames: list[bytes]) -> bool:
    parent = messages.part(frames, messages.PARENT)
    return (parent.get("session"), parent.get("msg_type")) == ("agent", "execute_request")
