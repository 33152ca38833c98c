"""The live view of a pipeline in a notebook."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import traitlets

from ..errors import CondorError, NotFound
from ..tasks.pipelines.pipeline import Pipeline
from ..tasks.pipelines.status import PipelineStatus
from .live import LiveWidget
from .run_view import act_on

_INTERVAL = 1


class PipelineView(LiveWidget):
    """A live graph of a pipeline's steps. The step that is clicked is shown as in a `RunView`.

    While a page shows it, its thread does the maintenance of the steps, as `Pipeline.wait` does.

    Args:
        pipeline: The pipeline to show.
        on_change: Called with each status that differs from the one before.
        first: The status to begin with. By default the pipeline is asked for it.

    Raises:
        NotFound: There is no such pipeline.

    Example:
        >>> PipelineView(pool.pipeline("study"))
    """

    pipeline = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        pipeline: Pipeline,
        on_change: Callable[[PipelineStatus], None] = lambda _: None,
        first: PipelineStatus | None = None,
    ) -> None:
        self._pipeline, self._on_change = pipeline, on_change
        self._status = first or pipeline.status()
        self._draw_lock = threading.Lock()
        super().__init__(self._draw, _INTERVAL, kind="pipeline", pipeline=self._status.to_dict())
        self.wake()

    def _draw(self) -> bool:
        """Returns whether the pipeline exists."""
        with self._draw_lock:
            try:
                self._pipeline.tracker.maintain()
                status = self._pipeline.status()
            except CondorError as error:
                is_gone = isinstance(error, NotFound) and not self._pipeline.tracker.store.exists()
                status = replace(self._status, notes=[error.message])
                if is_gone:
                    status = replace(status, steps=[], notes=["This pipeline has been deleted."])
            if status != self._status:
                self._status, self.pipeline = status, status.to_dict()
                self._on_change(status)
        return bool(status.steps)

    def handle_request(self, name: str, arguments: dict[str, Any]) -> object:
        reply = act_on(self._pipeline.tracker.step(arguments["run"]), name, arguments)
        self._draw()
        return reply
