"""The .pyc files of a layer. Without them, each job would compile all that it imports."""

from __future__ import annotations

import contextlib
import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

from ..waiting import attempts
from .installation import Installation
from .members import Member, Members

MODIFIED = 1_600_000_000  # One time for all files, so that equal files give an equal layer.


class Bytecode(contextlib.ExitStack):
    """Python's own cache is used where it is current. Other processes compile the rest meanwhile.

    They write into a folder in `parent`, so the user's environment is not changed.
    """

    def __init__(
        self, members: Members, python: Installation, parent: Path, processes: int
    ) -> None:
        super().__init__()
        self._python, self._parent, self._processes = python, parent, processes
        self._sources = {
            name: member
            for name, member in members.items()
            if name.endswith(".py") and member.data is None and member.status
            # The user's own code is small, and must stay so.
            if not re.search("^code/|/tests?/", name)
        }
        self._code = {n: self._read(self._cached(m.source), m) for n, m in self._sources.items()}
        self._missing = [name for name, code in self._code.items() if not code]
        self._running: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self._work = self.enter_context(tempfile.TemporaryDirectory(dir=self._parent))
        sources = [self._sources[name].source for name in self._missing]
        for n in range(count := min(self._processes, len(sources))):
            listed = Path(self._work, str(n))
            listed.write_bytes(os.fsencode("\n".join(sources[n::count])))
            self._running.append(child := self.enter_context(self._compile(listed)))
            self.callback(child.kill)
        return self

    def _compile(self, listed: Path) -> subprocess.Popen[bytes]:
        command = [self._python.python, "-S", "-X", f"pycache_prefix={self._work}"]
        command += [
            "-m",
            "compileall",
            "-qq",
            "--invalidation-mode",
            "timestamp",
            "-i",
            str(listed),
        ]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, cwd=self._work, stdout=quiet, stderr=quiet)

    def members(self, report: Callable[[float], None]) -> Members:
        """Wait for the processes. `report` gets the fraction that they have done."""
        for _ in attempts(shortest=0.1):
            if all(each.poll() is not None for each in self._running):
                break
            done = sum(len(names) for _, _, names in os.walk(self._work))
            report(min(done / len(self._missing), 1))
        for name in self._missing:
            source = self._sources[name]
            self._code[name] = self._read(self._cached(source.source, self._work), source)
        return {
            self._cached(name): Member(data=self._header(MODIFIED, self._sources[name].size) + code)
            for name, code in self._code.items()
            if code
        }

    def _cached(self, source: str, root: str = "") -> str:
        parent, _, name = source.removesuffix(".py").rpartition("/")
        return f"{root}{parent}/{'' if root else '__pycache__/'}{name}.{self._python.cache_tag}.pyc"

    def _header(self, modified: float, size: int) -> bytes:
        stamp = struct.pack("<3I", 0, int(modified) & 0xFFFFFFFF, size)
        return bytes.fromhex(self._python.magic) + stamp

    def _read(self, path: str, source: Member) -> bytes:
        """What follows the header of a .pyc file, if that file is of this source."""
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if source.status and file.read(16) == self._header(source.status.st_mtime, source.size):
                return file.read()
        return b""
