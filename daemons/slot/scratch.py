"""Finding the files that the user has written, and that will be deleted with the job."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

_MAX_ENTRIES = 2000  # The search runs after every cell.
_MAX_NAMED = 3
_IGNORED_PREFIXES = (".", "__pycache__", "_condor_", "jupyter-condor-", "docker_stderror")
# Where in scratch HTCondor and Apptainer keep a job's own /tmp and /var/tmp.
_TEMPORARY = {
    "/tmp": ("tmp", "scratch/tmp"),
    "/var/tmp": ("var_tmp", "var/tmp", "scratch/var/tmp"),
}
_CREDENTIALS = ("KRB5CCNAME", "X509_USER_PROXY")  # HTCondor refreshes these files.


class Scratch:
    """`kept` are the names in the job's scratch folder that are sent back."""

    def __init__(self, folder: Path, kept: Sequence[str]) -> None:
        private = {
            folder / name: Path(seen)
            for seen, names in _TEMPORARY.items()
            for name in names
            if _same(folder / name, Path(seen))
        }
        self._roots = [folder, *private.values()]
        credentials = (os.environ.get(name, "").removeprefix("FILE:") for name in _CREDENTIALS)
        self._ignored = {folder / name for name in (*kept, *credentials)}
        self._ignored |= {*private, *_mount_points()}
        self._before = dict(self._files())
        self._named: set[Path] = set()
        self._accepted: set[Path] = set()

    def hide_temporary_files(self) -> dict[str, str]:
        """Variables that keep programs' temporary files from looking like the user's results."""
        variables = {}
        for name in ("TMPDIR", "TEMP", "TMP"):
            folder = Path(os.environ.get(name) or "/tmp")
            if any(_same(folder, root) for root in self._roots):
                (folder / ".tmp").mkdir(0o700, exist_ok=True)
                variables[name] = str(folder / ".tmp")
        return variables

    def is_ignored(self, path: Path) -> bool:
        """Whether it is HTCondor's or ours, or is mounted from the machine."""
        return path.name.startswith(_IGNORED_PREFIXES) or path in self._ignored

    def written(self) -> set[Path]:
        """The files that are new or changed since this object was made."""
        return {path for path, time in self._files() if self._before.get(path) != time}

    def accept(self, path: Path) -> None:
        """Do not warn of this file, which the user did not write."""
        self._accepted.add(path)

    def at_risk(self) -> set[Path]:
        return self.written() - self._accepted

    def warning(self) -> str:
        """A sentence that names the files which were written since the last call, if any were."""
        new = sorted(self.at_risk() - self._named)
        self._named.update(new)
        if not new:
            return ""
        names = ", ".join(map(str, new[:_MAX_NAMED]))
        more = f" and {len(new) - _MAX_NAMED:,} more files" if new[_MAX_NAMED:] else ""
        return f"{names}{more} will be deleted when this kernel's job ends."

    def _files(self) -> Iterator[tuple[Path, int]]:
        for root in self._roots:
            for entry in itertools.islice(self._entries(root), _MAX_ENTRIES):
                with contextlib.suppress(OSError):
                    if entry.is_file(follow_symlinks=False):
                        yield Path(entry.path), entry.stat().st_mtime_ns

    def _entries(self, root: Path) -> Iterator[os.DirEntry[str]]:
        """Breadth first, so that one large folder does not hide the files beside it."""
        folders = [root]
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    path = Path(entry.path)
                    if not self.is_ignored(path):
                        yield entry
                        folders += [path] if entry.is_dir(follow_symlinks=False) else []


def _same(one: Path, other: Path) -> bool:
    with contextlib.suppress(OSError):
        return one.samefile(other)
    return False


def _mount_points() -> set[Path]:
    """Files that are mounted from the machine are not deleted with the job."""
    with contextlib.suppress(OSError):
        lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
        raw = (line.split()[4].decode("unicode_escape").encode("latin-1") for line in lines)
        return {Path(os.fsdecode(name)) for name in raw}
    return set()
