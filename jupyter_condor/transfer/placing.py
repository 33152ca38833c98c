"""Putting a file from the other side into a folder: whole, inside it, and over no other work.

It is sent with jobs, so it must run on Python 3.9 with only the standard library.
"""

from __future__ import annotations

import fnmatch
import hashlib
import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path

BLOCK_SIZE = 1 << 20
_OF_ZARR = (".zarray", ".zattrs", ".zgroup", ".zmetadata")  # A Zarr store is broken without them.


class OutsideFolder(OSError):
    """A path from the other side would lead out of the folder, or to a hidden file."""


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in _OF_ZARR) or name == "__pycache__"


def digest_of(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(BLOCK_SIZE):
            digest.update(block)
    return digest.hexdigest()


def inside(folder: Path, path: str) -> Path:
    """The place of `path` in the folder. Raises OutsideFolder, also if a link leads out of it."""
    parts = path.split("/")
    if "\0" in path or any(part in ("", ".", "..") for part in parts):
        raise OutsideFolder("it is not a path inside the folder")
    real, root = Path(os.path.realpath(folder / path)), os.path.realpath(folder)
    if not real.is_relative_to(root):
        raise OutsideFolder("a link leads from there out of the folder")
    if any(map(is_hidden, (*parts, *real.relative_to(root).parts))):
        raise OutsideFolder("it is a hidden file")
    return real


def with_label(path: Path, label: str) -> Path:
    """Such as plot.input-3.png. It keeps the suffixes by which programs know the file."""
    stem, dot, suffixes = path.name[1:].partition(".")
    if len(suffixes.split(".")) > 2 or not suffixes[:1].isalpha():  # As in fit_0.25.png.
        stem, dot, suffixes = path.stem[1:], "", path.suffix
    return path.with_name(f"{path.name[0]}{stem}.{label}{dot}{suffixes}")


def place(
    draft: Path, target: Path, digest: str, label: str, may_replace: Callable[[Path], bool]
) -> Path:
    """Move `draft` to `target`. If that holds other work, it gets `label` in its name instead."""
    numbered = (f"{label}-{n}" for n in itertools.count(2))
    others = (with_label(target, each) for each in itertools.chain([label], numbered))
    for path in itertools.chain([target], others):
        if not os.path.lexists(path):
            break
        if path.is_file() and not path.is_symlink():
            is_same = path.stat().st_size == draft.stat().st_size and digest_of(path) == digest
            if is_same or may_replace(path):
                break
    path.parent.mkdir(parents=True, exist_ok=True)
    os.utime(draft, (time.time(),) * 2)  # A file server's own clock may be wrong.
    os.replace(draft, path)
    return path


def is_left_out(path: str, patterns: list[str]) -> bool:
    """As in .gitignore, a pattern with no slash fits at any level, and a folder takes all in it."""
    parts = path.split("/")
    starts = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    return any(fnmatch.filter(starts if "/" in each else parts, each) for each in patterns)
