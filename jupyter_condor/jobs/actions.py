"""Holding, releasing, removing and editing jobs, and reporting what really happened."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..diagnosis.explain import explain
from ..diagnosis.facts import Facts
from ..errors import CondorError, JobNotFound, NotAllowed, RemovalStuck, WrongState
from ..model import Explanation, Fix, JobId, JobInfo, Outcome, Status
from ..schedd import constraints, edits, events
from ..submit import uploading
from ..submitfile import quoting
from ..tracking.watcher import Watcher
from ..waiting import FAST_BACKOFF, wait_until
from . import credentials

_IDS_PER_CALL = 5000
_REMOVAL_TIMEOUT = 5
_GRID_TIMEOUT = 20
_SHADOW_TIMEOUT = 5
_ABOUT_REMOVAL = (
    "ClusterId",
    "ProcId",
    "JobUniverse",
    "GridJobId",
    "GridResource",
    "LeaveJobInQueue",
)


class Actions:
    """Actions on some jobs of one schedd. `whole` has the clusters whose every job is meant."""

    def __init__(self, watcher: Watcher, ids: Sequence[JobId], whole: set[int]) -> None:
        self._watcher = watcher
        self._schedd = watcher.schedd
        self._ids = ids
        self._whole = whole
        self._denied = False

    def hold(self, reason: str | None = None) -> list[Outcome]:
        # The schedd pastes the reason into a ClassAd string as it is.
        reason = quoting.in_classad_string(reason or "Held with jupyter-condor", "The reason")

        def outcome_of(before: JobInfo, after: JobInfo) -> Outcome:
            if after.status is not Status.HELD:
                return self._refused(after, "held")
            changed = before.status is not Status.HELD
            return _done(after, "is held" if changed else "was held already", changed)

        return self._run(lambda: self._act("Hold", reason), outcome_of)

    def release(self) -> list[Outcome]:
        def act() -> None:
            self._wait_for_shadows()
            uploading.refresh_held(self._schedd, self._ids)
            credentials.before_release(self._schedd, self._rows())
            self._act("Release", "Released with jupyter-condor")

        def outcome_of(before: JobInfo, after: JobInfo) -> Outcome:
            unmoved = after.status is Status.HELD and self._denied
            if before.status is not Status.HELD or unmoved:
                return self._refused(after, "released")
            if after.status is Status.HELD:
                return _done(after, f"was released, and is held again: {after.hold_reason}")
            return _done(after, "is released")

        return self._run(act, outcome_of)

    def remove(self, force: bool = False) -> list[Outcome]:
        def act() -> None:
            # A job that came back as held after one removal would do so again.
            if not (force and all(row.removal_stuck for row in self._rows() if row.in_queue)):
                self._act("Remove", "Removed with jupyter-condor")
                self._wait_for_removal()
            if force:
                self._refresh()
                warnings.update({job: why.details for job, why in self._why_still_queued().items()})
                self._act("RemoveX", "Removed by force with jupyter-condor")

        def outcome_of(before: JobInfo, after: JobInfo) -> Outcome:
            if before.in_queue and after.status is Status.UNKNOWN:  # There is no history.
                self._watcher.put(after := replace(after, status=Status.REMOVED))
            if not before.in_queue:
                return _done(after, f"had already left the queue ({after.status})", False)
            if not after.in_queue and after.id in warnings:
                return _done(after, f"is removed by force. {' '.join(warnings[after.id])}")
            if not after.in_queue:
                return _done(
                    after, "is removed" if after.status is Status.REMOVED else "has left the queue"
                )
            if not (why := why_still_queued().get(after.id)):
                return self._refused(after, "removed")
            if not why.fixes:
                return Outcome(after.id, after.status, why.summary, changed=True)
            offer = f"To force it out: jupyter-condor remove --force {shlex.quote(str(after.id))}"
            error = RemovalStuck(why.summary, "\n".join([offer, *why.details]))
            return Outcome(after.id, after.status, why.summary, error=error)

        warnings: dict[JobId, list[str]] = {}
        why_still_queued = functools.cache(self._why_still_queued)
        return self._run(act, outcome_of)

    def _why_still_queued(self) -> dict[JobId, Explanation]:
        """Why each job that was removed is still in the queue."""
        left = {r.id: r for r in self._rows() if r.removal_stuck or r.status is Status.REMOVED}
        left = {job: row for job, row in left.items() if row.in_queue}
        ads = self._schedd.query(constraints.covering(left), _ABOUT_REMOVAL) if left else []
        by_id = {JobId(self._schedd.name, ad["ClusterId"], ad["ProcId"]): ad for ad in ads}
        return {job: explain(Facts(row, by_id.get(job, {}))) for job, row in left.items()}

    def edit(self, changes: Mapping[str, object]) -> list[Outcome]:
        values = edits.attributes(self._schedd.site, changes)
        listed = ", ".join(f"{name} = {value}" for name, value in values.items())

        def act() -> None:
            for constraint in constraints.exactly(row.id for row in self._rows() if row.in_queue):
                self._schedd.call("edit", constraint=constraint, values=values)
            for cluster, job in {job.cluster: job for job in self._ids}.items():
                if log := self._watcher.log_of(cluster):
                    events.note_edit(self._schedd, log, job)

        def outcome_of(before: JobInfo, after: JobInfo) -> Outcome:
            if not before.in_queue:
                return self._refused(after, "edited")
            later = " (from its next start)" if after.status is Status.RUNNING else ""
            return _done(after, f"has {listed}{later}")

        return self._run(act, outcome_of)

    def apply(self, fix: Fix) -> list[Outcome]:
        edited = self.edit(fix.changes) if fix.changes else []
        if fix.action == "edit" or first_failure(edited):
            return edited
        then = {"release": self.release, "hold": self.hold}.get(fix.action)
        outcomes = then() if then else self.remove(force=True)
        if not edited:
            return outcomes
        pairs = zip(edited, outcomes, strict=True)
        return [replace(last, message=f"{first.message} {last.message}") for first, last in pairs]

    def _run(
        self, act: Callable[[], None], outcome_of: Callable[[JobInfo, JobInfo], Outcome]
    ) -> list[Outcome]:
        """The schedd answers with bare counts, so look at each job before and after."""
        try:
            self._refresh()
            before = {row.id: row for row in self._rows()}
            act()
            self._watcher.expect_changes()
            self._refresh()
            after = before | {row.id: row for row in self._rows()}
            return [
                outcome_of(before[j], after[j]) if j in before else unknown_job(j)
                for j in self._ids
            ]
        except CondorError as error:
            return [Outcome(job, None, error.message, error=error) for job in self._ids]

    def _rows(self) -> list[JobInfo]:
        return [row for job in self._ids if (row := self._watcher.row(job))]

    def _refresh(self) -> None:
        self._watcher.reconcile(self._ids)

    def _act(self, action: str, reason: str) -> None:
        # Naming a cluster also reaches its jobs that are not yet materialized.
        single = [
            r.id.local for r in self._rows() if r.in_queue and r.id.cluster not in self._whole
        ]
        groups = [single[at : at + _IDS_PER_CALL] for at in range(0, len(single), _IDS_PER_CALL)]
        timeout = self._schedd.site.settings.query_timeout + len(self._ids) / 1000
        for ids in (*groups, *([str(cluster)] for cluster in self._whole)):
            counts = self._schedd.call("act", timeout, action=action, ids=ids, reason=reason)
            self._denied |= bool(counts.get("TotalPermissionDenied"))

    def _wait_for_shadows(self) -> None:
        """HTCondor 25 overlooks a job that is released as it leaves its slot, for 20 minutes."""
        if held := [row.id for row in self._rows() if row.status is Status.HELD]:
            leaving = "JobStatus == 5 && ShadowBday isnt undefined"
            wait_until(lambda: not self._any(held, leaving), _SHADOW_TIMEOUT, backoff=FAST_BACKOFF)

    def _wait_for_removal(self) -> None:
        def leaving() -> list[JobId]:
            self._refresh()
            # Only the schedd can say that a removal is stuck: an earlier hold's event may be late.
            rows = [] if self._denied else self._rows()
            return [row.id for row in rows if row.in_queue and not row.removal_stuck]

        if ids := leaving():
            # The gridmanager needs longer to learn of a removal, and to undo it.
            timeout = _GRID_TIMEOUT if self._any(ids, "JobUniverse == 9") else _REMOVAL_TIMEOUT
            wait_until(lambda: not leaving(), timeout, backoff=FAST_BACKOFF)

    def _any(self, ids: list[JobId], clause: str) -> bool:
        these = f"({constraints.covering(ids)}) && {clause}"
        return bool(self._schedd.query(these, ["ClusterId"], limit=1))

    def _refused(self, row: JobInfo, verb: str) -> Outcome:
        error: CondorError
        if row.in_queue and (self._denied or row.owner != self._schedd.user()):
            error = NotAllowed(
                f"Job {row.id} belongs to {row.owner}, so it cannot be {verb} by "
                f"{self._schedd.user()}.",
                "Ask its owner or the pool's admin.",
            )
        else:
            error = WrongState(
                f"Job {row.id} is {row.status}, so it cannot be {verb}.",
                "See the present state of your jobs with: jupyter-condor jobs",
            )
        return Outcome(row.id, row.status, error.message, error=error)


def first_failure(outcomes: list[Outcome]) -> CondorError | None:
    """Jobs in the wrong state count as a failure only if the action fit no job at all."""
    errors = [outcome.error for outcome in outcomes if outcome.error]
    none_fit = len(errors) == len(outcomes)
    return next((error for error in errors if none_fit or type(error) is not WrongState), None)


def checked(outcomes: list[Outcome]) -> list[Outcome]:
    """The outcomes, unless they hold a failure. That is raised."""
    if error := first_failure(outcomes):
        raise error
    return outcomes


def _done(row: JobInfo, what: str, changed: bool = True) -> Outcome:
    return Outcome(row.id, row.status, f"Job {row.id} {what.rstrip('.')}.", changed)


def not_found(name: object, gap: str = "") -> JobNotFound:
    """`gap` says why the history may lack a job that did exist."""
    return JobNotFound(
        f"Job {name} is not in the queue, and was not found in the history. {gap}"
        if gap
        else f"There is no job {name}, in the queue or in the history.",
        "List your jobs with: jupyter-condor jobs (or history)",
    )


def unknown_job(job: JobId) -> Outcome:
    error = not_found(job)
    return Outcome(job, None, error.message, error=error)
