"""The file through which the worker hands each outcome to the supervisor, as soon as it has it."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import struct
from typing import Any

RESULT, FAILURE, NOTE, FILES = range(4)  # FILES is about the outcome that follows it.
FRAME = struct.Struct("<BQ")  # The kind and the length.
_PATH = ".jupyter-condor-journal"


class Journal:
    def __init__(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_PATH)
        self.handle = os.open(_PATH, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.read_to = 0

    def add(self, kind: int, data: bytes) -> None:
        head = FRAME.pack(kind, len(data))
        written = os.writev(self.handle, (head, data)) - len(head)
        if written < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rest = memoryview(data)[written:]
        while rest:
            rest = rest[os.write(self.handle, rest) :]

    def add_failure(self, fault: dict[str, Any], exception: bytes = b"") -> None:
        self.add(FAILURE, json.dumps(fault).encode() + b"\n" + exception)

    def drop_rest(self) -> None:
        """A worker that was killed may have left half a frame."""
        os.ftruncate(self.handle, self.read_to)
