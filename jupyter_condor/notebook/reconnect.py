"""What the Reconnect button of a saved view runs in the kernel."""

from __future__ import annotations

import json

from IPython import get_ipython
from IPython.display import display

from ..pool import Pool
from .cell_view import CellRun


def show(source: str) -> None:
    """`source` is that of a `ViewOutputs`, as JSON. Nothing is submitted."""
    shown, pool = json.loads(source), Pool(start=False)
    if "results" in shown:
        run = CellRun(pool.load(shown["run"]), shown["results"], get_ipython().user_ns)
        display(run.start(overwrite=False))
    elif "pipeline" in shown:
        display(pool.pipeline(shown["pipeline"]))
    elif "run" in shown:
        display(pool.load(shown["run"]))
    else:
        display(pool.select(*shown["batches"]) if "batches" in shown else pool)
