"""The files of a layer, by their paths in it."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

# The package managers' own settings can hold passwords and tokens.
_NEVER_SENT = {"pip.conf", "uv.toml", ".pypirc", ".netrc", ".git-credentials", ".env", ".git"}
_NEVER_SENT |= {".condarc", "condarc", "condarc.d", ".mambarc", "__pycache__", ".globus"}
_CREDENTIAL = re.compile(r"(x509up_u|bt_u|krb5cc_)\d+([_-]\w+)?")  # A proxy, token or ticket.


class Member(NamedTuple):
    """A file of this machine, `data` in its place, or a `link`."""

    source: str = ""
    status: os.stat_result | None = None
    data: bytes | None = None
    link: str = ""

    @property
    def size(self) -> int:
        if self.data is not None:
            return len(self.data)
        return self.status.st_size if self.status else 0

    @property
    def inode(self) -> tuple[int, int] | None:
        return (self.status.st_dev, self.status.st_ino) if self.status else None


Members = dict[str, Member]


def may_be_sent(path: str) -> bool:
    return not any(map(_is_never_sent, path.split("/")))


def _is_never_sent(name: str) -> bool:
    return name in _NEVER_SENT or bool(_CREDENTIAL.fullmatch(name))


def member_at(path: str | os.PathLike[str]) -> Member | None:
    """None unless it is a file, or a link to one."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Member(os.fspath(path), status) if stat.S_ISREG(status.st_mode) else None


def walk(
    folder: str | os.PathLike[str], skip: Callable[[str], object] = lambda inside: False
) -> Iterator[tuple[str, Member]]:
    """Each file with its path in the folder. A link to a folder is followed, unless it loops."""
    waiting = [(os.fspath(folder), "")]
    while waiting:
        path, inside = waiting.pop()
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if _is_never_sent(entry.name) or skip(name := inside + entry.name):
                    continue
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    if not entry.is_symlink() or not _loops(entry.path):
                        waiting.append((entry.path, f"{name}/"))
                elif member := member_at(entry.path):
                    yield name, member


def _loops(link: str) -> bool:
    target, parts = os.path.join(os.path.realpath(link), ""), link.split("/")
    parents = ("/".join(parts[:end]) or "/" for end in range(1, len(parts)))
    return any(f"{os.path.realpath(each)}/".startswith(target) for each in parents)


def is_installation(folder: Path) -> bool:
    """Whether the folder is a venv, a conda environment or npm's."""
    markers = (folder / name for name in ("pyvenv.cfg", "conda-meta"))
    return folder.name == "node_modules" or any(map(os.path.exists, markers))


def top_level(inside: str, path: str) -> str:
    """The package's folder or the module's file, for a file that is imported as `inside`."""
    return path.rsplit("/", inside.count("/"))[0]
