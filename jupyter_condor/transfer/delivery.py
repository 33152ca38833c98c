"""Moving the files that a job has returned into the user's folder."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..formatting.tables import printable
from ..logs import tolerate
from ..paths import home_folder, locked
from ..records import RecordFormat
from . import placing

_SET_ASIDE = "files-set-aside"


@dataclass(frozen=True)
class ReturnedFile:
    """A file that the input or job number `owner` wrote. Its content is in the file `blob`.

    `replaces` is the digest of an earlier state of the file, to which more was appended. With
    `appended`, the job opened it for appending, but did not have the file.
    """

    path: str
    blob: str
    size: int
    sha256: str
    mode: int
    owner: int
    at: int = 0  # The position in its part of the outcome that it came with.
    replaces: str = ""
    appended: bool = False
    failed: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+\.\w+\.file", self.blob, re.ASCII):
            raise ValueError("the name of a returned file's content is not valid")


@dataclass(frozen=True)
class Receipt:
    """`placed` has paths. The others have a sentence for each file that did not get its name."""

    placed: list[str] = field(default_factory=list)
    renamed: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    of_failures: list[str] = field(default_factory=list)


_RECEIPT = RecordFormat(Receipt)


@dataclass(frozen=True)
class Destination:
    """A file in `folder` that is older than `since` is replaced, as it would be locally.

    `noun` is "input" or "job". Files that cannot go into the folder are kept in `aside`.
    """

    folder: Path
    since: float
    noun: str
    aside: Path
    keeps_blobs: bool = False  # Later steps of a pipeline are sent them.


def have_arrived(listing: Path, files: Sequence[ReturnedFile]) -> bool:
    """`listing` is the file that names them. HTCondor may still be writing those beside it."""
    with contextlib.suppress(OSError):
        if all(listing.with_name(each.blob).lstat().st_size == each.size for each in files):
            return True
    return _receipt_file(listing).exists()


def receipt_of(listing: Path) -> Receipt | None:
    with tolerate(f"read what became of the files of {listing}"):
        return _RECEIPT.read(_receipt_file(listing))
    return None


def deliver(listing: Path, files: Sequence[ReturnedFile], to: Destination) -> Receipt:
    """It happens once, and can be repeated after a kill. Raises OSError, and then loses nothing."""
    with locked(home_folder("locks") / "returned-files"):
        if receipt := receipt_of(listing):
            return receipt
        os.stat(to.folder)  # Another login node may have the run, but not its working folder.
        receipt = Receipt()
        for each in files:
            _deliver(each, listing.with_name(each.blob), to, receipt)
        _RECEIPT.write(_receipt_file(listing), receipt)
    for each in () if to.keeps_blobs else files:
        listing.with_name(each.blob).unlink(missing_ok=True)
    return receipt


def summary(receipts: Iterable[Receipt]) -> list[str]:
    """One sentence or two for each kind of event, however many files it befell."""
    known, notes = list(receipts), []
    for kind in ("renamed", "refused", "of_failures"):
        if found := [sentence for each in known for sentence in getattr(each, kind)]:
            more = f" The same happened to {len(found) - 1:,} more." if found[1:] else ""
            notes.append(found[0] + more)
    return notes


def _receipt_file(listing: Path) -> Path:
    return listing.with_name(f"{listing.name}.delivered")


def _deliver(file: ReturnedFile, blob: Path, to: Destination, receipt: Receipt) -> None:
    who, label = f"{to.noun.capitalize()} {file.owner}", f"{to.noun}-{file.owner}"
    name, aside = printable(file.path[:200]), to.aside / _SET_ASIDE / label

    def may_replace(path: Path) -> bool:
        if not file.appended and path.stat().st_mtime <= to.since:
            return True
        return bool(file.replaces) and placing.digest_of(path) == file.replaces

    try:
        target = placing.inside(aside if file.failed else to.folder, file.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with _draft(blob, file, target.parent) as draft:
            placed = placing.place(draft, target, file.sha256, label, may_replace)
    except (placing.OutsideFolder, FileExistsError, NotADirectoryError, ValueError) as error:
        aside.mkdir(parents=True, exist_ok=True)
        if blob.exists():
            blob.replace(aside / blob.name)
        why = "a file has the name of its folder" if getattr(error, "errno", None) else error
        receipt.refused.append(
            f"{who} wrote {name}, which was not put there, because {why}. Its content is in "
            f"{aside / blob.name}."
        )
        return
    receipt.placed.append(str(placed))
    if file.failed:
        receipt.of_failures.append(
            f"{who} failed, so its file {name} may be incomplete. It is kept as {placed}."
        )
    elif placed != target and not file.replaces:
        other = (
            "it appended to a file that it was not sent"
            if file.appended
            else (f"another {to.noun}, or you, wrote that file too")
        )
        receipt.renamed.append(
            f"{who} wrote {name}, but {other}. Both are kept, and this one is {placed.name}."
        )


@contextlib.contextmanager
def _draft(blob: Path, file: ReturnedFile, folder: Path) -> Iterator[Path]:
    """A copy that is checked, and that has the mode which the umask allows.

    Each try uses the same name, so that it replaces what a killed one has left.
    """
    name = hashlib.sha256(os.fsencode(blob)).hexdigest()[:32]
    draft, digest = folder / f".jupyter-condor-{name}", hashlib.sha256()
    try:
        draft.unlink(missing_ok=True)
        handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, file.mode & 0o777 | 0o600)
        with open(handle, "wb") as out, open(os.open(blob, os.O_NOFOLLOW), "rb") as source:
            while block := source.read(placing.BLOCK_SIZE):
                digest.update(block)
                out.write(block)
            out.flush()
            os.fsync(handle)
        if digest.hexdigest() != file.sha256:
            raise ValueError("it was damaged on its way")
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def cannot_deliver(error: OSError, to: Destination) -> str:
    return (
        f"Files that were returned cannot be written to {to.folder}: {error.strerror}. They are "
        f"kept in {to.aside}, and are moved as soon as that is possible."
    )
