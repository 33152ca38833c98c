"""Finding a stored run by its name, whether it is a step of a pipeline or not."""

from __future__ import annotations

from ..logs import warn_caller
from ..tracking.pool_connection import PoolConnection
from . import tracker
from .pipelines.records import PipelineStore
from .pipelines.step import Step
from .pipelines.trackers import PipelineTracker, StepTracker
from .run import Run
from .store import Store
from .tracker import Tracker


def open_tracker(pool: PoolConnection, name: str, wait: bool = True) -> Tracker:
    """Without `wait`, a run whose first submit is still going on raises NotFound."""
    may_be_step = isinstance(name, str) and "/" in name
    if may_be_step and (pipeline := Store(name).read_submitted(wait)[0].pipeline):
        return PipelineTracker.of(pool, pipeline).step(name, wait)
    return Tracker(pool, name, wait)


def open_run(pool: PoolConnection, name: str) -> Run:
    if not isinstance(found := open_tracker(pool, name), StepTracker):
        return Run(found)
    if found.is_outdated:
        warn_caller(found.outdated_note)
    return Step(name).bind(found)


def delete(pool: PoolConnection, name: str) -> list[str]:
    """A pipeline goes with its last step."""
    warnings = tracker.delete(pool, name)
    if (pipeline := name.rpartition("/")[0]) in PipelineStore.names():
        PipelineTracker.of(pool, pipeline).erase_if_empty()
    return warnings
