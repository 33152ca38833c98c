"""Finding the files that were written in a folder. It must be quick: every input asks."""

from __future__ import annotations

import contextlib
import os
import stat
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from .loading import placing

Stamp = tuple[int, int, int]
_EVENT = struct.Struct("iIII")
_MODIFIED, _CLOSED, _MOVED_HERE, _CREATED, _OVERFLOW = 2, 8, 0x80, 0x100, 0x4000


class Changes:
    """With `watch`, inotify names the files. A node can refuse it, and then all are looked at."""

    def __init__(
        self, folder: str, is_ignored: Callable[[Path], bool], watch: bool = False
    ) -> None:
        self._folder, self._is_ignored = folder, is_ignored
        self._watched: dict[int, str] = {}
        self._handle = -1
        if watch:
            with contextlib.suppress(ImportError, OSError):
                import ctypes

                self._libc = ctypes.CDLL(None)
                self._handle = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.known = dict(self._scan(""))

    def take(self) -> list[str]:
        """The regular files that are new or changed since the last call."""
        found = dict(self._announced() if self._handle >= 0 else self._scan(""))
        changed = {name: stamp for name, stamp in found.items() if self.known.get(name) != stamp}
        self.known.update(changed)
        return sorted(changed)

    def _announced(self) -> Iterator[tuple[str, Stamp]]:
        names = set()
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self._handle, 1 << 16):
                while data:
                    folder, kind, _, size = _EVENT.unpack_from(data)
                    name = os.fsdecode(data[_EVENT.size : _EVENT.size + size].rstrip(b"\0"))
                    names.add(
                        name := "" if kind & _OVERFLOW else self._watched.get(folder, "") + name
                    )
                    if kind & _MODIFIED:  # Two quick writes can leave the same size and time.
                        self.known.pop(name, None)
                    data = data[_EVENT.size + size :]
        for name in names:
            yield from self._found(name) if name else self._scan("")

    def _scan(self, inside: str) -> Iterator[tuple[str, Stamp]]:
        if self._handle >= 0:
            path, kinds = os.fsencode(f"{self._folder}/{inside}"), _MODIFIED | _CLOSED
            watch = self._libc.inotify_add_watch(self._handle, path, kinds | _MOVED_HERE | _CREATED)
            self._watched[watch], self._handle = inside, self._handle if watch >= 0 else -1
        with contextlib.suppress(OSError):
            for name in os.listdir(f"{self._folder}/{inside}"):
                yield from self._found(inside + name)

    def _found(self, name: str) -> Iterator[tuple[str, Stamp]]:
        path = f"{self._folder}/{name}"
        if placing.is_hidden(os.path.basename(name)) or self._is_ignored(Path(path)):
            return
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                yield from self._scan(f"{name}/")
            elif stat.S_ISREG(status.st_mode):
                yield name, (status.st_size, status.st_mtime_ns, status.st_ino)
