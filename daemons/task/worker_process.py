"""The supervisor's side of a worker. A child calls the function, so a crash fails one input."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
import traceback
from typing import Any

from . import full_disk, worker
from . import worker_state as st
from .claims import Block
from .file_use import FileUse
from .journal import Journal
from .new_files import NewFiles
from .outbox import NOTHING_LATE, Late, Outbox
from .printed import Printed
from .slot_limits import SlotLimits
from .work_folder import WorkFolder

SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGUSR1}
_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "TF", "JULIA", "GOMAXPROCS", "CUBACORES")
_MAX_JOURNAL_BYTES = 16 << 20


class WorkerProcess:
    """It outlives its children. `pid` is 0 while there is none.

    `block` is what the child works on, and `unsent` are the outcomes in the journal, in order.
    """

    def __init__(
        self, config: dict[str, Any], folder: WorkFolder, job: str, limits: SlotLimits
    ) -> None:
        self._config, self._folder, self._job, self._limits = config, folder, job, limits
        self.state, self._journal, self._printed = st.new(), Journal(), [Printed(1), Printed(2)]
        self.pid, self.given_at, self.until, self.ending_since = 0, 0.0, 0.0, 0.0
        self.block: Block | None = None
        self.unsent: list[Block] = []
        self.share = ""  # The child has loaded its inputs.
        self._late, self._recorded_to = NOTHING_LATE, 0

    @property
    def stage(self) -> float | None:
        return self.state[st.STAGE] if self.pid else None

    @property
    def current(self) -> Block | None:
        """The input that the child has started and not finished."""
        at = int(self.state[st.FINISHED])
        if not self.block or self.state[st.STARTED] != at:
            return None
        return Block(self.block.share, at, at + 1, int(self.state[st.TRIED]))

    def start(self) -> None:
        self.state[st.STAGE], self.ending_since = st.LOADING, 0
        self.state[st.JOURNAL_SIZE] = self._journal.size
        orders, self._orders = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            self._serve(orders)
            raise SystemExit(0)  # It exits as a script does: threads are joined, files are closed.
        os.close(orders)

    def give(self, block: Block, path: str, until: float) -> None:
        self.block, self.share, self._recorded_to = block, block.share, block.start
        self.given_at, self.until = time.monotonic(), until
        state = self.state
        state[st.STARTED] = state[st.FINISHED] = block.start
        state[st.STARTED_AT], state[st.TRIED] = self.given_at, block.tried
        for place, stream in enumerate(self._printed, st.PRINTED):
            stream.forward(may_shorten=True)
            state[place] = stream.size
        state[st.STAGE] = st.WORKING
        self._order({"block": block, "path": path, "until": until})

    def end(self) -> None:
        self.state[st.STAGE], self.ending_since = st.EXITING, time.monotonic()
        self._order(None)

    def _order(self, order: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `exit_code` will tell.
            os.write(self._orders, json.dumps(order).encode() + b"\n")

    def exit_code(self, wait: bool = False) -> int | None:
        """Once it has returned a code, there is no child."""
        ended, status = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
        if not ended:
            return None
        os.close(self._orders)
        self.pid = 0
        self._journal.cut_to(int(self.state[st.JOURNAL_SIZE]))  # It may end in half a frame.
        self.forward_output()
        return os.waitstatus_to_exitcode(status)

    def kill(self) -> None:
        for send in (os.killpg, os.kill):
            with contextlib.suppress(OSError):
                send(self.pid, signal.SIGKILL)
        self.exit_code(wait=True)

    def forward_output(self) -> None:
        for stream in self._printed:
            stream.forward()

    def fail_current(self, kind: str, summary: str) -> None:
        """For the input at which the child has ended."""
        seconds = time.monotonic() - self.state[st.STARTED_AT]
        worker.add_printed(self._journal, self.state, self._printed)
        self._journal.add_failure({"kind": kind, "summary": summary}, b"", seconds)
        self.state[st.FINISHED] += 1

    def close_block(self) -> Block:
        """Returns the inputs of its block that have no outcome."""
        assert self.block
        self._record(int(self.state[st.FINISHED]))
        rest, self.block = Block(self.block.share, self._recorded_to, self.block.stop), None
        return rest

    def _record(self, up_to: int) -> None:
        assert self.block
        new = Block(self.block.share, self._recorded_to, up_to)
        if new.size > 0:
            self._recorded_to = up_to
            if self.unsent and (self.unsent[-1].share, self.unsent[-1].stop) == new[:2]:
                new = new._replace(start=self.unsent.pop().start)
            self.unsent.append(new)

    def send(self, outbox: Outbox) -> None:
        """The child's last outcome waits for its exit, so a run that is done has all its files."""
        if self.block:
            self._record(int(self.state[st.STARTED]))
        elif self.stage == st.EXITING:
            return
        while self.unsent:
            outbox.send(
                self._journal, self.unsent.pop(0), NOTHING_LATE if self.unsent else self._late
            )
        self._late = NOTHING_LATE

    def shorten_journal(self, outbox: Outbox) -> None:
        """Call it just before `give`. Results would otherwise fill the slot's disk."""
        if self._journal.size > _MAX_JOURNAL_BYTES:
            self.send(outbox)
            self._journal.cut_to(0)
            self.state[st.JOURNAL_SIZE] = 0

    def add_late(self, notes: list[str]) -> None:
        """Files that were closed only when the child exited go with its last input."""
        found, folder = [], self._folder
        if not folder.shared and self.unsent:
            share, at = self.unsent[-1].share, self.unsent[-1].stop - 1
            if (files := NewFiles(folder, self._job)).resume():
                found = files.take(worker.index_of(self._config, share, at)[1], last=True)
            notes = [*notes, *filter(None, [folder.outside_warning()])]
        self._late = Late(found, notes)

    def _serve(self, orders: int) -> None:
        """In the child. It returns only if it was told to end."""
        try:
            os.setpgid(0, 0)  # An input that kills its process group must not kill us too.
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            for stream in self._printed:
                stream.redirect()
            fault = self._limits.memory_fault * self._limits.limit_this_process()
            _divide_threads(self._config["inputs_at_once"])
            os.chdir(self._folder.path)  # Before the user's imports, which may read or write files.
            files = FileUse(self._config, self._folder, self._job)
            serving = worker.Worker(
                self._config, self._journal, self.state, self._printed, files, fault
            )
            with open(orders, "rb") as lines:
                serving.serve(lines)
            files.finish()
        except worker.NotLoaded as error:
            os._exit(error.exit_code)
        except BaseException as error:
            try:
                is_working = self.state[st.STAGE] == st.WORKING
                if getattr(error, "errno", 0) in full_disk.ERRORS and is_working:
                    self.state[st.STAGE] = st.DISK_FULL
                traceback.print_exc()
            finally:
                os._exit(1)


def _divide_threads(workers: int) -> None:
    """HTCondor sets these variables to the slot's number of CPUs."""
    for name, value in os.environ.items() if workers > 1 else ():
        if name.removesuffix("_NUM_THREADS") in _THREAD_COUNTS and value.isdecimal():
            os.environ[name] = str(max(int(value) // workers, 1))
