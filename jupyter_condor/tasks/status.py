"""The progress of a run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..units import count_of, format_duration, format_size
from .parts import Fault
from .timing import SlowInput, TimeBin

_MAX_LISTED = 8
_BAR = 30
_RATE_UNITS = [("a second", 1), ("a minute", 60), ("an hour", 3600), ("a day", 86400)]


@dataclass(frozen=True)
class FailureGroup:
    """Inputs that failed for the same cause.

    Attributes:
        kind: The kind of the failure, as in `TaskFailed.kind`.
        summary: One line on why the first of these inputs failed.
        traceback: The traceback of that input, or an empty text.
        count: The number of inputs.
        indices: The indices of the first eight.
        title: Such as "2 inputs (0, 25)". It is empty if the run has only one input.
    """

    kind: str
    summary: str
    traceback: str
    count: int
    indices: list[int]
    title: str = ""

    def __str__(self) -> str:
        return f"{self.title}: {self.summary}" if self.title else self.summary


def grouped(faults: Mapping[int, Fault], total: int) -> list[FailureGroup]:
    """Group the failures by their cause, with the largest group first."""
    by_cause: dict[str, list[int]] = {}
    for index in sorted(faults):
        by_cause.setdefault(faults[index].cause, []).append(index)
    groups = []
    for indices in sorted(by_cause.values(), key=len, reverse=True):
        first, title = faults[indices[0]], _title(indices) if total > 1 else ""
        texts = (first.kind, first.summary, first.traceback)
        groups.append(FailureGroup(*texts, len(indices), indices[:_MAX_LISTED], title))
    return groups


def _title(indices: list[int]) -> str:
    listed = ", ".join(map(str, indices[:_MAX_LISTED])) + ", …" * (len(indices) > _MAX_LISTED)
    return f"{count_of(len(indices), 'input')} ({listed})" if indices[1:] else f"Input {listed}"


@dataclass(frozen=True)
class RunStatus:
    """The progress of a run at one moment. `run.status()` and `pool.runs()` return it.

    Attributes:
        name: The run's name.
        state: "active", "held", "finished", "failed" or "cancelled".
        created: When the run was started, in seconds since 1970.
        total: The number of inputs.
        counts: The number of inputs in each state that has any. An unfinished input has the state
            of its job: "idle", "running" or "held". The others are "completed", "failed" or
            "removed", which is HTCondor's word for cancelled.
        size: The bytes that the run takes on disk.
        batches: The cluster of each submit and retry, such as "ap1.example.org#12".
        failures: The ten largest groups of failures.
        notes: Warnings, and the reason why a job is held or a schedd cannot be asked.
        id: A text that differs between runs that had the same name.
        kind: "map", "cell" or "executor".
        more_failures: The number of groups that `failures` leaves out.
        changed_modules: The local modules that you edited after they were sent. It is only filled
            if there is something to retry.
        rate: The inputs that were finished each second: of late, or over a whole run that is done.
        time_left: The seconds that the other inputs take at that rate, while a job is running.
        histogram: How long the finished inputs took.
        slowest: The five finished inputs that took longest.
        pipeline: The name of the pipeline of which the run is a step, or None.

    Example:
        >>> status = run.status()
        >>> status.done, status.counts
        (40, {'completed': 40, 'running': 60})
    """

    name: str
    state: str
    created: float
    total: int
    counts: dict[str, int]
    size: int
    batches: list[str] = field(default_factory=list)
    failures: list[FailureGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    id: str = ""
    kind: str = "map"
    more_failures: int = 0
    changed_modules: list[str] = field(default_factory=list)
    rate: float | None = None
    time_left: float | None = None
    histogram: list[TimeBin] = field(default_factory=list)
    slowest: list[SlowInput] = field(default_factory=list)
    pipeline: str | None = None

    @property
    def done(self) -> int:
        """The number of inputs that have completed, failed or been cancelled."""
        return sum(self.counts.get(state, 0) for state in ("completed", "failed", "removed"))

    @property
    def text(self) -> str:
        """The progress in words, such as "40 of 100 inputs done"."""
        return f"{self.done:,} of {count_of(self.total, 'input')} done"

    @property
    def counts_text(self) -> str:
        """`counts` in words, such as "40 completed, 60 running"."""
        words = {"removed": "cancelled"}
        return ", ".join(f"{n:,} {words.get(state, state)}" for state, n in self.counts.items())

    @property
    def rate_text(self) -> str:
        """`rate` and `time_left` in words, such as "12 inputs a minute, about 5 min left"."""
        if not self.rate or self.total < 2:
            return ""
        unit, seconds = next((e for e in _RATE_UNITS if self.rate * e[1] >= 1), _RATE_UNITS[-1])
        count = self.rate * seconds
        left = "" if self.time_left is None else f", about {format_duration(self.time_left)} left"
        return f"{count:,.{int(count < 10)}f} inputs {unit}{left}"

    @property
    def times_text(self) -> str:
        """`histogram` and `slowest` as lines for a terminal."""
        most = max((each.count for each in self.histogram), default=1)
        lines = [
            f"{each.label:>17}  {each.count:>9,}  {'█' * math.ceil(_BAR * each.count / most)}"
            for each in self.histogram
        ]
        slowest = ", ".join(f"{each.index} ({each.seconds:,.3f} s)" for each in self.slowest)
        return "\n".join(["Time for an input:", *lines, f"Slowest inputs: {slowest}"] * bool(lines))

    @property
    def size_text(self) -> str:
        """`size` with a unit, such as "12 MB"."""
        return format_size(self.size / 2**20)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, `text` and `rate_text` as JSON data, as the REST API does."""
        return asdict(self) | {"text": self.text, "rate_text": self.rate_text}

    def __str__(self) -> str:
        lines = [f"{self.name}: {self.text}" + (f" ({self.counts_text})" if self.counts else "")]
        lines += [self.rate_text] * (self.time_left is not None and bool(self.rate_text))
        lines += map(str, self.failures)
        if self.more_failures:
            lines.append(f"… and {count_of(self.more_failures, 'more cause')}: see run.failures().")
        if self.changed_modules:
            lines.append(f"A retry will use your changes to {', '.join(self.changed_modules)}.")
        return "\n".join([*lines, *self.notes])
