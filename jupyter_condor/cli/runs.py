"""The commands for runs of Python work."""

from __future__ import annotations

import time

import click

from ..formatting import tables
from ..pool import Pool
from ..submitfile.keys import parse_key_values
from ..tasks.opening import open_run, open_tracker
from ..tasks.options import from_text
from ..tasks.run import Run
from ..tasks.status import RunStatus
from .common import echo, json_option, print_json, with_pool


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def runs(context: click.Context, as_json: bool) -> None:
    """List, show, retry, cancel and delete the runs of pool.map and %%condor."""
    if not context.invoked_subcommand:
        context.invoke(list_runs, as_json=as_json)


@runs.command("list")
@json_option
@with_pool(start=False)
def list_runs(pool: Pool, as_json: bool) -> None:
    """List your runs, newest first, with their sizes on disk."""
    found = pool.runs()
    if as_json:
        print_json({"runs": [status.to_dict() for status in found]})
    else:
        columns = ("NAME", "STATE", "STARTED", "SIZE", "INPUTS")
        echo(tables.as_text(columns, map(_cells, found)) if found else "No runs")


def _cells(status: RunStatus) -> tuple[str, ...]:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.created))
    return (status.name, status.state, started, status.size_text, status.counts_text)


@runs.command()
@click.argument("name")
@json_option
@with_pool(start=False)
def show(pool: Pool, name: str, as_json: bool) -> None:
    """Show a run's progress, its inputs' times, and its failures with their tracebacks."""
    status = _report(open_run(pool, name), as_json)  # `load` would start its maintenance.
    if status.total > 1 and status.histogram and not as_json:
        echo(f"\n{status.times_text}")
    for group in [] if as_json else status.failures:
        if group.traceback:
            heading = f"Input {group.indices[0]}:\n" if group.title else ""
            echo(f"\n{heading}{group.traceback.rstrip()}")


@runs.command()
@click.argument("name")
@click.argument("index", type=int)
@json_option
@with_pool(start=False)
def output(pool: Pool, name: str, index: int, as_json: bool) -> None:
    """Show what the function printed for one input. The first input has the index 0."""
    text = open_tracker(pool, name).output(index)
    print_json({"text": text}) if as_json else click.echo(text, nl=False)


@runs.command()
@click.argument("name")
@click.argument("changes", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--reload-modules/--no-reload-modules",
    default=True,
    help="Send your local modules as they are now, or as they were sent before. The default is "
    "as they are now.",
)
@json_option
@with_pool(changes_jobs=True)
def retry(
    pool: Pool, name: str, changes: tuple[str, ...], reload_modules: bool, as_json: bool
) -> None:
    """Run the failed and held inputs again, as in: retry scan request_memory=4GB"""
    run = pool.load(name)
    run.tracker.retry(None, from_text(parse_key_values(changes)), reload_modules)
    _report(run, as_json)


@runs.command()
@click.argument("name")
@json_option
@with_pool(changes_jobs=True)
def cancel(pool: Pool, name: str, as_json: bool) -> None:
    """Remove a run's jobs, and keep the results that it already has."""
    run = pool.load(name)
    run.cancel()
    _report(run, as_json)


@runs.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@json_option
@with_pool(start=False, changes_jobs=True)
def delete(pool: Pool, names: tuple[str, ...], as_json: bool) -> None:
    """Remove the jobs of runs and delete their results, even if their schedd is gone."""
    warnings = []
    for name in names:
        warnings += (notes := pool.delete_run(name))
        echo("\n".join(notes or [f"Deleted the run {name}."]), err=bool(notes) or as_json)
    if as_json:
        print_json({"warnings": warnings})


def _report(run: Run, as_json: bool) -> RunStatus:
    status = run.status()
    print_json(status.to_dict()) if as_json else echo(status)
    return status
