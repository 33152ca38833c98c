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
_FRAME, _OLD_FRAME = struct.Struct("<BIQ"), struct.Struct("<BQ")  # Version 3 has added a time.
_RESULT, _FAILURE, _PRINTED = 0, 1, 4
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
    milliseconds: list[int] = field(default_factory=list)
    ended: float = 0
    node: str = ""

    def __post_init__(self) -> None:
        if not all(re.fullmatch("[0-9]{1,18}", position) for position in self.failures):
            raise ValueError("the position of a failure is not a number")


_HEADER = RecordFormat(Header, migrations=[dict, dict])  # Later versions have only added fields.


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


def with_result(pickled: bytes) -> bytes:
    """The content of a part that has this one result."""
    data = _FRAME.pack(_RESULT, 0, len(pickled)) + pickled
    header = _HEADER.to_dict(Header(len(data), zlib.crc32(data), [], {}))
    return json.dumps(header).encode() + b"\n" + data


def pickles_in(path: Path) -> list[memoryview]:
    """One pickle for each input. For a failure it holds the exception, or is empty."""
    return _read(path)[0]


def printed_in(path: Path, place: int) -> str:
    return bytes(_read(path)[1].get(place, b"")).decode(errors="replace")


def _read(path: Path) -> tuple[list[memoryview], dict[int, memoryview]]:
    with contextlib.suppress(*_DAMAGE), path.open("rb") as file:
        header, data = json.loads(file.readline()), file.read()
        if zlib.crc32(data) == header["crc32"]:
            found = _frames(data, _FRAME if header["version"] > 2 else _OLD_FRAME)
            span = NAME.fullmatch(path.name)
            if not span or len(found[0]) == int(span[3]) - int(span[2]):
                return found
    raise CondorError(f"{damage(path).summary}.", "Call run.retry() to compute them again.")


def _frames(data: bytes, frame: struct.Struct) -> tuple[list[memoryview], dict[int, memoryview]]:
    """The outcomes, and by their place what was printed."""
    view, at, found, printed = memoryview(data), 0, list[memoryview](), {}
    while at < len(data):
        head = frame.unpack_from(data, at)
        kind, start = head[0], at + frame.size
        if (at := start + head[-1]) > len(data):
            raise ValueError("a frame is cut off")
        if kind in (_RESULT, _FAILURE):
            found.append(view[data.index(b"\n", start, at) + 1 if kind == _FAILURE else start : at])
        elif kind == _PRINTED:
            printed[len(found)] = view[start:at]
    return found, printed
