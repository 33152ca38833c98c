"""Taking the files that an access point offers. It can write only where a submit has allowed it."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import copying
from .channel import Channel
from .copying import FOLDER, Entry
from .login_status import folder_of

# Hidden names that are ours. No other one, such as .ssh or .bashrc, is written in the home itself.
_HIDDEN_OF_OURS = (".condor-output", ".tidy.")
NOT_WRITTEN = "it cannot be written"


class Declined(Exception):
    """Its text says why, and can follow "because"."""


class Destinations:
    """The folders that submits have named. Each has an empty file in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @classmethod
    def of(cls, host: str) -> Destinations:
        return cls(folder_of(host) / "destinations")

    def allow(self, folders: Iterable[str]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for each in folders:
            self._marker(each).touch()

    def locate(self, path: str) -> str:
        """Where a file of the mirror belongs. Raises Declined."""
        if path != os.path.abspath(path) or "\0" in path:
            raise Declined("that is not a plain path")
        places = (Path(path), *Path(path).parents)
        allowed = next((each for each in places if self._marker(str(each)).exists()), None)
        if not allowed:
            raise Declined("no submit has named that folder")
        if not allowed.is_dir():
            raise Declined(f"the folder {allowed} no longer exists")
        home = Path.home().resolve()
        is_hidden = path.casefold().startswith(f"{home}/.".casefold())
        is_ours = path[len(str(home)) + 1 :].startswith(_HIDDEN_OF_OURS)
        if is_hidden and not is_ours and home.is_relative_to(allowed):
            raise Declined("it is hidden in your home")
        return os.path.realpath(path)

    def _marker(self, folder: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]


def take(
    channel: Channel,
    offer: dict[str, Any],
    locate: Callable[[str], str],
    report: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Answer one offer. `report` gets the bytes that have arrived, and those that will."""
    entries, taken, declined = [Entry(*each) for each in offer["entries"]], [], []
    wanted: dict[int, str] = {}
    for n, entry in enumerate(entries):
        try:
            path = locate(entry.path)
            os.makedirs(path if entry.kind == FOLDER else os.path.dirname(path), exist_ok=True)
        except (Declined, OSError) as error:
            declined.append((n, _why(error)))
            continue
        stamp = copying.stamp_of(path)
        if entry.kind == FOLDER or (stamp and stamp[:2] == entry.stamp[:2]):
            taken.append((n, stamp))
        else:
            wanted[n] = path
    if wanted:
        channel.send(wanted=[(n, copying.start_of(p, entries[n].size)) for n, p in wanted.items()])
    progress = _Progress(sum(entries[n].size for n in wanted), report)
    ahead = time.time() - offer["now"]  # Of our clock.
    for n, path in wanted.items():
        arrival = copying.Arrival(channel, entries[n], path)
        arrival.blocks = map(progress.count, arrival.blocks)
        progress.done += arrival.at
        known = offer["known"][n] if "known" in offer else copying.stamp_of(path)
        try:
            taken += [(n, stamp) for stamp in _store(arrival, entries[n], path, known, ahead)]
        except OSError as error:
            collections.deque(arrival.blocks, 0)
            arrival.discard()
            declined.append((n, _why(error)))
    for gone, stamps in offer.get("gone", {}).items():
        with contextlib.suppress(Declined, OSError):
            if stamps[1:] == [copying.stamp_of(path := locate(gone))]:
                os.unlink(path)
    channel.send(taken=taken, declined=declined)


def _store(
    arrival: copying.Arrival, entry: Entry, path: str, known: list[int] | None, ahead: float
) -> list[list[int] | None]:
    """The file's stamp, if it has arrived whole. What the user wrote later is not replaced."""
    if not (written := arrival.write(in_place=True)):
        return []
    if written != path:
        stamp = copying.stamp_of(path)
        if stamp and stamp != known and stamp[1] > entry.modified + (ahead + 2) * 1e9:
            os.replace(written, copying.free_name(path, "the-job"))
            return [None]
        os.replace(written, path)
    return [copying.stamp_of(path)]


def _why(error: Exception) -> str:
    return f"{NOT_WRITTEN} ({error.strerror})" if isinstance(error, OSError) else str(error)


class _Progress:
    def __init__(self, total: int, report: Callable[[int, int], None]) -> None:
        self.done, self._total, self._report = 0, total, report

    def count(self, block: bytearray) -> bytearray:
        self.done += len(block)
        self._report(self.done, self._total)
        return block
