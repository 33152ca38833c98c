"""The outcome of each input, as the run's folder shows it. Nothing here unpickles."""

from __future__ import annotations

import array
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..environments.archive import RESULTS
from ..logs import tolerate
from ..records import RecordFormat
from ..transfer.delivery import Destination
from . import kept, parts
from .parts import Fault, Header
from .returned_files import ReturnedFiles, with_hint
from .store import Record, Store
from .timing import Timing

PENDING, SUCCEEDED, FAILED = range(3)
_END = ".end"
_FAILED_NODE = re.compile(r"node\.([\w.-]+)\.(failed|left-by-\d+)", re.ASCII)
_END_RECORD = RecordFormat(Fault)


@dataclass(frozen=True, slots=True)
class OutcomeBatch:
    """The inputs of one part. With no `part`, they are those that an ended job left undone."""

    attempt: int
    indices: Sequence[int]
    part: Path | None


class ResultIndex:
    """An input belongs to the last attempt that has it. Its first outcome there is final."""

    def __init__(self, store: Store, record: Record) -> None:
        self._store, self._record = store, record
        self.states = bytearray(record.total)
        self.faults: dict[int, Fault] = {}
        self.batches: list[OutcomeBatch] = []
        self.notes: dict[str, None] = {}
        self.nodes_see: set[str] = set()  # The true entries of the headers' `sees`.
        self.timing = Timing()
        self._failed_nodes: set[str] = set()
        self._working_nodes: set[str] = set()
        work, is_step = Path(record.options.folder), bool(record.pipeline)
        since = max([record.created, *(each.started for each in record.attempts)])
        to = Destination(work, since, "input", store.files, is_step)
        self.files = ReturnedFiles(to)
        self._owners = array.array("H", bytes(2 * record.total))
        self._failed_by_job: set[int] = set()
        self._unreadable: dict[tuple[int, str], set[Path]] = defaultdict(set)  # By job.
        self._seen: list[set[str]] = [set() for _ in record.attempts]
        self._shares = [{c: record.indices(a, c) for c in a.shares} for a in record.attempts]
        self._pending = [{chunk: len(each) for chunk, each in s.items()} for s in self._shares]
        retried_by: dict[int, str] = {}
        for number, shares in enumerate(self._shares[1:], 1):
            for job, indices in shares.items():
                for index in indices:
                    earlier = retried_by.get(index) or str(index % record.chunks)
                    self._pending[self._owners[index]][earlier] -= 1
                    self._owners[index], retried_by[index] = number, job
        self._add_kept(kept.read(store, record))

    def _add_kept(self, found: kept.Kept) -> None:
        faults = {int(index): fault for index, fault in found.faults.items()}
        for name, indices in found.parts.items():
            if header := parts.header_of(path := self._store.folder / name):
                self._add_part(0, None, path, header, indices)
            else:
                faults |= dict.fromkeys(set(indices) - {kept.UNUSED}, parts.damage(path))
        failed = [index for index in faults if not self._owners[index] and not self.states[index]]
        for index in failed:
            self.states[index], self.faults[index] = FAILED, faults[index]
            self._pending[0][str(index % self._record.chunks)] -= 1
        self._failed_by_job.update(failed)
        self.batches += [OutcomeBatch(0, failed, None)] * bool(failed)

    def pending_in(self, attempt: int) -> dict[str, int]:
        """The number of pending inputs of each job that has any."""
        return {job: count for job, count in self._pending[attempt].items() if count}

    @property
    def bad_nodes(self) -> list[str]:
        """Jobs have failed at once there, and no input has succeeded, though some did elsewhere."""
        return sorted(self._failed_nodes - self._working_nodes) if self._working_nodes else []

    def places(self) -> Iterator[tuple[int, Path, int]]:
        """For each input whose outcome is in a part: its index, that part and its place there."""
        seen = bytearray(len(self.states))
        for batch in self.batches:
            for place, index in enumerate(batch.indices if batch.part else ()):
                if batch.part and self.is_current(index, batch) and not seen[index]:
                    seen[index] = 1
                    yield index, batch.part, place

    def printed_by(self, index: int) -> str:
        for batch in self.batches:
            if batch.part and index in batch.indices and self.is_current(index, batch):
                return parts.printed_in(batch.part, batch.indices.index(index))
        return ""

    def pending_of(self, attempt: int, job: str) -> list[int]:
        indices = self._shares[attempt][job]
        return [i for i in indices if self._owners[i] == attempt and not self.states[i]]

    def is_current(self, index: int, batch: OutcomeBatch) -> bool:
        """Whether the input's current outcome can be from this batch."""
        owned = index != kept.UNUSED and self._owners[index] == batch.attempt
        return owned and (index in self._failed_by_job) == (batch.part is None)

    def scan(self, attempt: int) -> None:
        folder, seen = self._store.attempt_folder(attempt) / RESULTS, self._seen[attempt]
        try:
            names = set(os.listdir(folder)) - seen
        except FileNotFoundError:
            return
        for name in sorted(names, key=lambda name: (name.endswith(_END), len(name), name)):
            if self._read_file(attempt, folder / name):
                seen.add(name)
            else:
                self._unreadable[attempt, name.partition(".")[0]].add(folder / name)

    def fail_remaining(self, attempt: int, faults: Mapping[str, Fault]) -> None:
        """Fail the pending inputs of these jobs. An outcome that arrives later is still used."""
        for job, fault in faults.items():
            path = self._store.attempt_folder(attempt) / RESULTS / f"{job}{_END}"
            if not path.exists():
                with tolerate(f"write {path}", OSError):  # Then only this process knows the cause.
                    _END_RECORD.write(path, fault)
        self.scan(attempt)
        for job, fault in faults.items():
            if self._pending[attempt][job]:
                self._end_job(attempt, job, fault)

    def mark_damaged(self, batch: OutcomeBatch, part: Path) -> None:
        """Fail the inputs of a part. A wrong checksum only shows when the whole part is read."""
        for index in batch.indices:
            if self.is_current(index, batch) and index not in self.faults:
                self.states[index], self.faults[index] = FAILED, parts.damage(part)

    def _end_job(self, attempt: int, job: str, fault: Fault) -> None:
        left = self.pending_of(attempt, job)
        unreadable: dict[int, Fault] = {}
        for path in self._unreadable.get((attempt, job), ()) if fault.kind == "lost" else ():
            if span := parts.NAME.fullmatch(path.name):
                indices = self._shares[attempt][job][int(span[2]) : int(span[3])]
                unreadable |= dict.fromkeys(indices, parts.damage(path))
        for index in left:
            self.states[index], self.faults[index] = FAILED, unreadable.get(index, fault)
        self._failed_by_job.update(left)
        self._pending[attempt][job] = 0
        self.batches.append(OutcomeBatch(attempt, left, None))

    def _read_file(self, attempt: int, path: Path) -> bool:
        """Returns False for a part that is not whole yet, and so must be read again."""
        chunk = path.name.partition(".")[0]
        if failed := _FAILED_NODE.fullmatch(path.name):
            self._failed_nodes.add(failed[1])
        if (indices := self._shares[attempt].get(chunk)) is None:
            return True
        if path.name == f"{chunk}{_END}":
            if fault := _END_RECORD.read(path):
                self._end_job(attempt, chunk, fault)
            return True
        if not (span := parts.NAME.fullmatch(path.name)) or not (header := parts.header_of(path)):
            return not span
        self._add_part(attempt, chunk, path, header, indices[int(span[2]) : int(span[3])])
        return True

    def _add_part(
        self, attempt: int, share: str | None, path: Path, header: Header, indices: Sequence[int]
    ) -> None:
        """A part that was kept has no `share`."""
        folder, taken = self._record.options.folder, set()
        failures = {int(at): with_hint(fault, folder) for at, fault in header.failures.items()}
        for at, index in enumerate(indices):
            if index == kept.UNUSED or self._owners[index] != attempt:
                continue
            if not self.states[index]:
                self._pending[attempt][share or str(index % self._record.chunks)] -= 1
            elif index in self._failed_by_job:
                self._failed_by_job.remove(index)
                del self.faults[index]
            else:
                continue
            taken.add(at)
            if wrote := header.wrote.get(str(at)):
                self.files.add_written_in_place(index, wrote)
            if at in failures:
                self.faults[index] = failures[at]
            self.states[index] = FAILED if at in failures else SUCCEEDED
        if files := [each for each in header.files if each.at in taken]:
            self.files.add(path, files)
        if len(taken) == len(header.milliseconds):
            self.timing.add(indices, header.milliseconds, header.ended)
        elif len(indices) == len(header.milliseconds):  # Another job has run some of them too.
            times = [header.milliseconds[at] for at in taken]
            self.timing.add([indices[at] for at in taken], times, header.ended)
        if header.node and len(failures) < len(indices):
            self._working_nodes.add(header.node)
        self.nodes_see.update(name for name, seen in header.sees.items() if seen and share)
        self.notes |= dict.fromkeys(header.notes)
        self.batches.append(OutcomeBatch(attempt, indices, path))
