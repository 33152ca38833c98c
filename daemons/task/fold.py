"""Combining stored results in a job, for `Run.reduce`. Only one of them is loaded at a time."""

from __future__ import annotations

import functools
import json
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .journal import FAILURE, FRAME, RESULT
from .loading import by_value

_OLD_FRAME = struct.Struct("<BQ")  # Before version 3 of the format.
_BLOCK_SIZE = 1 << 20


def fold(
    function: Callable[[Any, Any], Any],
    parts: Sequence[os.PathLike[str]],
    numbers: Sequence[int],
    places: Sequence[int],
) -> Any:
    """The k-th result is the one at `places[k]` in the part `parts[numbers[k]]`."""
    spans = [outcomes_in(path) for path in parts]

    def results() -> Iterator[Any]:
        for number, place in zip(numbers, places):
            start, length = spans[number][place]
            with open(parts[number], "rb") as file:
                file.seek(start)
                yield by_value.loads(file.read(length))

    return functools.reduce(function, results())


def outcomes_in(path: str | os.PathLike[str]) -> list[tuple[int, int]]:
    with open(path, "rb") as file:
        header, at, checksum = json.loads(file.readline()), file.tell(), 0
        while block := file.read(_BLOCK_SIZE):
            checksum = zlib.crc32(block, checksum)
        if checksum != header["crc32"]:
            raise ValueError(f"The result file {os.path.basename(path)} is damaged.")
        frame, end, found = FRAME if header["version"] > 2 else _OLD_FRAME, file.tell(), []
        while at < end:
            file.seek(at)
            kind, *_, length = frame.unpack(file.read(frame.size))
            found += [(at + frame.size, length)] * (kind in (RESULT, FAILURE))
            at += frame.size + length
        return found
