"""Maintenance of earlier submits: fetching results, releasing holds and passing on credentials.

What is due is found from files in the state folder, so any of our processes can do it. Only steps
that are asked for by name change a job; a listing or a status never does.
"""

from __future__ import annotations

import logging
from pathlib import Path

from ..credentials import copies, mounts
from ..errors import CondorError
from ..logs import tolerate
from ..model import JobId
from ..schedd import constraints
from ..settings import CondorSettings
from ..submit import credential_choice
from ..tracking import markers, spool
from ..tracking.pool_connection import PoolConnection
from ..tracking.watcher import Watcher
from ..transfer import awaited
from ..units import count_of
from . import credentials, missing_input

log = logging.getLogger(__name__)
_MAX_RELEASES = 10  # The folder may be open to us and yet closed to the shadow.
_HELD_FOR_ITS_FOLDER = (
    "JobStatus == 5 && (HoldReasonCode == 22 || (HoldReasonSubCode == 13 && "
    f"member(HoldReasonCode, {{7, 8, 9, 12, 13, 14}}))) && (NumHolds ?: 0) <= {_MAX_RELEASES}"
)


def is_due(settings: CondorSettings, fetch: bool = True) -> bool:
    """Whether `run` may have something to do. This asks no daemon.

    A server leaves out `fetch`, because other loops of its own fetch results and renew credentials.
    """
    outstanding = fetch and (markers.schedds_with_results() or copies.stored())
    outstanding = outstanding or markers.schedds_with_results(markers.GUESSED)
    return bool(outstanding or settings.release_when_folder_opens)


def run(pool: PoolConnection, fetch: bool = True) -> list[str]:
    """Do all that is due, and return a sentence on each thing that was done."""
    notes: list[str] = []
    with tolerate("list the schedds for maintenance"):
        if fetch:
            credentials.renew_copies(pool.settings)
        watchers = pool.watchers() if is_due(pool.settings, fetch) else []
        for watcher in (each for each in watchers if not each.error):
            with tolerate(f"do the maintenance on {watcher.schedd.title}"):
                notes += _fetch(watcher) if fetch else []
                notes += _release(watcher) if pool.settings.release_when_folder_opens else []
                if fetch:
                    credentials.pass_on([watcher])
                notes += missing_input.send_for_marked(watcher)
    return notes + awaited.deliver()


def after_sign_in(pool: PoolConnection) -> list[str]:
    """Our own copies have the new ticket already. A site's credd must be given it."""
    notes = run(pool)
    has_producer = credential_choice.has_producer(pool.site)
    return [*notes, credentials.forward_ticket(pool)] if has_producer else notes


def _fetch(watcher: Watcher) -> list[str]:
    clusters = spool.outstanding(watcher.schedd)
    queued = watcher.list_queue([constraints.in_clusters(clusters)], False) if clusters else []
    notes = []
    for cluster, marker in clusters.items():
        if not (ids := [row.id for row in queued if row.id.cluster == cluster]):
            marker.unlink(missing_ok=True)
        try:
            if fetched := spool.fetch(watcher, ids):
                notes.append(f"Fetched the results of {_named(fetched)}.")
        except CondorError as error:
            notes.append(f"{error.message} {error.hint}")
    return notes


def _release(watcher: Watcher) -> list[str]:
    schedd, wanted = watcher.schedd, ["ClusterId", "ProcId", "Iwd", "HoldReasonCode"]
    if not schedd.runs_here:
        return []
    ads = schedd.query(f"{schedd.mine()} && {_HELD_FOR_ITS_FOLDER}", wanted)
    opened = {folder for folder in {ad["Iwd"] for ad in ads} if mounts.is_open(folder)}
    ticketed = {folder for folder in opened if mounts.needs_ticket(Path(folder))}
    # Elsewhere a file that cannot be written has some other cause.
    ids = [
        JobId(schedd.name, ad["ClusterId"], ad["ProcId"])
        for ad in ads
        if ad["Iwd"] in (opened if ad["HoldReasonCode"] in (14, 22) else ticketed)
    ]
    if not ids:
        return []
    reason = "Its folder can be opened again"
    schedd.call("act", action="Release", ids=[each.local for each in ids], reason=reason)
    log.info(note := f"Released {_named(ids)}, whose folder can be opened again.")
    return [note]


def _named(ids: list[JobId]) -> str:
    return f"job {ids[0]}" + (f" and {count_of(len(ids) - 1, 'other')}" if ids[1:] else "")
