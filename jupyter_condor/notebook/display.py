"""Showing jobs, runs and pools: as live views in a notebook, and as text anywhere else."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..formatting import tables
from ..jobs import dag
from ..jobs.job_set import JobSet
from ..jobs.report import BatchReport
from ..pool import Pool
from ..tasks.pipelines.pipeline import Pipeline
from ..tasks.run import Run
from ..tasks.status import RunStatus
from ..units import count_of
from . import report_view, static_view
from .outputs import Bundle, ViewOutputs, in_kernel, publish

if TYPE_CHECKING:
    from ipywidgets import Widget

    from .live import LiveWidget

_MAX_BATCHES = 50
MAX_HIDDEN_VIEWS = 20
_shown: dict[LiveWidget, tuple[Widget, ...]] = {}  # Oldest first, with the widgets around each.


def _add_live(outputs: ViewOutputs, text: str, view: LiveWidget, *around: Widget) -> None:
    """Show a view, or else the last widget of `around`, which contains it.

    ipywidgets keeps a widget, and so its jobs' rows, until it is closed. So this closes the oldest
    views that no page shows. The newest of those stay open, as their notebook may be opened again.
    """
    model = {"version_major": 2, "version_minor": 1, "model_id": (view, *around)[-1].model_id}
    outputs.add("live", {"text/plain": text, "application/vnd.jupyter.widget-view+json": model})
    _shown[view] = around
    hidden = [each for each in list(_shown) if not each.views or not each.comm]
    for old in hidden[:-MAX_HIDDEN_VIEWS]:
        for widget in (old, *_shown.pop(old)):
            widget.close()


def show(value: object) -> None:
    """What IPython calls for one of our objects at the end of a cell."""
    match value:
        case JobSet():
            show_jobs(value)
        case Run():
            show_run(value)
        case Pipeline():
            show_pipeline(value)
        case Pool():
            show_pool(value)
        case BatchReport():
            publish(report_view.bundle(value))


def show_jobs(jobs: JobSet) -> None:
    """Show a widget, which ends with its kernel, and a snapshot, which a saved notebook keeps."""
    if not in_kernel():
        publish({"text/plain": repr(jobs)})
        return
    from .job_view import JobView

    batches = list(dict.fromkeys(f"{job.schedd}#{job.cluster}" for job in jobs.ids))
    batches = batches if len(batches) <= _MAX_BATCHES else []
    outputs = ViewOutputs({"batches": batches} if batches else None)

    def snapshot() -> Bundle:
        return static_view.jobs(jobs.snapshot(), jobs.current_problems(), batches)

    outputs.add("snapshot", snapshot())
    view = JobView(jobs, lambda: outputs.update("snapshot", snapshot()))
    view.on_open.append(outputs.resend)
    if len(jobs) == 1 and dag.is_dag(jobs[0].info):
        from ipywidgets import VBox

        from .dag_view import DagView

        graph = DagView(jobs[0])
        _add_live(outputs, "Live view of a DAG", view, graph, VBox([graph, view]))
    else:
        _add_live(outputs, f"Live view of {count_of(len(jobs), 'job')}", view)


def show_run(
    run: Run, outputs: ViewOutputs | None = None, on_change: Callable[[], None] = lambda: None
) -> None:
    if not in_kernel():
        publish({"text/plain": repr(run)})
        return
    from .run_view import RunView

    shown = outputs or ViewOutputs({"run": run.name})

    def update(status: RunStatus) -> None:
        shown.update("snapshot", static_view.run(status))
        on_change()

    shown.add("snapshot", static_view.run(first := run.status()))
    view = RunView(run, update, first)
    view.on_open.append(shown.resend)
    _add_live(shown, f"Live view of the run {run.name}", view)


def show_pipeline(pipeline: Pipeline) -> None:
    if not in_kernel() or not pipeline.tracker.store.exists():
        publish({"text/plain": repr(pipeline)})
        return
    from .pipeline_view import PipelineView

    outputs = ViewOutputs({"pipeline": pipeline.name})
    outputs.add("snapshot", static_view.pipeline(first := pipeline.status()))
    view = PipelineView(
        pipeline, lambda now: outputs.update("snapshot", static_view.pipeline(now)), first
    )
    view.on_open.append(outputs.resend)
    _add_live(outputs, f"Live view of the pipeline {pipeline.name}", view)


def show_pool(pool: Pool) -> None:
    text = f"{tables.schedds_as_text(pool.schedds())}\n\n{tables.slots_as_text(pool.slots()[:20])}"
    if not in_kernel():
        publish({"text/plain": text})
        return
    from .pool_view import PoolView

    outputs = ViewOutputs({"pool": True})
    outputs.add("snapshot", static_view.pool(text))
    _add_live(outputs, "Live view of the pool", PoolView(pool))
