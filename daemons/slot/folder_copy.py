"""The copy of the notebook's folder, on a node that does not share that folder."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from jupyter_condor.transfer import placing, sync


class FolderCopy(sync.Side):
    """`left_out` are patterns for files that are not returned. `on_write` gets each new path."""

    def __init__(self, folder: Path, left_out: list[str], on_write: Callable[[Path], None]) -> None:
        super().__init__(folder)
        self._left_out, self._on_write = left_out, on_write
        folder.mkdir(parents=True)

    def written(self, before: Callable[[], float]) -> Iterator[sync.Message]:
        """`before` gives a time. Files that were changed later may be only half written."""
        newest = before() * 1e9
        yield from self.changes({name: s for name, s in self._scan("") if s[1] <= newest})

    def _scan(self, inside: str) -> Iterator[tuple[str, sync.Stamp]]:
        with contextlib.suppress(OSError), os.scandir(self.folder / inside) as entries:
            for entry in entries:
                name = inside + entry.name
                if placing.is_hidden(entry.name) or placing.is_left_out(name, self._left_out):
                    continue
                with contextlib.suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        yield name, sync.FOLDER
                        yield from self._scan(f"{name}/")
                    elif entry.is_file(follow_symlinks=False):
                        yield name, sync.stamp_of(entry.stat())

    def target_of(self, path: str) -> Path:
        return Path(os.path.normpath(self.folder / path))

    def put(self, path: str, draft: Path, target: Path, digest: str, base: str | None) -> Path:
        """The notebook's folder wins the name, and the kernel's copy is returned under another."""
        is_changed = target.is_file() and not self.has_version(path, target, base)
        if is_changed and (ours := placing.digest_of(target)) != digest:
            other = placing.with_label(target, sync.LABEL)
            kept = placing.place(target, other, ours, "copy", lambda path: False)
            self.notes.append(sync.conflict_note(path, kept.name))
        os.utime(draft, (time.time(),) * 2)  # No later write can then have the same time.
        os.replace(draft, target)
        # Python would trust its bytecode after an edit of the same size within the same second.
        for cached in target.parent.glob(f"__pycache__/{glob.escape(target.stem)}.*.pyc"):
            cached.unlink()
        self._on_write(target)
        return target
