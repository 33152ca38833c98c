"""A step as its folder shows it now, for a caller that holds its lock."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...environments.archive import RESULTS
from ...errors import WrongState
from ..result_index import SUCCEEDED, ResultIndex
from ..store import Attempt, Record, Store
from .records import Argument, StepRecord, read_step


@dataclass(frozen=True)
class StoredStep:
    store: Store
    record: Record
    step: StepRecord
    index: ResultIndex

    @classmethod
    def of(cls, store: Store, record: Record) -> StoredStep:
        index = ResultIndex(store, record)
        for number in range(len(record.attempts)):
            index.scan(number)
        return cls(store, record, read_step(store, record), index)

    @property
    def unfinished(self) -> list[int]:
        """The inputs that have no result, whether they have failed or not."""
        return [index for index, state in enumerate(self.index.states) if state != SUCCEEDED]

    @property
    def open_attempt(self) -> Attempt | None:
        """That whose jobs are still to return outcomes."""
        last = len(self.record.attempts) - 1
        return self.record.attempts[last] if last >= 0 and self.index.pending_in(last) else None

    @property
    def results_folder(self) -> Path:
        """That of its last attempt."""
        return self.store.attempt_folder(len(self.record.attempts) - 1) / RESULTS

    @property
    def written(self) -> set[str]:
        """The absolute paths of the files that it is known to write."""
        return self.index.files.paths | {path for job in self.step.jobs for path in job.files}


def dependent(
    arguments: Sequence[Argument | None], total: int, to_run: Mapping[str, Collection[int]]
) -> set[int]:
    """The inputs that take a result which an earlier step is about to compute."""
    found: set[int] = set()
    for each in filter(None, arguments):
        if to_run[each.step]:
            found.update(to_run[each.step] if each.how == "each" else range(total))
    return found


def read_steps(pipeline: str, known: Sequence[str], wanted: Sequence[str]) -> dict[str, StoredStep]:
    """Those among the `known` runs. Another run may not have a name that is `wanted`."""
    found = {}
    for store in filter(Store.exists, map(Store, known)):
        if (record := store.read()).pipeline == pipeline:
            found[record.name] = step = StoredStep.of(store.of(record), record)
            step.index.files.deliver()
        elif record.name in wanted:
            raise WrongState(
                f"The run {record.name!r} already exists, and is no step of this pipeline.",
                "Nothing was submitted. Give the step another name, or add replace=True.",
            )
    return found
