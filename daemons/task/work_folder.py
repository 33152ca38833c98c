"""The folder that the work runs in: the user's own if this node shares it, or else a stand-in."""

from __future__ import annotations

import collections
import copy
import glob
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..slot.scratch import Scratch
from ..slot.shared_folder import is_shared
from ..slot.workspace import MIRROR
from .loading import SCRATCH, path_values


class WorkFolder:
    """The stand-in has the folder's whole path under `MIRROR`, so that `..` works in it too.

    If the user has listed files in HTCondor's own way, it is the job's scratch folder instead.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        self._work = work = config["work"]
        self.home: str = work["path"]
        self.shared = bool(config["folder"] and is_shared(config["folder"]))
        self._mirror, self.number = f"{SCRATCH}/{MIRROR}", 0
        stand_in = SCRATCH if work["in_scratch"] else self._mirror + self.home.rstrip("/")
        self.path: str = self.home if self.shared else stand_in
        self._manifests = glob.glob(f"{glob.escape(SCRATCH)}/jupyter-condor-files*/manifest.json")
        self._placed: dict[str, str] = {}  # By the path that the file has at home.
        self._counts: collections.Counter[str] = collections.Counter()
        self.is_ignored: Callable[[Path], bool] = lambda path: False

    @property
    def lacks_files(self) -> bool:
        """Whether its files were not sent, because the nodes were taken to share the folder."""
        return self._work["needs"] and not self.shared and not self._manifests

    def fill(self, more: Mapping[str, str] | None = None) -> None:
        """Make the folder's subfolders, so that the work can write in them, and place its files.

        `more` has the files of earlier steps: by its path here, the path that each has at home.
        """
        for name in () if self.shared else (".", *self._work["folders"]):
            if not os.path.lexists(folder := os.path.normpath(f"{self.path}/{name}")):
                os.makedirs(folder, exist_ok=True)
        for manifest in self._manifests:
            for name, home in json.loads(Path(manifest).read_bytes()).items():
                if not (self.shared and os.path.exists(home)):
                    self._place(os.path.join(os.path.dirname(manifest), name), home)
        for sent, home in (more or {}).items():
            self._place(sent, home)
        if self.path == SCRATCH:
            scratch = Scratch(Path(SCRATCH), [MIRROR])
            os.environ.update(scratch.hide_temporary_files())
            self.is_ignored = scratch.is_ignored

    def another(self, number: int) -> WorkFolder:
        """A stand-in for one more worker, so that each returns only the files of its own inputs."""
        if self.shared:
            return self
        import shutil  # Few jobs need it, and it is slow to load.

        other = copy.copy(self)
        other.number, other._mirror = number, f"{self._mirror}-{number}"
        shutil.copytree(self._mirror, other._mirror, copy_function=os.link)
        other.path = other._mirror + self.path.removeprefix(self._mirror)
        moved = {home: path.removeprefix(self._mirror) for home, path in self._placed.items()}
        other._placed = {home: other._mirror + path for home, path in moved.items()}
        return other

    def _place(self, sent: str, home: str) -> None:
        inside = None if self.shared else _within(home, self.home)
        self._placed[home] = f"{self.path}/{inside}" if inside else self._mirror + home
        os.makedirs(os.path.dirname(self._placed[home]), exist_ok=True)
        os.replace(sent, self._placed[home])
        self._counts[os.path.dirname(inside or "..") or "."] += bool(inside)

    def to_slot(self, text: str) -> str:
        """An absolute path of the submit host, as it is here. Any other text stays as it is."""
        inside = None if self.shared else _within(text, self.home)
        return self._placed.get(text) or (text if inside is None else f"{self.path}/{inside}")

    def to_home(self, text: str) -> str:
        if (inside := _within(text, self._mirror)) is not None:
            return f"/{inside}"
        inside = _within(text, self.path)
        return text if inside is None else os.path.join(self.home, inside)

    def relative(self, path: object) -> str | None:
        """The path in the folder of what a program has opened, if it lies there."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        inside = _within(os.path.abspath(os.fsdecode(path)), self.path)
        return None if inside is None else inside or "."

    def listing_warning(self, folder: str) -> str:
        """For a function that lists a folder, and so silently misses the files that it lacks."""
        if self.shared or self._work["folders"].get(folder, 0) <= self._counts[folder]:
            return ""
        return (
            f"The work listed the folder {folder}/, but its job was not sent all files of that "
            f"folder. If it needs them, add the folder to files=, as in files=[{folder + '/'!r}]."
        )

    def outside_warning(self) -> str:
        placed = set(self._placed.values())
        for folder, inner, files in os.walk(self._mirror):
            inner[:] = [] if folder == self.path else inner
            written = [p for name in files if (p := f"{folder}/{name}") not in placed]
            if written and folder != self.path:
                return (
                    f"The work wrote {os.path.relpath(self.to_home(written[0]), self.home)}, which "
                    "is lost, because only the files in the working folder are returned."
                )
        return ""

    def missing_files(self, error: BaseException | None) -> list[str]:
        """The paths that a FileNotFoundError may mean, also one that has caused `error`."""
        for _ in range(5):
            if error is None or self.shared:
                break
            if isinstance(error, FileNotFoundError):
                named = path_values.names_in(str(error))
                named = [str(error.filename)] if error.filename else named
                return [self.to_home(each) for each in named]
            error = error.__cause__ or error.__context__
        return []


def _within(path: str, folder: str) -> str | None:
    start = os.path.join(folder, "")
    return path[len(start) :] if f"{path}/".startswith(start) else None
