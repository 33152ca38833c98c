"""The commands that submit and change jobs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..errors import CheckFailed, InvalidInput
from ..jobs import dag, listing
from ..jobs.actions import Actions, first_failure
from ..jobs.job_set import JobSet
from ..model import Outcome, Status
from ..pool import Pool
from ..submit.kinds import Kind, kind_of
from ..submitfile import text_files
from ..submitfile.keys import parse_key_values
from ..units import count_of
from .common import (
    FAILED,
    check_option,
    credentials_option,
    echo,
    environment_option,
    exit_on_problems,
    forward_option,
    ids_argument,
    json_option,
    print_json,
    print_notes,
    timeout_option,
    wait_option,
    wait_with_progress,
    with_pool,
)

_MAX_OUTCOMES = 20


@click.command()
@click.argument("file")
@click.argument("variables", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "-a",
    "--append",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a submit key, in place of the file's value.",
)
@click.option(
    "--items", metavar="FILE", help="Submit one job for each row of this CSV or TSV file."
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Only show the jobs. Nothing is queued, and no command in the file is run.",
)
@check_option
@click.option(
    "--afresh",
    is_flag=True,
    default=None,
    help="Run all nodes of a failed DAG again, instead of resuming it.",
)
@click.option("--output", metavar="FILE", help="Save a notebook's executed copy in this file.")
@click.option("--kernel", metavar="NAME", help="Run a notebook with this kernel.")
@click.option("--image", help="Run a notebook in this container image.")
@click.option("--python", metavar="PATH", help="Run a notebook with this Python.")
@click.option(
    "--files",
    multiple=True,
    metavar="PATTERN",
    help="Send a file, a folder or the files that match with a notebook. You can give several.",
)
@environment_option
@click.option(
    "--results-folder",
    metavar="FOLDER",
    help="Return all new files, including those in subfolders, into this folder. It can differ "
    "for each job, as in 'job-$(ProcId)'.",
)
@click.option("--name", help="The name of the batch.")
@click.option("--time", help="How long each job may run, such as 3h.")
@click.option(
    "--spool/--no-spool",
    default=None,
    help="Copy the input files to the schedd. By default this is done if the schedd does not "
    "see them.",
)
@credentials_option
@forward_option
@click.option(
    "--reboot-safe/--no-reboot-safe",
    default=None,
    help="Keep the jobs running through a reboot of this machine. By default this is done if "
    "their folder needs a Kerberos ticket.",
)
@wait_option
@timeout_option
@json_option
@with_pool(changes_jobs=True)
def submit(
    pool: Pool,
    file: str,
    variables: tuple[str, ...],
    append: tuple[str, ...],
    items: str | None,
    dry_run: bool,
    check: bool | None,
    then_wait: bool,
    timeout: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Submit a submit file, a .dag file or a notebook. FILE can be - for standard input.

    As with condor_submit, each KEY=VALUE is read before the file. For a notebook, each KEY=VALUE
    is a parameter, --items gives sets of parameters, and --append gives submit keys.
    """
    source = text_files.decode(sys.stdin.buffer.read()) + "\n" if file == "-" else Path(file)
    given: dict[str, Any] = {
        "variables": parse_key_values(variables),
        "append": parse_key_values(append),
        "check": check,
    }
    try:
        if dry_run:
            given |= {name: options[name] for name in ("results_folder", "time", "credentials")}
            shown = pool.dry_run(source, items, **given)
            print_json(shown.to_dict()) if as_json else echo(repr(shown))
            return
        queued = pool.submit_any(source, items=items, **given, **options)
    except CheckFailed as error:
        if kind_of(source) is not Kind.NOTEBOOK:
            error.hint += " To skip the check, add --no-check."
        raise
    print_notes(queued.warnings)
    if not as_json:
        echo(submitted_line(queued))
        for path in queued.outputs[:_MAX_OUTCOMES]:
            echo(f"The executed notebook will be saved as {path}")
    succeeded = wait_and_show(queued, timeout, quiet=as_json) if then_wait else True
    if as_json:
        print_json(listing.submitted_to_dict(queued))
    sys.exit(0 if succeeded else FAILED)


@click.command()
@ids_argument
@timeout_option
@json_option
@with_pool(changes_jobs=True)
def wait(pool: Pool, ids: tuple[str, ...], timeout: float | None, as_json: bool) -> None:
    """Wait for jobs to end. The exit code is 1 unless all succeed."""
    chosen = pool.select(*ids)
    succeeded = wait_and_show(chosen, timeout, quiet=as_json)
    if as_json:
        print_json(listing.to_dict(chosen.infos(), []))
    sys.exit(0 if succeeded else FAILED)


def submitted_line(queued: JobSet) -> str:
    first, last = queued.ids[0], queued.ids[-1]
    span = f"{first} to {last.local}" if len(queued) > 1 else first
    return f"Submitted {count_of(len(queued), 'job')}: {span}"


def wait_and_show(chosen: JobSet, timeout: float | None, quiet: bool) -> bool:
    wait_with_progress(chosen, timeout)
    if not quiet:
        echo(repr(chosen[0].dag() if len(chosen) == 1 and dag.is_dag(chosen[0].info) else chosen))
    return all(row.status is Status.COMPLETED and not row.failed for row in chosen.infos())


@click.command()
@ids_argument
@click.option("--reason", help="The text to show as the hold reason.")
@json_option
@with_pool(changes_jobs=True)
def hold(pool: Pool, ids: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    """Put jobs on hold. An id with no dot, such as 12, is a whole batch."""
    _act(pool.select(*ids), lambda actions: actions.hold(reason), as_json)


@click.command()
@ids_argument
@json_option
@with_pool(changes_jobs=True)
def release(pool: Pool, ids: tuple[str, ...], as_json: bool) -> None:
    """Release held jobs, so that they can run again."""
    _act(pool.select(*ids), Actions.release, as_json)


@click.command()
@ids_argument
@click.option(
    "--force",
    is_flag=True,
    help="Force out jobs that stay in the queue. They may keep running remotely.",
)
@json_option
@with_pool(changes_jobs=True)
def remove(pool: Pool, ids: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Remove jobs, and report what happened to each."""
    _act(pool.select(*ids), lambda actions: actions.remove(force), as_json)


@click.command()
@click.argument("words", metavar="ID... KEY=VALUE...", nargs=-1, required=True)
@json_option
@with_pool(changes_jobs=True)
def edit(pool: Pool, words: tuple[str, ...], as_json: bool) -> None:
    """Change queued jobs, as in: edit 12.0 request_memory=4GB"""
    ids = [word for word in words if "=" not in word]
    changes = parse_key_values([word for word in words if "=" in word])
    if not ids:
        raise InvalidInput(
            "No job was named.", "For example: jupyter-condor edit 12.0 request_memory=4GB"
        )
    _act(pool.select(*ids), lambda actions: actions.edit(changes), as_json)


@click.command()
@ids_argument
@click.option("--fix", "name", metavar="NAME", help="Apply this one of the fixes that `why` lists.")
@json_option
@with_pool(changes_jobs=True)
def fix(pool: Pool, ids: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Apply the fix that `why` offers. A forced removal is made only if --fix names it."""
    _report(pool.select(*ids).try_fix(name), as_json)


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@json_option
@with_pool(changes_jobs=True)
def fetch(pool: Pool, ids: tuple[str, ...], as_json: bool) -> None:
    """Fetch the results of spooled jobs. With no ID, fetch those of all completed jobs."""
    chosen = pool.select(*ids) if ids else pool.jobs("completed")
    _report(chosen.try_fetch(), as_json)
    exit_on_problems(chosen.problems, pool)


def _act(chosen: JobSet, action: Callable[[Actions], list[Outcome]], as_json: bool) -> None:
    _report(chosen.act(action), as_json)


def _report(outcomes: list[Outcome], as_json: bool) -> None:
    if as_json:
        print_json({"results": [outcome.to_dict() for outcome in outcomes]})
    else:
        failures_first = sorted(outcomes, key=lambda outcome: not outcome.error)
        for outcome in failures_first[:_MAX_OUTCOMES]:
            echo(outcome, err=bool(outcome.error))
        if rest := failures_first[_MAX_OUTCOMES:]:
            echo(f"… and {len(rest):,} more, of which {sum(o.changed for o in rest):,} changed.")
    if first_failure(outcomes):
        sys.exit(FAILED)


COMMANDS = (submit, wait, hold, release, remove, edit, fix, fetch)
