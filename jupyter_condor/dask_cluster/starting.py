"""What `Pool.dask` does. This module can be loaded without Dask, and so can say that it lacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from ..errors import CondorError, InvalidInput
from ..tracking.pool_connection import PoolConnection
from . import options

if TYPE_CHECKING:
    from .cluster import CondorCluster

_OLDEST = "2025.3"
_INSTALL = 'Run: pip install "jupyter-condor[dask]"'


def start(
    pool: PoolConnection,
    workers: int,
    dashboard: bool,
    scheduler_job: object,
    worker_options: object,
    given: Mapping[str, Any],
) -> CondorCluster:
    try:
        import distributed
    except ImportError as error:
        raise CondorError(
            f"A Dask cluster needs the package distributed, which cannot be imported: {error}.",
            _INSTALL,
        ) from error
    if Version(found := distributed.__version__) < Version(_OLDEST):
        raise CondorError(
            f"A Dask cluster needs distributed {_OLDEST} or later, not {found}.", _INSTALL
        )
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
