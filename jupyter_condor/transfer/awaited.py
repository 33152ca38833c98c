"""The files that notebooks' jobs will return. Any of the user's processes can deliver them."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path

from .. import paths
from ..logs import tolerate
from ..records import RecordFormat
from . import delivery
from .delivery import ReturnedFile

log = logging.getLogger(__name__)
RETURNED = "returned"
_FOLDER = "awaited"
_NOT_DELIVERED = (
    "Its files are not in your folder yet. To put them there, run: jupyter-condor fetch"
)
_WAIT_SECONDS = 90 * 86400  # Jobs that were removed never return their list of files.


@dataclass(frozen=True)
class Awaited:
    """The jobs of one submit. They return their files into `staged`, and those go to `target`."""

    staged: str
    target: str
    created: float
    jobs: int


@dataclass(frozen=True)
class Listing:
    files: list[ReturnedFile]
    notes: list[str]


_AWAITED, _LISTING = RecordFormat(Awaited), RecordFormat(Listing)


def note(awaited: Awaited) -> None:
    """Another login node can deliver the files only if it has their folder too."""
    staged = Path(awaited.staged)
    _AWAITED.write(paths.folder_beside(staged, _FOLDER) / staged.name, awaited)


def deliver() -> list[str]:
    """Move all files that have arrived into their folders. Returns the warnings."""
    warnings: list[str] = []
    for root in paths.roots():
        with contextlib.suppress(OSError):  # The home may need a ticket.
            for marker in list(root.glob(f"{_FOLDER}/[!.]*")):
                with tolerate("deliver a notebook's files"):
                    if awaited := _AWAITED.read(marker):
                        _deliver(awaited, marker, warnings)
    for each in warnings:
        log.info(each)
    return warnings


def warnings_about(staged: Path) -> list[str]:
    """What the jobs have reported, and what became of their files, whoever delivered them."""
    notes: dict[str, None] = {}
    receipts = []
    for path in sorted(staged.glob(f"{RETURNED}/*.json")):
        with tolerate("read the list of a job's files"):
            notes |= dict.fromkeys(listing.notes if (listing := _LISTING.read(path)) else ())
            receipts.append(receipt := delivery.receipt_of(path) or delivery.Receipt())
            if listing and listing.files and receipt == delivery.Receipt():
                notes[
                    f"Some files could not be put into your folder yet. They are in {staged}."
                ] = None
    return [*notes, *delivery.summary(receipts)]


def files_of(staged: Path, job: int) -> tuple[list[Path], list[str]] | None:
    """Where one job's files were put, and the warnings. None if it has returned no file."""
    with tolerate("read the list of a job's files"):
        listing = _LISTING.read(path := staged / RETURNED / f"{job}.json")
        if listing and listing.files:
            if not (receipt := delivery.receipt_of(path)):
                return [], [_NOT_DELIVERED]
            return list(map(Path, receipt.placed)), [*listing.notes, *delivery.summary([receipt])]
    return None


def _deliver(awaited: Awaited, marker: Path, warnings: list[str]) -> None:
    """Job n returns its list as n.json, or as n.none if that is empty."""
    staged = Path(awaited.staged)
    to = delivery.Destination(Path(awaited.target), awaited.created, "job", staged)
    names = set(os.listdir(staged / RETURNED)) if os.path.isdir(staged / RETURNED) else set()
    done = {n.removesuffix(".delivered") for n in names if n.endswith((".delivered", ".none"))}
    receipts = []
    for name in sorted(each for each in names - done if each.endswith(".json")):
        with tolerate("read the list of a job's files"):  # HTCondor may still be writing it.
            listing = _LISTING.read(path := staged / RETURNED / name)
            if listing and delivery.have_arrived(path, listing.files):
                try:
                    receipts.append(delivery.deliver(path, listing.files, to))
                    done.add(name)
                except OSError as error:
                    warnings.append(delivery.cannot_deliver(error, to))
    warnings += delivery.summary(receipts)
    is_gone = staged.parent.parent.is_dir() and not staged.exists()
    if is_gone or len(done) >= awaited.jobs or time.time() > awaited.created + _WAIT_SECONDS:
        marker.unlink(missing_ok=True)
