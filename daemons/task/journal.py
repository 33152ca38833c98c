"""The file through which the worker hands each outcome to the supervisor, as soon as it has it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import struct
from typing import Any

from . import full_disk

RESULT, FAILURE, NOTE, FILES = range(4)  # FILES is about the outcome that follows it.
FRAME = struct.Struct("<BQ")  # The kind and the length.
_PATH = ".jupyter-condor-journal"
_MAX_SMALL = 1 << 20  # A larger result may itself have filled the disk, and then no wait helps.


class Journal:
    def __init__(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_PATH)
        self.handle = os.open(_PATH, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.read_to = 0

    def add(self, kind: int, data: bytes) -> None:
        head, is_small = FRAME.pack(kind, len(data)), len(data) <= _MAX_SMALL
        for piece in [head + data] if is_small else [head, data]:
            rest = memoryview(piece)
            while rest:
                write = functools.partial(os.write, self.handle, rest)
                rest = rest[full_disk.retrying(write) if is_small else write() :]

    def add_failure(self, fault: dict[str, Any], exception: bytes = b"") -> None:
        self.add(FAILURE, json.dumps(fault).encode() + b"\n" + exception)

    def drop_rest(self) -> None:
        """A worker that was killed may have left half a frame."""
        os.ftruncate(self.handle, self.read_to)
