"""Reading the files in which a job returns its outcomes. docs/formats.md has their layout."""

from __future__ import annotations

import contextlib
import json
import os
import re
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import BadConfig, CondorError
from ..logs import dropped
from ..records import RecordFormat
from ..transfer.delivery import ReturnedFile, have_arrived

NAME = re.compile(r"(\d+)\.(\d+)-(\d+)(\.late)?")
CANCELLED_KINDS = ("cancelled", "removed")  # By `cancel`, or by removing the job.
_FRAME = struct.Struct("<BQ")
_RESULT, _FAILURE = 0, 1
_DAMAGE = (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError, struct.error)


@dataclass(frozen=True, slots=True)
class Fault:
    """Why an input has no result. `place` is the type of its exception and the line that raised."""

    kind: str
    summary: str
    traceback: str = ""
    place: str = ""
    missing: tuple[str, ...] = ()  # The paths that a FileNotFoundError may mean.

    @property
    def cause(self) -> str:
        """What equal failures share. The file's folder is left out, as it differs by job."""
        return re.sub(r" .*/", " ", self.place) or self.summary


@dataclass(frozen=True)
class Header:
    """The first line of a part. The keys of `failures` and `wrote` are positions in the part.

    `wrote` has the files that were written in a shared folder, and `files` those that are returned.
    """

    size: int
    crc32: int
    notes: list[str]
    failures: dict[str, Fault]
    files: list[ReturnedFile] = field(default_factory=list)
    wrote: dict[str, list[str]] = field(default_factory=dict)
    sees: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(re.fullmatch("[0-9]{1,18}", position) for position in self.failures):
            raise ValueError("the position of a failure is not a number")


_HEADER = RecordFormat(Header, migrations=[dict])  # Version 2 has only added fields.


def damage(path: Path) -> Fault:
    return Fault("damaged", f"The file with its result is damaged, cut short or missing: {path}")


def header_of(path: Path) -> Header | None:
    """None if the part is damaged, or if HTCondor is still writing it or its files.

    Raises BadConfig if it has a newer format.
    """
    try:
        with path.open("rb") as file:
            stored = json.loads(file.readline())
            size = os.fstat(file.fileno()).st_size - file.tell()
        is_newer = stored["version"] > _HEADER.version
    except _DAMAGE:
        return None
    try:
        header = _HEADER.from_dict(stored, str(path))
    except BadConfig as error:
        if is_newer:
            raise
        dropped("read the header of a part", error)
        return None
    is_whole = header.size == size and (not header.files or have_arrived(path, header.files))
    return header if is_whole else None


def pickles_in(path: Path) -> list[memoryview]:
    """One pickle for each input. For a failure it holds the exception, or is empty."""
    with contextlib.suppress(*_DAMAGE), path.open("rb") as file:
        header, data = json.loads(file.readline()), file.read()
        if zlib.crc32(data) == header["crc32"]:
            found, span = _frames(data), NAME.fullmatch(path.name)
            if not span or len(found) == int(span[3]) - int(span[2]):
                return found
    raise CondorError(f"{damage(path).summary}.", "Call run.retry() to compute them again.")


def _frames(data: bytes) -> list[memoryview]:
    view, at, found = memoryview(data), 0, []
    while at < len(data):
        kind, length = _FRAME.unpack_from(data, at)
        start, at = at + _FRAME.size, at + _FRAME.size + length
        if at > len(data):
            raise ValueError("a frame is cut off")
        if kind in (_RESULT, _FAILURE):
            found.append(view[data.index(b"\n", start, at) + 1 if kind == _FAILURE else start : at])
    return found
