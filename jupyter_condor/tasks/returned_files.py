"""The files that a run's inputs have written: delivering them, and telling of clashes."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..formatting.tables import printable
from ..transfer import delivery
from ..transfer.delivery import Receipt, ReturnedFile
from ..units import count_of
from .parts import Fault

_TRY_AGAIN_AFTER = 2


class ReturnedFiles:
    """Only `deliver` writes anything."""

    def __init__(self, to: delivery.Destination) -> None:
        self._to = to
        self._waiting: dict[Path, Sequence[ReturnedFile]] = {}  # By part.
        self._receipts: list[Receipt] = []
        self._writers: dict[str, int] = {}
        self._overwritten: dict[str, tuple[int, int]] = {}
        self._problem, self._failed_at = "", 0.0
        self._lock = threading.Lock()

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def paths(self) -> set[str]:
        """The absolute paths of all that the inputs are known to have written."""
        names = [
            *self._writers,
            *(e.path for files in self._waiting.copy().values() for e in files),
        ]
        real = os.path.realpath(self._to.folder)
        names += [os.path.relpath(path, real) for each in self._receipts for path in each.placed]
        return {os.path.join(self._to.folder, name) for name in names}

    def add(self, part: Path, files: Sequence[ReturnedFile]) -> None:
        if receipt := delivery.receipt_of(part):
            self._receipts.append(receipt)
        else:
            self._waiting[part] = files

    def add_written_in_place(self, index: int, names: Sequence[str]) -> None:
        for name in names:
            if (first := self._writers.setdefault(name, index)) != index:
                self._overwritten.setdefault(name, (min(first, index), max(first, index)))

    def deliver(self) -> None:
        if not self._waiting or time.monotonic() < self._failed_at + _TRY_AGAIN_AFTER:
            return
        with self._lock:
            self._problem = ""
            for part, files in self._waiting.copy().items():
                try:
                    self._receipts.append(delivery.deliver(part, files, self._to))
                    del self._waiting[part]
                except OSError as error:
                    self._problem = delivery.cannot_deliver(error, self._to)
            self._failed_at = time.monotonic() if self._problem else 0

    def warnings(self) -> list[str]:
        warnings = delivery.summary(self._receipts) + [self._problem] * bool(self._problem)
        for name, (one, other) in list(self._overwritten.items())[:1]:
            count = len(self._overwritten) - 1
            warnings.append(
                f"Inputs {one} and {other} both wrote {printable(name)}, so one has overwritten "
                f"the other.{f' The same happened to {count:,} more.' if count else ''} Give each "
                "input's file a name of its own."
            )
        return warnings

    def note_on_waiting(self, by_whom: str) -> list[str]:
        count = len({each.path for files in self._waiting.copy().values() for each in files})
        note = (
            f"{count_of(count, 'returned file')} will be put into {self._to.folder} by {by_whom}."
        )
        return [note] if count and not self._problem else []


def with_hint(fault: Fault, folder: str) -> Fault:
    """If the job has missed a file that exists here, say how to send it."""
    name = next((n for n in fault.missing if n and os.path.exists(os.path.join(folder, n))), None)
    if not name:
        return fault
    hint = f"That file exists here, but the job was not sent it. Add it: files=[{name!r}]"
    if os.path.isabs(name):
        relative = os.path.relpath(name, folder)
        hint = (
            "That file exists here, but the node does not have that path. Open it as "
            f"{relative!r}, and add it: files=[{relative!r}]"
        )
    return replace(fault, summary=f"{fault.summary.rstrip('.')}. {hint}")
