"""Filtering, sorting and paging a list of jobs, and its JSON shape."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..errors import InvalidInput
from ..model import ENDED, Health, JobInfo, JobRef, Problem, Status, counts_by_status, parse_states
from .job_set import JobSet

_TEXT_KEYS = ("name", "owner", "status", "state", "arguments", "host")
_NUMBER_KEYS = ("submitted", "since", "run_seconds", "exit_code", "memory_used", "request_memory")
_MAY_BE_UNKNOWN = {"host", *_NUMBER_KEYS} - {"run_seconds"}
_SAMPLE = 1000
T = TypeVar("T")
SORT_KEYS = ("id", *_TEXT_KEYS, *_NUMBER_KEYS)


def to_dict(
    rows: Sequence[JobInfo], problems: Sequence[Problem], page: Sequence[JobInfo] | None = None
) -> dict[str, Any]:
    """The rows, or one page of them, with the total and the counts of them all."""
    counts = Counter(map(operator.attrgetter("status"), rows))
    silent = {problem.schedd for problem in problems}
    page = rows if page is None else page
    page = [replace(r, stale=True) if r.id.schedd in silent and not r.done else r for r in page]
    return {
        "jobs": [row.to_dict() for row in page],
        "total": len(rows),
        "counts": counts_by_status(counts),
        "problems": [problem.to_dict() for problem in problems],
    }


def healths_to_dict(healths: Sequence[Health], problems: Sequence[Problem]) -> dict[str, Any]:
    return {"schedds": [h.to_dict() for h in healths], "problems": [p.to_dict() for p in problems]}


def states_in(text: str) -> dict[str, Any]:
    """A Selection's `statuses` and `failed`, from words with commas between them."""
    statuses, failed = parse_states(text.replace(",", " ").split())
    return {"statuses": statuses, "failed": failed}


@dataclass(frozen=True)
class Selection:
    """Which jobs to show. `sort` is one of SORT_KEYS, with a minus sign for descending order."""

    schedd: str | None = None
    cluster: int | None = None
    statuses: frozenset[Status] = frozenset()
    search: str = ""
    all_users: bool = False
    finished: bool = False
    sort: str = "id"
    offset: int = 0
    limit: int = 100
    failed: bool = False  # Failed jobs too, beside those of `statuses`.

    def __post_init__(self) -> None:
        if self.sort.removeprefix("-") not in SORT_KEYS:
            raise InvalidInput(
                f"Cannot sort by {self.sort!r}.",
                f"Use one of {', '.join(SORT_KEYS)}, with a minus sign for descending order.",
            )

    def page(self, rows: list[JobInfo], problems: Sequence[Problem]) -> dict[str, Any]:
        """`rows` are in the order of their ids."""
        matching = self._filtered(rows)
        return to_dict(matching, self.own_problems(problems), self._page_of(matching))

    def own_problems(self, problems: Sequence[Problem]) -> list[Problem]:
        return [each for each in problems if self.schedd in (None, "", each.schedd)]

    def rows(self, rows: list[JobInfo]) -> list[JobInfo]:
        return self._page_of(self._filtered(rows))

    def _filtered(self, rows: list[JobInfo]) -> list[JobInfo]:
        if not (self.finished or self.failed or self.statuses & ENDED):
            rows = [row for row in rows if row.in_queue]
        if self.schedd:
            rows = [row for row in rows if row.id.schedd == self.schedd]
        if self.cluster is not None:
            rows = [row for row in rows if row.id.cluster == self.cluster]
        if self.statuses or self.failed:
            rows = [r for r in rows if r.status in self.statuses or (self.failed and r.failed)]
        for word in self.search.casefold().split():
            rows = _having(word, rows)
        return rows

    def _page_of(self, rows: list[JobInfo]) -> list[JobInfo]:
        name, descending = self.sort.removeprefix("-"), self.sort.startswith("-")
        start, end = self.offset, self.offset + self.limit
        if name == "id":
            return (rows[::-1] if descending else rows)[start:end]
        value, unknown = operator.attrgetter(name), []
        if name in _MAY_BE_UNKNOWN:  # Those go last, in either order.
            unknown = [row for row in rows if value(row) is None]
            rows = [row for row in rows if value(row) is not None] if unknown else rows
        rest = unknown[max(start - len(rows), 0) : max(end - len(rows), 0)]
        return sorted_slice(rows, value, descending, start, end) + rest


def sorted_slice(
    items: list[T], key: Callable[[T], Any], descending: bool, start: int, end: int
) -> list[T]:
    """A slice of the sorted list. A sample tells which values it has, and only those are sorted."""
    keys = list(map(key, items))
    step = len(keys) // _SAMPLE
    if step > 1 and end <= len(keys):
        sample = sorted(keys[::step], reverse=descending)
        margin, before = _SAMPLE // 20, operator.gt if descending else operator.lt
        first, last = start // step - margin, end // step + margin
        places, ahead = list(range(len(keys))), 0
        if first > 0:
            places = [at for at, each in enumerate(keys) if not before(each, sample[first])]
            ahead = len(keys) - len(places)
        if last < len(sample):
            places = [at for at in places if not before(sample[last], keys[at])]
        if ahead <= start and end <= ahead + len(places):
            places.sort(key=keys.__getitem__, reverse=descending)
            return [items[at] for at in places[start - ahead : end - ahead]]
    return sorted(items, key=key, reverse=descending)[start:end]


def _having(word: str, rows: list[JobInfo]) -> list[JobInfo]:
    """The rows with `word` in one of their texts, or whose id it is or begins."""

    @functools.cache  # Most of these texts are the same for a whole batch.
    def shared(*texts: str | None) -> bool:
        return any(word in text.casefold() for text in texts if text)

    try:
        schedd, cluster, proc = JobRef.parse(word.rstrip("."))
    except InvalidInput:
        schedd, cluster, proc = None, -1, None
    return [
        r
        for r in rows
        if word in r.arguments.casefold()
        or (r.description and word in r.description.casefold())
        or (word == "failed" and r.failed)
        or shared(r.name, r.owner, r.status, r.host, r.hold_reason)
        or (
            r.id.cluster == cluster
            and proc in (None, r.id.proc)
            and r.id.schedd.startswith(schedd or "")
        )
    ]


def submitted_to_dict(jobs: JobSet) -> dict[str, Any]:
    outputs = {"outputs": list(map(str, jobs.outputs))} if jobs.outputs else {}
    return {"jobs": list(map(str, jobs.ids)), "warnings": jobs.warnings, **outputs}
