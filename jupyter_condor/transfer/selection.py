"""Which of the user's files go with a job."""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from ..environments.members import is_installation
from ..errors import InvalidInput, TooLarge
from ..paths import is_on_network, roots
from ..schedd.access import is_of_system
from .path_values import MAX_DEPTH, members_of
from .placing import is_hidden, is_left_out

MAX_FILES = 100_000
_MAX_PATH_LENGTH = 4096
_LARGE = 20
_MAX_SURVEYED, _MAX_SURVEYED_IN_A_FOLDER = 5000, 500


def patterns_from(given: object) -> list[str]:
    """The value of `files=` as a list of texts."""
    listed = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(listed, Iterable) and not isinstance(listed, bytes | dict):
        texts = [os.fspath(e) if isinstance(e, os.PathLike) else e for e in listed]
        if all(isinstance(each, str) and each.strip("! ") and "\0" not in each for each in texts):
            return texts
    raise InvalidInput(
        f"`files` cannot be {given!r:.80}.",
        'Give a list of files, folders and patterns, such as files=["config.json", "maps/"].',
    )


class Patterns:
    """Files, folders and patterns, which start from `folder`. One with `!` leaves files out."""

    def __init__(self, patterns: Sequence[str], folder: Path) -> None:
        self.folder = folder
        self.wanted = [each for each in patterns if not each.startswith("!")]
        self.unwanted = [os.path.normpath(each[1:]) for each in patterns if each.startswith("!")]

    def matches(self, pattern: str) -> list[str]:
        """A file whose own name has a * or [ in it is taken as it is."""
        if os.path.exists(path := self.folder / (pattern := os.path.expanduser(pattern))):
            return [os.path.normpath(path)]
        found = glob.iglob(pattern, root_dir=self.folder, recursive=True)
        return [os.path.normpath(self.folder / name) for name in _bounded(found)]

    def check(self) -> None:
        for pattern in self.wanted:
            if not self.matches(pattern):
                raise InvalidInput(
                    f"`files` names {pattern!r:.200}, but nothing in {self.folder} matches that.",
                    "Nothing was queued. Correct the name, or remove it from `files`.",
                )

    def leaves_out(self, inside: str) -> bool:
        return bool(self.unwanted) and is_left_out(inside, self.unwanted)

    def files(self) -> list[str]:
        """The absolute paths of all files that are named, and of those in the named folders."""
        found = expand(path for pattern in self.wanted for path in self.matches(pattern))
        return [path for path in found if not self.leaves_out(os.path.relpath(path, self.folder))]


def expand(paths: Iterable[str]) -> list[str]:
    """The files among `paths`, and those in the folders among them that are not hidden."""

    def files() -> Iterator[str]:
        for path in paths:
            if os.path.isfile(path):
                yield path
            else:
                yield from (entry.path for _, entry in entries(Path(path)) if is_file(entry))

    return sorted(set(_bounded(files())))


def _bounded(paths: Iterable[str]) -> list[str]:
    found = list(itertools.islice(paths, MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise TooLarge(
            f"A job cannot be sent more than {MAX_FILES:,} files, such as {found[-1]}.",
            "Nothing was queued. Name fewer files, or pack them into one archive.",
        )
    return found


def is_file(entry: os.DirEntry[str]) -> bool:
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


def entries(
    folder: Path, skip: Callable[[str], bool] = lambda path: False, each_folder: int | None = None
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """What the file browser shows, with the paths in the folder. Those near its top come first.

    Environments and our own state are left out. Links are followed, but no folder comes twice.
    """
    waiting, seen = [(folder, "")], {os.path.realpath(each) for each in (folder, *roots())}
    for path, inside in waiting:
        with contextlib.suppress(OSError), os.scandir(path) as found:
            for entry in itertools.islice(found, each_folder if inside else None):
                if is_hidden(entry.name) or skip(name := inside + entry.name):
                    continue
                if is_file(entry):
                    yield name, entry
                elif os.path.isdir(entry) and not is_installation(Path(entry.path)):
                    real = os.path.realpath(entry.path)
                    if real not in seen and not folder.is_relative_to(real):
                        seen.add(real)
                        waiting.append((Path(entry.path), f"{name}/"))
                        yield name, entry


def survey(folder: Path) -> dict[str, list[str]]:
    """The names of the files in each subfolder, as far as a quick look finds them."""
    found: dict[str, list[str]] = {".": []}
    listed = entries(folder, each_folder=_MAX_SURVEYED_IN_A_FOLDER)
    for name, entry in itertools.islice(listed, _MAX_SURVEYED):
        if is_file(entry):
            found[os.path.dirname(name) or "."].append(entry.name)
        else:
            found[name] = []
    return found


class InputPaths:
    """Finds the files that a function's inputs name. `has_absolute` is set as it goes."""

    def __init__(self, folder: Path, folders_too: bool = True) -> None:
        self._folder, self._prefix = str(folder), os.path.join(folder, "")
        self._folders_too = folders_too
        self._top = {"."}
        with contextlib.suppress(OSError):
            self._top.update(os.listdir(folder))
        self._is_local = functools.cache(lambda parent: not is_on_network(Path(parent)))
        self._found = functools.lru_cache(10_000)(self._path_of)
        self._of_large: dict[int, tuple[object, list[str]]] = {}
        self.has_absolute = False

    def of(self, value: Any, depth: int = MAX_DEPTH) -> list[str]:
        """Absolute paths."""
        if type(value) in (int, float):
            return []
        if isinstance(value, str | PurePath):
            return [path] if self._may_be_a_file(value) and (path := self._found(value)) else []
        if id(value) in self._of_large:  # Every input may hold the same large object.
            return self._of_large[id(value)][1]
        if not depth or not (members := members_of(value)):
            return []
        found = list(dict.fromkeys(path for each in members for path in self.of(each, depth - 1)))
        if len(members) > _LARGE:
            self._of_large[id(value)] = (value, found)
        return found

    def _may_be_a_file(self, value: str | PurePath) -> bool:
        """It saves a system call for each of millions of texts."""
        if not isinstance(value, str):
            return True
        is_inside = value.partition("/")[0] in self._top or value.startswith(self._prefix)
        return is_inside and len(value) < _MAX_PATH_LENGTH

    def _path_of(self, value: str | PurePath) -> str | None:
        path, is_text = os.path.normpath(os.path.join(self._folder, value)), isinstance(value, str)
        is_inside, is_absolute = f"{path}/".startswith(self._prefix), os.path.isabs(value)
        if is_absolute and not is_inside:
            # A network file system may well be on the nodes too, and its files can be huge.
            is_ours = os.path.isfile(path) and not is_of_system(Path(path))
            self.has_absolute |= (is_sent := is_ours and self._is_local(os.path.dirname(path)))
            return path if is_sent else None
        self.has_absolute |= is_absolute
        if (is_text and not is_inside) or self._prefix.startswith(os.path.join(path, "")):
            return None
        # A plain word is more likely a label than the folder of that name.
        as_folder = self._folders_too and (not is_text or "/" in str(value))
        return path if os.path.isfile(path) or (as_folder and os.path.isdir(path)) else None
