"""The file through which the worker hands each outcome to the supervisor, as soon as it has it."""

from __future__ import annotations

import functools
import json
import os
import struct
from typing import Any

from . import full_disk

RESULT, FAILURE, NOTE, FILES, PRINTED = range(5)  # The last two are about the next outcome.
FRAME = struct.Struct("<BIQ")  # The kind, the milliseconds that the input took, and the length.
_MAX_SMALL = 1 << 20  # A larger result may itself have filled the disk, and then no wait helps.
_MAX_MILLISECONDS = 2**32 - 1


def nameless_file() -> int:
    """In the scratch folder, because a node's /tmp may be small. All writes go to its end."""
    path = ".jupyter-condor-nameless"
    create = functools.partial(os.open, path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    handle = full_disk.retrying(create)
    os.unlink(path)
    return handle


class Journal:
    def __init__(self) -> None:
        self.handle, self.read_to = nameless_file(), 0

    @property
    def size(self) -> int:
        return os.lseek(self.handle, 0, os.SEEK_END)

    def add(self, kind: int, data: bytes, seconds: float = 0) -> None:
        head = FRAME.pack(kind, min(round(seconds * 1000), _MAX_MILLISECONDS), len(data))
        is_small = len(data) <= _MAX_SMALL
        for piece in [head + data] if is_small else [head, data]:
            rest = memoryview(piece)
            while rest:
                write = functools.partial(os.write, self.handle, rest)
                rest = rest[full_disk.retrying(write) if is_small else write() :]

    def add_failure(self, fault: dict[str, Any], exception: bytes, seconds: float) -> None:
        self.add(FAILURE, json.dumps(fault).encode() + b"\n" + exception, seconds)

    def cut_to(self, size: int) -> None:
        os.ftruncate(self.handle, size)
        self.read_to = min(self.read_to, size)
