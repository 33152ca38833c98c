"""Our copies of credentials. Each submit has its own, for as long as its jobs are in the queue."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..logs import tolerate
from ..paths import TICKETS, roots, state_folder, state_root, write_private
from ..records import RecordFormat
from .protocol import KINDS, NOUNS, Exported, Kind

FILE_NAMES = {kind: f"jupyter-condor-{noun}" for kind, noun in NOUNS.items()}
_RECORD, _OFFER_AGAIN = "record.json", "offer-proxy-again"
_WITHDRAWN, _CHANGED = "withdrawn", "ticket-changed"


@dataclass(frozen=True)
class CopyRecord:
    """`owners` says whose credential of each kind the jobs have.

    The jobs of a `remote` schedd get a ticket or token once, and cannot fetch it again.
    `own_proxies` are the files that the description itself names. They are not copied.
    """

    owners: dict[Kind, str]
    created: float
    queued: bool = False
    remote: bool = False
    spooled: bool = False
    own_proxies: list[str] = field(default_factory=list)


def _with_owners(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"owners": {"kerberos": fields["principal"] or ""}}


_FORMAT = RecordFormat(CopyRecord, migrations=[_with_owners])


@dataclass(frozen=True)
class CredentialCopy:
    """The credentials of one submit. Its folder is tickets/<schedd>/<the submit's tag>."""

    folder: Path

    def write(self, record: CopyRecord, credentials: list[Exported]) -> None:
        for each in credentials:
            write_private(self.file(each.status.kind), each.content)
        _FORMAT.write(self.folder / _RECORD, record)

    def file(self, kind: Kind) -> Path:
        return self.folder / FILE_NAMES[kind]

    @property
    def record(self) -> CopyRecord | None:
        """None if the record is missing or cannot be read."""
        with tolerate("read the record of a copy of credentials"):
            return _FORMAT.read(self.folder / _RECORD)
        return None

    @property
    def owners(self) -> dict[Kind, str]:
        return record.owners if (record := self.record) else {}

    def mark_queued(self) -> None:
        if record := self.record:
            _FORMAT.write(self.folder / _RECORD, replace(record, queued=True))

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def stored(schedd: str = "*") -> list[CredentialCopy]:
    found: list[Path] = []
    for root in roots():
        with contextlib.suppress(OSError):  # The home may be closed.
            found += root.glob(f"{TICKETS}/{schedd}/*")
    return list(map(CredentialCopy, found))


def exist(kind: Kind) -> bool:
    return any(kind in each.owners for each in stored())


def kinds_in_use() -> list[Kind]:
    records = [record for each in stored() if (record := each.record)]
    used = {kind for each in records for kind in each.owners}
    used |= {"x509" for each in records if each.own_proxies}
    return [kind for kind in KINDS if kind in used]


def refresh(credential: Exported) -> None:
    """Update the copies of the same owner."""
    kind = credential.status.kind
    for copy in stored():
        if copy.owners.get(kind) == credential.owner:
            _write(copy.file(kind), credential.content)


def offer_proxies_again(after: float) -> None:
    """Make each new proxy look new once more, that many seconds later.

    A shadow tries only once to pass one on. That fails if its job uses chirp at the same instant.
    """
    for copy in stored():
        with contextlib.suppress(FileNotFoundError):
            if (marker := copy.folder / _OFFER_AGAIN).stat().st_mtime < time.time() - after:
                marker.unlink()
                os.utime(copy.file("x509"))


def withdraw() -> None:
    """Empty the tickets. If they were deleted, queued jobs would be held for a missing input."""
    (state_folder(TICKETS) / _WITHDRAWN).touch()
    for copy in stored():
        _write(copy.file("kerberos"), b"")
    announce_change()


def announce_change() -> None:
    """Tell the renewal loops of all our processes that a credential has changed."""
    (state_folder() / _CHANGED).touch()


def changed_at() -> float:
    return _modified_at(state_root() / _CHANGED)


def withdrawn_at() -> float:
    return _modified_at(state_root() / TICKETS / _WITHDRAWN)


def _modified_at(path: Path) -> float:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def _write(file: Path, content: bytes) -> None:
    with contextlib.suppress(FileNotFoundError):  # Its last job has just ended.
        if file.read_bytes() != content:
            write_private(file, content)
            if file.name == FILE_NAMES["x509"]:
                file.with_name(_OFFER_AGAIN).touch()
