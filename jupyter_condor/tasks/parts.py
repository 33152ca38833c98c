"""Reading the files in which a job's outcomes come home. docs/formats.md has their layout."""

from __future__ import annotations

import contextlib
import json
import os
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import BadConfig, CondorError
from ..shapes import built, fits

VERSION = 1
NAME = re.compile(r"(\d+)\.(\d+)-(\d+)(\.late)?")
CANCELLED_KINDS = ("cancelled", "removed")  # By `cancel`, or by removing the job.
_FRAME = struct.Struct("<BQ")
_FAILURE, _NOTE = 1, 2
_DAMAGE = (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError, struct.error)


@dataclass(frozen=True, slots=True)
class Fault:
    """Why an input has no result. `place` is the same for one exception from one line."""

    kind: str
    summary: str
    traceback: str = ""
    place: str = ""

    @property
    def cause(self) -> str:
        """Without the file's folder, which may be a job's own."""
        return re.sub(r" .*/", " ", self.place) or self.summary


def damage(path: Path) -> Fault:
    return Fault("damaged", f"The file with its result is damaged, cut short or gone: {path}")


def header_of(path: Path) -> dict[str, Any] | None:
    """None while HTCondor is still writing it. A damaged one never gets further."""
    try:
        with path.open("rb") as file:
            header = dict(json.loads(file.readline()))
            size = os.fstat(file.fileno()).st_size - file.tell()
        if fits(header["version"], int) and header["version"] > VERSION:
            raise BadConfig(f"{path} was written by a newer jupyter-condor.", "Upgrade this one.")
        faults_in(header)
        sound = header["version"] == VERSION and fits(header["notes"], list[str])
        return header if sound and header["size"] == size else None
    except _DAMAGE:
        return None


def faults_in(header: dict[str, Any]) -> dict[int, Fault]:
    """By place in the part."""
    return {int(at): built(Fault, fault) for at, fault in dict(header["failures"]).items()}


def pickles_in(path: Path) -> list[memoryview]:
    """One for each input. For a failure it is of the exception, or empty."""
    with contextlib.suppress(*_DAMAGE), path.open("rb") as file:
        header, data = json.loads(file.readline()), file.read()
        if zlib.crc32(data) == header["crc32"]:
            found, span = _frames(data), NAME.fullmatch(path.name)
            if not span or len(found) == int(span[3]) - int(span[2]):
                return found
    raise CondorError(f"{damage(path).summary}.", "run.retry() makes those results again.")


def _frames(data: bytes) -> list[memoryview]:
    view, at, found = memoryview(data), 0, []
    while at < len(data):
        kind, length = _FRAME.unpack_from(data, at)
        start, at = at + _FRAME.size, at + _FRAME.size + length
        if at > len(data):
            raise ValueError("a frame is cut off")
        if kind != _NOTE:
            found.append(view[data.index(b"\n", start, at) + 1 if kind == _FAILURE else start : at])
    return found
