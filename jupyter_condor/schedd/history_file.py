"""Reading one cluster from the history files of a schedd on this machine, as condor_history does.

A schedd parses every attribute of every record to answer a query. Here only the wanted attributes
of one cluster's records are looked at, which is several times faster.
"""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..model import Ad
from . import ad_text
from .connection import Schedd

_BLOCK_BYTES = 4 << 20
_BANNER = b"\n*** "  # It begins the line that ends a record. No value can hold a line break.
_ROTATED = re.compile(r".*\.\d{8}T\d{6}")
_USUAL_MEMORY_USAGE = "((ResidentSetSize+1023)/1024)"


def paths(schedd: Schedd) -> list[str]:
    """The files, newest first. There are none if they cannot all be read here."""
    if not (schedd.runs_here and os.path.isabs(newest := schedd.param("HISTORY"))):
        return []
    older = filter(_ROTATED.fullmatch, glob.glob(f"{glob.escape(newest)}.*"))
    found = [newest, *sorted(older, reverse=True)]
    return found if all(os.access(each, os.R_OK) for each in found) else []


def records(
    files: Iterable[str], cluster: int, is_enough: Callable[[bytes, int], bool]
) -> Iterator[bytes]:
    """The cluster's records, newest first. Raises OSError.

    After each block, `is_enough` gets its oldest record and the number of other clusters' so far.
    """
    ours, others = re.compile(rb"[^\n]*\bClusterId ?= ?%d\b" % cluster), 0
    for pieces in (pieces for path in files for pieces in _blocks(path)):
        # Each piece begins with the rest of the banner of the record before it.
        for at in range(len(pieces) - 1, 0, -1):
            if ours.match(pieces[at]):
                yield pieces[at - 1]
            else:
                others += 1
        if is_enough(pieces[0], others):
            return


def _blocks(path: str) -> Iterator[list[bytes]]:
    """From the file's end to its start, split at the banners. Neighbours share one piece."""
    with open(path, "rb") as file:
        end, rest = file.seek(0, os.SEEK_END), b""
        while end:
            start = file.seek(max(end - _BLOCK_BYTES, 0))
            pieces = (file.read(end - start) + rest).split(_BANNER)
            if start:  # The first piece began in the block before this one.
                rest = _BANNER.join(pieces[:2])
                del pieces[0]
            else:
                pieces[0] = b"\n" + pieces[0]
            if pieces[1:]:
                yield pieces
            end = start


def reader(names: Iterable[str]) -> Callable[[bytes], Ad]:
    """A function that gives these attributes of a record. An expression is its text."""
    starts = [(name, start := f"\n{name} = ".encode(), len(start)) for name in dict.fromkeys(names)]

    def read(record: bytes) -> Ad:
        ad, record = {}, record + b"\n"
        for name, start, length in starts:
            if (at := record.rfind(start)) >= 0:
                ad[name] = _value(record[at + length : record.index(b"\n", at + length)])
        usage = ad.get("MemoryUsage")
        if type(usage) is str and usage.replace(" ", "") == _USUAL_MEMORY_USAGE:
            size = ad.get("ResidentSetSize")
            ad["MemoryUsage"] = (size + 1023) // 1024 if type(size) is int else None
        return ad

    return read


@functools.lru_cache(4096)  # Most values are the same for a whole batch.
def _value(text: bytes) -> Any:
    return int(text) if text.isdigit() else ad_text.value_of(text.decode(errors="replace"))
