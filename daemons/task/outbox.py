"""Returning outcomes to the submit host, in parts. docs/formats.md has their layout."""

from __future__ import annotations

import contextlib
import json
import os
import re
import zlib
from typing import Any, BinaryIO

from . import STAGED, full_disk
from .chirp import Chirp
from .journal import FAILURE, FILES, FRAME, NOTE, Journal

_FOLDER = "jupyter-condor-results"
_VERSION = 2
_LATE = ".late"
_BLOCK_SIZE = 1 << 20
_MAX_PART_BYTES = 16 << 20


class Outbox:
    """A part that chirp cannot send stays in the folder, which HTCondor returns at the end.

    That transfer can cut a part short. So such a part has a suffix, and a restarted job does not
    trust one that it finds on the submit host.
    `done` counts the outcomes in parts, those of the job's earlier starts too. `sees` says
    what of the submit host's this node has, and `last_files` go with the next part.
    """

    def __init__(self, chunk: str, live: bool, sees: dict[str, bool]) -> None:
        self._sees = sees
        self.last_files: list[dict[str, Any]] = []
        self._chunk, self._chirp = chunk, Chirp() if live else None
        os.makedirs(_FOLDER, mode=0o700, exist_ok=True)
        names = [name.removesuffix(_LATE) for name in os.listdir(_FOLDER)]
        self._unsent: list[tuple[str, str]] = []  # Each file's name here and on the submit host.
        with contextlib.suppress(OSError):
            names += self._chirp.list(_FOLDER) if self._chirp else []
        spans = (re.fullmatch(rf"{chunk}\.(\d+)-(\d+)", name) for name in names)
        self.done = self.failed = 0
        for start, end in sorted((int(span[1]), int(span[2])) for span in spans if span):
            self.done = max(self.done, end) if start <= self.done else self.done

    def send_outcomes(self, journal: Journal, up_to: int) -> None:
        """Send the journal's outcomes, until `done` is `up_to`."""
        with open(f"/proc/self/fd/{journal.handle}", "rb") as file:
            while full_disk.retrying(lambda: self._write_part(journal, file, up_to - self.done)):
                self._send()
        self._send()

    def _write_part(self, journal: Journal, file: BinaryIO, limit: int) -> bool:
        start = end = journal.read_to
        count, size = 0, os.fstat(journal.handle).st_size
        header: dict[str, Any] = {"version": _VERSION, "failures": {}, "notes": [], "files": []}
        header |= {"wrote": {}, "sees": self._sees}
        at, written = start, None
        while end - start < _MAX_PART_BYTES and at + FRAME.size <= size:
            file.seek(at)
            kind, length = FRAME.unpack(file.read(FRAME.size))
            if (at := at + FRAME.size + length) > size or (count == limit and kind != NOTE):
                break
            if kind == FILES:  # It belongs in the part of its outcome, which may not be there yet.
                written = json.loads(file.read(length))
                continue
            if kind == FAILURE:
                header["failures"][count] = json.loads(file.readline())
            elif kind == NOTE:
                header["notes"].append(file.read(length).decode())
            if written:
                header["files"] += [each | {"at": count} for each in written["files"]]
                header["wrote"][count], written = written["wrote"], None
            count, end = count + (kind != NOTE), at
        if not count:
            return False
        header["files"] += [each | {"at": count - 1} for each in self.last_files]
        name, checksum = f"{self._chunk}.{self.done}-{self.done + count}", 0
        blocks = [(min(_BLOCK_SIZE, end - at), at) for at in range(start, end, _BLOCK_SIZE)]
        for block in blocks:
            checksum = zlib.crc32(os.pread(journal.handle, *block), checksum)
        header |= {"size": end - start, "crc32": checksum}
        with open(os.open(".part", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as part:
            part.write(json.dumps(header).encode() + b"\n")
            part.writelines(os.pread(journal.handle, *block) for block in blocks)
        for blob in (each["blob"] for each in header["files"]):
            os.rename(f"{STAGED}/{blob}", f"{_FOLDER}/{blob}")
            self._unsent.append((blob, blob))
        os.rename(".part", f"{_FOLDER}/{name}{_LATE}")
        self._unsent.append((name + _LATE, name))
        self.failed += len(header["failures"])
        self.done, journal.read_to = self.done + count, end
        return True

    def _send(self) -> None:
        with contextlib.suppress(OSError):
            while self._chirp and self._unsent:
                here, there = (f"{_FOLDER}/{name}" for name in self._unsent[0])
                self._chirp.put(here, there)
                self._unsent.pop(0)
                os.unlink(here)
