"""The jobs as they were last seen over ssh. A Jupyter that starts offline shows them as stale."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass
from pathlib import Path

from ..access import login_status
from ..errors import CondorError
from ..logs import tolerate
from ..model import Ad, JobInfo
from ..records import RecordFormat
from ..schedd.connection import Schedd
from ..schedd.site import Site
from .watcher import Watcher

_MAX_ROWS = 5000


@dataclass(frozen=True)
class Queue:
    """`rows` are the user's newest jobs on one schedd, at the time `answered_at`."""

    schedd: str
    collector: str | None
    ad: Ad
    user: str
    answered_at: float
    rows: list[JobInfo]
    totals: dict[str, int]


FORMAT = RecordFormat(Queue)


def save(watcher: Watcher) -> None:
    schedd, user = watcher.schedd, watcher.schedd.known_user
    if not (schedd.site.ssh and user and watcher.answered_at):
        return
    every = (
        row
        for cluster in sorted(watcher.clusters, reverse=True)
        for row in watcher.rows_of(cluster)
    )
    rows = list(itertools.islice((row for row in every if row.owner == user), _MAX_ROWS))
    totals = {str(cluster): total for cluster, total in watcher.totals.copy().items()}
    queue = Queue(schedd.name, schedd.collector, schedd.ad, user, watcher.answered_at, rows, totals)
    with tolerate("store the last known jobs", OSError):
        (folder := _folder(schedd.site)).mkdir(exist_ok=True)
        FORMAT.write(folder / schedd.file_name, queue)


def restore(site: Site, error: CondorError) -> dict[str, Watcher]:
    """A watcher for each schedd, which has failed with `error`."""
    found = {}
    for path in _folder(site).glob("[!.]*"):
        with tolerate("read the last known jobs"):
            if queue := FORMAT.read(path):
                found[queue.schedd] = _watcher_of(site, queue, error)
    return found


def _watcher_of(site: Site, queue: Queue, error: CondorError) -> Watcher:
    watcher = Watcher(Schedd(site, queue.schedd, queue.collector, queue.ad))
    watcher.schedd.known_user, watcher.answered_at = queue.user, queue.answered_at
    watcher.totals = {int(cluster): total for cluster, total in queue.totals.items()}
    for row in queue.rows:
        watcher.put(row)
    with contextlib.suppress(CondorError), watcher.noting_failure():
        raise error
    return watcher


def _folder(site: Site) -> Path:
    return login_status.folder_of(site.settings.ssh) / "queues"
