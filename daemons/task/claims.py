"""Which job works on which inputs. docs/formats.md describes the log.

All jobs of an attempt append to one log on the submit host, and each replays all of it. A claim
names no inputs: the replay picks them. So two claims never conflict, and no lock is needed.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .chirp import Chirp

LOG = "jupyter-condor-claims"
# The client may be on another machine, and on NFS its lines could overwrite ours. Jobs copy them.
CLIENT_LOG = "jupyter-condor-requests"
_CLIENT_PAUSE = 5  # A map's client writes only at a retry.
_MAX_LINGER = 60
_TIME_TO_GIVE = 2  # What a job on a busy node needs to notice an overdue block and give it back.
Entry = list[Any]


class Block(NamedTuple):
    """Neighbouring places in a share. Its first input has already been `tried` that often."""

    share: str
    start: int
    stop: int
    tried: int = 0

    @property
    def size(self) -> int:
        return self.stop - self.start


def without(blocks: Iterable[Block], cut: Block) -> list[Block]:
    left = []
    for each in blocks:
        if each.share != cut.share or each.stop <= cut.start or cut.stop <= each.start:
            left.append(each)
        else:
            pieces = (each._replace(stop=cut.start), Block(each.share, cut.stop, each.stop))
            left += [piece for piece in pieces if piece.size > 0]
    return left


def joined(blocks: Iterable[Block]) -> list[Block]:
    """The same places in as few blocks as possible, in order."""
    found: list[Block] = []
    for each in sorted(blocks):
        if found and found[-1].share == each.share and each.start <= found[-1].stop:
            found[-1] = found[-1]._replace(stop=max(each.stop, found[-1].stop))
        elif each.size > 0:
            found.append(each)
    return found


class Replay:
    """The state that the log's entries lead to, as the job `me` needs it.

    `held` has all that `me` has claimed and not given back, in any of its starts, finished or not.
    `granted` has its claims that nobody has looked at yet, and `leases` the seconds after which
    the new blocks of other jobs are overdue.
    """

    def __init__(self, me: str, sizes: Mapping[str, int]) -> None:
        self.free = {share: [Block(share, 0, size)] for share, size in sizes.items() if size}
        self.left = sum(sizes.values())
        self.held: list[Block] = []
        self.granted: list[Block] = []
        self.leases: list[float] = []
        self.added, self.is_closed, self.copied_to = 0, False, 0
        self.live: dict[str, Block] = {}  # By running job, its last claim.
        self._me = me
        self._dropped: set[str] = set()

    @property
    def may_get_more(self) -> bool:
        """Whether another job holds inputs that it has not started, and so may give some back."""
        return any(last.size > 1 for job, last in self.live.items() if job != self._me)

    def apply(self, verb: str, job: str, *more: Any) -> None:
        if verb == "take":
            self._take(job, *more)
        elif verb == "keep":
            self._hand_over(job, Block(*more))
        elif verb == "give":
            self._give(job, Block(*more))
        elif verb == "start":
            self.live[job] = Block("", 0, 0)
        elif verb == "stop":
            self.live.pop(job, None)
        elif verb == "copy" and more[0] > self.copied_to:  # Several jobs may have copied it.
            self.copied_to = more[0]
            self._apply_request(*more[1:])

    def _apply_request(self, verb: str, share: str = "", size: int = 0) -> None:
        if verb == "add":
            self.added += 1
            self._set_free(share, [Block(share, 0, size)])
        elif verb == "drop":
            self._dropped.add(share)
            self._set_free(share, [])
        self.is_closed |= verb == "close"

    def _take(self, job: str, most: int, least: int, lease: float = 0) -> None:
        last = self.live.get(job, Block("", 0, 0))
        self.live[job] = last._replace(start=last.stop)
        if self.free:
            # Claims shrink towards the end, so that all jobs finish together.
            count = min(most, max(least, self.left // (2 * len(self.live)), 1))
            source = self._source(job, last)
            self.live[job] = block = source._replace(stop=min(source.start + count, source.stop))
            self._hand_over(job, block)
            if job == self._me:
                self.granted.append(block)
            elif block.size > 1:
                self.leases.append(lease)

    def _source(self, job: str, last: Block) -> Block:
        """Its own share comes first, because the job has those inputs already."""
        if job in self.free:
            return self.free[job][0]
        for each in self.free.get(last.share, ()):
            if each.start == last.stop:
                return each
        largest = max((b for blocks in self.free.values() for b in blocks), key=lambda b: b.size)
        # Two jobs that took turns at one place would make a small file for every claim.
        in_use = any((e.share, e.stop) == largest[:2] for e in self.live.values())
        return largest._replace(start=largest.start + in_use * largest.size // 2)

    def _hand_over(self, job: str, block: Block) -> None:
        self._set_free(block.share, without(self.free.get(block.share, ()), block))
        if job == self._me:
            self.held[-1:] = joined([*self.held[-1:], block])

    def _give(self, job: str, block: Block) -> None:
        if block.share not in self._dropped:
            self._set_free(block.share, joined([*self.free.get(block.share, ()), block]))
        if job in self.live:
            self.live[job] = self.live[job]._replace(start=self.live[job].stop)
        if job == self._me:
            self.held = without(self.held, block)

    def _set_free(self, share: str, blocks: list[Block]) -> None:
        self.left += sum(e.size for e in blocks) - sum(e.size for e in self.free.get(share, ()))
        self.free[share] = blocks
        if not blocks:
            del self.free[share]


class ClaimLog:
    """A job's view of the log. `latency` is the shortest time that an exchange has taken."""

    def __init__(self, chirp: Chirp, me: str, sizes: Mapping[str, int], is_warm: bool) -> None:
        self.state, self.is_connected, self.latency = Replay(me, sizes), False, float("inf")
        self._chirp, self._me, self._offset = chirp, me, 0
        self._unsent: list[Entry] = []
        self._client_pause, self._client_due = 0 if is_warm else _CLIENT_PAUSE, 0.0
        self._given_back_by = 0.0

    @property
    def may_get_more(self) -> bool:
        """Whether another job may still give inputs back. One that was killed never does."""
        return self.state.may_get_more and time.monotonic() < self._given_back_by

    def note(self, verb: str, *more: object) -> None:
        """It is written by the next `exchange` that succeeds."""
        self._unsent.append([verb, self._me, *more])

    def exchange(self, is_idle: bool = False) -> bool:
        """Write what was noted, and read what is new. Returns whether the log was reached.

        A job that `is_idle` claims one of an executor's new calls in the same write.
        """
        requests, began = self._requests(), time.monotonic()
        if requests and is_idle:
            self.note("take", 1, 1)
        # The first line break ends a line that a full disk has cut off.
        text = "".join(f"\n{json.dumps(each)}\n" for each in [*requests, *self._unsent])
        try:
            is_new = text or self._chirp.size(LOG) > self._offset
            self.read(self._chirp.append(LOG, text.encode(), self._offset) if is_new else b"")
        except OSError:
            self._unsent = [each for each in self._unsent if each[0] != "take"]
            self.is_connected = False
        else:
            self.latency = min(self.latency, time.monotonic() - began) if text else self.latency
            self._unsent, self.is_connected = [], True
        return self.is_connected

    def _requests(self) -> list[Entry]:
        if time.monotonic() < self._client_due or not self._offset:
            return []
        self._client_due = time.monotonic() + self._client_pause
        found, end = [], self.state.copied_to
        try:
            new = self._chirp.read(CLIENT_LOG)[end:]
        except OSError:  # The client has written nothing yet.
            return []
        for line in new.split(b"\n")[:-1]:
            end += len(line) + 1
            with contextlib.suppress(ValueError):
                found.append(["copy", self._me, end, *json.loads(line)])
        return found

    def read(self, data: bytes) -> None:
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        for line in filter(None, whole.split(b"\n")):
            with contextlib.suppress(ValueError):
                self.state.apply(*json.loads(line))
        if leases := self.state.leases:
            linger = min(max(leases) + _TIME_TO_GIVE, _MAX_LINGER)
            self._given_back_by = max(self._given_back_by, time.monotonic() + linger)
            leases.clear()

    def granted(self) -> list[Block]:
        granted, self.state.granted = self.state.granted, []
        return granted

    def take(self, most: int, least: int, lease: float) -> list[Block]:
        """While the log cannot be reached, the job goes on with its own share."""
        self.note("take", most, least, round(lease, 1))
        if self.exchange():
            return self.granted()
        own = self.state.free.get(self._me, [])
        for entry in (each for each in self._unsent if each[0] == "keep"):
            own = without(own, Block(*entry[2:]))
        kept = [each._replace(stop=min(each.start + most, each.stop)) for each in own[:1]]
        for block in kept:
            self.note("keep", *block[:3])
        return kept
