"""The live view of a run in a notebook."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import traitlets

from ..errors import CondorError, NotFound, WrongState
from ..tasks.run import Run
from ..tasks.status import RunStatus
from ..tasks.tracker import Tracker
from .live import LiveWidget

_INTERVAL, _INTERVAL_WHEN_DONE = 0.3, 1.0


class RunView(LiveWidget):
    """A live view of a run's progress and failures, with Retry and Cancel buttons.

    It also follows a run that has ended, because the sidebar or a terminal can retry or delete it.
    While a page shows it, its thread does the run's maintenance, as `Run.wait` does.

    Args:
        run: The run to show.
        on_change: Called with each status that differs from the one before.
        first: The status to begin with. By default the run is asked for it.

    Raises:
        NotFound: The run was deleted.

    Example:
        >>> RunView(pool.load("scan"))
    """

    run = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        run: Run,
        on_change: Callable[[RunStatus], None] = lambda _: None,
        first: RunStatus | None = None,
    ) -> None:
        self._run, self._on_change = run, on_change
        self._status = first or run.status()
        self._draw_lock = threading.Lock()
        super().__init__(self._maintain_and_draw, _INTERVAL, kind="run", run=self._status.to_dict())
        self.wake()

    def _maintain_and_draw(self) -> bool:
        try:
            self._run.tracker.maintain()
        except CondorError as error:
            return self._draw(error)
        return self._draw()

    def _draw(self, error: CondorError | None = None) -> bool:
        """Show what is known, without a call to the schedd. Returns whether the run exists."""
        with self._draw_lock:
            if isinstance(error, NotFound | WrongState):
                how = "deleted" if isinstance(error, NotFound) else "replaced by a new one"
                notes = [f"This run has been {how}."]
                status = replace(self._status, state="gone", counts={}, failures=[], notes=notes)
            elif error:
                status = replace(self._status, notes=[error.message])
            else:
                status = self._run.tracker.snapshot()
            if status != self._status:
                self._status, self.run = status, status.to_dict()
                self._on_change(status)
        self._interval = _INTERVAL if status.state in ("active", "held") else _INTERVAL_WHEN_DONE
        return status.state != "gone"

    def handle_request(self, name: str, arguments: dict[str, Any]) -> object:
        reply = act_on(self._run.tracker, name, arguments)
        if name == "retry":
            self._run.start_maintenance()
        self._draw()
        return reply


def act_on(tracker: Tracker, name: str, arguments: dict[str, Any]) -> object:
    """Do what a button of a run's card asks for."""
    if name == "output":
        return {"text": tracker.output(arguments["index"])}
    if name == "cancel":
        tracker.cancel()
    else:
        tracker.retry(None, arguments["changes"], arguments["reload_modules"])
    tracker.poll()
    return None
