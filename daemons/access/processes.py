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
    for pid in found[1:]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
