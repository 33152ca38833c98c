"""The agent's own processes, and what an earlier agent has left of its."""

from __future__ import annotations

import contextlib
import glob
import os
import signal
from collections.abc import Iterator


def _own_files(name: str) -> Iterator[tuple[int, bytes]]:
    for path in glob.glob(f"/proc/[0-9]*/{name}"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if os.fstat(file.fileno()).st_uid == os.getuid():
                yield int(path.split("/")[2]), file.read()


def other_agents(arguments: list[str]) -> list[int]:
    """Those that were started for the same folder and laptop."""
    ending = b"".join(os.fsencode(each) + b"\0" for each in arguments[:2])
    return [pid for pid, line in _own_files("cmdline") if ending in line and pid != os.getpid()]


def end_descendants() -> None:
    parents = {pid: int(line.rpartition(b")")[2].split()[1]) for pid, line in _own_files("stat")}
    found = [os.getpid()]
    for parent in found:
        found += (pid for pid in parents if parents[pid] == parent)
    _kill(found[1:])


def end_those_with(variable: str, value: str) -> None:
    wanted = os.fsencode(f"{variable}={value}")
    _kill([pid for pid, variables in _own_files("environ") if wanted in variables.split(b"\0")])


def _kill(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
