"""A map's job. A child works through the inputs, so that a crash fails only one of them."""

from __future__ import annotations

import functools
import mmap
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from ..slot.shared_folder import has_python
from . import NO_FOLDER, NOT_LOADED, UNFIT_SLOT, full_disk, loading, worker
from .file_use import FileUse
from .journal import NOTE, Journal
from .new_files import NewFiles
from .outbox import Outbox
from .work_folder import WorkFolder

_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}
_MIN_PAUSE, _MAX_PAUSE = 0.25, 30
_EXIT_TIMEOUT = 30
_OWN_SIGNAL_TIMEOUT = 1
_LOADING, _WORKING, _EXITING, _DISK_FULL = range(4)  # The child's stage, in shared memory.
_DID_NOT_EXIT = (
    f"A job's process was killed over {_EXIT_TIMEOUT} s after its last input, because a thread, a "
    "child process or an atexit handler was still running. Wait for them inside the function."
)


def main(config: dict[str, Any]) -> int:
    chunk = loading.inputs_file().rpartition("-")[2]
    share = config["shares"][chunk]
    positions = range(share) if isinstance(share, int) else share
    if (folder := WorkFolder(config)).lacks_files:
        print(f"The slot does not see the folder {folder.home}.", file=sys.stderr)
        return NO_FOLDER
    folder.fill()
    sees = {"folder": folder.shared, "python": has_python(config["sent_python"])}
    outbox, total = Outbox(chunk, config["live"], sees), len(positions)
    last = int(chunk) % config["chunks"] + positions[-1] * config["chunks"]
    look_again = functools.partial(_add_late_files, folder, chunk, last, outbox)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    while outbox.done < total:
        journal, stage = full_disk.retrying(Journal), mmap.mmap(-1, 1)
        if not (child := os.fork()):
            _work(config, folder, chunk, positions[outbox.done :], journal, stage)
            return 0  # It exits as a script does: threads are joined, and files are closed.
        code = _supervise(child, journal, outbox, total, stage, look_again)
        if code is None:
            return 128 + signal.SIGTERM
        if stage[0] == _LOADING:
            if code in (UNFIT_SLOT, NOT_LOADED):
                return code
            print(f"Loading the function or its inputs {_describe_exit(code)}.", file=sys.stderr)
            return UNFIT_SLOT
        if outbox.done < total:
            kind, summary = "signal" if code < 0 else "exit", f"The process {_describe_exit(code)}"
            if stage[0] == _DISK_FULL:
                kind, summary = "environment", "The slot's disk is too full for its result"
            journal.drop_rest()
            journal.add_failure({"kind": kind, "summary": summary})
            outbox.send_outcomes(journal, total)
    if outbox.failed:
        print(f"{outbox.failed} of its inputs failed. See: jupyter-condor runs", file=sys.stderr)
    return int(outbox.failed > 0)


def _work(
    config: dict[str, Any],
    folder: WorkFolder,
    chunk: str,
    positions: Any,
    journal: Journal,
    stage: mmap.mmap,
) -> None:
    """It returns only if every input has its outcome."""
    try:
        os.setpgid(0, 0)  # An input that kills its process group must not kill us too.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        os.chdir(folder.path)  # Before any import of the user's, which may read or write a file.
        files = FileUse(config, folder, chunk)
        work = worker.load(config, journal)
        stage[0] = _WORKING
        worker.run(*work, positions, journal, files)
        files.finish()
        stage[0] = _EXITING
    except worker.NotLoaded as error:
        os._exit(error.exit_code)
    except BaseException as error:
        try:
            if getattr(error, "errno", 0) in full_disk.ERRORS and stage[0] == _WORKING:
                stage[0] = _DISK_FULL
            traceback.print_exc()
        finally:
            os._exit(1)


def _add_late_files(
    folder: WorkFolder, chunk: str, last: int, outbox: Outbox, journal: Journal
) -> None:
    """Those that were closed only when the child exited go with the last input."""
    if folder.shared:
        return
    if (files := NewFiles(folder, chunk)).resume():
        outbox.last_files = files.take(last, last=True)
    if warning := folder.outside_warning():
        journal.add(NOTE, warning.encode(errors="replace"))


def _supervise(
    child: int,
    journal: Journal,
    outbox: Outbox,
    total: int,
    stage: mmap.mmap,
    look_again: Callable[[Journal], None],
) -> int | None:
    """Forward results until the child ends. Returns its exit code, or None on an eviction.

    The last outcome waits for that end, so that a run that is done has written all its files.
    """
    started = working_at = time.monotonic()
    while True:
        # The pause grows, so that a long job does not make a file for each result.
        pause = min(max((time.monotonic() - started) / 10, _MIN_PAUSE), _MAX_PAUSE)
        received = signal.sigtimedwait(_SIGNALS, pause)
        evicted = received is not None and received.si_signo == signal.SIGTERM
        exiting = stage[0] == _EXITING
        overdue = exiting and time.monotonic() - working_at > _EXIT_TIMEOUT + pause
        working_at = working_at if exiting else time.monotonic()
        if evicted or overdue:
            os.kill(child, signal.SIGKILL)
        ended, status = os.waitpid(child, 0 if evicted or overdue else os.WNOHANG)
        if overdue and os.WIFSIGNALED(status):
            journal.add(NOTE, _DID_NOT_EXIT.encode())
        if ended and not evicted and stage[0] == _EXITING:
            outbox.send_outcomes(journal, total - 1)
            look_again(journal)
        outbox.send_outcomes(journal, total if ended and not evicted else total - 1)
        if evicted or signal.SIGTERM in signal.sigpending():
            if not ended:
                continue
            return None
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return None if stage[0] != _EXITING and _is_whole_job_ending(code) else code


def _is_whole_job_ending(code: int) -> bool:
    """A node ends a job's processes one by one. If the child is first, no input is to blame."""
    is_killed = -code in (signal.SIGKILL, signal.SIGTERM)
    return is_killed and signal.sigtimedwait({signal.SIGTERM}, _OWN_SIGNAL_TIMEOUT) is not None


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
