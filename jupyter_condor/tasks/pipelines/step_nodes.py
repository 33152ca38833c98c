"""The lines of a DAG file for one step."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ...paths import write_private
from .earlier_input import Parents
from .stored_step import StoredStep

SCRIPT = "step.sh"
_MAX_SINGLE_EDGES = 10_000


class StepNodes:
    """The nodes of one step. With a `gate`, they follow one more node that has those parents."""

    def __init__(self, prefix: str, folder: Path, dag_folder: Path) -> None:
        self.prefix, self.folder = prefix, folder
        self._where = f"DIR {os.path.relpath(folder.resolve(), dag_folder.resolve())}"
        self._jobs: list[str] = []
        self.scripts: dict[str, tuple[str, str]] = {}
        self.parents: dict[str, Parents] = {}
        self.gate: Parents | None = None

    def write(self, job: str, text: str) -> None:
        write_private(self.folder / f"{job}.sub", os.fsencode(f"{text}\n"))
        self._jobs.append(job)

    def lines(self, stored: Mapping[str, StoredStep], max_running: int | None) -> list[str]:
        prefix, jobs, gate = self.prefix, self._jobs, f"{self.prefix}files"
        lines = [f"JOB {prefix}{job} {job}.sub {self._where}" for job in jobs]
        for job, (kind, arguments) in self.scripts.items():
            lines.append(f"SCRIPT {kind} {prefix}{job} /bin/sh {SCRIPT} {arguments}")
        if max_running:
            lines += [f"CATEGORY {prefix}{job} {prefix}jobs" for job in jobs]
            lines.append(f"MAXJOBS {prefix}jobs {max_running}")
        children: dict[Parents, list[str]] = defaultdict(list)
        for job, parents in self.parents.items():
            children[parents].append(f"{prefix}{job}")
        if self.gate is not None:
            children[self.gate].append(gate)
            lines += [
                f"JOB {gate} {jobs[0]}.sub {self._where} NOOP",
                f"SCRIPT PRE {gate} /bin/sh {SCRIPT} place",
                f"PARENT {gate} CHILD {' '.join(prefix + job for job in jobs)}",
            ]
        for parents, names in children.items():
            if before := [
                name for each in parents for name in node_names(stored[each[0]], each[1])
            ]:
                # For one line of many children DAGMan adds a join node, which takes two seconds.
                is_small = len(before) * len(names) <= _MAX_SINGLE_EDGES
                for children_of_line in names if is_small else [" ".join(names)]:
                    lines.append(f"PARENT {' '.join(before)} CHILD {children_of_line}")
        return lines


def node_names(stored: StoredStep, jobs: frozenset[str] | None) -> list[str]:
    if not (attempt := stored.open_attempt):
        return []
    return [attempt.nodes + job for job in (attempt.shares if jobs is None else sorted(jobs))]
