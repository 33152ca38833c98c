"""The commands that list and explain."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import Any

import click

from ..doctor.examination import diagnose
from ..formatting import job_statistics, tables
from ..jobs import file_listing, listing
from ..jobs.job_set import JobSet
from ..jobs.saved_job import explain_saved
from ..model import JobInfo, JobRef, Status
from ..pool import Pool
from ..schedd.output import Stream
from ..units import count_of
from .common import (
    FAILED,
    all_users_option,
    constraint_option,
    echo,
    exit_on_problems,
    json_option,
    pool_options,
    print_json,
    print_notes,
    with_pool,
)


@click.command()
@click.option(
    "--status",
    multiple=True,
    type=click.Choice([*map(str, Status), "failed"]),
    help="List only jobs with this status. You can give several. `failed` also searches the last "
    "week's history.",
)
@constraint_option
@all_users_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@with_pool()
def jobs(
    pool: Pool,
    status: tuple[str, ...],
    constraint: str | None,
    all_users: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """List the jobs in the queue."""
    if as_csv:
        found = pool.jobs(status, constraint, all_users)
        click.echo(job_statistics.as_csv(found.snapshot()), nl=False)
        exit_on_problems(found.problems, pool)
        return
    if as_json or len(pool.watchers()) == 1:
        _list(pool, pool.jobs(status, constraint, all_users), as_json)
        return
    printing = threading.Lock()

    def show(rows: list[JobInfo]) -> None:
        with printing:
            if rows:
                click.echo(tables.jobs_as_text(rows, [], max_rows=len(rows)))

    found = pool.jobs(status, constraint, all_users, on_rows=show)
    if not found and len(found.problems) < len(pool.watchers(math.inf)):
        echo("No jobs on the schedds that answered" if found.problems else "No jobs")
    print_notes(found.warnings)
    exit_on_problems(found.problems, pool)


@click.command()
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    help="List at most this many jobs.",
)
@constraint_option
@all_users_option
@json_option
@with_pool()
def history(pool: Pool, limit: int, constraint: str | None, all_users: bool, as_json: bool) -> None:
    """List the jobs that have left the queue, newest first."""
    _list(pool, pool.history(limit, constraint, all_users), as_json)


def _list(pool: Pool, found: JobSet, as_json: bool) -> None:
    rows = found.snapshot()
    if as_json:
        print_json(listing.to_dict(rows, found.problems))
    elif rows or not found.problems:
        click.echo(tables.jobs_as_text(rows, [], max_rows=len(rows)))
    print_notes(found.warnings)
    exit_on_problems(found.problems, pool)


@click.command()
@all_users_option
@json_option
@with_pool()
def batches(pool: Pool, all_users: bool, as_json: bool) -> None:
    """List your batches, including those that finished in the last week."""
    found = pool.batches(all_users)
    if as_json:
        print_json(found.to_dict())
    elif found or not found.problems:
        echo(tables.batches_as_text(found))
    print_notes(found.warnings)
    exit_on_problems(found.problems, pool)


@click.command()
@json_option
@with_pool()
def schedds(pool: Pool, as_json: bool) -> None:
    """Check that each schedd answers. The job counts come from the collector, for all users."""
    found = pool.schedds()
    problems = pool.problems_with(found)
    if as_json:
        print_json(listing.healths_to_dict(found, problems))
    else:
        echo(tables.schedds_as_text(found))
    exit_on_problems(problems, pool)


@click.command()
@json_option
@with_pool()
def slots(pool: Pool, as_json: bool) -> None:
    """List the pool's slots, with the free resources of each."""
    found = pool.slots()
    if as_json:
        print_json({"slots": [slot.to_dict() for slot in found]})
    else:
        echo(tables.slots_as_text(found))


@click.command()
@click.argument("job_id", metavar="[ID]", required=False)
@click.option(
    "--ad", metavar="FILE", help="Explain the saved output of condor_q -long. No pool is needed."
)
@click.option("--log", metavar="FILE", help="The user log of the job in --ad.")
@json_option
@pool_options
def why(job_id: str | None, ad: str | None, log: str | None, as_json: bool, **where: Any) -> None:
    """Explain why a job is held, idle or failed, and what you can do.

    For a batch, each cause is explained once.
    """
    if bool(job_id) == bool(ad) or (log and not ad):
        raise click.UsageError("Give either an ID or --ad. Use --log only together with --ad.")
    if job_id:
        with Pool(**where) as pool:
            _explain(pool, job_id, as_json)
    elif not as_json:
        echo("\n\n---\n\n".join(map(repr, explain_saved(str(ad), log))))
    else:
        found = [each.to_dict() for each in explain_saved(str(ad), log)]
        print_json({"explanations": found} if found[1:] else found[0])


@click.command("dag")
@click.argument("job_id", metavar="ID")
@click.option(
    "--resume", is_flag=True, help="Run the nodes that are not done, using the DAG's rescue file."
)
@json_option
@with_pool()
def show_dag(pool: Pool, job_id: str, resume: bool, as_json: bool) -> None:
    """Show the nodes of a DAG. ID is the job that manages the DAG."""
    job = pool.job(job_id)
    if resume:
        new = pool.resume_dag(job)
        print_json(listing.submitted_to_dict(new)) if as_json else echo(
            f"The DAG was resumed as job {new.ids[0]}."
        )
    else:
        print_json(job.dag().to_dict()) if as_json else echo(repr(job.dag()))


@click.command()
@click.option(
    "--probe", is_flag=True, help="Also submit a short job, which checks a slot from the inside."
)
@click.option("--image", help="The container image of the probe job, as for `kernel add`.")
@json_option
@pool_options
def doctor(probe: bool, image: str | None, as_json: bool, **where: Any) -> None:
    """Check this machine and the pool. The exit code is 1 if there is a problem."""
    report = diagnose(lambda: Pool(**where, start=False), probe, image)
    print_json(report.to_dict()) if as_json else echo(repr(report))
    sys.exit(0 if report.sound else FAILED)


def _explain(pool: Pool, job_id: str, as_json: bool) -> None:
    chosen = pool.select(job_id)
    groups = [(group[0].explain(), len(group)) for group in chosen.alike()]
    if not as_json:
        more = {
            n: f"\n\nThe same goes for {count_of(n - 1, 'other job')}." for _, n in groups if n > 1
        }
        echo("\n\n---\n\n".join(repr(explanation) + more.get(n, "") for explanation, n in groups))
    elif JobRef.parse(job_id).proc is None:
        print_json({"explanations": [each.to_dict() | {"jobs": n} for each, n in groups]})
    else:
        print_json(groups[0][0].to_dict())


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
@with_pool()
def timeline(pool: Pool, job_id: str, as_json: bool) -> None:
    """List what has happened to a job."""
    found = pool.job(job_id).timeline()
    if as_json:
        print_json(found.to_dict())
    else:
        cells = (
            (time.strftime("%F %T", time.localtime(at)), *words) for at, *words in found.events
        )
        echo(tables.as_text(("TIME", "EVENT", "DETAIL"), cells))


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("--stderr", is_flag=True, help="Print the job's stderr instead of its stdout.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends or is held.")
@with_pool()
def logs(pool: Pool, job_id: str, stderr: bool, follow: bool) -> None:
    """Print a job's output, even while the job runs.

    For a spooled job that has completed, this fetches its results, which contain the output.
    """
    job, last_note = pool.job(job_id), ""
    stream: Stream = "stderr" if stderr else "stdout"
    for chunk in job.follow(stream, until_end=follow):
        click.echo(chunk.data, nl=False)
        if chunk.note and chunk.note != last_note:
            echo(last_note := chunk.note, err=True)


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
@with_pool()
def files(pool: Pool, job_id: str, as_json: bool) -> None:
    """List the files that a job wrote or returned."""
    found = file_listing.without_fetching(pool.job(job_id))
    print_json(found.to_dict()) if as_json else echo(repr(found))


COMMANDS = (show_dag, doctor, jobs, batches, history, schedds, slots, why, timeline, logs, files)
