"""What this process knows of one schedd's jobs, kept fresh at little cost to the schedd."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import CondorError, NoPool
from ..logs import tolerate
from ..model import Ad, Health, JobId, JobInfo, Status
from ..schedd import constraints, events, rows
from ..schedd.connection import History, Schedd
from ..schedd.events import Event, EventLog
from ..schedd.output import OUTPUT_ATTRIBUTES, OutputFiles
from . import markers
from .transitions import apply_event

_MIN_QUERY_INTERVAL = 0.25
_RESTART_TIMEOUTS = 6
KEEP_FINISHED_SECONDS = 60  # Its caller has long made a JobSet of a query's answer by then.
KEEP_QUEUED_SECONDS = 3600  # A listing shows these rows while the schedd is down.
_MAX_EVENT_LEAD = 10  # Seconds by which a shadow may log an event before it tells the schedd.
_DETAILED = (
    *rows.JOB_ATTRIBUTES,
    *OUTPUT_ATTRIBUTES,
    "JobMaterializeNextProcId",
    "TotalSubmitProcs",
)


class Found(list[JobInfo]):
    """Rows from a search of the history. `gap` says why some may be missing, if they may."""

    gap = ""


class Watcher:
    """The rows of one schedd's jobs. Queries make them, and event logs keep them up to date.

    A failed query changes no row. Rows that nothing retains are dropped after a while.
    """

    def __init__(self, schedd: Schedd) -> None:
        self.schedd = schedd
        self.error: CondorError | None = None  # Why the last query failed.
        self.failing_since = self.failed_at = 0.0
        self.answered_at: float | None = None
        self.version = 0  # Grows with each change to a row.
        self.lock = threading.RLock()  # Never held during a query.
        self.clusters: dict[int, dict[int, JobInfo]] = {}
        self.files: dict[JobId, OutputFiles] = {}
        self.errors_in_slot: dict[JobId, str] = {}
        self.last_stderr_lines: dict[JobId, str] = {}  # Of failed jobs.
        self.edited: set[int] = set()  # Clusters that some process has edited.
        self.listeners: list[Callable[[JobInfo], None]] = []  # Called with the lock held.
        self.cluster_versions: dict[int, int] = {}
        self.totals: dict[int, int] = {}  # The number of jobs that each cluster began with.
        self._in_history: set[JobId] = set()
        self._logs: dict[Path, EventLog] = {}
        self._log_of: dict[int, EventLog] = {}
        self._ended_by_event: dict[JobId, float] = {}
        self._refreshed_at: dict[JobId, float] = {}
        self._holders = weakref.WeakKeyDictionary[object, Container[int] | None]()
        self._updated_at: dict[int, float] = {}  # By cluster.
        self._wanted: set[JobId] = set()
        self._asked_at = 0.0
        self._ends = self._ends_caught_up = 0
        self._last_action_at = time.monotonic()

    def row(self, job: JobId) -> JobInfo | None:
        return self.clusters.get(job.cluster, {}).get(job.proc)

    def rows_of(self, cluster: int) -> list[JobInfo]:
        with self.lock:
            return list(self.clusters.get(cluster, {}).values())

    def put(self, row: JobInfo) -> None:
        with self.lock:
            self._updated_at[row.id.cluster] = time.monotonic()
            procs = self.clusters.setdefault(row.id.cluster, {})
            if procs.get(row.id.proc) != row:
                before = procs.get(row.id.proc)
                self._ends += (row.done or row.stuck) and not (
                    before and before.status is row.status
                )
                procs[row.id.proc] = row
                self.version += 1
                self.cluster_versions[row.id.cluster] = self.version
                for listener in self.listeners:
                    listener(row)

    def forget(self, cluster: int) -> None:
        with self.lock:
            for row in self.clusters.pop(cluster, {}).values():
                for table in (
                    self.files,
                    self.errors_in_slot,
                    self.last_stderr_lines,
                    self._ended_by_event,
                ):
                    table.pop(row.id, None)
                self._in_history.discard(row.id)
            self.cluster_versions.pop(cluster, None)
            self.totals.pop(cluster, None)
            self._updated_at.pop(cluster, None)
            self.edited.discard(cluster)
            if log := self._log_of.pop(cluster, None):
                self._logs.pop(log.path, None)
            self.version += 1

    def refresh_if_stale(self, ids: Collection[JobId]) -> None:
        """Query only for jobs that no event log covers and that were not asked about lately."""
        self.read_events({job.cluster for job in ids})
        now, interval = time.monotonic(), self.schedd.site.steady_interval
        lately = {job: at for job, at in self._refreshed_at.copy().items() if now - at < interval}
        due = [
            job
            for job in ids
            if not (row := self.row(job))
            or (row.in_queue and not self._is_logged(job.cluster) and job not in lately)
        ]
        self.reconcile(due)
        self._refreshed_at = lately | dict.fromkeys(due, now)

    def retain(self, holder: object, clusters: Container[int] | None) -> None:
        """Keep the rows of these clusters, or with None of all, for as long as `holder` lives."""
        with self.lock:
            self._holders[holder] = clusters

    def _drop_unretained(self) -> None:
        """Without this, a notebook would keep the row of every job that it has ever seen."""
        now = time.monotonic()
        with self.lock:
            old = [c for c, at in self._updated_at.items() if now - at >= KEEP_FINISHED_SECONDS]
            holders = list(self._holders.values()) if old else []
            for cluster in old:
                if any(clusters is None or cluster in clusters for clusters in holders):
                    continue
                queued = any(row.in_queue for row in self.clusters[cluster].values())
                if not queued or now - self._updated_at[cluster] >= KEEP_QUEUED_SECONDS:
                    self.forget(cluster)

    def catch_up(self) -> None:
        """Return when the files of the jobs that are known to have ended can be read here."""
        if (ends := self._ends) > self._ends_caught_up or self.schedd.site.access.declined:
            self.schedd.site.access.catch_up()
            self._ends_caught_up = ends

    def raise_if_pool_is_stopped(self) -> None:
        """A site's schedd comes back by itself. A stopped personal pool gets time for a restart."""
        timeout = _RESTART_TIMEOUTS * self.schedd.site.settings.query_timeout
        if isinstance(self.error, NoPool) and time.monotonic() - self.failing_since > timeout:
            raise self.error

    def _is_logged(self, cluster: int) -> bool:
        return bool((log := self._log_of.get(cluster)) and log.is_written)

    def log_of(self, cluster: int) -> Path | None:
        return log.path if (log := self._log_of.get(cluster)) else None

    def health(self) -> Health:
        schedd = self.schedd
        problem = schedd.problem(self.error) if self.error else None
        return Health(
            schedd.name,
            schedd.collector,
            schedd.version,
            schedd.has_local_address,
            schedd.advertised,
            self.answered_at,
            problem,
        )

    def expect_changes(self) -> None:
        """Something was just done, so query more often for a while."""
        self._last_action_at = time.monotonic()

    def add_submitted(self, ids: list[JobId], name: str, log: Path | None) -> None:
        """Take note of jobs that were just submitted."""
        now = int(time.time())
        with self.lock:
            for job in ids:
                owner = self.schedd.known_user or ""
                if not self.row(job):
                    self.put(JobInfo(job, Status.IDLE, owner, name, submitted=now, since=now))
                if log:
                    self._log_of[job.cluster] = self._logs.setdefault(log, EventLog(log))
        self.expect_changes()

    def probe(self) -> None:
        """Make a small query, and note the schedd's health. It raises an error if that fails."""
        with self.noting_health():
            self.schedd.probe()

    @property
    def has_just_answered(self) -> bool:
        return (
            not self.error
            and time.time() - (self.answered_at or 0) < self.schedd.site.steady_interval
        )

    def constraint_for(self, clauses: Sequence[str], all_users: bool) -> str:
        if all_users:
            return " && ".join(clauses) or "true"
        with self.noting_failure():
            own = [f"{name} is undefined" for name in rows.OWN_JOBS]
            return " && ".join([self.schedd.mine(), *own, *clauses])

    def last_known_queue(self, all_users: bool) -> list[JobInfo]:
        """The jobs that were in the queue at the last answer."""
        with self.lock:
            known = [row for procs in self.clusters.values() for row in procs.values()]
        me = self.schedd.known_user
        return [row for row in known if row.in_queue and (all_users or row.owner == me)]

    def list_queue(self, clauses: Sequence[str], all_users: bool) -> list[JobInfo]:
        """Query the queue."""
        constraint = self.constraint_for(clauses, all_users)
        before = [] if clauses else self.last_known_queue(all_users)
        found = self.query(constraint, rows.JOB_ATTRIBUTES, False)[0]
        if gone := {row.id for row in before} - {row.id for row in found}:
            with tolerate("find out how the jobs ended that left the queue"):
                self.reconcile(gone)
        return [row for row in found if row.in_queue]

    def find(self, cluster: int, proc: int | None) -> Found:
        """One job or a whole cluster, in the queue or out of it."""
        these = f"ClusterId == {cluster}" + ("" if proc is None else f" && ProcId == {proc}")
        queued, cluster_ads = self.query(these, _DETAILED, proc is None)
        total = 1 if proc is not None else cluster_ads and cluster_ads[0].get("TotalSubmitProcs")
        left = History()
        if not total:  # Any one job's record has the size of its cluster.
            left = self.history_of(these, _DETAILED, 1, [cluster])
            total = left[0].get("TotalSubmitProcs", -1) if left else 0
        if total not in (0, len(queued) + len(left)):
            left = self.history_of(these, _DETAILED, max(total - len(queued), -1), [cluster])
        found = Found({row.id: row for row in (*queued, *self._apply_history(left))}.values())
        found.gap = left.gap
        return found

    def history_of(
        self, constraint: str, projection: Sequence[str], limit: int, clusters: Collection[int]
    ) -> History:
        """If it is known when these clusters were submitted, the search goes back that far."""
        times = [self._submit_time(cluster) for cluster in clusters]
        since = constraints.before_submit_at(min(filter(None, times))) if all(times) else None
        with self.noting_health():
            return self.schedd.history(
                constraint, projection, limit=limit, since=since, deep=any(times)
            )

    def _submit_time(self, cluster: int) -> int | None:
        # A row that no query has confirmed has the time at which we learnt of it.
        known = next((row.submitted for row in self.rows_of(cluster) if row.command), None)
        return known or markers.submitted_at(self.schedd, cluster)

    def query_history(
        self, constraint: str, limit: int, since: str | None = None, deep: bool = False
    ) -> Found:
        with self.noting_health():
            ads = self.schedd.history(constraint, _DETAILED, limit=limit, since=since, deep=deep)
        return self._apply_history(ads)

    def _apply_history(self, ads: History) -> Found:
        found = Found(self.apply_ads(ads, in_queue=False))
        found.gap = ads.gap
        self._in_history.update(row.id for row in found)
        return found

    def reconcile(self, ids: Collection[JobId]) -> None:
        """Ask the schedd about these jobs, wherever they are by now."""
        if not ids:
            return
        clusters = {job.cluster for job in ids}
        whole = f"ProcId is undefined && {constraints.in_clusters(clusters)}"
        constraint = f"{constraints.covering(ids)} || ({whole})"
        found, cluster_ads = self.query(constraint, _DETAILED, True)
        next_proc = {ad["ClusterId"]: ad.get("JobMaterializeNextProcId") for ad in cluster_ads}
        missing = set(ids) - {row.id for row in found}
        unmaterialized = {
            j for j in missing if (n := next_proc.get(j.cluster)) is not None and j.proc >= n
        }
        self.resolve_missing(missing - unmaterialized)

    def resolve_missing(self, missing: set[JobId]) -> None:
        """Find out how jobs ended that are no longer in the queue."""
        missing, gap = missing - self._in_history, ""
        for constraint in constraints.exactly(missing):
            clusters = {job.cluster for job in missing}
            if clusters:
                ads = self.history_of(constraint, _DETAILED, len(missing), clusters)
                missing = missing - {row.id for row in self._apply_history(ads)}
                gap = gap or ads.gap
        self.read_events({job.cluster for job in missing})
        # Those that were not found never will be, and a second search would scan it all again.
        self._in_history.update(filter(self.row, missing))
        for job in missing:
            if (row := self.row(job)) and row.in_queue:
                # A job of late materialization that was never made has no record.
                never_made = not (row.command or row.starts) and not gap
                status = row.status if row.done else Status.UNKNOWN
                status = Status.REMOVED if never_made else status
                self.put(replace(row, status=status, in_queue=False, to_fetch=False))

    def poll(self, ids: Collection[JobId], polled_at: float) -> None:
        """Bring jobs up to date for a viewer that last did so at `polled_at`.

        However many viewers there are, they share one query for each pause.
        """
        clusters = {job.cluster for job in ids}
        self.read_events(clusters)
        now, pause = time.monotonic(), self.schedd.site.settings.refresh_interval
        with self.lock:
            if self.error or not all(map(self._is_logged, clusters)) or self.schedd.site.personal:
                pause = min(pause, max((now - self._last_action_at) / 10, _MIN_QUERY_INTERVAL))
            if self.edited & clusters:
                self.edited -= clusters
                pause = 0
            self._wanted.update(job for job in ids if not (row := self.row(job)) or row.in_queue)
            if now - min(polled_at, self._asked_at) < pause:
                return
            wanted, self._wanted, self._asked_at = self._wanted, set(), now
        with tolerate(f"poll {self.schedd.title}"):  # Viewers see self.error.
            self.reconcile(wanted)

    def read_events(self, clusters: Iterable[int]) -> None:
        with self.lock:
            for log in {self._log_of[c] for c in clusters if c in self._log_of}:
                for event in log.read():
                    self._apply(events.as_here(self.schedd, event))

    def _apply(self, event: Event) -> None:
        job = JobId(self.schedd.name, event.cluster, event.proc)
        if not (row := self.row(job)):
            return
        if event.code == events.EDITED:
            self.edited.add(job.cluster)
        if event.code in events.SLOT_ERRORS:
            self.errors_in_slot[job] = " ".join(event.text.split())
        changed = apply_event(row, event)
        if event.code in (events.TERMINATED, events.HELD) and changed.status is not row.status:
            self._ended_by_event[job] = time.monotonic()
        self.put(changed)

    def is_ahead_of_schedd(self, job: JobId) -> bool:
        """Whether the job's row rests on a fresh event that the schedd has not confirmed."""
        return time.monotonic() - self._ended_by_event.get(job, -_MAX_EVENT_LEAD) < _MAX_EVENT_LEAD

    def query(
        self, constraint: str, projection: tuple[str, ...], clusters: bool
    ) -> tuple[list[JobInfo], list[Ad]]:
        """Query the queue. Returns the jobs' rows, and the ads of the clusters if asked for."""
        self.read_events(list(self._log_of))  # So that no older event lands on top of the answer.
        asked = time.time()
        with self.noting_health():
            ads = self.schedd.query(constraint, projection, clusters=clusters)
        ads = [ad for ad in ads if "ClusterId" in ad]  # A failed submit can leave an empty ad.
        jobs = [ad for ad in ads if ad.get("ProcId") is not None]
        return self.apply_ads(jobs, asked=asked), [ad for ad in ads if ad.get("ProcId") is None]

    def apply_ads(self, ads: list[Ad], *, in_queue: bool = True, asked: float = 0) -> list[JobInfo]:
        """Update the rows from the answer to a query that was sent at `asked`."""
        found = []
        spooled = any(rows.SPOOLED_FROM in ad for ad in ads)
        ours = markers.clusters(markers.SPOOLED, self.schedd) if spooled else ()
        with self.lock:
            for ad in ads:
                row = rows.job_row(self.schedd.name, ad, in_queue=in_queue, ours=ours)
                known = self.row(row.id)
                active = row.status in (Status.RUNNING, Status.TRANSFERRING)
                if (
                    active
                    and known
                    and self.is_ahead_of_schedd(row.id)
                    and (known.done or known.stuck)
                ):
                    row = known
                else:
                    self._ended_by_event.pop(row.id, None)
                    self.put(row)
                if "Iwd" in ad:
                    self.files[row.id] = OutputFiles.of(ad)
                    self.totals[row.id.cluster] = rows.number(ad, "TotalSubmitProcs") or 0
                if in_queue and row.id.cluster not in self._log_of:
                    self._follow_log(row.id.cluster, rows.text(ad, "DAGManNodesLog"), asked)
                found.append(row)
            self.read_events({row.id.cluster for row in found})
        return found

    def _follow_log(self, cluster: int, named: str, asked: float) -> None:
        """Follow the log of a job that another of our processes submitted."""
        log = self.schedd.site.access.path_here(named) if named else None
        if not log or log.parent != events.folder_of(self.schedd):
            return
        with contextlib.suppress(OSError):
            found = log.stat()
            # A log that was last written before the query has nothing to add to its answer.
            reader = EventLog(log, found.st_size if found.st_mtime < asked - 1 else 0)
            self._log_of[cluster] = self._logs.setdefault(log, reader)

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except CondorError as error:
            if not self.error:
                self.failing_since = time.monotonic()
                self.expect_changes()
            self.error, self.failed_at = error, time.monotonic()
            raise

    @contextlib.contextmanager
    def noting_health(self) -> Iterator[None]:
        with self.noting_failure():
            yield
        self.error, self.answered_at = None, time.time()
        self._drop_unretained()
