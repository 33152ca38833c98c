"""The variables that kernels have saved. Only another kernel unpickles them, never this process."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..errors import NotFound
from ..formatting.tables import printable
from ..logs import tolerate
from ..paths import state_folder, state_root
from ..records import RecordFormat
from ..units import count_of
from .records import Record

KEEP_DAYS = 7
MAX_PER_NOTEBOOK = 3
PICKLES = "pickles"
_FOLDER, _FILE = "variables", "saved.json"
_MAX_NAMED = 10
_Text = Annotated[str, msgspec.Meta(max_length=1000)]


class Part(msgspec.Struct, frozen=True):
    """One pickle. The part with no name has the working folder, `sys.path` and the like."""

    name: _Text
    size: Annotated[int, msgspec.Meta(ge=0)]
    continues: bool  # It refers to objects of the part before it.


class LeftBehind(msgspec.Struct, frozen=True, omit_defaults=True):
    name: _Text
    reason: _Text
    too_large: bool = False


class Fields(msgspec.Struct, kw_only=True):
    kernel: str
    notebook: str | None
    job: str
    saved: Annotated[float, msgspec.Meta(ge=0, le=2**35)]
    python: str
    cell_was_running: bool
    parts: list[Part]
    crc32: int
    pending: list[str]  # The parts that no kernel has loaded yet.
    left_behind: list[LeftBehind]


_FORMAT = RecordFormat(Fields, repair="To delete them, run: jupyter-condor kernel discard SET")


@dataclass
class Saved:
    """One kernel's variables at one moment, in a private folder."""

    folder: Path
    fields: Fields

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def names(self) -> list[str]:
        return sorted(filter(None, self.fields.pending))

    @property
    def summary(self) -> str:
        fields, names = self.fields, self.names
        when = time.strftime("%b %d at %H:%M %Z", time.localtime(fields.saved))
        text = (
            f"{count_of(len(names), 'variable')} of job {fields.job} "
            f"{'was' if len(names) == 1 else 'were'} saved on {when}"
            f"{', in the middle of a cell' * fields.cell_was_running}: {listed(names)}."
        )
        return " ".join([text, *sentences("Not saved", fields.left_behind)])

    def to_dict(self) -> dict[str, Any]:
        fields = self.fields
        return {
            "id": self.id,
            "kernel": fields.kernel,
            "notebook": fields.notebook,
            "job_id": fields.job,
            "saved": fields.saved,
            "expires": fields.saved + KEEP_DAYS * 86400,
            "bytes": sum(part.size for part in fields.parts),
            "names": self.names,
            "left_behind": as_dicts(fields.left_behind),
            "summary": self.summary,
        }

    def is_for(self, record: Record) -> bool:
        """A notebook that is opened again has a kernel with another id."""
        return self._belongs_to(record.fields.id, notebook_of(record))

    def _belongs_to(self, kernel: str, notebook: str | None) -> bool:
        return self.fields.kernel == kernel or bool(notebook and self.fields.notebook == notebook)

    def keep(self) -> None:
        """Store it where it outlives its kernel, and is offered to the next one."""
        _FORMAT.write(self.folder / _FILE, self.fields)
        self.folder = self.folder.rename(state_folder(_FOLDER) / self.id)
        same = [s for s in read_all() if s._belongs_to(self.fields.kernel, self.fields.notebook)]
        for older in same[MAX_PER_NOTEBOOK:]:
            older.delete()

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def stored() -> list[dict[str, Any]]:
    """List the variables that were saved when a kernel lost its slot, and are not restored yet.

    Returns:
        One dict for each set, newest first, as in the REST API. It has `id`, `kernel`, `notebook`,
        `job_id`, `saved`, `expires`, `bytes`, `names`, `left_behind` and `summary`.

    Example:
        >>> [(each["id"], each["names"]) for each in saved_variables.stored()]
        [('5f0c91d2', ['frame', 'model'])]
    """
    return [each.to_dict() for each in read_all()]


def discard(id: str) -> None:
    """Delete one set of saved variables.

    Args:
        id: Its `id`, from `stored`.

    Raises:
        NotFound: No set has that id.
    """
    shutil.rmtree(_folder_of(id), ignore_errors=True)  # It may be unreadable.


def find(id: str) -> Saved:
    if fields := _FORMAT.read((folder := _folder_of(id)) / _FILE):
        return Saved(folder, fields)
    raise _not_found(id)


def _folder_of(id: str) -> Path:
    if found := [folder for folder in _folders() if folder.name == id]:
        return found[0]
    raise _not_found(id)


def _not_found(id: str) -> NotFound:
    return NotFound(
        f"There are no saved variables with the id {id[:80]!r}.",
        "To list them, run: jupyter-condor kernel saved",
    )


def read_all() -> list[Saved]:
    """Newest first. An unreadable set may be a newer release's, so it is skipped."""
    found = []
    for folder in _folders():
        with tolerate("read a list of saved variables"):
            if fields := _FORMAT.read(folder / _FILE):
                found.append(Saved(folder, fields))
    return sorted(found, key=lambda each: -each.fields.saved)


def offered_to(record: Record) -> Saved | None:
    return next((each for each in read_all() if each.is_for(record)), None)


def delete_old() -> None:
    """The age is that of the pickles, so that a set with a damaged list goes too."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            dated = folder / PICKLES if (folder / PICKLES).exists() else folder
            if dated.stat().st_mtime < time.time() - KEEP_DAYS * 86400:
                shutil.rmtree(folder)


def delete_orphans_of(kernel: str) -> None:
    """Once a kernel is shut down, only its notebook can be offered its variables."""
    for each in read_all():
        if each.fields.kernel == kernel and not each.fields.notebook:
            each.delete()


def notebook_of(record: Record) -> str | None:
    root, session = record.fields.server, record.fields.session
    return os.path.join(root, session.path) if root and session and session.path else None


def listed(names: Sequence[str], total: int = 0) -> str:
    """`total` is their number, if `names` has only the first ones."""
    more = max(total, len(names)) - len(names[:_MAX_NAMED])
    return _shown(", ".join(names[:_MAX_NAMED])) + f" and {more:,} more" * (more > 0)


def sentences(label: str, left_behind: Sequence[LeftBehind]) -> list[str]:
    """One sentence that names every variable, or none if there are none."""
    by_reason: dict[str, list[str]] = {}
    for each in left_behind:
        by_reason.setdefault(each.reason, []).append(each.name)
    groups = [f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()]
    return [_shown(f"{label}: {'; '.join(groups)}.")] if groups else []


def as_dicts(left_behind: Sequence[LeftBehind]) -> list[dict[str, str]]:
    return [{"name": each.name, "reason": each.reason} for each in left_behind]


def _shown(text: str) -> str:
    """A slot's JSON can hold half a character, which no notebook or terminal would take."""
    return printable(text.encode(errors="replace").decode())


def _folders() -> list[Path]:
    return list(state_root().glob(f"{_FOLDER}/*"))
