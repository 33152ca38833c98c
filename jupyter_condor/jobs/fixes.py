"""Explaining tracked jobs, and applying the fixes that an explanation offers."""

from __future__ import annotations

import functools
from pathlib import Path

from ..diagnosis.explain import explain as explain_facts
from ..errors import CondorError, WrongState
from ..model import Explanation, Fix, JobInfo, Outcome
from ..schedd import rows
from ..submit import resubmit, steps
from ..submit.options import SubmitOptions
from ..tracking.pool_connection import PoolConnection
from . import causes, job_facts, job_output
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
                outcomes += [_resubmit(group, row, fix) for row in group.first_rows]
                continue
            outcomes += group.act(functools.partial(Actions.apply, fix=fix))
        except CondorError as error:
            rows = group.first_rows
            outcomes += [Outcome(row.id, row.status, error.message, error=error) for row in rows]
    return outcomes


def _resubmit(jobs: TrackedJobs, job: JobInfo, fix: Fix) -> Outcome:
    """A second call finds the job of the first."""
    watcher = jobs.watchers[job.id.schedd]
    try:
        ad, pool = job_facts.fresh_ad(watcher, job.id)[0], PoolConnection.of(watcher)
        ad = rows.as_here(pool.site.access, ad)
        cwd, key = Path(resubmit.folder_of(ad)), f"{fix.name} {ad.get('GlobalJobId')}"
        options = SubmitOptions(
            job.id.schedd, idempotency_key=key, forward_ticket=False, time=fix.changes["time"]
        )
        description = steps.read(pool, resubmit.keys_of(ad), None, cwd, options)
        (new,) = steps.prepare_and_send(pool, description, cwd, options).ids
    except CondorError as error:
        return Outcome(job.id, job.status, error.message, error=error)
    message = f"Job {job.id} was submitted again as job {new}, with {fix.changes['time']}."
    return Outcome(job.id, job.status, message, changed=True)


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
