"""What each file was like on both machines when it was last copied. It outlasts a connection."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Optional

# A file's stamp here and its stamp on the laptop. A folder or link has none.
Stamps = list[Optional[list[int]]]
_VERSION = 1


class Ledger(dict[str, Stamps]):
    """The file has one JSON line for each change. A lost line only means a second comparison."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path, lines = path, 0
        with contextlib.suppress(OSError), open(path) as file:
            for lines, line in enumerate(file, 1):  # noqa: B007
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    if (stored := json.loads(line))["version"] == _VERSION:
                        self._apply(stored["files"])
        if lines > 1000:
            with contextlib.suppress(OSError):
                _write(f"{path}.new", "w", self)
                os.replace(f"{path}.new", path)

    def note(self, changes: Mapping[str, Stamps | None]) -> None:
        """None takes a path out."""
        self._apply(changes)
        if changes:
            with contextlib.suppress(OSError):  # With a full quota, results must still come down.
                _write(self._path, "a", changes)

    def _apply(self, changes: Mapping[str, Stamps | None]) -> None:
        for path, stamps in changes.items():
            if stamps is None:
                self.pop(path, None)
            else:
                self[path] = stamps


def _write(path: str, mode: str, files: Mapping[str, Stamps | None]) -> None:
    with open(path, mode) as file:
        file.write("\n" + json.dumps({"version": _VERSION, "files": files}))
