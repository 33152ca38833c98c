"""Combining stored results in a job, for `Run.reduce`. Only one of them is loaded at a time."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from .stored_part import StoredPart


def fold(
    function: Callable[[Any, Any], Any],
    parts: Sequence[os.PathLike[str]],
    numbers: Sequence[int],
    places: Sequence[int],
) -> Any:
    """The k-th result is the one at `places[k]` in the part `parts[numbers[k]]`."""
    stored = list(map(StoredPart, parts))
    return functools.reduce(function, (stored[n].result(at) for n, at in zip(numbers, places)))
