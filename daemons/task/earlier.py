"""What a pipeline's step takes from earlier steps: their results, and the files that they wrote."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .loading import SCRATCH
from .stored_part import StoredPart

_SENT = "jupyter-condor-earlier-"
_PART = re.compile(r"(\d+)\.(\d+)-(\d+)(\.late)?")


class Skipped(Exception):
    """An earlier step has no result for this input."""


class Source:
    """One earlier step. `results` has the part and the place of each result that the job has."""

    def __init__(self, described: dict[str, Any], folders: list[str]) -> None:
        self.name, self.total = described["name"], described["total"]
        self._described, self._folders = described, folders
        self.results: dict[int, tuple[StoredPart, int]] = {}
        seen = {-1}
        for path, indices in self._parts():
            with contextlib.suppress(OSError, ValueError, KeyError):  # It was not sent, or is cut.
                part = StoredPart(path)
                for place, index in enumerate(indices):
                    if index not in seen and str(place) not in part.header["failures"]:
                        self.results[index] = (part, place)
                    seen.add(index)

    def _parts(self) -> Iterator[tuple[str, Iterable[int]]]:
        """Those that were there at the submit, and then those of the same DAG."""
        described, names = self._described, []
        for number, name, indices in described["known"]:
            yield f"{self._folders[number]}/{name}", indices
        if described["shares"]:
            with contextlib.suppress(FileNotFoundError):
                names = os.listdir(self._folders[described["folder"]])
        for span in filter(None, map(_PART.fullmatch, sorted(names, key=lambda n: (len(n), n)))):
            share, chunks = described["shares"][span[1]], described["chunks"]
            positions = range(share) if isinstance(share, int) else share
            first = int(span[1]) % chunks
            indices = [first + at * chunks for at in positions[int(span[2]) : int(span[3])]]
            yield f"{self._folders[described['folder']]}/{span[0]}", indices

    def result(self, index: int) -> Any:
        part, place = self.results[index]
        return part.result(place)

    def files(self, index: int, work: str) -> Iterator[tuple[str, str]]:
        """Each file's path here, and the path that it has in the working folder `work`."""
        part, place = self.results[index]
        for each in part.header["files"]:
            if each["at"] == place:
                sent = os.path.join(os.path.dirname(part.path), each["blob"])
                with contextlib.suppress(FileNotFoundError):
                    os.chmod(sent, each["mode"] | 0o600)
                    yield sent, f"{work}/{each['path']}"
        for number, home in self._described["files"].get(str(index), ()):
            if os.path.isfile(sent := self._folders[number]):
                yield sent, home
            for folder, _, names in os.walk(sent):
                yield from ((f"{folder}/{n}", f"{home}{folder[len(sent) :]}/{n}") for n in names)


class Earlier:
    def __init__(self, step: dict[str, Any], job: str) -> None:
        there = step["folders"]
        folders = (
            there
            if step["in_place"]
            else [f"{SCRATCH}/{_SENT}{job}/{n}" for n in range(len(there))]
        )
        self._step, self._sources = step, [Source(each, folders) for each in step["sources"]]

    def files(self, indices: Iterable[int], work: str) -> dict[str, str]:
        """For these inputs: by its path here, the path of each file in the working folder."""
        own, found = list(indices), dict[str, str]()
        for number, how in filter(None, self._step["arguments"]):
            source = self._sources[number]
            for index in own if how == "each" else range(source.total):
                found.update(source.files(index, work) if index in source.results else ())
        return found

    def arguments(self, stored: Any, index: int) -> list[Any]:
        """A stored input has None in the place of each earlier step."""
        described = self._step["arguments"]
        given = [stored] if len(described) == 1 else stored
        return [
            self._taken(e[0], e[1], index) if e else value for e, value in zip(described, given)
        ]

    def _taken(self, number: int, how: str, index: int) -> Any:
        source = self._sources[number]
        wanted = [index] if how == "each" else range(source.total)
        found = [each for each in wanted if each in source.results]
        may_lack = how == "all" and self._step["errors"] == "skip" and found
        if len(found) < len(wanted) and not may_lack:
            what = "has no result for it" if how == "each" else "has failed"
            raise Skipped(f"It was skipped, because the step {source.name} {what}")
        results = list(map(source.result, found))
        return results if how == "all" else results[0]
