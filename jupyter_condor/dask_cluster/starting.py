"""What `Pool.dask` does. This module can be loaded without Dask, and so can say that it lacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..errors import CondorError, InvalidInput
from ..tracking.pool_connection import PoolConnection
from . import options

if TYPE_CHECKING:
    from .cluster import CondorCluster


def start(
    pool: PoolConnection,
    workers: int,
    dashboard: bool,
    scheduler_job: object,
    worker_options: object,
    given: Mapping[str, Any],
) -> CondorCluster:
    try:
        import distributed  # noqa: F401
    except ImportError as error:
        raise CondorError(
            f"A Dask cluster needs the package distributed, which cannot be imported: {error}.",
            'Run: pip install "jupyter-condor[dask]"',
        ) from error
    from .cluster import CondorCluster

    options.check_count("workers", workers)
    if not isinstance(dashboard, bool):
        raise InvalidInput(f"`dashboard` cannot be {dashboard!r:.60}.", "Give True or False.")
    for_workers, for_nanny = options.for_jobs(pool, given), options.for_nanny(worker_options)
    for_scheduler = options.for_scheduler_job(pool, scheduler_job, given)
    if dashboard and (for_scheduler or scheduler_job):
        raise InvalidInput(
            "There is no dashboard when the scheduler runs in a job, as it does over ssh.",
            "Leave `dashboard` out.",
        )
    return CondorCluster(pool, workers, for_workers, for_nanny, for_scheduler, dashboard)
