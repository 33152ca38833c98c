"""The files that a command on the access point needs, and the folders that its jobs will write."""

from __future__ import annotations

import glob
import io
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ..errors import InvalidSubmit, TooLarge
from .copying import DRAFT, FILE, LINK, LOG, Entry

MAX_FILES = 200_000
# A path in one of these means the access point's own file, as it does for HTCondor's tools.
SYSTEM_FOLDERS = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/sbin", "/usr")


class Upload:
    """Each file gets its own path under `mirror`. Links are kept, so that `..` means the same.

    The access point has the `shared` folders at the same paths. `patterns` cover all that was
    asked for, so that it can delete the copy of a file that has been deleted here.
    """

    def __init__(self, mirror: str, shared: Sequence[str]) -> None:
        self.mirror = mirror
        self.entries: dict[str, Entry] = {}
        self.patterns: dict[str, None] = {}
        self.destinations: set[str] = set()
        self._shared = tuple(f"{each.rstrip('/')}/" for each in shared)
        self._contents: dict[str, bytes] = {}
        self._real: dict[str, str] = {"/": "/"}
        self._walked: set[str] = set()

    def is_shared(self, path: str) -> bool:
        return f"{path}/".startswith(self._shared)

    def add(self, path: str) -> None:
        """A file, or a folder with all that is in it. It need not exist."""
        self.patterns[glob.escape(path)] = None
        self._add(path)

    def add_matches(self, pattern: str, with_content: bool = True) -> None:
        """Without `with_content`, a folder that matches is only made."""
        matches = glob.glob(pattern)
        folders = set() if with_content else set(filter(os.path.isdir, matches))
        if not folders:  # Otherwise it would cover the files in them.
            self.patterns[pattern] = None
        for path in matches:
            self.add_folder(path) if path in folders else self._add(path)

    def add_log(self, path: str) -> None:
        """HTCondor adds to it, so it is sent if the access point has none of that name."""
        if os.path.isfile(path) and (real := self._resolve(path)) not in self.entries:
            self._put(Entry.of_file(real, os.stat(real))._replace(kind=LOG))

    def add_folder(self, folder: str) -> None:
        """It is made, without its content."""
        self._put(Entry(self._resolve(folder)))

    def add_destination(self, folder: str) -> None:
        """What a job writes in it, at any depth, will come down."""
        if os.path.isdir(folder) and (real := self._resolve(folder)) not in self.destinations:
            self._put(Entry(real))
            parents = map(str, Path(real).parents)
            outer = next((each for each in parents if each in self.destinations), None)
            # A folder with an entry of its own must still exist when its files come.
            if not outer or re.search(r"/\.(?!condor-output/)", f"{real[len(outer) :]}/"):
                self.destinations.add(real)

    def replace_content(self, path: str, content: bytes) -> None:
        entry = self.entries[real := self._resolve(path)]
        self.entries[real], self._contents[real] = entry._replace(size=len(content)), content

    def open(self, entry: Entry) -> IO[bytes]:
        content = self._contents.get(entry.path)
        return open(entry.path, "rb") if content is None else io.BytesIO(content)

    def _add(self, path: str) -> None:
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            return  # HTCondor says what is missing.
        real = self._resolve(path)
        if stat.S_ISREG(found.st_mode) and real not in self.entries:
            if not os.access(real, os.R_OK):
                raise InvalidSubmit(
                    f"The file {path} cannot be sent, because you cannot read it.",
                    "Nothing was queued. Correct its permissions, or leave it out.",
                )
            self._put(Entry.of_file(real, found))
        elif stat.S_ISDIR(found.st_mode) and real not in self._walked:
            self._walked.add(real)
            self._put(Entry(real))
            for name in sorted(each for each in os.listdir(real) if not each.startswith(DRAFT)):
                self._add_inside(os.path.join(real, name))

    def _add_inside(self, path: str) -> None:
        if os.path.islink(path) and self.is_shared(target := os.path.realpath(path)):
            self._put(Entry(path, LINK, target=target))
        else:
            self._add(path)

    def _resolve(self, path: str) -> str:
        """Its real path. Each link on the way is added."""
        if (path := path.rstrip("/") or "/") not in self._real:
            parent, name = os.path.split(path)
            whole = os.path.join(folder := self._resolve(parent), name)
            if name in (".", ".."):
                self._put(Entry(folder))
                whole = os.path.normpath(whole)
            elif os.path.islink(whole):
                link, whole = whole, os.path.realpath(whole)
                self._put(Entry(link, LINK, target=self.mirror + whole))
            self._real[path] = whole
        return self._real[path]

    def _put(self, entry: Entry) -> None:
        self.entries[entry.path] = entry
        if len(self.entries) > MAX_FILES:
            raise TooLarge(
                f"The submit would send more than {MAX_FILES:,} files to the access point.",
                "Nothing was queued. Put the files into an archive, or submit in parts.",
            )

    def leave_out_large_files(self, size: int) -> None:
        self.entries = {p: e for p, e in self.entries.items() if e.kind != FILE or e.size <= size}
        self.patterns.clear()
