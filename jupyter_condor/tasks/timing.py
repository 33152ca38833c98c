"""How long a run's inputs take, and how fast the run goes."""

from __future__ import annotations

import bisect
import functools
import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_SLOWEST = 5
_MIN_WINDOW = 1800  # The rate is that of the last half hour, since jobs come and go.
_CLOCK_STEP = 5  # So that a view is not drawn again at each poll.
_STEPS = {
    "ms": (1, [1, 2, 5, 10, 20, 50, 100, 200, 500]),
    "s": (1000, [1, 2, 5, 10, 20]),
    "min": (60_000, [1, 2, 5, 10, 20]),
    "h": (3_600_000, [1, 2, 5, 10, 24]),
}
_EDGES = [factor * step for factor, steps in _STEPS.values() for step in steps]
_NAMES = [f"{step} {unit}" for unit, (_, steps) in _STEPS.items() for step in steps]


@dataclass(frozen=True)
class TimeBin:
    """A bar of the histogram of the inputs' times.

    Attributes:
        label: Such as "2 s to 5 s".
        count: The number of inputs that took that long.
    """

    label: str
    count: int


@dataclass(frozen=True)
class SlowInput:
    """One of the slowest inputs of a run.

    Attributes:
        index: The input's position, from 0.
        seconds: How long the function took for it.
    """

    index: int
    seconds: float


class Timing:
    def __init__(self) -> None:
        self._bins: Counter[int] = Counter()
        self._slowest: list[tuple[int, int]] = []
        self._parts: list[
            tuple[float, float, int]
        ] = []  # When each began and ended, and its count.

    def add(self, indices: Sequence[int], milliseconds: Sequence[int], ended: float) -> None:
        if milliseconds:
            self._bins.update(map(functools.partial(bisect.bisect, _EDGES), milliseconds))
            timed = [*self._slowest, *zip(milliseconds, indices, strict=False)]
            self._slowest = heapq.nlargest(_SLOWEST, timed)
            self._parts.append((ended - sum(milliseconds) / 1000, ended, len(milliseconds)))

    @property
    def histogram(self) -> list[TimeBin]:
        used = range(min(self._bins), max(self._bins) + 1) if self._bins else ()
        return [TimeBin(_label(at), self._bins[at]) for at in used]

    @property
    def slowest(self) -> list[SlowInput]:
        return [SlowInput(index, milliseconds / 1000) for milliseconds, index in self._slowest]

    def rate(self, now: float | None) -> float | None:
        """Inputs a second: in the time before `now`, or without it over the whole run."""
        if not self._parts:
            return None
        since, last = min(p[0] for p in self._parts), max(p[1] for p in self._parts)
        if now is not None:
            last = max(last, now // _CLOCK_STEP * _CLOCK_STEP)
            since = max(since, last - max(_MIN_WINDOW, 5 * self._slowest[0][0] / 1000))
        count = sum(count for _, ended, count in self._parts if ended > since)
        return count / (last - since) if count and last > since else None


def _label(at: int) -> str:
    if at in (0, len(_NAMES)):
        return f"over {_NAMES[-1]}" if at else f"under {_NAMES[0]}"
    return f"{_NAMES[at - 1]} to {_NAMES[at]}"
