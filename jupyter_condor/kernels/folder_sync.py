"""The notebook's folder, for a kernel whose node does not share it. The slot is not trusted."""

from __future__ import annotations

import collections
import contextlib
import errno
import itertools
import json
import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import CondorError
from ..formatting.tables import printable
from ..logs import tolerate
from ..records import RecordFormat
from ..transfer import placing, selection, sync
from ..units import count_of, format_size
from .tunnel import Tunnel

MAX_ENTRIES, MAX_IN_A_FOLDER = 10_000, 2000  # The folder is searched before every cell.
_MAX_NAMED = 3
_ONLY_IN_SLOT = (
    "was deleted only in the slot, and will be copied there again. A kernel on another node can "
    "only delete the files that it has made."
)
_CHOOSE = "To choose, give the kernel's profile --files or --folder-limit."


@dataclass
class SyncedFiles:
    """What a restarted server needs, to tell an edit from a conflict."""

    known: dict[str, sync.Version]


_FORMAT = RecordFormat(SyncedFiles)


class FolderSync(sync.Side):
    """`patterns` are the profile's `files`, and up to `limit` bytes go without being named."""

    def __init__(self, folder: Path, patterns: list[str], limit: int, state: Path) -> None:
        super().__init__(folder)
        self._patterns, self._limit = selection.Patterns(patterns, folder), limit
        self._state, self._saved = state, {}
        with tolerate("read which files a kernel has"):
            self._saved = (_FORMAT.read(state) or SyncedFiles({})).known
        self.known = dict(self._saved)
        self.inherited: list[str] = []  # The kernel made these in an earlier slot.
        self.all_returned = threading.Event()
        self._sending: Iterator[sync.Message] | None = None
        self._unwritten: set[str] = set()  # The disk was full when these came.
        self._is_due = True
        self._has_warned, self._has_told_of_deleting = bool(self.known), False

    @property
    def is_sending(self) -> bool:
        return self._is_due or self._sending is not None

    @property
    def made_by_kernel(self) -> list[str]:
        made = [name for name, known in self.known.copy().items() if known.is_new]
        return list(dict.fromkeys(self.inherited + made))

    def look_again(self) -> None:
        self._is_due = True

    def ask_again(self, tunnel: Tunnel) -> None:
        """The slot sends these files with its next ones."""
        for path in sorted(self._unwritten):
            base = known.digest if (known := self.known.get(path)) else None
            tunnel.send("files", sync.message("again", path=path, base=base))

    def send_some(self, tunnel: Tunnel) -> None:
        while self.is_sending and not tunnel.full:
            if self._sending is None:
                self.ask_again(tunnel)
                self._sending, self._is_due = self.changes(self._chosen()), False
            if message := next(self._sending, None):
                tunnel.send("files", message)
            else:
                self._sending = None
        if tunnel.all_confirmed and self.known != self._saved:
            self._saved = dict(self.known)
            with tolerate("store which files a kernel has", OSError):
                _FORMAT.write(self._state, SyncedFiles(self._saved))

    def handle(self, frames: list[bytes]) -> None:
        if (header := json.loads(bytes(frames[0])))["kind"] == "done":
            self.all_returned.set()
        else:
            if header["kind"] == "gone":
                self._unwritten.discard(header["path"])
            self.receive(header, frames[1])

    def hint_for(self, names: list[str]) -> str:
        """For a FileNotFoundError that may mean one of these paths."""
        for name in names:
            if os.path.normpath(name) not in self.known and os.path.isfile(self.folder / name):
                return (
                    f"{printable(name)} exists on Jupyter's machine, but this kernel was not sent "
                    "it. Add it to the files of the kernel's profile, with --files or files=."
                )
        return ""

    def _chosen(self) -> dict[str, sync.Stamp]:
        """The named files, those that the kernel has already, and the smallest of the others."""
        entries = selection.entries(self.folder, self._patterns.leaves_out, MAX_IN_A_FOLDER)
        listed = list(itertools.islice(entries, MAX_ENTRIES))
        named: list[str] = []
        try:
            named = [os.path.relpath(each, self.folder) for each in self._patterns.files()]
        except CondorError as error:
            self.notes.append(error.message)
        named += self.inherited
        # A slot must not get a file by claiming to have written it.
        there = {name for name, known in self.known.items() if known[:2] != sync.IN_CONFLICT}
        found = {}
        for name in dict.fromkeys([*(name for name, _ in listed), *named, *there]):
            with contextlib.suppress(OSError):
                status = os.stat(f"{self.folder}/{name}")
                found[name] = sync.FOLDER if stat.S_ISDIR(status.st_mode) else sync.stamp_of(status)
        is_free = {*named, *(name for name in there if self.known[name].is_new)}
        room = self._limit - sum(
            max(found[name][0], 0) for name in (there & found.keys()) - is_free
        )
        left_out = []
        for name in sorted(found.keys() - is_free - there, key=lambda n: (found[n], n)):
            if found[name] == sync.FOLDER or (name.endswith(".py") and self._limit):
                continue
            if (room := room - found[name][0]) < 0 or not self._limit:
                left_out.append(name)
                del found[name]
        if self._limit and not self._has_warned:
            self._warn_of(left_out[::-1], [name for name, _ in listed])
        return found

    def _warn_of(self, left_out: list[str], listed: list[str]) -> None:
        counts = collections.Counter(filter(None, map(os.path.dirname, listed)))
        if left_out:
            more = f" and {count_of(len(left_out) - _MAX_NAMED, 'more file')}"
            names = ", ".join(left_out[:_MAX_NAMED]) + more * (len(left_out) > _MAX_NAMED)
            self.notes.append(
                f"This kernel gets up to {format_size(self._limit >> 20)} of the notebook's "
                f"folder, so it lacks {names}. {_CHOOSE}"
            )
        elif len(listed) == MAX_ENTRIES or max(counts.values(), default=0) > MAX_IN_A_FOLDER * 0.9:
            self.notes.append(
                f"This kernel gets up to {MAX_ENTRIES:,} files of the notebook's folder, and "
                f"{MAX_IN_A_FOLDER:,} of each subfolder, so it may lack some. {_CHOOSE}"
            )
        else:
            return
        self._has_warned = True

    def target_of(self, path: str) -> Path:
        return placing.inside(self.folder, path)

    def place_for(self, path: str) -> Path:
        """A file whose place is behind a link to another folder is kept at the top instead."""
        try:
            return self.target_of(path)
        except placing.OutsideFolder:
            if any(part in ("", ".", "..") or placing.is_hidden(part) for part in path.split("/")):
                raise
            return self.target_of(placing.with_label(Path(path.replace("/", "_")), sync.LABEL).name)

    def put(self, path: str, draft: Path, target: Path, digest: str, base: str | None) -> Path:
        placed = placing.place(
            draft, target, digest, sync.LABEL, lambda file: self.has_version(path, file, base)
        )
        self._unwritten.discard(path)
        if os.path.realpath(self.folder / path) != str(target):
            self.notes.append(
                f"A link leads from {path} out of the notebook's folder, and a kernel may not "
                f"write there. Its file is kept as {placed.name}."
            )
        elif placed != target:
            self.notes.append(sync.conflict_note(path, placed.name))
        return placed

    def may_delete(self, path: str, known: sync.Version) -> bool:
        """A kernel can only delete what it has made."""
        if not known.is_new and not self._has_told_of_deleting:
            self._has_told_of_deleting = True
            self.notes.append(f"{path} {_ONLY_IN_SLOT}")
        return known.is_new

    def report_failure(self, path: str, error: OSError) -> None:
        step = "When that is corrected, write the file again."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            self._unwritten.add(path)
            step = "Free some space. The file is then copied after the next cell."
        self.notes.append(
            f"{path[:200]} cannot be written to the notebook's folder: {error.strerror or error}. "
            f"It is only in the slot, and is lost with it. {step}"
        )
