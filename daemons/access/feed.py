"""Sending the laptop what jobs write in the mirror, as soon as they do."""

from __future__ import annotations

import functools
import io
import os
import re
import threading
import time
from collections.abc import Callable
from typing import Any

from jupyter_condor.access import copying
from jupyter_condor.access.channel import Channel
from jupyter_condor.access.copying import FILE, Entry

from .ledger import Stamps
from .mirror import Mirror

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 5
_SHARE_OF_CPU = 0.05  # An access point has many users.
_RETRY_SECONDS = 60
_ENTRIES_PER_OFFER = 2000
_TRANSFER_BLOCK_BYTES = 1 << 16  # HTCondor writes a file that it receives in such blocks.
# No other file is deleted on the laptop when it has gone here, since sites purge old files.
_OF_DAGMAN = re.compile(r".*\.(lock|rescue\d+)")


class Feed:
    """It serves the folder `top`, without its subfolder `left_out`.

    `problems` says, by path, why the laptop did not take a file. `busy` is held during a round.
    """

    def __init__(self, mirror: Mirror, top: str, left_out: str = "") -> None:
        self.problems: dict[str, str] = {}
        self.busy = threading.Lock()
        self._mirror, self._top, self._left_out = mirror, top, left_out
        self._wake = threading.Event()
        self._asked = self._answered = self._done = self._total = 0
        self._round_ended = threading.Condition()
        self._changed_at = self._retried_at = time.monotonic()

    def expect_changes(self) -> None:
        self._changed_at = time.monotonic()
        self._wake.set()

    def catch_up(self, report: Callable[[int, int], None]) -> None:
        """Return once the laptop has been sent all that is here now."""
        with self._round_ended:
            wanted = self._asked = self._asked + 1
        self._wake.set()
        while True:
            with self._round_ended:
                if self._round_ended.wait_for(lambda: self._answered >= wanted, 0.5):
                    return
            report(self._done, self._total)

    def serve(self, channel: Channel, on_change: Callable[[], None]) -> None:
        while True:
            self._wake.clear()
            asked, began = self._asked, time.monotonic()
            is_asked = asked > self._answered
            if is_asked or began - self._retried_at > _RETRY_SECONDS:
                declined, self._retried_at = {}, began
            else:
                declined = self.problems
            with self.busy:
                changes = self._mirror.changes(self._top, self._left_out)
                entries, gone = [e for e in changes if e.path not in declined], self._gone()
                if self._left_out and not is_asked:  # The event logs never wait.
                    entries = [each for each in entries if not self._is_being_written(each)]
                spent, problems = time.monotonic() - began, dict(declined)
                self._done, self._total = 0, sum(each.size for each in entries)
                for start in range(0, len(entries) or bool(gone), _ENTRIES_PER_OFFER):
                    part = entries[start : start + _ENTRIES_PER_OFFER]
                    problems |= self._offer(channel, part, {} if start else gone)
            if gone or any(each.path not in problems for each in entries):
                self._changed_at = time.monotonic()
                on_change()
            with self._round_ended:
                self.problems, self._answered = problems, asked
                self._round_ended.notify_all()
            self._pause(spent)

    def _is_being_written(self, entry: Entry) -> bool:
        """Half of a result must not lie on the laptop under its name while the link is down."""
        copied = (self._mirror.ledger.get(entry.path) or [None])[0] or [0]
        is_in_transfer = not entry.size or entry.size - copied[0] >= _TRANSFER_BLOCK_BYTES
        if is_fresh := entry.kind == FILE and abs(time.time() - entry.modified / 1e9) < 1:
            self._changed_at = time.monotonic()
        return is_fresh and is_in_transfer

    def _pause(self, spent: float) -> None:
        began = time.monotonic()
        while self._asked == self._answered:
            quiet = min((time.monotonic() - self._changed_at) / 50, _LONGEST_PAUSE)
            pause = max(_SHORTEST_PAUSE, spent / _SHARE_OF_CPU, quiet)
            if not self._wake.wait(began + pause - time.monotonic()):
                return
            self._wake.clear()

    def _gone(self) -> dict[str, Stamps]:
        mirror = self._mirror
        known = mirror.known_in([self._top], lambda path: bool(_OF_DAGMAN.fullmatch(path)))
        return {
            path: mirror.ledger.get(path, [])
            for path in known
            if os.path.exists(f"{mirror.prefix}{path.rpartition('.')[0]}.dagman.out")
            if not os.path.lexists(mirror.prefix + path)
        }

    def _offer(
        self, channel: Channel, entries: list[Entry], gone: dict[str, Stamps]
    ) -> dict[str, str]:
        mirror = self._mirror
        known = [(mirror.ledger.get(each.path) or [None, None])[1] for each in entries]
        reply = offer(channel, entries, mirror.prefix, self._advance, known=known, gone=gone)
        noted: dict[str, Stamps | None] = dict.fromkeys(gone)
        for n, stamp in reply["taken"]:
            noted[entries[n].path] = [entries[n].stamp, stamp] if entries[n].kind == FILE else []
        with mirror.lock:
            mirror.ledger.note(noted)
        return {entries[n].path: why for n, why in reply["declined"]}

    def _advance(self, count: int) -> None:
        self._done += count


def offer(
    channel: Channel,
    entries: list[Entry],
    prefix: str,
    advance: Callable[[int], None],
    **more: object,
) -> dict[str, Any]:
    """Send those files that the laptop wants. Returns which it has `taken` and `declined`."""
    channel.send(entries=entries, now=time.time(), **more)
    reply = channel.receive()
    for n, start in reply.get("wanted", ()):
        opened = functools.partial(io.FileIO, prefix + entries[n].path)
        copying.send(channel, opened, entries[n].size, start, advance)
    return channel.receive() if reply.get("wanted") else reply
