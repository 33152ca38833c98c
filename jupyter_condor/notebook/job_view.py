"""The live view of a JobSet in a notebook."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

import traitlets

from ..errors import CondorError
from ..formatting import job_statistics
from ..jobs.job_set import JobSet, act_by_name
from ..jobs.listing import Selection, states_in
from ..logs import dropped
from ..model import JobInfo, Status
from .live import LiveWidget

_FIRST_QUERY = {"offset": 0, "limit": 50, "sort": "id", "q": "", "status": ""}
_MAX_ROWS = 200
_MAX_JOBS_TO_FIX = 1000  # For one press of a fix button, because the page gets their ids.
_OUTPUT_BYTES = 1 << 16


class JobView(LiveWidget):
    """A live table of jobs, with their progress, an explanation and buttons that act on them.

    The rows stay in Python, and the page gets only those that it shows. The view stops polling when
    all jobs have ended, or when no page shows it.

    Args:
        jobs: The jobs to show.
        on_change: Called when the number of jobs in a status changes, or a schedd's problem does.

    Example:
        >>> ipywidgets.Tab([JobView(first_sweep), JobView(second_sweep)])
    """

    query: Any = traitlets.Dict(_FIRST_QUERY).tag(sync=True)
    page = traitlets.Dict().tag(sync=True)

    def __init__(self, jobs: JobSet, on_change: Callable[[], None] = lambda: None) -> None:
        self._jobs, self._on_change = jobs, on_change
        self._last_summary: object = None
        self._explained: tuple[object, float, dict[str, Any] | None] = (None, 0, None)
        self._alike: list[str] = []
        self._show_lock = threading.Lock()
        super().__init__(self._refresh, 0.3 + len(jobs) / 50_000, kind="jobs")
        self._show()
        self.wake()

    def _selection(self, query: dict[str, Any]) -> Selection:
        return Selection(
            **states_in(query["status"]),
            search=query["q"],
            finished=True,
            sort=query["sort"],
            offset=query["offset"],
            limit=query["limit"],
        )

    @traitlets.observe("query")
    def _show(self, change: object = None) -> None:
        with self._show_lock:
            rows, query = (
                self._jobs.snapshot(),
                self.query | {"limit": min(self.query["limit"], _MAX_ROWS)},
            )
            page = self._selection(query).page(rows, self._jobs.current_problems())
            self.page = page | {
                "offset": query["offset"],
                "progress": job_statistics.progress(rows),
                "explanation": self._explained[2],
                "to_rerun": sum(r.failed or r.status is Status.REMOVED for r in rows),
                "alike": self._alike[:_MAX_JOBS_TO_FIX],
            }

    def _refresh(self) -> bool:
        rows = self._jobs.infos()
        self._explain(rows)
        self._show()
        if (
            summary := (self.page["progress"]["counts"], self.page["problems"])
        ) != self._last_summary:
            self._last_summary = summary
            self._on_change()
        return not all(row.done for row in rows)

    def _explain(self, rows: list[JobInfo]) -> None:
        """Explain the first job that is held, failed or long idle. It shows while a cell runs."""
        job = next((r for r in rows if r.stuck), None)
        job = job or next((r for r in rows if r.failed or r.removed_by_policy), None)
        if not job and rows and all(r.status is Status.IDLE or r.done for r in rows):
            job = next((r for r in rows if not r.done and time.time() - (r.since or 0) > 5), None)
        key = job.cause if job else None
        is_old = job and not job.done and time.monotonic() - self._explained[1] > 60
        if key != self._explained[0] or is_old:
            try:
                why = self._jobs.only([str(job.id)])[0].explain().to_dict() if job else None
            except CondorError as error:  # The page shows the schedd's problem instead.
                dropped("explain a job for its view", error)
                why = None
            self._explained = (key, time.monotonic(), why)
        self._alike = [str(row.id) for row in rows if row.cause == key] if key else []

    def handle_request(self, name: str, arguments: dict[str, Any]) -> object:
        if name == "ids":
            return [str(row.id) for row in self._selection(arguments).rows(self._jobs.snapshot())]
        if name == "rerun":
            new = self._jobs.rerun(**arguments["changes"])
            return {"jobs": [str(job) for job in new.ids], "warnings": new.warnings}
        chosen = self._jobs.only(arguments["ids"])
        if name == "explain":
            return chosen[0].explain().to_dict()
        if name == "output":
            return chosen[0].read_text(arguments["stream"], arguments["offset"], _OUTPUT_BYTES)
        outcomes = act_by_name(chosen, name, **arguments["options"])
        self._refresh()
        self.wake()
        return [outcome.to_dict() for outcome in outcomes]
