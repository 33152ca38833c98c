"""The progress of a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...jobs import dag_picture
from ...jobs.dag_picture import Box
from ...units import count_of
from ..status import RunStatus
from .records import PipelineRecord
from .trackers import StepTracker

_STATES = ("held", "running", "idle", "waiting", "failed", "cancelled", "skipped", "done")
_OF_PIPELINE = {"held": "held", "failed": "failed", "cancelled": "cancelled", "skipped": "failed"}
_DRAWN_AS = {"cancelled": "not run", "skipped": "not run"}


@dataclass(frozen=True)
class StepStatus:
    """One step of a pipeline at one moment.

    Attributes:
        name: The step's name, without that of its pipeline.
        kind: "map", "call", "notebook" or "submit".
        earlier: The names of the steps that it takes.
        state: "waiting", "idle", "running", "held", "done", "failed", "skipped" or "cancelled".
        skipped: How many of its failed inputs never ran, because an earlier step had failed.
        run: The status of its run.
    """

    name: str
    kind: str
    earlier: list[str]
    state: str
    skipped: int
    run: RunStatus

    @classmethod
    def of(cls, tracker: StepTracker) -> StepStatus:
        """Internal: as of the tracker's last poll."""
        run = tracker.snapshot()
        skipped = sum(each.count for each in tracker.failure_groups() if each.kind == "skipped")
        counts = run.counts
        applies = {
            **counts,
            "idle": counts.get("idle") and not tracker.is_waiting,
            "waiting": tracker.is_waiting,
            "failed": counts.get("failed", 0) > skipped,
            "cancelled": counts.get("removed"),
            "skipped": skipped,
            "done": True,
        }
        state = next(each for each in _STATES if applies.get(each))
        earlier = [name.partition("/")[2] for name in tracker.step.earlier]
        return cls(run.name.partition("/")[2], tracker.step.kind, earlier, state, skipped, run)

    @property
    def progress(self) -> str:
        """Such as "198 of 200 done"."""
        return f"{self.run.counts.get('completed', 0):,} of {self.run.total:,} done"

    @property
    def summary(self) -> str:
        """Its state, and how many inputs have failed or were skipped: "running, 2 failed"."""
        counts = {
            "failed": self.run.counts.get("failed", 0) - self.skipped,
            "skipped": self.skipped,
        }
        words = [f"{count:,} {word}" for word, count in counts.items() if count]
        return ", ".join([self.state] * (self.state not in counts) + words)


@dataclass(frozen=True)
class PipelineStatus:
    """The progress of a pipeline at one moment.

    Attributes:
        name: The pipeline's name.
        created: When its block was last run, in seconds since 1970.
        steps: Its steps, each after those that it takes.
        notes: Sentences on the steps that were deleted.
    """

    name: str
    created: float
    steps: list[StepStatus]
    notes: list[str]

    @classmethod
    def of(cls, record: PipelineRecord, trackers: Sequence[StepTracker]) -> PipelineStatus:
        """Internal: as of the trackers' last poll."""
        gone = [name for name in record.steps if name not in {e.record.name for e in trackers}]
        notes = [f"The step {name} was deleted, or cannot be read." for name in gone]
        return cls(record.name, record.created, list(map(StepStatus.of, trackers)), notes)

    @property
    def state(self) -> str:
        """As for a run: "active", "held", "finished", "failed" or "cancelled"."""
        first = min((each.state for each in self.steps), key=_STATES.index, default="done")
        return "finished" if first == "done" else _OF_PIPELINE.get(first, "active")

    @property
    def text(self) -> str:
        """The progress in words, such as "2 of 3 steps done"."""
        done = sum(each.state == "done" for each in self.steps)
        return f"{done:,} of {count_of(len(self.steps), 'step')} done"

    @property
    def svg(self) -> str:
        """The graph of the steps. Each box has the name of its run in `data-run`."""
        depths, boxes = self._depths(), []
        for step in self.steps:
            parents = [name for name in step.earlier if name in depths]
            lines = [step.name, step.progress, step.summary]
            title = "\n".join([": ".join(lines[::2]), *map(str, step.run.failures[:3])])
            colour, link = _DRAWN_AS.get(step.state, step.state), ("run", step.run.name)
            boxes.append(Box(step.name, depths[step.name], parents, lines, colour, title, link))
        return dag_picture.draw(boxes, self.text)

    def _depths(self) -> dict[str, int]:
        """Each step is drawn just above the first that takes it, which keeps the lines short."""
        depths: dict[str, int] = {}
        for step in self.steps:
            depths[step.name] = max((depths.get(name, -1) + 1 for name in step.earlier), default=0)
        for step in reversed(self.steps):
            later = (depths[each.name] - 1 for each in self.steps if step.name in each.earlier)
            depths[step.name] = min(later, default=depths[step.name])
        return depths

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, `state`, `text` and `svg` as JSON data, as the REST API does."""
        steps = [
            vars(each) | {"run": each.run.to_dict(), "summary": each.summary} for each in self.steps
        ]
        return vars(self) | {
            "steps": steps,
            "state": self.state,
            "text": self.text,
            "svg": self.svg,
        }

    def __str__(self) -> str:
        lines, width = (
            [f"{self.name}: {self.text}"],
            max((len(e.name) for e in self.steps), default=0),
        )
        for step in self.steps:
            after = f", after {' and '.join(step.earlier)}" if step.earlier else ""
            summary = f" ({step.summary})" * (step.state != "done")
            lines.append(f"  {step.name:{width}}  {step.progress}{summary}{after}")
            failures = [str(each) for each in step.run.failures if each.kind != "skipped"]
            notes = step.run.notes if step.state != "waiting" else []
            lines += [f"    {line}" for line in (*failures, *notes)]
        return "\n".join([*lines, *self.notes])
