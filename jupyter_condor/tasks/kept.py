"""The outcomes that a run has taken over from the run that it replaced. No part is moved."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import BadConfig
from ..records import RecordFormat
from .parts import Fault
from .store import Attempt, Record, Store

UNUSED = -1
_FILE = "kept.json"
_SET_ASIDE = "files-set-aside"


@dataclass(frozen=True)
class Kept:
    """`parts` has, by a part's path in the run's folder, the index of each of its outcomes.

    `faults` are those of inputs that failed without a part.
    """

    parts: dict[str, list[int]] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        folder: Path,
        places: Iterable[tuple[int, Path, int]],
        faults: Mapping[int, Fault],
        moves: Mapping[int, int],
    ) -> Kept:
        """`moves` has the new index of each old one that is to be kept."""
        found: dict[Path, list[int]] = {}
        last: Path | None = None
        left = {index: fault for index, fault in faults.items() if index in moves}
        for index, part, place in places:
            if index not in moves:
                continue
            if part is not last:  # A path is slow to look up.
                start, stop = map(int, re.split("[.-]", part.name)[1:3])
                last, indices = part, found.setdefault(part, [UNUSED] * (stop - start))
            indices[place] = moves[index]
            left.pop(index, None)
        return cls(
            {os.path.relpath(part, folder): indices for part, indices in found.items()},
            {str(moves[index]): fault for index, fault in left.items()},
        )

    @property
    def indices(self) -> set[int]:
        in_parts = {index for indices in self.parts.values() for index in indices}
        return in_parts - {UNUSED} | set(map(int, self.faults))

    @property
    def folders(self) -> set[str]:
        """What must stay in the run's folder."""
        return (
            {path.partition("/")[0] for path in self.parts} | {_SET_ASIDE} if self.parts else set()
        )


_FORMAT = RecordFormat(Kept, repair="Start the run again with replace=True.")


def add_attempt(store: Store, record: Record, kept: Kept, schedd: str) -> None:
    """The first attempt has no jobs then, and the other inputs are submitted like a retry."""
    _FORMAT.write(store.files / _FILE, kept)
    record.attempts.append(Attempt(record.whole_shares(), schedd, record.id, over=True, kept=True))
    store.write(record)


def read(store: Store, record: Record) -> Kept:
    if not record.attempts or not record.attempts[0].kept:
        return Kept()
    kept = _FORMAT.read(path := store.files / _FILE)
    names = [] if kept is None else list(kept.faults)
    if not kept or not all(map(str.isdecimal, names)) or kept.indices - set(range(record.total)):
        raise BadConfig(f"Cannot read {path}: it is missing or damaged.", _FORMAT.repair)
    return kept
