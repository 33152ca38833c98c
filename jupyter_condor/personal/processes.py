"""Finding and ending the processes of one personal pool, and no others."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

# Only the master is given this variable, and only its daemons inherit it.
MARKER = "JUPYTER_CONDOR_DAEMON_OF"


def daemon_with_id(folder: Path, pid: int) -> psutil.Process | None:
    """The process, if it is alive and one of this pool's: ids are reused."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.environ().get(MARKER) == str(folder):
            return process
    return None


def of_pool(folder: Path) -> set[psutil.Process]:
    """The pool's daemons and jobs, even those that a killed master left behind."""
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            env = process.environ()
            in_slot = env.get("_CONDOR_SCRATCH_DIR", "").startswith(f"{folder}/execute/")
            if in_slot or env.get(MARKER) == str(folder):
                found |= {process, *process.children(recursive=True)}
    return found - {psutil.Process()}


def role(process: psutil.Process) -> str:
    """A daemon's name, such as "startd". Debian's run under the name of their loader."""
    with contextlib.suppress(psutil.Error):
        for word in process.cmdline():
            if (name := Path(word).name).startswith("condor_"):
                return name.removeprefix("condor_")
    return ""


def end(processes: Iterable[psutil.Process], how: signal.Signals, patience: float) -> None:
    """Signal the processes, and wait a while for them to go."""
    processes = list(processes)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(how)
            process.resume()
    wait(processes, patience)


def wait(processes: list[psutil.Process], patience: float) -> None:
    deadline = time.monotonic() + patience
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
