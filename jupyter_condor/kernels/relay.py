"""The thread that carries messages between a kernel's request buffer and its tunnel."""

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

import msgspec
import zmq

from ..formatting.tables import printable
from ..threads import ThreadGroup
from ..transfer.path_values import names_in
from ..waiting import attempts
from . import messages, tunnel
from .folder_sync import FolderSync
from .reasons import restart_hint
from .records import LaunchRequest
from .report import Exited, FilesOnlyHere, Leaving, Ready, SlotReport, Usage
from .request_buffer import RequestBuffer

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

    def __init__(
        self,
        check_slot: Callable[[SlotReport], str | None],
        grace: float,
        noun: str,
        folder: FolderSync | None = None,
    ) -> None:
        """`check_slot` says why a slot must not be used. `noun` is "kernel" or "shell".

        `folder` is only used if the slot reports that it keeps a copy of that folder.
        """
        self._folder = folder
        self.notes: list[str] = []  # They are shown in the next cell.
        self.offer: str | None = None  # One more note, which may be taken back.
        self.noun = noun
        self.report: SlotReport | None = None
        self.usage: Usage | None = None
        self.exit_code: int | None = None
        self.end_reason: str | None = None
        self.end_hint = ""
        self.end_note = ""  # What became of the variables.
        self.move_hint = ""  # It replaces `end_hint` while the kernel waits for another slot.
        self.was_stopped = self.can_move = False
        self.connections = 0
        self.files_only_there: tuple[list[str], int] = [], 0
        self.notice = "The job is waiting for a slot."
        self._check_slot = check_slot
        self._grace = grace
        self._phase = _Phase.STOPPED
        self._pause = ""  # Why requests are held, though the kernel is ready.
        self._kernel_info: dict[str, Any] = {}
        self._launch: dict[str, Any] = {"id": None}
        self._credentials: dict[str, dict[str, Any]] = {}
        self._buffer: RequestBuffer | None = None
        self._tunnel = tunnel.Tunnel()
        self._connected_at = 0.0
        self._calls: queue.SimpleQueue[tuple[Callable[[], object], Future[None]]] = (
            queue.SimpleQueue()
        )
        self._wake_writer, self._wake_reader = socket.socketpair()
        self._closed = False
        self._closing = threading.Lock()
        self._threads = ThreadGroup("relay")
        self._threads.start(self._run)

    @property
    def connected(self) -> bool:
        return self._tunnel.connected

    @property
    def folder(self) -> FolderSync | None:
        return self._folder if self.report and self.report.copied else None

    @property
    def starting(self) -> bool:
        return self._phase in (_Phase.QUEUED, _Phase.STARTING)

    @property
    def is_ready(self) -> bool:
        return self._phase is _Phase.READY

    @property
    def is_copying(self) -> bool:
        return bool(self.folder and self.folder.is_sending)

    @property
    def end_text(self) -> str:
        lines = self.end_reason, self.end_note, self.move_hint or self.end_hint
        return "\n".join(filter(None, lines))

    def launch(
        self, open_buffer: Callable[[], RequestBuffer] | None, request: LaunchRequest
    ) -> Future[None]:
        """Open a request buffer, and start a kernel as soon as there is a slot.

        A kernel that is to take another's place gets its buffer later, from `hand_over`.
        """

        def begin() -> None:
            self._close_buffer()
            self._buffer = open_buffer() if open_buffer else None
            self._launch = msgspec.structs.asdict(request)
            self.exit_code, self._phase, self._pause = None, _Phase.QUEUED, ""
            if self.report:
                self._start_kernel()

        return self._call(begin)

    def pause_if_idle(self, notice: str = "The kernel is moving to a new slot.") -> bool:
        """If the kernel is ready and runs no cell, hold all that is sent to it until `resume`."""

        def pause() -> None:
            is_busy = self._buffer and self._buffer.has_running_cell
            if self.is_ready and self.connected and not is_busy and not self.end_reason:
                self._pause = notice

        self._call(pause).result()
        return bool(self._pause)

    def resume(self) -> None:
        self._pause = self.move_hint = ""
        self._call(lambda: None)

    def hand_over(self, other: Relay) -> None:
        """Give Jupyter's connections and the held requests to another relay, which is paused."""
        taken: list[RequestBuffer | None] = []

        def give() -> None:
            taken.append(self._buffer)
            self._buffer = None

        def take() -> None:
            other._buffer, other._pause = taken[0], "The kernel is moving to a new slot."
            if other._buffer:
                other._buffer.kernel_info = other._kernel_info

        self._call(give).result()
        other._call(take).result()

    def copy_folder(self) -> Future[None]:
        """Bring the slot's copy of the folder up to date. `is_copying` says when that is done."""
        return self._call(lambda: self.folder.look_again() if self.folder else None)

    def attach_agent(self, connection: ssl.SSLSocket, hello: dict[str, Any]) -> None:
        def attach() -> None:
            try:
                self._tunnel.adopt_position(hello)
                tunnel.send_hello(connection, self._tunnel.position)
                self._tunnel.attach(connection, hello["received"])
                self.connections += 1
            except OSError:
                connection.close()

        self._call(attach)

    def send_event(self, kind: str, **fields: object) -> Future[None]:
        """Send a command to an agent that has reported."""
        return self._call(lambda: self._tunnel.send_event(kind, **fields))

    def send_credential(self, name: str, message: dict[str, Any]) -> None:
        """It is sent only after the slot has reported and has passed the check."""

        def store() -> None:
            self._credentials[name] = message
            if self.report:
                self._flush_credentials()

        self._call(store)

    def send_signal(self, number: int) -> Future[None]:
        def deliver() -> None:
            ready = self._phase is _Phase.READY and not self.end_reason
            is_holding = self.is_copying or self._pause
            if ready or (self.report and number != signal.SIGINT):
                self._tunnel.send_event("signal", number=number)
            if number == signal.SIGKILL or (number == signal.SIGTERM and not ready):
                self._stopped(-number)
            elif number == signal.SIGINT and self._buffer and (not ready or is_holding):
                self._buffer.interrupt()

        return self._call(deliver)

    def wait_for_files(self, timeout: float) -> None:
        """Have the slot return what was written since the last cell, as by a terminal."""
        if (folder := self.folder) and self.connected and not self.end_reason:
            folder.all_returned.clear()
            self._call(lambda: folder.ask_again(self._tunnel))
            self.send_event("return_files")
            for _ in attempts(timeout, shortest=0.01):
                if folder.all_returned.is_set() or not self.connected:
                    break

    def end(self, reason: str, hint: str = "") -> None:
        """The job is over. From now on each cell gets `reason` as its error."""
        if not self.end_reason:
            self.end_hint, self.end_reason = hint or restart_hint(self.noun), reason
        self._call(lambda: None)

    def close(self, end_agent: bool = True) -> None:
        """Stop the thread. Without `end_agent`, the agent waits for the next relay."""

        def finish() -> None:
            if end_agent:
                self._tunnel.send_event("leave")
            self._confirm(at_once=True)
            self._tunnel.flush()
            self._tunnel.detach()
            self._close_buffer()
            if end_agent and self._folder:
                self._folder.discard_drafts()
            with self._closing:
                self._closed = True

        self._call(finish).result()
        self._threads.stop()

    def _call(self, function: Callable[[], object]) -> Future[None]:
        future: Future[None] = Future()
        with self._closing:
            if self._closed:
                future.set_result(None)
                return future
            self._calls.put((function, future))
        with contextlib.suppress(OSError):
            self._wake_writer.send(b".")
        return future

    def _run(self) -> None:
        with self._wake_writer, self._wake_reader:
            while not self._closed:
                try:
                    self._step()
                except Exception as error:  # Whatever a slot sends, Jupyter must get an answer.
                    log.exception("The relay of a kernel failed.")
                    self._tunnel.detach()
                    self.end(f"The connection to the {self.noun} failed: {error!r}")
                    self._threads.sleep(0.1)

    def _step(self) -> None:
        ready = self._poll()
        for channel, frames in self._tunnel.receive():
            if channel == "agent":
                self._handle_event(json.loads(bytes(frames[0])))
            elif channel == "files":
                self._receive_file(frames)
            elif self._buffer and channel != "terminal":
                self._buffer.forward(channel, frames)
                if channel == "iopub" and self.folder:
                    self._explain_missing_file(self._buffer, self.folder, frames)
        self._check_connection()
        self._serve_requests(ready)
        while not self._calls.empty():
            function, future = self._calls.get()
            try:
                if not self._closed:
                    function()
                future.set_result(None)
            except Exception as error:
                future.set_exception(error)
        self._confirm()
        self._tunnel.flush()

    def _receive_file(self, frames: list[bytes]) -> None:
        """After a restart of Jupyter, the rest of a file can come before the slot's report."""
        if self._folder and (self.folder or not self.report):
            self._folder.handle(frames)
            self._show_notes()

    def _explain_missing_file(
        self, buffer: RequestBuffer, folder: FolderSync, frames: list[bytes]
    ) -> None:
        error = messages.part(frames, messages.CONTENT) if messages.kind(frames) == "error" else {}
        if error.get("ename") == "FileNotFoundError":
            self.notes += filter(None, [folder.hint_for(names_in(str(error.get("evalue"))))])
            self._show_notes(messages.part(frames, messages.PARENT))

    def _show_notes(self, cell: dict[str, Any] | None = None) -> None:
        for notes in (self.notes, self._folder.notes if self._folder else []):
            while (
                notes
                and self._buffer
                and self._buffer.say(f"[HTCondor: {printable(notes[0])}]\n", cell)
            ):
                del notes[0]
        if self.offer and self._buffer and self._buffer.say(f"[HTCondor: {self.offer}]\n", cell):
            self.offer = None

    def _poll(self) -> dict[object, int]:
        poller, poll_timeout = zmq.Poller(), self._tunnel.poll_timeout
        poller.register(self._wake_reader.fileno(), tunnel.READ)
        self._tunnel.register(poller)
        if self._buffer:
            self._buffer.ports.register(poller)
            poll_timeout = min(poll_timeout, self._buffer.ports.poll_timeout)
        ready = dict(poller.poll(int(poll_timeout * 1000)))
        if self._wake_reader.fileno() in ready:
            self._wake_reader.recv(4096)
        return ready

    def _confirm(self, at_once: bool = False) -> None:
        if not (self._buffer and self._buffer.ports.backlog):
            self._tunnel.confirm(at_once)

    def _serve_requests(self, ready: dict[object, int]) -> None:
        has_new_cell = self._buffer.collect(ready) if self._buffer else False
        if (folder := self.folder) and not self.end_reason:
            if has_new_cell:
                folder.look_again()
            folder.send_some(self._tunnel)
        if not self._buffer:
            return
        if self.end_reason:
            shutdown = self._buffer.answer_after_end(self.end_text)
        elif self._phase is _Phase.READY:
            shutdown = False
            for request in self._buffer.release(self.is_copying, bool(self._pause)):
                self._tunnel.send(request.channel, request.frames)
            self._buffer.notify(self._pause or "The notebook's folder is being copied to the slot.")
            self._show_notes()
        else:
            shutdown = self._buffer.answer_while_waiting(
                f"{self.notice}\nThis cell runs when the kernel starts."
            )
        self._buffer.ports.flush()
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
            self.end(f"The {self.noun}'s slot has been unreachable for {self._grace:g} s.")

    def _handle_event(self, event: dict[str, Any]) -> None:
        kind, current = event["type"], event.get("id") == self._launch["id"]
        if kind == "report":
            self._handle_report(SlotReport.from_agent(event))
        elif kind == "usage":
            self.usage = msgspec.convert(event, Usage)
        elif kind == "leaving":
            self.end(msgspec.convert(event, Leaving).reason)
        elif kind == "files_only_here":
            files = msgspec.convert(event, FilesOnlyHere)
            self.files_only_there = files.first, files.count
        elif kind == "ready" and current and self._phase is _Phase.STARTING:
            started = msgspec.convert(event, Ready)
            self._kernel_info, self.can_move = started.info, started.can_move
            if self._buffer:
                self._buffer.kernel_info = started.info
            self._phase = _Phase.READY
        elif kind == "exited" and current:
            exited = msgspec.convert(event, Exited)
            if self.starting and not exited.was_ready:
                self.end(
                    f"The kernel exited with code {exited.code} as it started:\n{exited.output}"
                )
            else:
                self._stopped(exited.code)

    def _handle_report(self, report: SlotReport) -> None:
        if reason := self._check_slot(report):
            self.end(reason, "Ask the pool's admin, or use another profile.")
        self._flush_credentials()
        if self._phase is _Phase.QUEUED and not self.end_reason:
            self._start_kernel()
        self.report = report

    def _flush_credentials(self) -> None:
        for name, message in () if self.end_reason else self._credentials.items():
            self._tunnel.send_event(name, **message)
        self._credentials = {}

    def _start_kernel(self) -> None:
        self._phase = _Phase.STARTING
        self._tunnel.send_event("launch", **self._launch)

    def _stopped(self, code: int) -> None:
        if self.exit_code is None:
            self.exit_code, self._phase = code, _Phase.STOPPED

    def _close_buffer(self) -> None:
        if self._buffer:
            self._buffer.ports.close()
        self._buffer = None
