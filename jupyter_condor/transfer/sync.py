"""Keeping a notebook's folder and its copy in a kernel's slot the same.

Both ends use this file: it is sent with each kernel job. So it must run on Python 3.9 with only
the standard library. Each message is a header in JSON, and a block of a file's content.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import placing

LABEL = "from-kernel"
_TICK = 0.02
Stamp = tuple[int, int]  # A file's size and modification time.
FOLDER: Stamp = (-1, 0)
IN_CONFLICT: Stamp = (0, 0)
Message = list[bytes]


class Version(NamedTuple):
    """A file as both ends last had it. `size` and `modified` are those of this end's copy."""

    size: int
    modified: int
    digest: str
    is_new: bool  # The other end has created it.


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def message(kind: str, data: bytes = b"", /, **fields: object) -> Message:
    return [json.dumps({"kind": kind, **fields}).encode(), data]


class Side:
    """One end. A file names the version that it was made from, and so a conflict is noticed.

    `notes` gets a sentence for the user whenever a file does not simply take its place.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.known: dict[str, Version] = {}
        self.notes: list[str] = []
        self._drafts: set[Path] = set()
        self._failed = ""

    def changes(self, found: Mapping[str, Stamp]) -> Iterator[Message]:
        """The messages that bring the other end up to date with these files and folders."""
        for path in sorted(self.known.keys() - found.keys(), reverse=True):
            if not os.path.lexists(self.folder / path):
                yield message("gone", path=path, base=self.known.pop(path).digest)
        for path, stamp in found.items():
            if (known := self.known.get(path)) and known[:2] == stamp:
                continue
            if stamp == FOLDER:
                self.known[path] = Version(*FOLDER, "", False)
                yield message("folder", path=path)
            else:
                yield from self._file(path, known)

    def _file(self, path: str, known: Version | None) -> Iterator[Message]:
        digest, id, at = hashlib.sha256(), os.urandom(8).hex(), 0
        try:
            with open(self.folder / path, "rb") as file:
                # A write within the same tick of the clock would not change the file's time.
                if 0 <= time.time() - os.fstat(file.fileno()).st_mtime < _TICK:
                    time.sleep(_TICK)  # noqa: TID251
                status = os.fstat(file.fileno())
                while block := file.read(min(placing.BLOCK_SIZE, status.st_size - at)):
                    digest.update(block)
                    yield message("block", block, path=path, id=id, at=at)
                    at += len(block)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                self.notes.append(f"{path} cannot be copied: {error.strerror}.")
                with contextlib.suppress(OSError):  # It is tried again when it has changed.
                    self.known[path] = Version(*stamp_of((self.folder / path).stat()), "", False)
            return
        self.known[path] = Version(*stamp_of(status), digest.hexdigest(), False)
        facts = {"digest": digest.hexdigest(), "mode": status.st_mode & 0o777}
        yield message("file", path=path, id=id, base=known and known.digest, **facts)

    def receive(self, header: dict[str, Any], data: bytes) -> None:
        """Raises ValueError, KeyError or TypeError for a message that makes no sense."""
        path = str(header["path"])
        try:
            if header["kind"] == "folder":
                self._make_folder(path)
            elif header["kind"] == "gone":
                self._delete(path, header["base"])
            elif header["kind"] == "again":
                self._take_as_unsent(path, header["base"])
            elif header["id"] != self._failed:
                self._write(path, header, data)
        except OSError as error:
            self._failed = header.get("id", "")
            self.discard_drafts()
            self.report_failure(path, error)

    def _take_as_unsent(self, path: str, base: str | None) -> None:
        """The other end could not write it, and still has the version `base`."""
        if (known := self.known.pop(path, None)) and base:
            self.known[path] = Version(*IN_CONFLICT, base, known.is_new)

    def _make_folder(self, path: str) -> None:
        with contextlib.suppress(OSError):  # If a file is to go into it, that fails with a note.
            is_new = not (target := self.target_of(path)).exists()
            target.mkdir(parents=True, exist_ok=True)
            self.known[path] = Version(*FOLDER, "", is_new)

    def _write(self, path: str, header: dict[str, Any], data: bytes) -> None:
        """A draft is found by its name, so a transfer outlives a restart of Jupyter."""
        if not re.fullmatch("[0-9a-f]{16}", header["id"]):
            raise ValueError("a file's id is not valid")
        target = self.place_for(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        self._drafts.add(draft := target.with_name(f".jupyter-condor-{header['id']}"))
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
            file.seek(header.get("at", 0))
            file.write(data)
        if header["kind"] == "file":
            if placing.digest_of(draft) != header["digest"]:
                raise OSError("it was damaged on its way")
            draft.chmod(header["mode"] & 0o755 | 0o600)
            is_new = not target.exists() or (path in self.known and self.known[path].is_new)
            placed = self.put(path, draft, target, header["digest"], header["base"])
            # After a conflict, this end's file counts as changed, and is sent in its turn.
            stamp = stamp_of(placed.stat()) if placed == target else IN_CONFLICT
            if os.path.realpath(self.folder / path) == os.path.realpath(target):
                self.known[path] = Version(*stamp, header["digest"], is_new)
            self._drafts.discard(draft)

    def _delete(self, path: str, base: str) -> None:
        known = self.known.pop(path, None)
        if known and self.may_delete(path, known):
            with contextlib.suppress(OSError):
                if known[:2] == FOLDER:
                    self.target_of(path).rmdir()
                elif self.has_version(path, self.target_of(path), base):
                    self.target_of(path).unlink()

    def has_version(self, path: str, file: Path, digest: str | None) -> bool:
        known = self.known.get(path)
        if known and known[:3] == (*stamp_of(file.stat()), digest):
            return True
        return bool(digest) and placing.digest_of(file) == digest

    def discard_drafts(self) -> None:
        while self._drafts:
            with contextlib.suppress(OSError):
                self._drafts.pop().unlink()

    def target_of(self, path: str) -> Path:
        raise NotImplementedError

    def place_for(self, path: str) -> Path:
        """Where a file's content goes."""
        return self.target_of(path)

    def put(self, path: str, draft: Path, target: Path, digest: str, base: str | None) -> Path:
        raise NotImplementedError

    def may_delete(self, path: str, known: Version) -> bool:
        return True

    def report_failure(self, path: str, error: OSError) -> None:
        self.notes.append(f"{path} cannot be copied: {error.strerror or error}.")


def conflict_note(path: str, kept_as: str) -> str:
    return (
        f"{path} differs between the notebook's folder and this kernel, so both copies are kept. "
        f"The kernel's copy is now {kept_as}."
    )
