"""The commands that submit, list and change jobs."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from pathlib import Path

import click

from ..errors import InvalidInput
from ..model import Outcome, Status
from ..queue import listing, tables
from ..queue.actions import Actions, first_failure
from ..queue.jobs import JobSet
from ..queue.output import Stream
from ..queue.pool import Pool
from ..units import count_of
from .common import (
    FAILED,
    exit_for,
    json_option,
    pairs,
    print_json,
    say,
    wait_with_progress,
    with_pool,
)

_PIECE = 1 << 22
_MOST_OUTCOMES = 20
ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True)
timeout_option = click.option(
    "--timeout", type=click.FloatRange(0), help="Give up after these seconds."
)
constraint_option = click.option(
    "--constraint", metavar="EXPR", help="A ClassAd expression to match."
)
all_users_option = click.option(
    "--all-users", is_flag=True, help="Everyone's jobs, not only yours."
)


@click.command()
@click.argument("file")
@click.option("--name", help="The batch's name.")
@click.option(
    "--spool/--no-spool", default=None, help="Send input to the schedd. Default: if it is remote."
)
@click.option(
    "--wait", "then_wait", is_flag=True, help="Wait, and exit with 1 unless all jobs succeed."
)
@timeout_option
@json_option
@with_pool
def submit(
    pool: Pool,
    file: str,
    name: str | None,
    spool: bool | None,
    then_wait: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Submit a submit file, or - for standard input."""
    source = sys.stdin.buffer.read().decode(errors="replace") + "\n" if file == "-" else Path(file)
    queued = pool.submit(source, name=name, spool=spool)
    for warning in queued.warnings:
        say(warning, err=True)
    if not as_json:
        first, last = queued.ids[0], queued.ids[-1]
        span = f"{first} to {last.local}" if len(queued) > 1 else first
        say(f"Submitted {count_of(len(queued), 'job')}: {span}")
    succeeded = _wait(queued, timeout, quiet=as_json) if then_wait else True
    if as_json:
        print_json({"jobs": list(map(str, queued.ids)), "warnings": queued.warnings})
    sys.exit(0 if succeeded else FAILED)


@click.command()
@ids_argument
@timeout_option
@json_option
@with_pool
def wait(pool: Pool, ids: tuple[str, ...], timeout: float | None, as_json: bool) -> None:
    """Wait for jobs to end. The exit code is 1 unless all succeed."""
    chosen = pool.select(*ids)
    succeeded = _wait(chosen, timeout, quiet=as_json)
    if as_json:
        print_json(listing.to_dict(chosen.infos(), []))
    sys.exit(0 if succeeded else FAILED)


def _wait(chosen: JobSet, timeout: float | None, quiet: bool) -> bool:
    wait_with_progress(chosen, timeout)
    if not quiet:
        say(repr(chosen))
    return all(row.status is Status.COMPLETED and not row.failed for row in chosen.infos())


@click.command()
@click.option("--status", multiple=True, type=click.Choice([*map(str, Status)]), help="Repeatable.")
@constraint_option
@all_users_option
@json_option
@with_pool
def jobs(
    pool: Pool, status: tuple[str, ...], constraint: str | None, all_users: bool, as_json: bool
) -> None:
    """List the jobs in the queue."""
    _list(pool, pool.jobs(status, constraint, all_users), as_json)


@click.command()
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@constraint_option
@all_users_option
@json_option
@with_pool
def history(pool: Pool, limit: int, constraint: str | None, all_users: bool, as_json: bool) -> None:
    """List the jobs that have left the queue, newest first."""
    _list(pool, pool.history(limit, constraint, all_users), as_json)


def _list(pool: Pool, found: JobSet, as_json: bool) -> None:
    rows = found.snapshot()
    if as_json:
        print_json(listing.to_dict(rows, found.problems))
    elif rows or not found.problems:
        click.echo(tables.jobs_as_text(rows, [], most=len(rows)))
    exit_for(found.problems, len(pool.watchers(most_age=math.inf)))


@click.command()
@json_option
@with_pool
def slots(pool: Pool, as_json: bool) -> None:
    """List the pool's slots, with what is free in each."""
    found = pool.slots()
    if as_json:
        print_json({"slots": [slot.to_dict() for slot in found]})
    else:
        say(tables.slots_as_text(found))


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("--stderr", is_flag=True, help="Print the job's stderr, not its stdout.")
@with_pool
def logs(pool: Pool, job_id: str, stderr: bool) -> None:
    """Print a job's output, also while it runs."""
    job, offset = pool.job(job_id), 0
    stream: Stream = "stderr" if stderr else "stdout"
    while True:
        chunk = job.read(stream, offset, _PIECE)
        click.echo(chunk.data, nl=False)
        if chunk.note:
            say(chunk.note, err=True)
        if (offset := chunk.end) >= chunk.size:
            return


@click.command()
@ids_argument
@click.option("--reason", help="Shown as the hold reason.")
@json_option
@with_pool
def hold(pool: Pool, ids: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    """Put jobs on hold. An id with no dot, such as 12, is a whole batch."""
    _act(pool.select(*ids), lambda actions: actions.hold(reason), as_json)


@click.command()
@ids_argument
@json_option
@with_pool
def release(pool: Pool, ids: tuple[str, ...], as_json: bool) -> None:
    """Let held jobs run again."""
    _act(pool.select(*ids), Actions.release, as_json)


@click.command()
@ids_argument
@click.option(
    "--force", is_flag=True, help="Also drop jobs that will not go. They may run on remotely."
)
@json_option
@with_pool
def remove(pool: Pool, ids: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Remove jobs, and report what became of them."""
    _act(pool.select(*ids), lambda actions: actions.remove(force), as_json)


@click.command()
@click.argument("words", metavar="ID... KEY=VALUE...", nargs=-1, required=True)
@json_option
@with_pool
def edit(pool: Pool, words: tuple[str, ...], as_json: bool) -> None:
    """Change queued jobs, as in: edit 12.0 request_memory=4GB"""
    ids, changes = [w for w in words if "=" not in w], pairs([w for w in words if "=" in w])
    if not ids:
        raise InvalidInput("No job was named.", "Write it like: edit 12.0 request_memory=4GB")
    _act(pool.select(*ids), lambda actions: actions.edit(changes), as_json)


def _act(chosen: JobSet, action: Callable[[Actions], list[Outcome]], as_json: bool) -> None:
    outcomes = chosen.act(action)
    if as_json:
        print_json({"results": [outcome.to_dict() for outcome in outcomes]})
    else:
        failures_first = sorted(outcomes, key=lambda outcome: not outcome.error)
        for outcome in failures_first[:_MOST_OUTCOMES]:
            say(outcome, err=bool(outcome.error))
        if rest := failures_first[_MOST_OUTCOMES:]:
            say(f"… and {len(rest):,} more, of which {sum(o.changed for o in rest):,} changed.")
    sys.exit(FAILED if first_failure(outcomes) else 0)


COMMANDS = (submit, wait, jobs, history, slots, logs, hold, release, remove, edit)
