"""JobSet: a live handle on many jobs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from ..errors import CondorError, InvalidInput, WrongState
from ..formatting import display, tables
from ..formatting.job_statistics import pandas_module
from ..logs import warn_caller
from ..model import Explanation, JobId, JobInfo, Outcome, Problem, Status
from ..tracking.watcher import Watcher
from ..transfer import awaited
from . import completion, fixes, report, rerun
from .actions import Actions, checked
from .job import Job
from .report import BatchReport
from .tracked import TrackedJobs


class JobSet(Sequence[Job]):
    """A sequence of jobs, possibly of several schedds. In a notebook it shows as a live table.

    An action such as `hold` returns an Outcome for each job. A job in the wrong state is an error
    only if the action fits no job at all.

    Attributes:
        problems: The schedds that could not be asked when the set was made.
        warnings: What the submit warned of, or why a search of the history was not complete.
        outputs: The notebooks that the jobs of `run_notebook` return.

    Example:
        >>> jobs = pool.submit("sweep.sub").wait()
        >>> [job.id for job in jobs if job.exit_code]
    """

    def __init__(
        self,
        rows: Iterable[JobInfo] | TrackedJobs,
        watchers: Mapping[str, Watcher] | None = None,
        *,
        problems: Sequence[Problem] = (),
        warnings: Sequence[str] = (),
        whole: Iterable[tuple[str, int]] = (),
    ) -> None:
        if not isinstance(rows, TrackedJobs):
            rows = TrackedJobs(rows, watchers or {}, problems, whole)
        self._tracked = rows
        self.problems = rows.problems
        self.warnings = list(warnings)
        self.outputs: list[Path] = []
        self.returned_in: Path | None = None  # Internal: where a notebook's files arrive first.

    @classmethod
    def of(cls, job: Job) -> JobSet:
        """Return a set of this one job."""
        return cls(job.tracked_alone())

    @classmethod
    def of_rerun(cls, result: rerun.Result) -> JobSet:
        """Internal: the set of a rerun's new jobs."""
        return cls(result.tracked(), warnings=result.warnings)

    def __len__(self) -> int:
        return len(self._tracked.first_rows)

    @overload
    def __getitem__(self, index: int) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> JobSet: ...
    def __getitem__(self, index: int | slice) -> Job | JobSet:
        if isinstance(index, slice):
            return JobSet(self._tracked.subset(self._tracked.first_rows[index]))
        return Job(self._tracked, self._tracked.first_rows[index])

    def __iter__(self) -> Iterator[Job]:
        return (Job(self._tracked, row) for row in self._tracked.first_rows)

    @property
    def ids(self) -> list[JobId]:
        """The id of each job."""
        return [row.id for row in self._tracked.first_rows]

    def infos(self) -> list[JobInfo]:
        """Return what is known about each job now. A row is `stale` if its schedd is silent."""
        return self._tracked.infos()

    def snapshot(self) -> list[JobInfo]:
        """Return what was last known about each job. This never asks a schedd."""
        return self._tracked.snapshot()

    def counts(self) -> dict[str, int]:
        """Return the number of jobs in each status that has any, as in `{"running": 3}`."""
        return self._tracked.counts()

    def current_problems(self) -> list[Problem]:
        """Return a Problem for each schedd whose jobs are missing or may be out of date."""
        return self._tracked.current_problems()

    def only(self, ids: Iterable[str]) -> JobSet:
        """Return those of the jobs that have one of these full ids."""
        wanted, rows = set(ids), self._tracked.first_rows
        return JobSet(self._tracked.subset([row for row in rows if str(row.id) in wanted]))

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each job, indexed by its id.

        Raises:
            CondorError: pandas is not installed.
        """
        pandas = pandas_module()
        columns = list(JobInfo(JobId("", 0, 0), Status.IDLE).to_dict())
        rows = [row.to_dict() | {"status": row.status.value} for row in self.infos()]
        frame = pandas.DataFrame(rows, columns=columns).set_index("id").convert_dtypes()
        for name in ("submitted", "since"):
            frame[name] = pandas.to_datetime(frame[name], unit="s", utc=True)
        return frame

    def refresh(self) -> JobSet:
        """Ask the schedds about the jobs now, and return the set."""
        self._tracked.refresh()
        return self

    def wait(
        self, timeout: float | None = None, on_progress: Callable[[JobSet], None] | None = None
    ) -> JobSet:
        """Wait until all jobs have ended, whether they succeeded or not, and return the set.

        The results of spooled jobs are fetched. A notebook or terminal shows a progress bar.

        Args:
            timeout: The longest wait in seconds. None waits for ever.
            on_progress: Called with the set many times a second, in place of the bar.

        Raises:
            JobHeld: A job is held. The message has the cause and the fix.
            TimeoutError: The time has passed. The jobs go on.
            NoPool: The personal pool was stopped.
        """
        on_poll = functools.partial(on_progress, self) if on_progress else None
        completion.wait(self._tracked, timeout, on_poll)
        for warning in awaited.warnings_about(self.returned_in) if self.returned_in else ():
            if warning not in self.warnings:
                self.warnings.append(warning)
                warn_caller(warning)
        return self

    def fetch(self) -> list[JobId]:
        """Copy the results of completed spooled jobs from the schedd. `wait` does this by itself.

        Returns:
            The jobs whose results were fetched now.

        Raises:
            CondorError: A job's folder cannot be written. Its results stay on the schedd.
        """
        fetched = self.fetch_spooled()
        awaited.deliver()
        return fetched

    def fetch_spooled(self) -> list[JobId]:
        """Internal: `fetch`, for jobs that are not a notebook's."""
        return self._tracked.fetch()

    def try_fetch(self) -> list[Outcome]:
        """Like `fetch`, but return an Outcome for each job and raise no error."""
        try:
            fetched = set(self.refresh().fetch())
        except CondorError as error:
            return [Outcome(job, None, error.message, error=error) for job in self.ids]

        def outcome(row: JobInfo) -> Outcome:
            what = "were fetched" if row.id in fetched else "are not waiting on the schedd"
            message = f"The results of job {row.id} {what}."
            if row.spooled_from and not row.to_fetch and row.status is Status.COMPLETED:
                error = WrongState(
                    f"The results of job {row.id} are waiting on the schedd. It was submitted on "
                    f"{row.spooled_from}, from a folder that this machine does not share.",
                    "Run `jupyter-condor fetch` on that machine.",
                )
                return Outcome(row.id, row.status, error.message, error=error)
            return Outcome(row.id, row.status, message, row.id in fetched)

        return list(map(outcome, self.snapshot()))

    def hold(self, reason: str | None = None) -> list[Outcome]:
        """Put the jobs on hold. See `Job.hold` for the argument and the errors."""
        return checked(self.act(lambda actions: actions.hold(reason)))

    def release(self) -> list[Outcome]:
        """Let the held jobs run again. See `Job.release` for the errors."""
        return checked(self.act(Actions.release))

    def remove(self, force: bool = False) -> list[Outcome]:
        """Take the jobs out of the queue. See `Job.remove` for the argument and the errors."""
        return checked(self.act(lambda actions: actions.remove(force)))

    def edit(self, **changes: object) -> list[Outcome]:
        """Change the jobs, as in `edit(request_memory="4GB")`. See `Job.edit` for the errors."""
        return checked(self.act(lambda actions: actions.edit(changes)))

    def act(self, action: Callable[[Actions], list[Outcome]]) -> list[Outcome]:
        """Run an action on each schedd's jobs. An error for a job is in its Outcome."""
        return self._tracked.act(action)

    def explain(self) -> list[Explanation]:
        """Return one Explanation for each group of jobs in the same state for the same reason."""
        return [group[0].explain() for group in self.alike()]

    def alike(self) -> list[JobSet]:
        """Return the jobs in groups of one batch, state, request and message."""
        return list(map(JobSet, fixes.by_cause(self._tracked)))

    def fix(self, name: str | None = None) -> list[Outcome]:
        """Apply its own fix to each group of jobs. See `Job.fix` for the argument and errors."""
        return checked(self.try_fix(name))

    def try_fix(self, name: str | None = None) -> list[Outcome]:
        """Like `fix`, but an error for a job is in its Outcome and is not raised."""
        return fixes.apply(self._tracked, name)

    def rerun(self, *, check: bool | None = None, **changes: object) -> JobSet:
        """Submit the jobs that failed or were removed again, and return a set of the new jobs.

        Each keeps its item and its `$(Process)`, and its earlier stdout and stderr are kept. No job
        is submitted twice: if all were rerun before, those new jobs are returned, with a warning.

        Args:
            check: False skips the check for mistakes, as for `Pool.submit`.
            changes: Submit keys for the new jobs, such as `request_memory="4GB"`, or `time`.

        Raises:
            WrongState: No job has failed, or the jobs belong to a run, a kernel or a DAG, or they
                were already rerun with other changes.
            InvalidSubmit: The new jobs were refused. Nothing was queued.
        """
        return JobSet.of_rerun(rerun.rerun(self._tracked.by_batch(), changes, check))

    def report(self) -> BatchReport:
        """Return why the jobs failed, and what they used of their requests. It changes nothing.

        Raises:
            InvalidInput: The jobs are not all of one batch.
        """
        if len(batches := self._tracked.by_batch()) != 1:
            raise InvalidInput(
                f"A report is about one batch, but these jobs are of {len(batches)} batches.",
                'Name one of them, as in pool.report("12").',
            )
        return report.make(*batches[0])

    def __repr__(self) -> str:
        return tables.jobs_as_text(self.infos(), self.current_problems())

    def _ipython_display_(self) -> None:
        display.show(self)


def act_by_name(
    jobs: JobSet,
    action: str,
    reason: str | None = None,
    force: bool = False,
    changes: Mapping[str, object] | None = None,
    fix: str | None = None,
) -> list[Outcome]:
    """Run the action that a request from the panel or a widget names."""
    ways: dict[str, Callable[[], list[Outcome]]] = {
        "hold": lambda: jobs.act(lambda actions: actions.hold(reason)),
        "release": lambda: jobs.act(Actions.release),
        "remove": lambda: jobs.act(lambda actions: actions.remove(force)),
        "edit": lambda: jobs.act(lambda actions: actions.edit(changes or {})),
        "fix": lambda: jobs.try_fix(fix),
        "fetch": jobs.try_fetch,
    }
    if action not in ways:
        raise InvalidInput(f"There is no action {action[:50]!r}.", f"Use one of {', '.join(ways)}.")
    return ways[action]()
