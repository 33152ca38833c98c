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
from .live import LiveWidget

_PAUSE, _PAUSE_WHEN_DONE = 0.3, 1.0


class RunView(LiveWidget):
    """It also follows a run that has ended, which the sidebar or a terminal may retry or delete."""

    run = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        run: Run,
        on_change: Callable[[RunStatus], None] = lambda _: None,
        first: RunStatus | None = None,
    ) -> None:
        """`on_change` hears of each status that differs from the last, beginning with `first`."""
        self._run_shown, self._on_change = run, on_change
        self._status = first or run.status()
        self._follow_lock = threading.Lock()
        super().__init__(self._follow, _PAUSE, kind="run", run=self._status.to_dict())
        self.wake()

    def _follow(self) -> bool:
        with self._follow_lock:
            try:
                status = self._run_shown.status()
            except (NotFound, WrongState) as error:
                how = "deleted" if isinstance(error, NotFound) else "replaced by a new one"
                notes = [f"This run has been {how}."]
                status = replace(self._status, state="gone", counts={}, failures=[], notes=notes)
            except CondorError as error:
                status = replace(self._status, notes=[error.message])
            if status != self._status:
                self._status, self.run = status, status.to_dict()
                self._on_change(status)
        self._pause = _PAUSE if status.state in ("active", "held") else _PAUSE_WHEN_DONE
        return status.state != "gone"

    def answer(self, name: str, given: dict[str, Any]) -> object:
        if name == "cancel":
            self._run_shown.cancel()
        else:
            self._run_shown.retry(reload_modules=given["reload_modules"], **given["changes"])
        self._follow()
        return None
