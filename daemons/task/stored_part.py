"""Reading, in a job, the results that other jobs have returned."""

from __future__ import annotations

import json
import os
import struct
import zlib
from typing import Any

from .journal import FAILURE, FRAME, RESULT
from .loading import by_value

_OLD_FRAME = struct.Struct("<BQ")  # Before version 3 of the format.
_BLOCK_SIZE = 1 << 20


class StoredPart:
    """Raises ValueError if the part is cut short. Its checksum is tested at the first `result`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        with open(path, "rb") as file:
            self.header, self._start = json.loads(file.readline()), file.tell()
            if self.header["size"] != os.fstat(file.fileno()).st_size - self._start:
                raise self._damage()
        self._spans: list[tuple[int, int]] = []

    def result(self, place: int) -> Any:
        self._spans = self._spans or self._outcomes()
        start, length = self._spans[place]
        with open(self.path, "rb") as file:
            file.seek(start)
            return by_value.loads(file.read(length))

    def _outcomes(self) -> list[tuple[int, int]]:
        with open(self.path, "rb") as file:
            at, checksum = file.seek(self._start), 0
            while block := file.read(_BLOCK_SIZE):
                checksum = zlib.crc32(block, checksum)
            if checksum != self.header["crc32"]:
                raise self._damage()
            frame, end, found = FRAME if self.header["version"] > 2 else _OLD_FRAME, file.tell(), []
            while at < end:
                file.seek(at)
                kind, *_, length = frame.unpack(file.read(frame.size))
                found += [(at + frame.size, length)] * (kind in (RESULT, FAILURE))
                at += frame.size + length
            return found

    def _damage(self) -> ValueError:
        return ValueError(f"The result file {os.path.basename(self.path)} is damaged.")
