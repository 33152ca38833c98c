"""The jobs of one attempt: finding them, and telling why they ended."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import re
import shutil
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..diagnosis import time_limits
from ..diagnosis.holds import WATCHDOG
from ..environments.archive import (
    LAYERS,
    NO_FOLDER,
    NO_PYTHON,
    NOT_LOADED,
    NOT_UNPACKED,
    RESULTS,
    UNFIT_SLOT,
)
from ..errors import BadConfig, CondorError, NoPool, NotFound, Unreachable, WrongState
from ..jobs.job import Job
from ..jobs.job_set import JobSet
from ..logs import dropped, tolerate
from ..model import Ad, Explanation, JobId, JobInfo, Status
from ..schedd import rows
from ..submit import receipts
from ..submit.send import settle_cut_off
from ..tracking.pool_connection import PoolConnection
from ..units import format_size
from . import claim_log
from .job_policy import LAST_FAILED, WILL_RETRY
from .parts import Fault
from .store import Attempt, Record, Store

log = logging.getLogger(__name__)
CANCELLED = Fault("cancelled", "The run was cancelled")
_UNFIT_SLOT_HINT = (
    "The jobs need the same Python and packages as you have here. Set send_environment=True to "
    "send them, or set python= to a path that the slots have, or image= to an image that has them."
)
_LEFT_OUT_HINT = (
    "Your environment was sent. To see what it lacks, run `jupyter-condor env show`. To send it "
    "as it is now, call run.retry(send_environment=True)."
)
_NEVER_QUEUED = Fault("lost", "Its job was never queued, because the submit was interrupted")
_CANCEL_MARKER = "cancelled"
_REPLACED = ".replaced"
_WATCHDOG_TIMEOUT = 3
_MIN_FREE_BYTES = 1 << 20
_EXPLAIN_IDLE_AFTER = 5
_FIND_INTERVAL = 5
_EXPLAIN_INTERVAL = 60


def was_queued(pool: PoolConnection, store: Store, record: Record) -> bool:
    """Whether the run's first submit queued its jobs. A cluster that is found is recorded."""
    if not record.attempts:
        return not record.total
    first, results = record.attempts[0], store.attempt_folder(0) / RESULTS
    if first.cluster or first.kept or record.attempts[1:]:
        return True
    schedd = pool.registry.watcher(first.schedd).schedd
    if ids := settle_cut_off(schedd, _tag_of(first), record.created):
        first.cluster = ids[0].cluster
        store.write(record)
    return bool(ids) or any(results.glob("*.*-*"))


def remove_all(pool: PoolConnection, store: Store, record: Record) -> list[str]:
    """Remove a run's jobs. Returns a warning for each schedd that could not be reached."""
    warnings = []
    for number, attempt in enumerate(record.attempts):
        try:
            if not attempt.over:
                AttemptJobs(pool, attempt, store.of(record).attempt_folder(number)).remove()
        except CondorError as error:
            warnings.append(
                f"The old results of {record.name!r} were deleted, but its jobs may remain on "
                f"{attempt.schedd}. {error.message}"
            )
    return warnings


def remove_tagged(pool: PoolConnection, schedd: str, tag: str) -> None:
    """Remove a pipeline's DAG: its manager and its nodes."""
    watcher = pool.registry.watcher(schedd)
    if queued := watcher.list_queue([f'{rows.TAG} == "{tag}"', "JobStatus != 3"], all_users=True):
        # A job may have ended since, and the manager's removal takes the nodes with it.
        outcomes = JobSet(queued, {schedd: watcher}).act(lambda actions: actions.remove(False))
        for each in outcomes:
            if each.error and not isinstance(each.error, WrongState | NotFound):
                raise each.error


def stored_records(stores: list[Store]) -> tuple[list[Record], list[str]]:
    """Return the records that can be read, and a warning for each that cannot."""
    records, warnings = [], []
    for store in filter(Store.exists, stores):
        try:
            records.append(store.read())
        except BadConfig as error:
            dropped(f"read the old record of the run {store.name!r}", error)
            warnings.append(
                f"The old record of {store.name!r} could not be read, so its jobs may remain. "
                "Look for them with: jupyter-condor jobs"
            )
    return records, warnings


class AttemptJobs:
    """A job is named by its key in the attempt's shares. Its ProcId is the position of that key.

    Only `fetch`, `release_due`, `cancel` and those that remove change a job.
    """

    def __init__(
        self, pool: PoolConnection, attempt: Attempt, folder: Path, jobs: JobSet | None = None
    ) -> None:
        self._pool, self._attempt, self._folder = pool, attempt, folder
        self._jobs = jobs
        self._tagged = f'{rows.TAG} == "{_tag_of(attempt)}"'
        self._find_error: CondorError | None = None
        self._find_again_at = 0.0
        self._arrived: set[str] = set()
        self._keys = list(attempt.shares)
        self._explained: tuple[object, float, Explanation | None] = (None, 0, None)
        self.rows: dict[str, JobInfo] = {}  # By key. Jobs that left the queue long ago have none.
        self.due: set[str] = set()  # The held jobs that their policy is going to release.
        self._held: object = None
        self._removed_after: int | None = None

    @property
    def jobs(self) -> JobSet:
        if self._jobs is None:
            if self._find_error and time.monotonic() < self._find_again_at:
                raise self._find_error.with_traceback(None)
            try:
                self._jobs = self.find()
            except CondorError as error:
                self._find_error, self._find_again_at = error, time.monotonic() + _FIND_INTERVAL
                raise
        return self._jobs

    def find(self) -> JobSet:
        """Ask for the jobs by their tag, because a pool that was set up again reuses job ids."""
        watcher = self._pool.registry.watcher(self._attempt.schedd)
        with watcher.noting_health():
            ads = watcher.schedd.query(self._tagged, ["ClusterId"], clusters=True)
        if not (cluster := next((ad["ClusterId"] for ad in ads if "ClusterId" in ad), None)):
            return JobSet([], {})
        name = watcher.schedd.name
        ids = [JobId(name, cluster, proc) for proc in range(len(self._keys))]
        watcher.add_submitted(ids, "", None)
        jobs = JobSet(filter(None, map(watcher.row, ids)), {name: watcher}, whole={(name, cluster)})
        watcher.reconcile(ids)
        return jobs

    def refresh(self) -> None:
        """Update `rows`. Raises if the schedd cannot be asked."""
        self._update_rows()
        held = {key: (row.since, row.starts, _is_unsettled(row)) for key, row in self._held_rows()}
        if held != self._held or any(each[2] for each in held.values()):
            ads = self._query(WILL_RETRY, ["ClusterId", "ProcId"]) if held else []
            due = {f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ads}
            self.due, self._held = {key for key in held if self.rows[key].id.local in due}, held

    def _update_rows(self) -> None:
        self.rows = {self._keys[row.id.proc]: row for row in self.jobs.infos()}
        raise_problems(self.jobs)

    def _job(self, row: JobInfo) -> Job:
        return self.jobs[row.id.proc]

    def _held_rows(self) -> list[tuple[str, JobInfo]]:
        return [(key, row) for key, row in self.rows.items() if row.stuck]

    def _query(self, constraint: str, names: list[str]) -> list[Ad]:
        schedd = self._pool.registry.watcher(self._attempt.schedd).schedd
        return schedd.query(f"{self._tagged} && {constraint}", names)

    def is_stuck(self, key: str) -> bool:
        """Whether it is held, and will stay so."""
        row = self.rows.get(key)
        return bool(row and row.stuck and key not in self.due and not _is_unsettled(row))

    @property
    def active(self) -> list[str]:
        """The jobs that run, or that will run without the user's help."""
        return [key for key, row in self.rows.items() if not row.done and not self.is_stuck(key)]

    @property
    def running(self) -> int:
        return sum(row.status is Status.RUNNING for row in self.rows.values())

    def state_of(self, key: str) -> str:
        """That of the pending inputs of a job's share."""
        row = self.rows.get(key)
        if self.is_stuck(key):
            return "held"
        if self._attempt.balanced and self.has_ended(key):  # Other jobs have the rest of them.
            return "running" if self.running else "held" if self.is_blocked else "idle"
        return "idle" if not row or row.status in (Status.IDLE, Status.HELD) else "running"

    @property
    def is_blocked(self) -> bool:
        """Whether jobs are left, and all of them are held."""
        return not self.active and bool(self._held_rows())

    def fetch(self) -> None:
        """Copy the results of completed spooled jobs here, and let those jobs leave the queue."""
        self.jobs.fetch_spooled()

    def wait_for_files(self, ended: set[str]) -> None:
        """Over ssh, what these jobs have written may still be on its way."""
        if not ended <= self._arrived:
            self._pool.site.access.catch_up()
            self._pool.site.access.require_arrived(self._folder)
            self._arrived = ended

    def is_unfetched(self, key: str) -> bool:
        row = self.rows.get(key)
        return bool(row and row.to_fetch and row.status is Status.COMPLETED)

    def has_ended(self, key: str) -> bool:
        row = self.rows.get(key)
        return not row or (row.done and not self.is_unfetched(key))

    def reported_exit_code(self, key: str) -> int | None:
        """That of a job which could not start its work, from the file that it has returned."""
        with contextlib.suppress(OSError, ValueError):
            return int((self._folder / RESULTS / f"{key}.exit").read_bytes()[:10])
        return None

    def wrong_guesses(self, keys: Iterable[str]) -> dict[str, int]:
        """The exit codes of those ended jobs whose node lacked what they could have been sent."""
        if not self._attempt.retry_on or self.is_cancelled:
            return {}
        codes = {key: self.reported_exit_code(key) or 0 for key in keys}
        return {key: code for key, code in codes.items() if code in self._attempt.retry_on}

    def cause_for(self, key: str) -> str:
        """The ended job that has left inputs of that share undone. It may have taken them over."""
        others = self._keys if self._attempt.balanced else ()
        return next((each for each in (key, *others) if self.has_failed(each)), key)

    def has_failed(self, key: str) -> bool:
        row = self.rows.get(key) or self._past_rows.get(key)
        return row is not None and row.done and row.exit_code not in (0, 1)

    @property
    def is_cancelled(self) -> bool:
        return (self._folder / _CANCEL_MARKER).exists()

    def was_replaced(self, key: str) -> bool:
        return (self._folder / f"{key}{_REPLACED}").exists()

    def seconds_until_removal(self, key: str) -> int:
        """How long a removed job had run in its last slot. The first answer serves for all jobs."""
        if self._removed_after is None:
            row = self.rows.get(key) or self._past_rows[key]
            self._removed_after = row.run_seconds // max(row.starts, 1)
            with tolerate(f"read when job {row.id} last started", CondorError, LookupError):
                ad = self._job(row).ad
                self._removed_after = int(ad["EnteredCurrentStatus"] - ad["JobCurrentStartDate"])
        return self._removed_after

    def fault_of(self, key: str) -> Fault:
        """Why an ended job left inputs undone. Jobs that ended alike get equal faults."""
        row, tail = self.rows.get(key), last_lines(self._folder / f"{key}.err")
        last_line = "".join(tail.splitlines()[-1:])
        if self.is_cancelled:
            return CANCELLED
        row = row or self._past_rows.get(key)
        if row and row.status is Status.REMOVED:
            return _removed(row)
        exit_code = row.exit_code if row else None
        exit_code = self.reported_exit_code(key) or exit_code
        if exit_code in (NOT_LOADED, NOT_UNPACKED, NO_FOLDER):
            return Fault("environment", last_line, tail)
        if exit_code in (NO_PYTHON, UNFIT_SLOT):
            was_sent = (self._folder / LAYERS).exists()
            hint = _LEFT_OUT_HINT if was_sent else _UNFIT_SLOT_HINT
            return Fault("environment", f"{last_line} {hint}".strip())
        if full := self._full_disk_message():
            return Fault("lost", full)
        if not row and not last_line and not self._attempt.cluster:
            return _NEVER_QUEUED
        detail = f" ({row.detail})" if row and row.detail else ""
        stderr = f". The last line of its stderr is: {last_line}" if last_line else ""
        return Fault("lost", f"Its job left the queue before it was done{detail}{stderr}")

    @functools.cached_property
    def _past_rows(self) -> dict[str, JobInfo]:
        """By key, from the history. It is for jobs that had left the queue before we asked."""
        attempt, wanted = self._attempt, rows.JOB_ATTRIBUTES
        with tolerate(f"read how the jobs ended in the history of {attempt.schedd}"):
            watcher = self._pool.registry.watcher(attempt.schedd)
            ads = watcher.history_of(self._tagged, wanted, len(self._keys), [attempt.cluster or 0])
            found = (rows.job_row(attempt.schedd, ad, in_queue=False) for ad in ads)
            return {self._keys[row.id.proc]: row for row in found}
        return {}

    def _full_disk_message(self) -> str:
        with contextlib.suppress(OSError):
            if shutil.disk_usage(self._folder).free < _MIN_FREE_BYTES:
                return f"Results cannot be stored, because the disk of {self._folder} is full."
        return ""

    def key_of(self, job: JobId) -> str | None:
        return next((key for key, row in self.rows.items() if row.id == job), None)

    def explain(self, keys: list[str], max_memory: int | None) -> Explanation | None:
        """Why one of these jobs is held, or has been idle for a while."""
        keys = self._keys if self._attempt.balanced else keys
        waiting = [row for key in keys if (row := self.rows.get(key)) and not row.done]
        job = next((self.rows[key] for key in keys if self.is_stuck(key)), None)
        if not job and all(row.status is Status.IDLE for row in waiting):
            job = next(filter(has_long_been_idle, waiting), None)
        if not job or not (why := self._cached_explanation(job)):
            return None
        if why.code == "memory" and max_memory:
            limit = f"The run's max_memory is {format_size(max_memory)}."
            return replace(why, summary=f"{why.summary} {limit}")
        if job.stuck and (full := self._full_disk_message()):
            details = ["Free some space on that disk first."]
            return replace(why, summary=f"{full} {why.summary}", details=details)
        return why

    def _cached_explanation(self, row: JobInfo) -> Explanation | None:
        state, (explained_state, at, why) = (row.id, row.cause, row.since), self._explained
        if state == explained_state and time.monotonic() - at < _EXPLAIN_INTERVAL:
            return why
        job = self._job(row)
        try:
            why = job.explain()
        except NotFound as error:  # With late materialization, the job may not exist yet.
            dropped(f"explain job {row.id}", error)
            why = None
        if row.stuck and not job.info.stuck:  # It was released in the meantime.
            return None
        self._explained = (state, time.monotonic(), why)
        return why

    def release_due(self) -> None:
        """Their policy would do it too, but a schedd looks at that only about once a minute."""
        if due := [row for key, row in self.rows.items() if key in self.due]:
            self.due = set()
            self._held = None
            self.jobs.only(str(row.id) for row in due).release()
            for row in due:
                log.info(
                    "Released job %s for another try. It was held: %s", row.id, row.hold_reason
                )

    def remove_unneeded(self) -> None:
        """For an attempt whose inputs are all done. Its running jobs end by themselves."""
        is_quick = bool(self._pool.site.personal)  # An idle job starts, and ends, within seconds.
        waiting = (Status.HELD,) if is_quick else (Status.HELD, Status.IDLE)
        if not (left := [row for row in self.rows.values() if row.status in waiting]):
            return
        self.rows = {key: row for key, row in self.rows.items() if row.status not in waiting}
        # A job would name the node of its failed start only when it starts again.
        for ad in (
            self._query(LAST_FAILED, ["LastRemoteHost"]) if any(e.starts for e in left) else ()
        ):
            node = re.sub(r"[^\w.-]", "_", rows.text(ad, "LastRemoteHost").rpartition("@")[2])
            (self._folder / RESULTS / f"node.{node}.failed").touch()
        self.jobs.only(str(row.id) for row in left).remove()

    def remove_replaced(self, keys: list[str]) -> None:
        """Remove jobs whose shares a later attempt has taken over."""
        if self._attempt.balanced:
            claim_log.append(self._pool.site, self._folder, *(["drop", key] for key in keys))
            for key in (each for each in keys if not self.has_ended(each)):
                with contextlib.suppress(OSError):
                    (self._folder / f"{key}{_REPLACED}").touch()
        self.remove(keys)

    def cancel(self) -> None:
        """The marker file comes first, so that any process that sees the jobs leave knows why."""
        marker = self._folder / _CANCEL_MARKER
        with contextlib.suppress(OSError):
            marker.touch()
        try:
            self.remove()
        except CondorError:
            marker.unlink(missing_ok=True)
            raise

    def remove(self, keys: list[str] | None = None) -> None:
        """A step's jobs go only with their whole DAG."""
        if self._attempt.dag:
            remove_tagged(self._pool, self._attempt.schedd, _tag_of(self._attempt))
            return
        self._jobs = jobs = self.find()
        wanted = [str(job) for job in jobs.ids if self._keys[job.proc] in (keys or ())]
        (jobs if keys is None else jobs.only(wanted)).remove()


def has_long_been_idle(row: JobInfo) -> bool:
    return row.status is Status.IDLE and (row.since or 0) < time.time() - _EXPLAIN_IDLE_AFTER


def last_lines(path: Path) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - 2000, 0))
        return file.read().decode(errors="replace").strip()
    return ""


def raise_problems(jobs: JobSet) -> None:
    for problem in jobs.current_problems():
        kind = NoPool if problem.code == NoPool.code else Unreachable
        raise kind(problem.message, problem.hint)


def _is_unsettled(row: JobInfo) -> bool:
    """The memory watchdog holds a job, and then gives the hold the code that the policy needs."""
    is_new = time.time() - (row.since or 0) < _WATCHDOG_TIMEOUT
    return is_new and (row.hold_reason or "").startswith(WATCHDOG)


def _tag_of(attempt: Attempt) -> str:
    return attempt.tag or receipts.tag_for(attempt.key)


def _removed(row: JobInfo) -> Fault:
    reason = row.remove_reason or ""
    if not row.removed_by_policy:
        return Fault("removed", "Its job was removed")
    if time_limits.is_about_time(reason):
        return Fault("time", f"Its job reached its time limit. The site said: {reason}")
    return Fault("removed", f"Its job was removed. HTCondor said: {reason}")
