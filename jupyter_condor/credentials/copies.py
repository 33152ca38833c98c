"""Our copies of the ticket: one for each submit, which its jobs fetch for as long as they last."""

from __future__ import annotations

import contextlib
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import BadConfig
from ..paths import TICKETS, read_record, state_folder, state_root, write_private, write_record
from .ticket import Ticket

_VERSION = 1
_RECORD = "record.json"
_WITHDRAWN, _CHANGED = "withdrawn", "ticket-changed"


@dataclass(frozen=True)
class Copy:
    """Its folder is named by the submit's tag, and lies in one that is named by the schedd."""

    folder: Path

    @classmethod
    def create(
        cls, schedd: str, tag: str, ticket: Ticket, content: bytes, remote: bool = False
    ) -> Copy:
        """The jobs of a `remote` schedd get it once, and cannot fetch it again."""
        made = cls(state_folder(TICKETS, schedd, tag))
        write_private(made.file, content)
        made.note(principal=ticket.principal, created=time.time(), queued=False, remote=remote)
        return made

    @property
    def file(self) -> Path:
        return self.folder / "jupyter-condor-ticket"

    @property
    def record(self) -> dict[str, Any]:
        with contextlib.suppress(BadConfig):
            return read_record(self.folder / _RECORD, _VERSION)
        return {}

    def note(self, **fields: object) -> None:
        write_record(self.folder / _RECORD, _VERSION, **self.record | fields)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def stored(schedd: str = "*") -> list[Copy]:
    return [Copy(folder) for folder in state_root().glob(f"{TICKETS}/{schedd}/*")]


def refresh(ticket: Ticket, content: bytes) -> None:
    """Jobs only ever get tickets of the principal that submitted them."""
    if ticket.valid and "forwardable" in ticket.flags:
        for each in stored():
            if each.record.get("principal") == ticket.principal:
                _write(each, content)


def withdraw() -> None:
    """Emptied and not deleted: a queued job would be held for a missing input file."""
    (state_folder(TICKETS) / _WITHDRAWN).touch()
    for each in stored():
        _write(each, b"")
    announce_change()


def announce_change() -> None:
    """The processes that serve kernels watch for this."""
    (state_folder() / _CHANGED).touch()


def changed_at() -> float:
    return _touched_at(state_root() / _CHANGED)


def withdrawn_at() -> float:
    return _touched_at(state_root() / TICKETS / _WITHDRAWN)


def _touched_at(path: Path) -> float:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def _write(copy: Copy, content: bytes) -> None:
    with contextlib.suppress(FileNotFoundError):  # Its last job has just ended.
        if copy.file.read_bytes() != content:
            write_private(copy.file, content)
