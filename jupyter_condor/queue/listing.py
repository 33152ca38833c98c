"""The JSON shape of a list of jobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..model import JobInfo, Problem, Status


def to_dict(
    rows: Sequence[JobInfo], problems: Sequence[Problem], offset: int = 0, limit: int | None = None
) -> dict[str, Any]:
    """One page of the rows, with the total and the counts of them all."""
    counts = Counter(row.status for row in rows)
    return {
        "jobs": [row.to_dict() for row in rows[offset : None if limit is None else offset + limit]],
        "total": len(rows),
        "counts": {str(status): counts[status] for status in Status},
        "problems": [problem.to_dict() for problem in problems],
    }
