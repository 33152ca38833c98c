"""Returning outcomes to the submit host, in parts. docs/formats.md has their layout."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from . import STAGED, full_disk
from .chirp import Chirp
from .claims import Block, joined
from .journal import FAILURE, FILES, FRAME, NOTE, RESULT, Journal

_FOLDER = "jupyter-condor-results"
_PROGRESS = "jupyter-condor-progress-"
_VERSION = 3
_LATE = ".late"
_BLOCK_SIZE = 1 << 20
_MAX_PART_BYTES = 16 << 20
_PART = re.compile(r"(\d+)\.(\d+)-(\d+)")


class Late(NamedTuple):
    """What only shows when a worker has exited."""

    files: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()


NOTHING_LATE = Late()


class Outbox:
    """A part that chirp cannot send stays in the folder, which HTCondor returns at the end.

    That transfer can cut a part short. So such a part has a suffix, and a restarted job does not
    trust one that it finds on the submit host. It trusts its progress file, which is sent last.
    `about` goes into the header of each part.
    """

    def __init__(
        self, job: str, chirp: Chirp | None, about: dict[str, Any], is_step: bool = False
    ) -> None:
        self._is_step = is_step
        self.about, self.failed, self.sent = about, 0, 0
        self._chirp, self._progress = chirp, Path(_PROGRESS + job, "parts")
        self._unsent: list[tuple[str, str]] = []  # Each file's name here and on the submit host.
        os.makedirs(_FOLDER, mode=0o700, exist_ok=True)
        self._returned = [n.removesuffix(_LATE) for n in os.listdir(_FOLDER) if _is_whole(n)]
        self._earlier = self._progress.read_text().split() if self._progress.exists() else []
        self.is_live = False  # Whether chirp has answered.

    @property
    def sees_earlier_starts(self) -> bool:
        return self.is_live or not self._chirp or self._progress.parent.exists()

    def names(self) -> set[str]:
        """The parts and marks of this job's earlier starts, and those of other jobs if it can."""
        there: set[str] = set()
        with contextlib.suppress(OSError):
            if self._chirp:
                there, self.is_live = set(self._chirp.list(_FOLDER)), True
                # A disk that is nearly full takes the small progress file, but not all it lists.
                if any(there.isdisjoint((name, name + _LATE)) for name in self._earlier):
                    self._earlier = []
        return there.union(self._returned, self._earlier)

    def done(self) -> list[Block]:
        spans = filter(None, map(_PART.fullmatch, self.names()))
        return joined(Block(span[1], int(span[2]), int(span[3])) for span in spans)

    def mark(self, name: str) -> None:
        """Leave an empty file, which later starts and other jobs see in `names`."""
        with contextlib.suppress(OSError):
            Path(_FOLDER, name).touch(0o600)
            self._unsent.append((name, name))
        self._send()

    def send(self, journal: Journal, block: Block, late: Late = NOTHING_LATE) -> None:
        """The journal's next outcomes are those of `block`. `late` goes with the last one."""
        with open(f"/proc/self/fd/{journal.handle}", "rb") as file:
            while block.size:
                write = functools.partial(self._write_part, journal, file, block, late)
                block = block._replace(start=block.start + full_disk.retrying(write))
                self._send()

    def close(self) -> None:
        self._send()
        if self._progress.parent.exists():
            names = [*self._returned, *self._earlier, *(there for _, there in self._unsent)]
            with contextlib.suppress(OSError):
                (draft := Path(".progress")).write_text("\n".join(names))
                draft.replace(self._progress)

    def _write_part(self, journal: Journal, file: BinaryIO, block: Block, late: Late) -> int:
        start, header = journal.read_to, {"version": _VERSION, "ended": time.time(), **self.about}
        end = _describe(file, start, block.size, header)
        if (count := len(header["milliseconds"])) == block.size:
            header["files"] += [each | {"at": count - 1} for each in late.files]
            header["notes"] += late.notes
        name, checksum = f"{block.share}.{block.start}-{block.start + count}", 0
        staged = [each["blob"] for each in header["files"]]
        for each in header["files"]:  # A later step is sent all files that begin with the share.
            each["blob"] = f"{block.share}.{each['blob'].partition('.')[2]}"
        pieces = [(min(_BLOCK_SIZE, end - at), at) for at in range(start, end, _BLOCK_SIZE)]
        for piece in pieces:
            checksum = zlib.crc32(os.pread(journal.handle, *piece), checksum)
        header |= {"size": end - start, "crc32": checksum}
        with open(os.open(".part", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as part:
            part.write(json.dumps(header, separators=(",", ":")).encode() + b"\n")
            part.writelines(os.pread(journal.handle, *piece) for piece in pieces)
        notes = _for_scripts(name, header) if self._is_step else {}
        for note, text in notes.items():
            Path(_FOLDER, note).write_bytes(os.fsencode(text))
        for blob, each in zip(staged, header["files"]):
            os.rename(f"{STAGED}/{blob}", f"{_FOLDER}/{each['blob']}")
        self._unsent += [(each, each) for each in (*(e["blob"] for e in header["files"]), *notes)]
        os.rename(".part", f"{_FOLDER}/{name}{_LATE}")
        self._unsent.append((name + _LATE, name))
        self.failed, self.sent = self.failed + len(header["failures"]), self.sent + count
        journal.read_to = end
        return count

    def _send(self) -> None:
        with contextlib.suppress(OSError):
            while self._chirp and self._unsent:
                here, there = (f"{_FOLDER}/{name}" for name in self._unsent[0])
                self._chirp.put(here, there)
                self._unsent.pop(0)
                os.unlink(here)


def _describe(file: BinaryIO, start: int, most: int, header: dict[str, Any]) -> int:
    """Fill the header from the frames of up to `most` outcomes. Returns where they end."""
    times: list[int] = []
    header |= {"failures": {}, "notes": [], "files": [], "wrote": {}, "milliseconds": times}
    at = end = start
    while len(times) < most and end - start < _MAX_PART_BYTES:
        file.seek(at)
        kind, milliseconds, length = FRAME.unpack(file.read(FRAME.size))
        at += FRAME.size + length
        if kind == FAILURE:
            header["failures"][len(times)] = json.loads(file.readline())
        elif kind == NOTE:
            header["notes"].append(file.read(length).decode())
        elif kind == FILES:
            written = json.loads(file.read(length))
            header["files"] += [each | {"at": len(times)} for each in written["files"]]
            header["wrote"][len(times)] = written["wrote"]
        if kind in (RESULT, FAILURE):
            times.append(milliseconds)
            end = at
    return end


def _for_scripts(part: str, header: dict[str, Any]) -> dict[str, str]:
    """By name, the files that tell the DAG's shell script what it cannot read in the part."""
    files = (each for each in header["files"] if not each["failed"] and "\n" not in each["path"])
    listed = "".join(f"{each['blob']} {each['mode']:o} {each['path']}\n" for each in files)
    failed = {f"{part}.failed": ""} if header["failures"] else {}
    return failed | ({f"{part}.files": listed} if listed else {})


def _is_whole(name: str) -> bool:
    """For the files of earlier starts, which a spooled job gets back."""
    if not name.endswith(_LATE):
        return True
    errors = (ValueError, KeyError, OSError)
    with contextlib.suppress(*errors), open(f"{_FOLDER}/{name}", "rb") as file:
        header = json.loads(file.readline())
        blobs = {f"{_FOLDER}/{each['blob']}": each["size"] for each in header["files"]}
        if header["size"] == os.fstat(file.fileno()).st_size - file.tell():
            return all(os.path.getsize(blob) == size for blob, size in blobs.items())
    return False
