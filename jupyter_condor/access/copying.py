"""Copying one file to or from an access point, without the start that the receiver has already.

So a transfer that was cut off resumes, and of a log only the new lines travel. Both ends use this
file, so it must run on Python 3.9 with only the standard library.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from .channel import Channel

DRAFT = ".jupyter-condor-part-"
FILE, FOLDER, LINK = "file", "folder", "link"
LOG = "log"  # A file that is sent only if the access point has none of that name.
CONFIRM_BYTES = 1 << 20  # After a larger upload, the agent waits for the word to go on.
_BLOCK_BYTES = 1 << 18


class Entry(NamedTuple):
    """`path` is as on the laptop, `modified` is in nanoseconds, and `target` is a link's."""

    path: str
    kind: str = FOLDER
    size: int = 0
    modified: int = 0
    mode: int = 0
    target: str = ""

    @classmethod
    def of_file(cls, path: str, found: os.stat_result) -> Entry:
        return cls(path, FILE, found.st_size, found.st_mtime_ns, found.st_mode & 0o777)

    @property
    def stamp(self) -> list[int]:
        return [self.size, self.modified, self.mode]


def stamp_of(path: str) -> list[int] | None:
    """What changes when a file does. None if there is no file."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return Entry.of_file(path, found).stamp if stat.S_ISREG(found.st_mode) else None


def draft_of(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, DRAFT + hashlib.sha256(os.fsencode(name)).hexdigest()[:16])


def start_of(path: str, size: int) -> list[Any]:
    """The length and digest of what may be the start of the file of `size` bytes that will come."""
    for candidate in (draft_of(path), path):
        stamp = stamp_of(candidate)
        if stamp and stamp[0] <= size:
            with contextlib.suppress(OSError), open(candidate, "rb") as file:
                return [stamp[0], _digest(file, stamp[0])]
    return [0, ""]


def send(
    channel: Channel,
    opened: Callable[[], IO[bytes]],
    size: int,
    start: list[Any],
    advance: Callable[[int], None],
) -> None:
    """`start` is from the receiver's `start_of`. A file that cannot be read arrives cut short."""
    with contextlib.ExitStack() as stack:
        file, at = None, 0
        with contextlib.suppress(OSError):
            file = stack.enter_context(opened())
            at = file.seek(start[0] if _digest(file, start[0]) == start[1] else 0)
        channel.send(at=at)
        advance(at)
        with contextlib.suppress(OSError):
            while file and (block := file.read(min(size - at, _BLOCK_BYTES))):
                channel.send_block(block)
                advance(len(block))
                at += len(block)
        channel.send_block(b"")


class Arrival:
    """A file that `send` is sending. `at` is how many of its bytes the receiver had already."""

    def __init__(self, channel: Channel, entry: Entry, path: str) -> None:
        self._entry, self._path = entry, path
        self.at: int = channel.receive()["at"]
        self.blocks: Iterator[bytearray] = iter(channel.receive_block, bytearray())
        stamp = stamp_of(draft_of(path))
        self.extends_file = bool(self.at) and not (stamp and stamp[0] == self.at)

    def write(self, in_place: bool = False) -> str | None:
        """Returns the file that has it all, or None. `in_place` lets it add to the old file."""
        entry, written = self._entry, draft_of(self._path)
        if self.extends_file and (in_place or self.at == entry.size):
            written = self._path
        elif self.extends_file:
            shutil.copyfile(self._path, written)
        with open(os.open(written, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
            file.truncate(file.seek(self.at))
            file.writelines(self.blocks)
            if file.tell() != entry.size:
                return None
        os.chmod(written, entry.mode & 0o777 | 0o600)
        os.utime(written, ns=(entry.modified, entry.modified))
        return written

    def discard(self) -> None:
        """Give back the space, after a write has failed."""
        with contextlib.suppress(OSError):
            os.unlink(draft_of(self._path))


def free_name(path: str, origin: str) -> str:
    """The name for a second version of a file, such as out.from-ap1.csv."""
    stem, suffix = os.path.splitext(path)
    names = (f"{stem}.from-{origin}{f'-{n}' * (n > 1)}{suffix}" for n in range(1, 1 << 30))
    return next(name for name in names if not os.path.lexists(name))


def _digest(file: IO[bytes], count: int) -> str:
    digest = hashlib.sha256()
    while block := file.read(min(count, _BLOCK_BYTES)):
        digest.update(block)
        count -= len(block)
    return digest.hexdigest()
