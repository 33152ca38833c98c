"""The commands for a batch that has run: its report, and the rerun of its failed jobs."""

from __future__ import annotations

import sys

import click

from ..errors import CheckFailed, InvalidInput
from ..jobs import lookup, rerun
from ..jobs.job_set import JobSet
from ..pool import Pool
from ..submit import chosen_requests
from ..submitfile.keys import parse_key_values
from .common import (
    FAILED,
    check_option,
    echo,
    json_option,
    print_json,
    print_notes,
    timeout_option,
    wait_option,
    with_pool,
)
from .jobs import submitted_line, wait_and_show


@click.command("rerun")
@click.argument("words", metavar="ID... [KEY=VALUE]...", nargs=-1, required=True)
@click.option("--time", help="How long each new job may run, such as 3h.")
@check_option
@wait_option
@timeout_option
@json_option
@with_pool(changes_jobs=True)
def rerun_command(
    pool: Pool,
    words: tuple[str, ...],
    time: str | None,
    check: bool | None,
    then_wait: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Submit the failed and removed jobs again, as in: rerun 12 request_memory=4GB

    Each keeps its item and its $(Process). No job is submitted twice.
    """
    changes = parse_key_values([word for word in words if "=" in word])
    if not (ids := [word for word in words if "=" not in word]):
        raise InvalidInput("No batch was named.", "For example: jupyter-condor rerun 12")
    try:
        result = rerun.rerun(
            lookup.parts(pool, ids), changes | ({"time": time} if time else {}), check
        )
    except CheckFailed as error:
        error.hint += " To skip the check, add --no-check."
        raise
    jobs = JobSet.of_rerun(result)
    print_notes(result.warnings)
    if result.whole and not as_json:
        echo(submitted_line(jobs))
    succeeded = wait_and_show(jobs, timeout, quiet=as_json) if then_wait else True
    if as_json:
        print_json(result.to_dict())
    sys.exit(0 if succeeded else FAILED)


@click.command()
@click.argument("batch", metavar="ID")
@click.option(
    "--use-better",
    is_flag=True,
    help="Use the better requests that the report names, in reruns and later submits.",
)
@click.option("--forget", is_flag=True, help="Undo --use-better, and show no report.")
@json_option
@with_pool()
def report(pool: Pool, batch: str, use_better: bool, forget: bool, as_json: bool) -> None:
    """Show why a batch's jobs failed, and what they used of their requests."""
    if forget and use_better:
        raise click.UsageError("Give only one of --use-better and --forget.")
    if forget:  # The batch may have left the history long ago.
        ((watcher, cluster, _),) = lookup.parts(pool, [batch])
        keys = chosen_requests.forget(f"{watcher.schedd.name}#{cluster}")
        said = f"Later submits get their own {' and '.join(keys)} again."
        nothing = f"No request was chosen in the report of batch {batch}."
        print_json({"forgotten": keys}) if as_json else echo(said if keys else nothing)
        return
    found = pool.report(batch)
    if use_better:
        found.use_better_requests()
    print_json(found.to_dict()) if as_json else echo(found.as_text(in_python=False))


COMMANDS = (rerun_command, report)
