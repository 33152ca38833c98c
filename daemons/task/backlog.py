"""Where a job's next inputs come from: what it holds already, and then the log of claims."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Collection
from typing import Any

from . import loading
from .chirp import Chirp
from .claims import Block, ClaimLog, without

_MAX_SECONDS_OFFLINE = 30
_POLL_PER_JOB = 0.005  # So all the jobs of a run together ask at most 200 times a second.
_QUICK_POLL, _QUICK_FOR = 0.0003, 0.01  # A program often makes its next call right after a result.


class Backlog:
    """Without a log, the job holds its whole share, and takes no other."""

    def __init__(
        self, config: dict[str, Any], job: str, chirp: Chirp | None, done: list[Block]
    ) -> None:
        sizes = {key: n if isinstance(n, int) else len(n) for key, n in config["shares"].items()}
        self._job, self._shares, self._chirp = job, sizes, chirp
        is_warm, is_balanced = bool(config["keep_warm"]), config["balanced"]
        self._log = _started_log(chirp, job, sizes, is_warm) if chirp and is_balanced else None
        self.held = self._log.state.held if self._log else [Block(job, 0, sizes[job])]
        for block in done:
            self.held = without(self.held, block)
        self.held = list(self.held)
        self._keep_warm = config["keep_warm"] if self._log else 0
        self._files = {job: loading.inputs_file()}
        self._worked_at = 0.0
        self._active_at = self._polled_at = self._connected_at = time.monotonic()

    @property
    def latency(self) -> float:
        return self._log.latency if self._log else 0

    @property
    def jobs(self) -> int:
        """The number of running jobs, as far as this one knows."""
        return len(self._log.state.live) if self._log else 1

    @property
    def available(self) -> int:
        """The number of inputs that the job could start, as far as it knows."""
        free = self._log.state.left if self._log and self._log.is_connected else 0
        return sum(each.size for each in self.held) + free

    @property
    def is_warm(self) -> bool:
        """Whether an executor may still add calls."""
        is_open = self._log is not None and not self._log.state.is_closed
        return is_open and time.monotonic() < self._active_at + self._keep_warm

    @property
    def is_worth_waiting(self) -> bool:
        """Whether more work may come. Another job gives inputs back if its block is overdue."""
        if not (log := self._log):
            return False
        if not log.is_connected:
            return (
                time.monotonic() < max(self._connected_at, self._active_at) + _MAX_SECONDS_OFFLINE
            )
        return self.is_warm or log.may_get_more

    def note_activity(self) -> None:
        self._active_at = self._worked_at = time.monotonic()

    def poll(self) -> float:
        """Look for new work if that is due. Returns the seconds until it is due again."""
        if not (log := self._log):
            return float("inf")
        now, added, left = time.monotonic(), log.state.added, log.state.left
        pause = max(min((now - self._active_at) / 20, 0.25), _POLL_PER_JOB * len(log.state.live))
        pause = _QUICK_POLL if self._keep_warm and now < self._worked_at + _QUICK_FOR else pause
        if now < (due := self._polled_at + (pause if log.is_connected else 1)):
            return due - now
        self._polled_at, was_connected = now, log.is_connected
        self._connected_at = now if log.exchange(self.is_warm) else self._connected_at
        self.held += (granted := log.granted())
        self._active_at = now if log.state.added > added else self._active_at
        is_new = granted or log.state.left > left or log.is_connected > was_connected
        return 0 if is_new else pause

    def next(
        self, most: int, least: int, lease: float, in_use: Collection[str]
    ) -> tuple[Block, str] | None:
        """A block, and the file with its share's inputs. The shares `in_use` keep their files."""
        if not self.held and self._log:
            self.held = self._log.take(most, least, lease)
        while self.held:
            block = self.held[0]._replace(stop=min(self.held[0].stop, self.held[0].start + most))
            try:
                path = self._fetch(block.share, in_use)
            except OSError as error:
                if not isinstance(error, FileNotFoundError) or block.share in self._shares:
                    time.sleep(1)  # The submit host is away.
                    return None
                path = ""  # The executor has the results of these calls, and has deleted them.
            self.held = without(self.held, block)
            if path:
                return block, path
        return None

    def put_back(self, block: Block) -> None:
        """Let any job take these inputs. Other jobs learn of that after the next `announce`."""
        if block.size > 0 and self._log and self._log.is_connected:
            self._log.note("give", *block[:3])
        else:
            self.keep(block)

    def keep(self, block: Block) -> None:
        self.held[:0] = [block] * (block.size > 0)

    def announce(self) -> None:
        if self._log:
            self._log.exchange()

    def close(self, kept: list[Block]) -> bool:
        """Give back all but `kept`, which the next start does first. Returns if work is left."""
        if not (log := self._log):
            return bool(self.held)
        for block in functools.reduce(without, kept, self.held):
            log.note("give", *block[:3])
        log.note("stop")
        return not log.exchange() or bool(log.state.left or self.held or log.granted())

    def _fetch(self, share: str, in_use: Collection[str]) -> str:
        if share not in self._files and self._chirp:
            for old in self._files.keys() - {self._job, *in_use}:
                os.unlink(self._files.pop(old))
            is_added = share not in self._shares
            path = f"{loading.SCRATCH}/.{loading.CALLS if is_added else loading.INPUTS}{share}"
            self._chirp.get(
                loading.CALLS + share if is_added else f"../{loading.INPUTS}{share}", path
            )
            self._files[share] = path
        return self._files[share]


def _started_log(chirp: Chirp, job: str, sizes: dict[str, int], is_warm: bool) -> ClaimLog | None:
    with contextlib.suppress(OSError):
        chirp.size(f"../{loading.INPUTS}{job}")  # A site can limit chirp to some folders.
        (log := ClaimLog(chirp, job, sizes, is_warm)).note("start")
        if log.exchange():
            log.granted()  # Those of its earlier starts are among what it holds.
            return log
    return None
