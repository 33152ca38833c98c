"""The state of a run, from its folder and its jobs. No user code is loaded, so a server can ask."""

from __future__ import annotations

import threading
import time
from collections import Counter
from typing import Any

from ..environments.archive import NO_FOLDER
from ..errors import (
    BadConfig,
    CondorError,
    InvalidInput,
    NoPool,
    NotAuthenticated,
    Unreachable,
    WrongState,
)
from ..jobs.job_set import JobSet
from ..logs import dropped, tolerate
from ..model import Explanation, Status
from ..tracking.pool_connection import PoolConnection
from ..units import count_of
from . import attempt_jobs, endings, guesses, payload, retries
from .attempt_jobs import CANCELLED, AttemptJobs
from .options import Options
from .parts import CANCELLED_KINDS, Fault
from .payload import PackedFunction
from .result_index import PENDING, SUCCEEDED, ResultIndex
from .retries import Retry
from .status import FailureGroup, RunStatus, grouped
from .store import Record, Stamp, Store

_MAX_GROUPS = 10
_MAINTAINERS = "a program that has loaded the run, a live view of it, or the Jupyter server"
JobsByAttempt = dict[int, list[str]]


class Tracker:
    """`poll`, `status` and `snapshot` change no job. `maintain` and the actions do.

    `_lock` guards the record and the index, and is never held during a call to a schedd. A thread
    that holds it must not wait for the store's lock.
    """

    def __init__(self, pool: PoolConnection, name: str, wait: bool = True) -> None:
        """Without `wait`, a run whose first submit is still going on raises NotFound."""
        self.pool, self.store = pool, Store(name)
        self.explanation: Explanation | None = None  # Why one of its jobs is held or idle.
        self.problem: CondorError | None = None  # Why its schedd cannot be asked.
        self.warnings: list[str] = []
        self._lock = threading.RLock()
        self._maintenance_lock = threading.Lock()  # No thread ever waits for it.
        self._jobs: dict[int, AttemptJobs] = {}
        self._cut_short: dict[int, tuple[list[str], Retry]] = {}  # By attempt, shares to submit.
        self._wrong_guesses: dict[int, dict[str, int]] = {}  # By attempt and job, the exit code.
        self._remembered: set[str] = set()
        self._summary: tuple[object, int, list[FailureGroup]] = (None, 0, [])
        self.record, self._stamp = self.store.read_submitted(wait)
        if self.record.total and not self.record.attempts:
            raise self.store.unsubmitted()
        self.store = self.store.of(self.record)
        self._build_index()

    def _build_index(self) -> None:
        index = ResultIndex(self.store, self.record)
        for number in range(len(self.record.attempts)):
            index.scan(number)
        self.index = index

    def refresh_record(self) -> None:
        """Another process may have retried or replaced the run."""
        with self._lock:
            if self.store.stamp() != self._stamp:
                record, stamp = self.store.read_submitted(wait=False)
                if stamp:
                    self._set_record(record, stamp)

    def is_reusable(self) -> bool:
        """Like `refresh_record`, but it tells whether its name still stands for this run."""
        with tolerate(f"reuse what is known of the run {self.record.name!r}"):
            self.refresh_record()
            return True
        return False

    def _reread(self) -> None:
        """Like `refresh_record`, for a caller that holds the store's lock."""
        with self._lock:
            self._set_record(self.store.read(), self.store.stamp())

    def _set_record(self, record: Record, stamp: Stamp) -> None:
        if record.id != self.record.id:
            raise WrongState(
                f"The run {record.name!r} has been replaced by a new run of that name.",
                f"Get the new one with pool.load({record.name!r}).",
            )
        retried = len(record.attempts) != len(self.record.attempts)
        self._stamp, self.record = stamp, record
        if retried:
            self.explanation, self._cut_short, self._wrong_guesses = None, {}, {}
            self._build_index()

    def add_submitted(self, jobs: JobSet) -> None:
        """Take the jobs that this process has just submitted, so that no query is needed."""
        number = len(self.record.attempts) - 1
        folder = self.store.attempt_folder(number)
        self._jobs[number] = AttemptJobs(self.pool, self.record.attempts[number], folder, jobs)
        self.warnings += jobs.warnings

    def jobs_of(self, number: int) -> AttemptJobs:
        with self._lock:
            if number not in self._jobs:
                self._jobs[number] = self._new_jobs(number)
            return self._jobs[number]

    def _new_jobs(self, number: int) -> AttemptJobs:
        return AttemptJobs(
            self.pool, self.record.attempts[number], self.store.attempt_folder(number)
        )

    def forget_jobs(self) -> None:
        """Let the watchers drop the rows of this run's jobs."""
        with self._lock:
            self._jobs.clear()

    @property
    def done(self) -> bool:
        with self._lock:  # Another thread may be halfway through a part.
            return PENDING not in self.index.states

    @property
    def open_attempts(self) -> list[int]:
        return [number for number, each in enumerate(self.record.attempts) if not each.over]

    def scan(self) -> list[int]:
        """Read what is new in the run's folder. Returns the attempts that have pending inputs."""
        with self._lock:
            self.refresh_record()
            for number, attempt in enumerate(self.record.attempts):
                if self.index.pending_in(number) or not attempt.over:
                    self.index.scan(number)
            pending = list(filter(self.index.pending_in, range(len(self.record.attempts))))
            if not pending:
                self.explanation, self.problem = None, None
                self._cut_short, self._wrong_guesses = {}, {}
            return pending

    def poll(self, *, until_over: bool = False, fetch: bool = False) -> None:
        """Scan the folder, and ask the schedd about the jobs that have pending inputs.

        With `until_over` it asks until all jobs have ended. With `fetch` it also fetches the
        results of spooled jobs, which edits those jobs, and delivers the files that were returned.
        """
        explanation, problem = None, None
        pending, index = self.scan(), self.index
        for number in sorted({*pending, *(self.open_attempts if until_over else ())}):
            try:
                explanation = self._poll_attempt(number, fetch) or explanation
            except CondorError as error:
                dropped(f"ask about the jobs of the run {self.record.name!r}", error)
                problem = error
        with self._lock:
            if index is self.index:  # Otherwise a retry in another thread has outdated all this.
                self.explanation, self.problem = explanation, problem
        if fetch:
            self.index.files.deliver()

    def _poll_attempt(self, number: int, fetch: bool) -> Explanation | None:
        jobs, attempt = self.jobs_of(number), self.record.attempts[number]
        if not attempt.over:
            if fetch:
                jobs.fetch()
            jobs.refresh()
        ended = {key for key in attempt.shares if attempt.over or jobs.has_ended(key)}
        is_over = len(ended) == len(attempt.shares)
        if attempt.balanced and not is_over:  # Other jobs have taken over the rest of their shares.
            ended = set(filter(jobs.has_failed, ended & jobs.rows.keys()))
        if (is_over or ended & self.index.pending_in(number).keys()) and not attempt.over:
            jobs.wait_for_files(ended)
        with self._lock:
            self.index.scan(number)  # After the refresh, so it has the last part of an ended job.
            unfinished = [key for key in self.index.pending_in(number) if key in ended]
        self._wrong_guesses[number] = wrong = jobs.wrong_guesses(unfinished)
        if is_over or not attempt.balanced:
            self._settle(number, [key for key in unfinished if key not in wrong])
        if not attempt.over and is_over and not wrong and number not in self._cut_short:
            self._mark_over(number)
        pending = list(self.index.pending_in(number))
        return jobs.explain(pending, self.record.options.max_memory) if pending else None

    def _settle(self, number: int, keys: list[str]) -> None:
        """Fail what ended jobs have left of these shares, unless it is to be submitted again."""
        faults, again = endings.sort_out(self.record, number, self.jobs_of(number), keys)
        self._fail_remaining(number, faults)
        if again:
            self._cut_short[number] = ([key for key in keys if key not in faults], again)
        else:
            self._cut_short.pop(number, None)

    def _fail_remaining(self, number: int, faults: dict[str, Fault]) -> None:
        if faults:
            with self._lock:
                self.index.fail_remaining(number, faults)

    def _mark_over(self, number: int) -> None:
        """The mark only saves later queries, so it is skipped while the store is locked."""
        with self.store.locked_if_free() as is_ours, self._lock:
            if is_ours:
                self._reread()
                self.record.attempts[number].over = True
                # On a full disk, the results must still be readable.
                with tolerate(f"update the record of the run {self.record.name!r}", OSError):
                    self.store.write(self.record)
                self._stamp = self.store.stamp()

    def collect(self, *, until_over: bool = False) -> None:
        """Poll, fetch and deliver, and submit the inputs again that only a client can."""
        self.poll(until_over=until_over, fetch=True)
        self._submit_what_is_due()

    def _submit_what_is_due(self) -> None:
        self._remember_what_nodes_see()
        is_due = self._cut_short or any(self._wrong_guesses.values())
        if is_due and self._maintenance_lock.acquire(blocking=False):
            try:
                self._send_what_nodes_lack()
                self._continue_what_was_cut_short()
            finally:
                self._maintenance_lock.release()

    def maintain(self, *, until_over: bool = False) -> None:
        """Do `collect`, release the jobs that are due, and remove those that are not needed."""
        self.collect(until_over=until_over)
        self._release_and_remove(until_over)

    def _release_and_remove(self, until_over: bool) -> None:
        for number, jobs in self._jobs.copy().items():
            with tolerate(f"release or remove jobs of the run {self.record.name!r}"):
                if self.index.pending_in(number) or until_over:
                    jobs.release_due()
                elif self.record.attempts[number].balanced:
                    jobs.remove_unneeded()

    @property
    def needs_maintenance(self) -> bool:
        """Whether `maintain_locally` may have something to do, now or later."""
        attempts = [self.record.attempts[number] for number in self.open_attempts]
        may_come = not self.pool.site.personal or any(e.returns_files for e in attempts)
        return self.index.files.are_waiting or bool(may_come and not self.done)

    def maintain_locally(self) -> bool:
        """Do what needs no schedd. Returns whether `maintain` is needed for the rest."""
        pending = self.scan()
        self.index.files.deliver()
        self._remember_what_nodes_see()
        return bool(pending) and not self.pool.site.personal  # A site may remove the jobs.

    def _continue_what_was_cut_short(self) -> None:
        for number, (keys, retry) in self._cut_short.copy().items():
            try:
                self.resubmit({number: keys}, retry)
            except (Unreachable, NoPool, NotAuthenticated) as error:
                dropped(f"submit the rest of the run {self.record.name!r}", error)
                self.problem = error
            except CondorError as error:
                why = f"Its job was removed, and another could not be submitted. {error}"
                self._fail_remaining(number, dict.fromkeys(keys, Fault("lost", why)))
        self._cut_short = {}

    def _remember_what_nodes_see(self) -> None:
        if new := self.index.nodes_see - self._remembered:
            self._remembered |= new
            guesses.note_seen(self.pool.site, self.record, new)

    def _send_what_nodes_lack(self) -> None:
        """Jobs that still wait are replaced too, since they would most likely fail alike."""
        wrong, stuck = {n: keys for n, keys in self._wrong_guesses.items() if keys}, {}
        if not wrong:
            return
        codes = {code for each in wrong.values() for code in each.values()}
        options = guesses.note_lacking(self.pool.site, self.record.options, codes)
        for number, keys in wrong.items():
            rows = self.jobs_of(number).rows
            idle = [key for key, row in rows.items() if row.status is Status.IDLE]
            stuck[number] = [*keys, *idle]
        try:
            self.resubmit(stuck, Retry(options, send_files=NO_FOLDER in codes))
        except (Unreachable, NoPool) as error:
            dropped(f"send the jobs of the run {self.record.name!r} what they lack", error)
            self.problem = error
        except CondorError as error:
            why = f"Its node lacks your Python or your folder, and sending them failed. {error}"
            for number, keys in wrong.items():
                self._fail_remaining(number, dict.fromkeys(keys, Fault("environment", why)))
        self._wrong_guesses = {}

    def held_jobs(self, why: Explanation) -> tuple[int, list[str]] | None:
        """The attempt of the job that `why` explains, and the shares that wait for its release."""
        for number in self.open_attempts:
            jobs = self.jobs_of(number)
            if (key := jobs.key_of(why.id)) and jobs.is_stuck(key):
                if not (attempt := self.record.attempts[number]).balanced:
                    return number, [key]
                return (number, list(attempt.shares)) if jobs.is_blocked else None
        return None

    def output(self, index: int) -> str:
        """What the function has printed for one input."""
        self.record.check_index(index)
        with self._lock:
            self.scan()
            if not self.index.states[index]:
                raise WrongState(
                    f"Input {index} of {self.record.name} has not finished yet.",
                    "Its output comes with its result. Until then it is in the output of its job.",
                )
            return self.index.printed_by(index)

    def status(self) -> RunStatus:
        self.poll()
        return self.snapshot()

    def snapshot(self) -> RunStatus:
        """The status as of the last poll or scan. It asks no schedd."""
        with self._lock:
            record, (size, groups), unfetched = self.record, self._size_and_failures(), 0
            counts = Counter({"completed": self.index.states.count(SUCCEEDED)})
            for group in groups:
                counts["removed" if group.kind in CANCELLED_KINDS else "failed"] += group.count
            for number in range(len(record.attempts)):
                for key, count in self.index.pending_in(number).items():
                    jobs = self.jobs_of(number)
                    counts[jobs.state_of(key)] += count
                    unfetched += jobs.is_unfetched(key)
            timing = self.index.timing
            rate = timing.rate(None if self.done else time.time())
            left = self.index.states.count(PENDING)
            cancelled = "cancelled" if counts["removed"] else None
            ended = cancelled or ("failed" if counts["failed"] else "finished")
            return RunStatus(
                record.name,
                ended if self.done else "held" if counts["held"] else "active",
                record.created,
                record.total,
                dict(+counts),
                size,
                [f"{each.schedd}#{each.cluster}" for each in record.attempts if each.cluster],
                groups[:_MAX_GROUPS],
                self._notes(unfetched),
                record.id,
                record.kind,
                len(groups[_MAX_GROUPS:]),
                payload.changed_on_disk(record.modules) if groups or counts["held"] else [],
                rate,
                left / rate if rate and counts["running"] else None,
                timing.histogram,
                timing.slowest,
                record.pipeline,
            )

    def _notes(self, unfetched: int) -> list[str]:
        notes = [*self.record.notes, *self.warnings, *self.index.notes]
        notes += self.index.files.warnings() + self.index.files.note_on_waiting(_MAINTAINERS)
        if any(self._wrong_guesses.values()):
            notes.append(
                f"A node lacks your Python or your folder. They are sent by {_MAINTAINERS}."
            )
        if why := self.explanation:
            notes.append(why.summary)
        if self._cut_short:
            notes.append(
                f"Jobs were removed before they were done. The rest is submitted by {_MAINTAINERS}."
            )
        for jobs in () if self.done else self._jobs.values():
            for row in (jobs.rows[key] for key in sorted(jobs.due & jobs.rows.keys())[:1]):
                notes.append(f"Job {row.id} is held, and HTCondor will try it again. {row.detail}")
        if bad := self.index.bad_nodes:
            notes.append(
                f"Jobs failed at once on {', '.join(bad)}, so their inputs went to other nodes. "
                "Tell the pool's admin."
            )
        if unfetched:
            notes.append(
                f"The results of {count_of(unfetched, 'job')} are still on the schedd. They are "
                f"fetched by {_MAINTAINERS}."
            )
        if problem := self.problem:
            notes.append(problem.message)
        return notes

    def failure_groups(self) -> list[FailureGroup]:
        with self._lock:
            return list(self._size_and_failures()[1])

    def _size_and_failures(self) -> tuple[int, list[FailureGroup]]:
        """They are cached, because they take long to work out for a large run."""
        faults = self.index.faults
        if (version := (self._stamp, len(self.index.batches), len(faults))) != self._summary[0]:
            self._summary = (version, self.store.size(), grouped(faults, self.record.total))
        return self._summary[1:]

    def cancel(self) -> None:
        self.poll(fetch=True)
        for number in filter(self.index.pending_in, self.open_attempts):
            self.jobs_of(number).cancel()
            self.fail_as_cancelled(number)

    def fail_as_cancelled(self, number: int) -> None:
        self._fail_remaining(number, dict.fromkeys(self.index.pending_in(number), CANCELLED))

    def remove_jobs(self, number: int, keys: list[str], fault: Fault) -> None:
        """Remove some jobs of an attempt, and fail their pending inputs."""
        # This comes first, before another process can record a cause.
        self._fail_remaining(number, dict.fromkeys(keys, fault))
        self.jobs_of(number).remove(keys)

    def retry(
        self, function: PackedFunction | None, changes: dict[str, Any], reload_modules: bool = True
    ) -> None:
        """Submit the failed inputs again, and those of jobs that are held or can never start."""
        self.poll(fetch=True)
        options = checked(self.record.options.changed(changes))
        if problem := self.problem:
            raise problem
        stuck = {number: self._stuck_in(number) for number in self.open_attempts}
        repack = retries.needs_repack(changes)
        self.resubmit(stuck, Retry(options, function, reload_modules, True, repack=repack))

    def _stuck_in(self, number: int) -> list[str]:
        jobs, why = self.jobs_of(number), self.explanation
        attempt, cannot_start = self.record.attempts[number], why and why.code == "never"
        if not self.index.pending_in(number):
            return []
        if attempt.balanced and (jobs.is_blocked or (cannot_start and not jobs.running)):
            return list(attempt.shares)
        due = {*self._wrong_guesses.get(number, ()), *self._cut_short.get(number, [()])[0]}
        return [
            key
            for key in (attempt.shares if attempt.balanced else self.index.pending_in(number))
            if key in due
            or jobs.is_stuck(key)
            or (cannot_start and (row := jobs.rows.get(key)) and row.status is Status.IDLE)
        ]

    def resubmit(self, stuck: JobsByAttempt, retry: Retry) -> None:
        """The `stuck` jobs are only removed once others are queued in their place."""
        with self.store.locked():
            with self._lock:
                self._reread()
                left = [i for n in stuck for key in stuck[n] for i in self.index.pending_of(n, key)]
                indices = sorted([*left, *(self.index.faults if retry.with_failed else ())])
            if not indices:
                return
            try:
                jobs = retries.submit(self.pool, self.store, indices, retry)
            finally:
                self._reread()
            self.add_submitted(jobs)
        for number in filter(stuck.get, stuck):
            try:
                self.jobs_of(number).remove_replaced(stuck[number])
            except CondorError as error:
                self.warnings.append(
                    f"The jobs that the retry replaces are still in the queue. {error.message}"
                )

    def delete(self) -> list[str]:
        """Like the function `delete`, but it raises WrongState if the run was replaced."""
        with self.store.locked():
            try:
                self._reread()
            except BadConfig as error:
                dropped(f"read the run {self.record.name!r} before deleting it", error)
            return _delete(self.pool, Store(self.store.name))


def checked(options: Options) -> Options:
    if "transfer_output_files" in options.submit:
        raise InvalidInput(
            "`transfer_output_files` cannot be set, because a run returns every file that the "
            "function writes in its working folder.",
            "Remove that key from the call.",
        )
    return options


def delete(pool: PoolConnection, name: str) -> list[str]:
    """Remove a run's jobs and delete its folder, even if its record is damaged or missing.

    Returns a warning for each schedd that could not be reached.
    """
    store = Store(name)
    with store.locked():
        if not store.folder.exists():
            raise store.missing()
        return _delete(pool, store)


def _delete(pool: PoolConnection, store: Store) -> list[str]:
    records, warnings = attempt_jobs.stored_records([store, *store.drafts()])
    for record in records:
        warnings += attempt_jobs.remove_all(pool, store, record)
    store.erase()
    return warnings
