"""What each input of a map does with files. Python's audit events tell what it opens and lists."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from .journal import FILES, NOTE, Journal
from .loading import path_values, placing
from .new_files import NewFiles
from .work_folder import WorkFolder


class FileUse:
    """In a shared folder nothing is returned, but inputs can still overwrite each other's files."""

    def __init__(self, config: dict[str, Any], folder: WorkFolder, job: str) -> None:
        self.folder = folder
        self._translates = config["absolute_paths"]
        self._new = None if folder.shared else NewFiles(folder, job, watch=True)
        self._overwritten: set[str] = set()
        self._warning, self._has_warned, self._is_in_call = "", False, False
        sys.addaudithook(self._audit)

    def given(self, arguments: list[Any]) -> list[Any]:
        """Call it just before the function, with that function's arguments."""
        self._is_in_call = True
        if not self._translates:
            return arguments
        return [path_values.with_paths(each, self.folder.to_slot) for each in arguments]

    def returned(self, result: Any) -> Any:
        return path_values.with_paths(result, self.folder.to_home) if self._translates else result

    def record(self, journal: Journal, index: int, failed: bool) -> None:
        """Call it just before an input's outcome is added to the journal."""
        self._is_in_call = False
        if not self._new and not self._overwritten:
            return
        files = self._new.take(index, failed) if self._new else []
        wrote = [name for name in self._overwritten if os.path.exists(f"{self.folder.path}/{name}")]
        self._overwritten.clear()
        if self._warning and not self._has_warned:
            self._has_warned = True
            journal.add(NOTE, self._warning.encode(errors="replace"))
        if files or wrote:
            journal.add(FILES, json.dumps({"files": files, "wrote": wrote}).encode())

    def start_again(self) -> None:
        """An executor's later calls return their files, whatever the earlier ones have returned."""
        if self._new:
            self._new.forget_sent()

    def finish(self) -> None:
        if self._new:
            self._new.save()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir") or not self._is_in_call:
            return
        flags = arguments[2] if event == "open" else 0
        if event == "open" and not flags & (os.O_TRUNC | os.O_APPEND):
            return
        try:
            name = self.folder.relative("." if arguments[0] is None else arguments[0])
        except OSError:  # The function has deleted the folder that it is in.
            return
        if not name or (name != "." and any(map(placing.is_hidden, name.split("/")))):
            return
        if event != "open":
            # Python itself lists each folder on its path when it imports.
            if not self._warning and "importlib" not in sys._getframe(1).f_code.co_filename:
                self._warning = self.folder.listing_warning(name)
        elif self._new and flags & os.O_APPEND:
            self._new.note_append(name)
        elif not self._new and flags & os.O_TRUNC:
            self._overwritten.add(name)
