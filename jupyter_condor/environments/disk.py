"""The `request_disk` of a job of ours. Sites enforce it, and HTCondor's default leaves no room."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import re
from pathlib import Path

_ROOM_FOR_OUTPUT = 512 << 20
_UNPACKED_FACTOR = 5  # An environment of compiled packages shrinks to about a quarter.


def request_for(input_files: str, iwd: Path, environment: int = 0) -> str:
    """`input_files` is in submit language. The environment needs so many bytes besides those."""
    return f"{math.ceil((size_of(input_files, iwd) + environment + _ROOM_FOR_OUTPUT) / 2**20)}MB"


def unpacked_size(packed: str) -> int:
    """A guess, for an archive that the user has made."""
    return _UNPACKED_FACTOR * _size(packed)


def size_of(input_files: str, iwd: Path) -> int:
    names = (name.strip() for name in input_files.split(",") if "://" not in name)
    return sum(_largest(iwd, name) for name in names if name)


def _largest(iwd: Path, name: str) -> int:
    """A macro stands for a file that differs from job to job."""
    pattern = re.sub(r"\$\(\w+\)", "*", glob.escape(os.path.normpath(iwd / name)))
    return max(map(_size, glob.iglob(pattern, include_hidden=True)), default=0)


def _size(path: str) -> int:
    total = 0
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in (path, *inside):
        with contextlib.suppress(OSError):  # The submit reports a file that is missing.
            total += os.stat(file).st_size
    return total
