"""Gathering the facts that explain a job."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..bindings.wire import EXPRESSIONS
from ..diagnosis.facts import Backlog, Clause, Facts, Match, TimeFacts
from ..diagnosis.idle import split_clauses
from ..errors import JobNotFound
from ..logs import tolerate
from ..model import Ad, Expression, JobId, Status
from ..schedd import constraints, events, rows
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..schedd.output import Chunk
from ..sites import time_limits
from ..submit import resubmit
from ..submitfile.quoting import classad_string
from ..tracking import markers
from ..tracking.watcher import Watcher
from ..units import release_of
from . import credentials, dag
from .actions import not_found

_STDERR_LINES = 12
_ABOUT_RESOURCES = (3, 21, 26, 34)


def fresh_ad(watcher: Watcher, job: JobId) -> tuple[Ad, bool]:
    """The job's whole ad, and whether it is still in the queue."""
    this, asked = constraints.covering([job]), time.time()
    watcher.read_events([job.cluster])
    with watcher.noting_health():
        ads = queued = watcher.schedd.query(this, [])
    if not queued and not (ads := watcher.history_of(this, [], 1, [job.cluster])):
        raise not_found(job, ads.gap)
    for name in ads[0].pop(EXPRESSIONS, ()):
        ads[0][name] = Expression(ads[0][name])
    watcher.apply_ads(ads, in_queue=bool(queued), asked=asked)
    return ads[0], bool(queued)


def ad_if_kept(watcher: Watcher, job: JobId) -> Ad:
    """The ad of a job that we know. It is empty if the history does not have the job."""
    try:
        return fresh_ad(watcher, job)[0]
    except JobNotFound:
        return {}


def gather(watcher: Watcher, job: JobId, read_stderr: Callable[[], Chunk]) -> Facts:
    try:
        ad, in_queue = fresh_ad(watcher, job)
    except JobNotFound:
        watcher.resolve_missing({job})
        if not (known := watcher.row(job)) or not (known.command or known.starts):
            raise
        ad, row = {}, known  # With no history, an event may still have told its end.
    else:
        ours = markers.clusters(markers.SPOOLED, watcher.schedd) if rows.SPOOLED_FROM in ad else ()
        row = rows.job_row(job.schedd, ad, in_queue=in_queue, ours=ours)
    stderr, match, backlog = "", None, None
    if row.failed or row.stuck or (row.status is Status.IDLE and row.starts):
        with tolerate(f"read the stderr of job {job}"):
            stderr = "\n".join(read_stderr().text.strip().splitlines()[-_STDERR_LINES:])
    if row.status is Status.IDLE or (row.stuck and row.hold_code in _ABOUT_RESOURCES):
        with tolerate(f"match job {job} against the slots"):
            match = _match(watcher.schedd, job, ad)
            if row.status is Status.IDLE and match.now:
                backlog = _backlog(watcher.schedd, job, ad)
    errors = [e.text for e in events_of(watcher, job, ad) if e.code in events.SLOT_ERRORS]
    slot_error = " ".join(errors[-1].split()) if errors else ""
    facts = Facts(row, ad, stderr, slot_error, match, backlog, time=_time(watcher.schedd, ad))
    if row.stuck:
        facts = replace(facts, credentials=credentials.of_job(watcher.schedd, ad))
    elif row.failed:
        facts = replace(facts, credentials=credentials.last_token(watcher.schedd, ad))
    if row.failed and dag.is_dag(row) and _sees(watcher.schedd, Path(rows.text(ad, "Iwd"))):
        with tolerate(f"read the DAG of job {job}"):
            found = dag.read(watcher, row, ad)
            return replace(facts, dag_reasons=found.reasons, dag_superseded_by=found.superseded_by)
    return facts


def events_of(watcher: Watcher, job: JobId, ad: Ad) -> list[events.Event]:
    """The job's events from our own log, or else from the user's."""
    schedd = watcher.schedd
    named = rows.text(ad, "DAGManNodesLog") or rows.text(ad, "UserLog")
    log = Path(rows.text(ad, "Iwd"), named)
    if not ad and (followed := watcher.log_of(job.cluster)):
        log = followed
    elif rows.text(ad, "Owner") != schedd.user() or not named or not _sees(schedd, log):
        return []
    else:
        log = schedd.site.access.copy_of(log)
    logged = events.EventLog(log).read() if os.path.isfile(log) else ()
    return [
        events.as_here(schedd, e) for e in logged if (e.cluster, e.proc) == (job.cluster, job.proc)
    ]


def _time(schedd: Schedd, ad: Ad) -> TimeFacts:
    profile = schedd.site.profile
    limit = time_limits.granted(profile, ad)
    longer = time_limits.longer(profile, limit or rows.number(ad, "RemoteWallClockTime") or 0)
    may_be_removed = not ad or ad.get("JobStatus") == Status.REMOVED.number
    instead = resubmit.obstacle(rows.as_here(schedd.site.access, ad)) if may_be_removed else None
    return TimeFacts(limit, longer, profile.time.max_seconds, instead)


def _sees(schedd: Schedd, path: Path) -> bool:
    """Otherwise a file of that name here is not the one that the schedd has written."""
    return AccessPointView(schedd).sees(path) is not False


def _match(schedd: Schedd, job: JobId, ad: Ad) -> Match:
    requirements = ad.get("Requirements")
    texts = split_clauses(
        requirements if isinstance(requirements, str) else str(requirements).lower()
    )
    found = schedd.call(
        "match", collector=schedd.collector, constraint=constraints.covering([job]), clauses=texts
    )
    glideins, clauses = found.pop("glideins"), [Clause(**each) for each in found.pop("clauses")]
    elsewhere = "" if found["ever"] else schedd.other_slots(glideins)
    if pools := rows.text(ad, "FlockTo"):
        elsewhere = f"it may also go to other pools ({pools[:200]})"
    elif not (elsewhere or found["slots"] or schedd.site.personal):
        elsewhere = "some pools get their machines only on demand"
    return Match(**found, clauses=clauses, elsewhere=elsewhere)


def _backlog(schedd: Schedd, job: JobId, ad: Ad) -> Backlog | None:
    if release_of(schedd.version) < (25, 11):
        return None
    max_uploads = schedd.call("remote_count", knob="MAX_CONCURRENT_UPLOADS_PER_USER")
    priority = ad.get("JobPrio")
    if max_uploads <= 0 or not isinstance(priority, int):
        return None
    owner = classad_string(rows.text(ad, "Owner"), "The owner")
    earlier = f"ClusterId < {job.cluster} || (ClusterId == {job.cluster} && ProcId < {job.proc})"
    ahead = schedd.query(
        f"Owner == {owner} && JobStatus == 1 && "
        f"(JobPrio > {priority} || (JobPrio == {priority} && ({earlier})))",
        ["JobPrio"],
        limit=max_uploads + 1000,
    )
    priorities = [each["JobPrio"] for each in ahead if isinstance(each["JobPrio"], int)]
    return Backlog(max_uploads, max(priorities)) if len(priorities) >= max_uploads else None
