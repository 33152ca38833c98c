"""What a worker prints. It goes to the job's own output, and also with each input's outcome."""

from __future__ import annotations

import contextlib
import io
import os
import sys

from .journal import nameless_file

_MAX_PER_INPUT = 64 << 10
_MAX_KEPT = 16 << 20
_BLOCK_SIZE = 1 << 20


class Printed:
    """A file for the stream `number`. A pipe would block the worker while we wait for chirp."""

    def __init__(self, number: int) -> None:
        self._number, self._forwarded = number, 0
        self._handle = nameless_file()

    def redirect(self) -> None:
        os.dup2(self._handle, self._number)
        if self._number == 1 and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)  # A crash would lose what is buffered.

    @property
    def size(self) -> int:
        return os.lseek(self._handle, 0, os.SEEK_END)

    def between(self, start: int, end: int) -> bytes:
        cut = max(end - start - _MAX_PER_INPUT, 0)
        note = f"[The first {cut:,} bytes are left out.]\n".encode() if cut else b""
        return note + os.pread(self._handle, end - start - cut, start + cut) if end > start else b""

    def forward(self, may_shorten: bool = False) -> None:
        with contextlib.suppress(OSError):  # On a full disk, a later call catches up.
            while data := os.pread(self._handle, _BLOCK_SIZE, self._forwarded):
                self._forwarded += os.write(self._number, data)
            if may_shorten and self._forwarded > _MAX_KEPT:
                os.ftruncate(self._handle, 0)
                self._forwarded = 0
