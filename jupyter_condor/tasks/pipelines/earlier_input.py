"""How a step's jobs get the results and files of earlier steps, and which nodes they follow."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...access.access_point import AccessPoint
from .. import kept, parts
from .records import StepRecord
from .stored_step import StoredStep

FOLDER = "jupyter-condor-earlier-"
Parents = tuple[tuple[str, frozenset[str] | None], ...]  # By step, its jobs. None means all.


class EarlierInput:
    """A job reads the parts where they are, or else the node's PRE script links them for it.

    `paths` has each folder or file that is read. The job knows it by its number.
    """

    def __init__(self, step: StepRecord, stored: Mapping[str, StoredStep]) -> None:
        self._step, self.paths = step, dict[Path, int]()
        self._sources = {name: _Source(stored[name], self.paths) for name in step.earlier}
        self.is_taken = bool(step.earlier)
        self._whole = {each.step for each in step.arguments if each and each.how != "each"}

    def config(self, access: AccessPoint, in_place: bool) -> dict[str, Any]:
        names = list(self._sources)
        step = {
            "arguments": [e and (names.index(e.step), e.how) for e in self._step.arguments],
            "sources": [each.config for each in self._sources.values()],
            "folders": list(map(access.path_there, self.paths)),
            "in_place": in_place,
            "errors": self._step.errors,
        }
        return {"step": step}

    def parents(self, indices: Sequence[int] | None) -> Parents:
        """For a job with these inputs. None is for one that may take any."""
        return tuple(
            (name, None if indices is None or name in self._whole else source.jobs_for(indices))
            for name, source in self._sources.items()
        )

    def link_list(self, access: AccessPoint, indices: Sequence[int], with_files: bool) -> str:
        """What the PRE script of the job with these inputs reads."""
        wanted: dict[Path, dict[str, None]] = {}
        for name, source in self._sources.items():
            for index in range(source.total) if name in self._whole else indices:
                for path, patterns in source.files_for(index, with_files):
                    wanted.setdefault(path, {}).update(dict.fromkeys(patterns))
        return "".join(
            f"{self.paths[path]} {access.path_there(path)}\n{' '.join(patterns)}\n"
            for path, patterns in wanted.items()
        )

    @property
    def coming(self) -> list[Path]:
        """The folders into which the same DAG will return results."""
        return [each.folder for each in self._sources.values() if each.folder]


class _Source:
    def __init__(self, stored: StoredStep, paths: dict[Path, int]) -> None:
        record, attempt = stored.record, stored.open_attempt
        self.total, self._jobs, self._balanced = (
            record.total,
            stored.step.jobs,
            bool(attempt and attempt.balanced),
        )
        self._known = {index: (part, place) for index, part, place in stored.index.places()}
        self._shares: dict[int, str] = {}  # By index, the job that is to compute it.
        if attempt:
            self._shares = {i: job for job in attempt.shares for i in record.indices(attempt, job)}
        self.folder = stored.results_folder if attempt else None
        self._header = functools.cache(parts.header_of)

        def number(path: str | Path) -> int:
            return paths.setdefault(Path(path), len(paths))

        places = ((index, *place) for index, place in self._known.items())
        same = {index: index for index in self._known}
        known = kept.Kept.of(stored.store.folder, places, {}, same).parts
        self.config = {
            "name": record.name,
            "total": record.total,
            "chunks": record.chunks,
            "known": [
                (number((stored.store.folder / name).parent), os.path.basename(name), indices)
                for name, indices in known.items()
            ],
            "folder": self.folder and number(self.folder),
            "shares": attempt.shares if attempt else {},
            "files": {i: [(number(p), p) for p in job.files] for i, job in enumerate(self._jobs)},
        }

    def jobs_for(self, indices: Iterable[int]) -> frozenset[str] | None:
        jobs = frozenset(self._shares[index] for index in indices if index in self._shares)
        return None if jobs and self._balanced else jobs

    def files_for(self, index: int, with_files: bool) -> list[tuple[Path, list[str]]]:
        """Folders with patterns for the files in them, and the outputs of a description's job."""
        found: list[tuple[Path, list[str]]] = []
        if self.folder and index in self._shares:
            found.append((self.folder, [f"{self._shares[index]}.*{'' if with_files else '-*'}"]))
        elif index in self._known:
            part, place = self._known[index]
            files = header.files if with_files and (header := self._header(part)) else []
            found.append((part.parent, [part.name, *(e.blob for e in files if e.at == place)]))
        outputs = self._jobs[index].files if self._jobs and with_files else []
        return found + [(Path(path), []) for path in outputs]
