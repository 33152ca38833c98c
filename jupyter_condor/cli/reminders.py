"""What a command that only lists or shows does about earlier submits."""

from __future__ import annotations

from ..jobs import credentials, maintenance
from ..logs import tolerate
from ..model import Status
from ..pool import Pool
from ..schedd import constraints
from ..submit import delivery
from ..tracking import spool
from ..tracking.watcher import Watcher
from ..units import count_of


def after_reading(pool: Pool) -> list[str]:
    """Change no job, but say if results wait. Our copies of credentials are renewed."""
    waiting = 0
    if maintenance.is_due(pool.settings):
        with tolerate("look for results that wait"):
            credentials.renew_copies(pool.settings)
            for watcher in (each for each in pool.watchers() if not each.error):
                with tolerate(f"look for results that wait on {watcher.schedd.title}"):
                    delivery.delete_unused_copies(watcher.schedd)
                    waiting += _count_waiting(watcher)
    note = f"The results of {count_of(waiting, 'job')} are waiting on the schedd."
    return [f"{note} To get them, run: jupyter-condor fetch"] if waiting else []


def _count_waiting(watcher: Watcher) -> int:
    clusters = spool.outstanding(watcher.schedd)
    rows = watcher.list_queue([constraints.in_clusters(clusters)], False) if clusters else []
    return sum(row.to_fetch and row.status is Status.COMPLETED for row in rows)
