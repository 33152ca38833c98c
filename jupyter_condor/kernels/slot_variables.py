"""The variables of the kernel in one slot: saving and loading them on request, and at its end."""

from __future__ import annotations

import contextlib
import logging
import queue
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..errors import CondorError
from ..formatting.tables import printable
from ..threads import ThreadGroup
from ..waiting import attempts
from . import saved_variables
from .records import Record
from .relay import Relay
from .saved_variables import Saved
from .variable_stream import Broken
from .variable_transfer import Check, Outcome, VariableTransfer, explained, refuse_losses

log = logging.getLogger(__name__)
_CONNECT_SECONDS = 30
_SIGNAL_SECONDS = 5  # A job is held or removed a moment before its agent hears of that.
_LAST = "last"


class SlotVariables:
    """`limit` is in MB. `last` is what the kernel saved as it lost its slot."""

    def __init__(self, record: Record, relay: Relay, limit: int) -> None:
        self.last: Saved | None = None
        self.limit = limit
        self.is_wanted = limit > 0  # Whether the variables are taken if the slot is lost.
        self._record, self._relay = record, relay
        self._awaited: dict[str, queue.SimpleQueue[socket.socket]] = {}
        self._last_began, self._last_ended = threading.Event(), threading.Event()
        self._ended_at: float | None = None
        self._offered: Saved | None = None
        self._offered_for: object = None
        self._threads = ThreadGroup("variables")

    def attach(self, connection: socket.socket, hello: dict[str, Any]) -> None:
        """Take a connection that the agent has opened."""
        name, relay = str(hello["variables"]), self._relay
        is_wanted = self.is_wanted and not self._record.fields.is_spare and not relay.was_stopped
        if waiting := self._awaited.pop(name, None):
            waiting.put(connection)
        elif name == _LAST and is_wanted and not self._last_began.is_set():
            self._last_began.set()
            mid_cell = hello.get("cell_is_running") is True
            self._threads.start(lambda: self._save_last(connection, mid_cell))
        else:
            connection.close()

    @property
    def is_leaving(self) -> bool:
        return self._last_began.is_set() or bool(self._relay.end_reason)

    @property
    def is_final(self) -> bool:
        """Whether the job has ended, and `last` will not change any more."""
        relay = self._relay
        if not relay.end_reason:
            return False
        if self._last_began.is_set():
            return self._last_ended.is_set()
        self._ended_at = self._ended_at or time.monotonic()
        may_begin = self.is_wanted and relay.can_move and relay.connected and not relay.was_stopped
        return not may_begin or time.monotonic() > self._ended_at + _SIGNAL_SECONDS

    @property
    def _memory(self) -> int | None:
        """The MB at which a cgroup kills the kernel. Other limits leave time for a last save."""
        report = self._relay.report
        return report.memory_limit if report and report.confined else None

    def close(self) -> None:
        self._threads.stop()

    def save(self, check: Check, force: bool, strict: bool) -> Saved:
        """The result is deleted with the kernel's record, unless it is kept."""
        hint = "If a variable is the cause, delete it with `del`. Then move the kernel again."
        with explained("saved", hint), self._transfer(check) as transfer:
            contents = transfer.ask_for_contents(self.limit, self._memory)
            if not force:
                refuse_losses(contents, strict)
            return transfer.receive(self._record, contents, self.limit, is_last=False)

    def load(self, saved: Saved, check: Check) -> Outcome:
        """The notebook's folder is copied first, because a variable may need a module in it."""
        self._relay.copy_folder().result()
        for _ in attempts(shortest=0.01):
            check()
            if not self._relay.is_copying:
                break
        hint = "Check the kernel's memory and Python with `jupyter-condor kernel status`."
        with explained("loaded into the kernel", hint), self._transfer(check) as transfer:
            return transfer.send(saved)

    def update_offer(self, again: bool = False) -> None:
        """Have the next cell name the saved variables. A notebook's path can be known late."""
        fields = self._record.fields
        state = fields.launch and fields.launch.id, fields.session, fields.is_spare
        is_gone = self._offered and not self._offered.folder.exists()
        if again or is_gone or state != self._offered_for:
            self._offered_for = state
            is_open = self._relay.noun == "kernel" and not fields.is_spare
            saved = self._offered = saved_variables.offered_to(self._record) if is_open else None
            how = (
                "To get them back, click Restore in the HTCondor sidebar, or run: "
                f"jupyter-condor kernel restore {fields.id[:8]}"
            )
            self._relay.offer = f"{saved.summary} {how}" if saved else None

    @contextlib.contextmanager
    def _transfer(self, check: Check) -> Iterator[VariableTransfer]:
        relay, name = self._relay, secrets.token_hex(8)
        connections = relay.connections

        def check_all() -> None:
            check()
            if not relay.connected or relay.connections != connections or self.is_leaving:
                raise Broken("the connection to the slot was lost")

        waiting = self._awaited[name] = queue.SimpleQueue()
        try:
            relay.send_event("variables", id=name)
            for _ in attempts(_CONNECT_SECONDS, shortest=0.01):
                check_all()
                if not waiting.empty():
                    break
            else:
                raise Broken("the slot did not connect")
            with waiting.get() as connection:
                (transfer := VariableTransfer(connection, check_all)).wait_for_kernel()
                yield transfer
        finally:
            self._awaited.pop(name, None)
            if not waiting.empty():
                waiting.get().close()

    def _save_last(self, connection: socket.socket, mid_cell: bool) -> None:
        relay = self._relay

        def check() -> None:
            if self._threads.stopping.is_set() or not relay.connected:
                raise Broken("the slot was lost first")

        relay.end_note = "Its variables are being saved."
        transfer = VariableTransfer(connection, check)
        try:
            with connection:
                transfer.wait_for_kernel()
                contents, saved = transfer.ask_for_contents(self.limit, self._memory), None
                if contents.has_data:
                    saved = transfer.receive(self._record, contents, self.limit, True, mid_cell)
            relay.end_note = self._keep_last(saved) if saved else ""
        except (Broken, CondorError, OSError) as error:
            log.warning("Cannot save the variables of job %s: %s", self._record.fields.job, error)
            why = str(error).rstrip(".") if transfer.has_begun else "the kernel did not answer"
            relay.end_note = printable(f"Its variables could not be saved: {why}.")
        finally:
            self._last_ended.set()

    def _keep_last(self, saved: Saved) -> str:
        """Returns what the notebook is told."""
        if not saved.names:
            saved.delete()
            return " ".join(saved_variables.sentences("Not saved", saved.fields.left_behind))
        saved.keep()
        self.last = saved
        return f"{saved.summary} The next kernel of this notebook offers them."
