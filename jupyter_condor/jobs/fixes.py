"""Explaining tracked jobs, and applying the fixes that an explanation offers."""

from __future__ import annotations

import functools

from ..diagnosis.explain import explain as explain_facts
from ..errors import CondorError, WrongState
from ..model import Explanation, Fix, JobInfo, Outcome
from . import causes, job_facts, job_output, rerun
from .actions import Actions
from .tracked import TrackedJobs

_STDERR_BYTES = 4000


def explain(jobs: TrackedJobs, job: JobInfo) -> Explanation:
    read_stderr = functools.partial(job_output.read, jobs, job, "stderr", -_STDERR_BYTES, None)
    return explain_facts(job_facts.gather(jobs.watchers[job.id.schedd], job.id, read_stderr))


def by_cause(jobs: TrackedJobs) -> list[TrackedJobs]:
    """The jobs in groups of one batch, state, request and message."""
    return list(map(jobs.subset, causes.groups(jobs.infos(), jobs.watchers)))


def apply(jobs: TrackedJobs, name: str | None) -> list[Outcome]:
    """An outcome for each job. No error is raised for any one of them."""
    jobs.refresh()
    outcomes = []
    for group in by_cause(jobs):
        try:
            fix = _choose(explain(group, group.first_rows[0]), name)
            if fix.action == "resubmit":
                outcomes += _resubmit(group, fix)
                continue
            outcomes += group.act(functools.partial(Actions.apply, fix=fix))
        except CondorError as error:
            rows = group.first_rows
            outcomes += [Outcome(row.id, row.status, error.message, error=error) for row in rows]
    return outcomes


def _resubmit(jobs: TrackedJobs, fix: Fix) -> list[Outcome]:
    """A second call finds the jobs of the first."""
    result, time = rerun.rerun(jobs.by_batch(), fix.changes), fix.changes["time"]

    def outcome(job: JobInfo) -> Outcome:
        if new := result.new.get(job.id):
            message = f"Job {job.id} was submitted again as job {new}, with {time}."
            return Outcome(job.id, job.status, message, changed=True)
        error = WrongState(f"Job {job.id} was not submitted again.", " ".join(result.warnings))
        return Outcome(job.id, job.status, error.message, error=error)

    return list(map(outcome, jobs.first_rows))


def _choose(why: Explanation, name: str | None) -> Fix:
    for fix in why.fixes:
        if fix.name == name or (name is None and not fix.warning):
            return fix
    offers = [f"{fix.label}: {why.command_for(fix)} {fix.warning}".strip() for fix in why.fixes]
    if not offers:
        lacking = "There is nothing to fix from here."
    elif name:
        lacking = f"It has no fix called {name}."
    else:
        lacking = "Its fixes have side effects, so you must choose one by name."
    raise WrongState(f"{why.summary} {lacking}", "\n".join(offers or why.details))
