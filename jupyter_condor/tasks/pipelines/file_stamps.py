"""Whether the files that a step reads have changed since its results were made."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence

from ...transfer import placing, selection
from .records import Stamps

# A notebook often writes its small files anew each time it runs, so those count by content.
_MAX_COMPARED_BYTES = 1 << 20


def of(named: Mapping[str, Sequence[str]], before: Stamps) -> Stamps:
    """`named` has the files and folders that each path or pattern stands for."""
    stamps: Stamps = {}
    for name, paths in named.items():
        stamps[name], known = {}, before.get(name, {})
        for path in selection.expand(paths):
            with contextlib.suppress(OSError):  # The submit says that it cannot be read.
                found, digest = os.stat(path), ""
                if (old := known.get(path)) and old[:2] == (found.st_size, found.st_mtime_ns):
                    digest = old[2]
                elif found.st_size <= _MAX_COMPARED_BYTES:
                    digest = placing.digest_of(path)[:24]
                stamps[name][path] = (found.st_size, found.st_mtime_ns, digest)
    return stamps


def changed(before: Stamps, now: Stamps, written: Collection[str]) -> set[str]:
    """The files that the pipeline has `written` itself do not count."""

    def content(files: Mapping[str, tuple[int, int, str]]) -> dict[str, object]:
        return {path: each[2] or each[:2] for path, each in files.items() if path not in written}

    return {name for name in before.keys() & now if content(before[name]) != content(now[name])}
