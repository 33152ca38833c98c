"""The time limit and the idle limit, after which the agent releases its slot."""

from __future__ import annotations

import time
from typing import Any

from jupyter_condor.units import format_duration

_MAX_WARNING_SECONDS = 900


class TimeLimits:
    def __init__(self, secret: dict[str, Any]) -> None:
        self._time_limit: float | None = secret["time_limit"]
        self._idle_limit: float | None = secret["idle_limit"]
        self.can_move = False
        self._started_at = self.used_at = time.monotonic()

    @property
    def time_left(self) -> float | None:
        return _left(self._time_limit, self._started_at)

    @property
    def warning(self) -> str | None:
        """The text does not change as time passes, so that a viewer can show it only once."""
        if notice := _notice(self._time_limit, self._started_at):
            advice = "Save your work, or move to a new slot" if self.can_move else "Save your work"
            return f"The slot's time limit is less than {notice} away. {advice}."
        if notice := _notice(self._idle_limit, self.used_at):
            return f"This slot is idle, and will be released within {notice} unless you use it."
        return None

    @property
    def exceeded(self) -> str | None:
        if self._time_limit and not self.time_left:
            return f"The slot's time limit of {format_duration(self._time_limit)} was reached."
        if self._idle_limit and not _left(self._idle_limit, self.used_at):
            idle = format_duration(self._idle_limit)
            return f"The slot was released because it was idle for {idle} (kernel_idle_limit)."
        return None


def _left(limit: float | None, since: float) -> float | None:
    return max(since + limit - time.monotonic(), 0) if limit else None


def _notice(limit: float | None, since: float) -> str | None:
    notice, left = min((limit or 0) / 2, _MAX_WARNING_SECONDS), _left(limit, since)
    return format_duration(notice) if left is not None and left < notice else None
