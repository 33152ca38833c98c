"""Reading one cluster from the history files of a schedd on this machine, as condor_history does.

A schedd parses every attribute of every record to answer a query. Here only the wanted attributes
of one cluster's records are parsed.
"""

from __future__ import annotations

import glob
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..model import Ad
from . import ad_text
from .connection import Schedd

_BLOCK_BYTES = 4 << 20
_MAX_LINES = 20_000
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


class Parser(dict[bytes, tuple[str, Any]]):
    """It remembers what each line means, because most lines are the same for a whole batch."""

    def __init__(self, names: Iterable[str]) -> None:
        # Names are grouped by their first letter, so that most lines are left after one test.
        groups = itertools.groupby(sorted(set(names)), lambda name: name[0])
        listed = "|".join(f"{a}(?:{'|'.join(re.escape(n[1:]) for n in own)})" for a, own in groups)
        self._wanted_lines = re.compile(f"\n(?:{listed}) = [^\n]*".encode()).findall

    def __missing__(self, line: bytes) -> tuple[str, Any]:
        name, _, text = line[1:].decode(errors="replace").partition(" = ")
        digits = text.removesuffix(".0")
        is_whole = digits.isdecimal() and len(digits) < 20
        self[line] = attribute = (
            sys.intern(name),
            int(digits) if is_whole else ad_text.value_of(text),
        )
        return attribute

    def parse(self, record: bytes) -> Ad:
        """The wanted attributes. An expression is its text."""
        if len(self) > _MAX_LINES:
            self.clear()
        ad = dict(map(self.__getitem__, self._wanted_lines(record)))
        usage = ad.get("MemoryUsage")
        if type(usage) is str and usage.replace(" ", "") == _USUAL_MEMORY_USAGE:
            size = ad.get("ResidentSetSize")
            ad["MemoryUsage"] = (size + 1023) // 1024 if type(size) is int else None
        return ad
