"""Stored records: typed JSON with a format version, and the one path for their migrations."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from .errors import BadConfig
from .paths import roots, write_private

T = TypeVar("T")
Fields = dict[str, Any]


@dataclass(frozen=True)
class RecordFormat(Generic[T]):
    """How one kind of record is stored. `kind` is a dataclass or a msgspec struct.

    The first of `migrations` turns the fields of version 1 into those of version 2, and so on. So
    adding one raises the version. `repair` is the next step for the user if a record is damaged.
    """

    kind: type[T]
    migrations: Sequence[Callable[[Fields], Fields]] = ()
    repair: str = "Delete that file, and run the command again."

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def read(self, path: Path) -> T | None:
        """The record in a file, or None if there is no such file. Raises BadConfig."""
        try:
            # Unlike msgspec's own decoder, `json` keeps file names that are not UTF-8.
            stored = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError) as error:
            raise BadConfig(f"Cannot read {path}: {error}.", self.repair) from error
        return self.from_dict(stored, str(path))

    def find(self, *parts: str) -> T | None:
        """Like `read`, for a path within the state folder or the home, whichever has it."""
        paths = (root.joinpath(*parts) for root in roots())
        return next(filter(None, map(self.read, filter(os.path.exists, paths))), None)

    def write(self, path: Path, record: T) -> None:
        """Replace the file in one step. After a power cut it has the old record or the new."""
        write_private(path, json.dumps(self.to_dict(record), indent=1), sync=True)

    def from_dict(self, stored: object, label: str) -> T:
        """The record in stored data of this version or an older one. `label` names its source."""
        version = stored.get("version") if isinstance(stored, dict) else None
        if not isinstance(stored, dict) or type(version) is not int or version < 1:
            raise BadConfig(f"Cannot read {label}: it has no format version.", self.repair)
        if version > self.version:
            raise BadConfig(
                f"Cannot read {label}, because a newer jupyter-condor wrote it.",
                "Upgrade this one: pip install --upgrade jupyter-condor",
            )
        fields = {name: value for name, value in stored.items() if name != "version"}
        try:
            for migrate in self.migrations[version - 1 :]:
                fields = migrate(fields)
            return msgspec.convert(fields, self.kind)
        except (LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
            raise BadConfig(f"Cannot read {label}: {error}.", self.repair) from error

    def to_dict(self, record: T) -> Fields:
        return {"version": self.version, **msgspec.to_builtins(record)}
