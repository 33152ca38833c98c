"""How many inputs a worker is given at a time. A block should take long beside its claim."""

from __future__ import annotations

import time

_MIN_SECONDS, _MAX_SECONDS = 0.2, 300
_CLAIMS_PER_BLOCK = 20  # A block takes at least as long as this many claims.
_CLAIMS_PER_SECOND = 40  # Of all jobs together.
_MAX_GROWTH = 8


class Pace:
    """`jobs` is the number of jobs that write to the same log."""

    def __init__(self, latency: float, is_executor: bool) -> None:
        self._latency, self._is_executor, self.jobs = latency, is_executor, 1
        self._began = time.monotonic()
        self.forget()

    @property
    def _shortest(self) -> float:
        return max(_MIN_SECONDS, _CLAIMS_PER_BLOCK * self._latency, self.jobs / _CLAIMS_PER_SECOND)

    def forget(self) -> None:
        self._count, self._spent, self._last_mean = 0, 0.0, 0.0

    def note(self, count: int, seconds: float) -> None:
        if count:
            self._count, self._spent = self._count + count, self._spent + seconds
            self._last_mean = seconds / count

    @property
    def seconds(self) -> float:
        """It grows with the job's age, so that a long run writes few claims."""
        age = 0 if self._is_executor else time.monotonic() - self._began
        return max(self._shortest, min(age / 20, _MAX_SECONDS))

    def counts(self) -> tuple[int, int]:
        """The most inputs for the next block, and the fewest that are worth a claim."""
        if not self._count:
            return 1, 1
        mean = max(self._spent / self._count, self._last_mean, 1e-7)
        most = max(min(int(self.seconds / mean), _MAX_GROWTH * self._count), 1)
        return most, max(min(int(self._shortest / 4 / mean), most), 1)
