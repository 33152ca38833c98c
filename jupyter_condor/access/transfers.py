"""Sending the files of an upload that the access point has asked for, with a progress bar."""

from __future__ import annotations

import functools
import threading
from typing import Any

from ..formatting import display
from ..units import format_size
from . import copying
from .channel import Channel
from .uploads import Upload

_in_progress: dict[int, tuple[int, int, str]] = {}  # By thread.


def in_progress() -> tuple[str, float] | None:
    """A sentence on an upload of this process, and the fraction of it that is done."""
    found = next(iter(_in_progress.copy().values()), None)
    return found and (found[2], found[0] / found[1])


def progress(doing: str, done: int, total: int) -> tuple[int, int, str]:
    sizes = f"{format_size(done / 2**20)} of {format_size(total / 2**20)}"
    return min(done, total), total, f"{doing}: {sizes}"


class Sending:
    """While it `is_unconfirmed`, the agent has surely not started the command."""

    def __init__(self, upload: Upload, host: str) -> None:
        self.is_unconfirmed = False
        self._upload, self._doing = upload, f"Sending files to {host}"

    def send(self, channel: Channel, wanted: list[list[Any]]) -> None:
        entries = list(self._upload.entries.values())
        done, total = 0, sum(entries[n].size for n, _ in wanted)
        self.is_unconfirmed = total > copying.CONFIRM_BYTES

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if self.is_unconfirmed:
                state = _in_progress[threading.get_ident()] = progress(self._doing, done, total)
                bar(lambda: state)

        with display.progress_bar() as bar:
            try:
                for n, start in wanted:
                    opened = functools.partial(self._upload.open, entries[n])
                    copying.send(channel, opened, entries[n].size, start, advance)
            finally:
                _in_progress.pop(threading.get_ident(), None)
