"""Combining a run's results in the pool. Each level is a map over the result files of the last."""

from __future__ import annotations

import array
import math
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InvalidInput, TaskFailed, WrongState
from . import local_modules, mapping
from .pickling import short_repr
from .result_index import SUCCEEDED
from .tracker import Tracker

_BYTES_PER_JOB = 128 << 20
_RESULTS_PER_JOB = 20_000
_MIN_RESULTS_PER_JOB = 4
Piece = tuple[list[Path], "array.array[int]", "array.array[int]"]


class Reduction:
    def __init__(
        self, of: Tracker, function: Callable[[Any, Any], Any], changes: Mapping[str, Any]
    ) -> None:
        if not callable(function):
            raise InvalidInput(
                f"{short_repr(function)} is not a function.", "Write: run.reduce(operator.add)"
            )
        self._of, self._function = of, function
        plain = replace(of.record.options, files=[], timeout=None, inputs_at_once=1)
        self._options = replace(plain.changed(changes), chunksize=None)

    def start_level(self, last: Tracker) -> Tracker | None:
        """Submit the jobs that combine the results of `last`, unless it has only one."""
        from .attempt_input import InputFiles  # Most commands submit no run.

        record, pool, function = self._of.record, self._of.pool, self._function
        states = last.index.states
        found = sorted(each for each in last.index.places() if states[each[0]] == SUCCEEDED)
        if not found:
            raise WrongState(
                f"The run {record.name!r} has no result to combine.", "See: run.failures()"
            )
        if len(found) == 1:
            return None

        def combine(piece: Piece) -> Any:  # It is pickled by value, as the slot lacks our package.
            return __import__("_jupyter_condor.task.fold", fromlist="_").fold(function, *piece)

        size = math.ceil(len(found) / _job_count(found))
        pieces = [_piece(found[start : start + size]) for start in range(0, len(found), size)]
        paths = {str(at): list(map(str, piece[0])) for at, piece in enumerate(pieces)}
        is_seen = pool.site.personal and not self._options.image
        return mapping.start(
            pool,
            combine,
            pieces,
            self._options,
            f"reduce-{uuid.uuid4().hex[:6]}",
            chunksize=1,
            imports=map(local_modules.module_name, record.modules or ()),
            to_send=InputFiles() if is_seen else InputFiles(paths, absolute=True),
        )

    def error_for(self, failure: TaskFailed) -> TaskFailed:
        summary = f"Combining the results of {self._of.record.name} failed. {failure.summary}"
        failure.message = "\n".join([summary, failure.traceback]).rstrip()
        failure.hint = "The run's own results are unchanged, so you can call reduce again."
        return failure


def _job_count(found: list[tuple[int, Path, int]]) -> int:
    """A part has results from far apart, so in many small jobs most of it would be sent in vain."""
    spans: dict[Path, tuple[int, int]] = {}
    for at, (_, path, _) in enumerate(found):
        spans[path] = (spans.get(path, (at,))[0], at)
    sizes = {path: path.stat().st_size for path in spans}
    total = sum(sizes.values())
    reach = sum((last - first) * sizes[path] for path, (first, last) in spans.items()) / total
    wanted = max(total / _BYTES_PER_JOB, len(found) / _RESULTS_PER_JOB)
    return math.ceil(min(wanted, len(found) / max(2 * reach, _MIN_RESULTS_PER_JOB)))


def _piece(found: list[tuple[int, Path, int]]) -> Piece:
    numbers: dict[Path, int] = {}
    of_part = array.array("I", (numbers.setdefault(path, len(numbers)) for _, path, _ in found))
    return list(numbers), of_part, array.array("I", (place for _, _, place in found))
