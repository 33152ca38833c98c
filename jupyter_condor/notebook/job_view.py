"""The live view of a JobSet in a notebook."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from ..queue import listing, tables
from ..queue.jobs import JobSet

_STATIC = Path(__file__).parent.parent / "static"
_MOST_ROWS = 200


class JobView(anywidget.AnyWidget):
    """The rows stay in Python. The page holds only those that `window` asks for."""

    _esm = _STATIC / "widget.js"
    _css = _STATIC / "widget.css"
    window = traitlets.List(traitlets.Int(min=0), [0, 50], minlen=2, maxlen=2).tag(sync=True)
    page = traitlets.Dict().tag(sync=True)

    def __init__(self, jobs: JobSet) -> None:
        self._jobs = jobs
        self._closed = threading.Event()
        super().__init__()
        self._show()
        # Unlike a task, a thread goes on while a cell runs.
        self._thread = threading.Thread(
            target=self._follow, daemon=True, name="jupyter-condor-view"
        )
        self._thread.start()

    @traitlets.observe("window")
    def _show(self, change: object = None) -> None:
        offset, limit = self.window
        rows, problems = self._jobs.snapshot(), self._jobs.current_problems()
        page = listing.to_dict(rows, problems, offset, min(limit, _MOST_ROWS))
        self.page = page | {"offset": offset, "summary": tables.summary(rows)}

    def _follow(self) -> None:
        while not self._closed.wait(0.3):
            rows = self._jobs.infos()
            self._show()
            if all(row.done for row in rows):
                return

    def close(self) -> None:
        self._closed.set()
        super().close()


def mime_bundle(jobs: JobSet) -> dict[str, Any]:
    """A widget where a kernel can serve one, and always text for saved notebooks."""
    bundle: dict[str, Any] = {"text/plain": repr(jobs)}
    if hasattr(get_ipython(), "kernel"):
        view = {"version_major": 2, "version_minor": 1, "model_id": JobView(jobs).model_id}
        bundle["application/vnd.jupyter.widget-view+json"] = view
    return bundle
