"""What the commands share: options, exit codes and ways to print."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import click

from ..formatting import tables
from ..jobs import maintenance
from ..jobs.job_set import JobSet
from ..model import Problem
from ..personal.progress import Progress
from ..pool import Pool
from . import reminders

Command = Callable[..., None]
FAILED, PARTIAL = 1, 3  # click exits with 2 for a usage error.
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, in the form that the REST API uses."
)
ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True)
timeout_option = click.option(
    "--timeout", type=click.FloatRange(0), help="Stop waiting after this many seconds."
)
check_option = click.option(
    "--check/--no-check",
    default=None,
    help="Look for mistakes before submitting. This is on by default.",
)
wait_option = click.option(
    "--wait",
    "then_wait",
    is_flag=True,
    help="Wait for the jobs. The exit code is 1 unless all succeed.",
)
constraint_option = click.option(
    "--constraint", metavar="EXPR", help="List only the jobs that match this ClassAd expression."
)
credentials_option = click.option(
    "--credentials",
    metavar="KINDS",
    help="Give the job these, and keep them fresh: any of kerberos, x509 and token with commas "
    "between them. `none` leaves out those that your settings or the site's profile name.",
)
forward_option = click.option(
    "--forward-ticket/--no-forward-ticket",
    default=None,
    help="Give the job your Kerberos ticket. By default the setting forward_ticket decides.",
)
environment_option = click.option(
    "--send-environment/--no-send-environment",
    default=None,
    help="Send this Python and its packages. By default a notebook or kernel gets them where the "
    "nodes lack them, and a submit file's jobs do not.",
)
all_users_option = click.option(
    "--all-users", is_flag=True, help="Include the jobs of other users."
)


def pool_options(command: Command) -> Command:
    collector = click.option(
        "--collector",
        multiple=True,
        metavar="HOST",
        help="Use the pool of this collector. You can give several.",
    )
    return collector(
        click.option("--schedd", metavar="NAME", help="Use only this schedd.")(command)
    )


def with_pool(*, start: bool = True, changes_jobs: bool = False) -> Callable[[Command], Command]:
    """Give a command its `pool`, and the options that choose it.

    With `start=False` the personal pool is not started for the command. Only a command that
    `changes_jobs` ends with the maintenance, which can fetch results and release jobs.
    """

    def decorate(command: Command) -> Command:
        @pool_options
        @functools.wraps(command)
        def wrapper(collector: tuple[str, ...], schedd: str | None, **options: Any) -> None:
            maintains = changes_jobs and not options.get("dry_run")
            finish = maintenance.run if maintains else reminders.after_reading
            with Pool(collector, schedd, start=start) as pool:
                try:
                    command(pool, **options)
                except SystemExit:
                    print_notes(finish(pool))
                    raise
                print_notes(finish(pool))

        return wrapper

    return decorate


def exit_on_hang_up() -> None:
    """Let the command clean up after a SIGTERM, or when its terminal is closed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def echo(text: object, *, err: bool = False) -> None:
    click.echo("\n".join(map(tables.printable, str(text).expandtabs().split("\n"))), err=err)


def print_notes(notes: Iterable[object]) -> None:
    for note in notes:
        echo(note, err=True)


def exit_on_problems(problems: Sequence[Problem], pool: Pool) -> None:
    """If some schedds could not be queried, name them, and exit with the code for that."""
    print_notes(problems)
    if problems:
        failed = sum(not problem.of_collector for problem in problems)
        sys.exit(FAILED if failed >= len(pool.watchers(math.inf)) else PARTIAL)


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a bar on a terminal. Elsewhere, print a line for each quarter of each step."""
    if not sys.stderr.isatty():
        shown: set[tuple[str, int]] = set()

        def print_line(step: str, done: float | None) -> None:
            if (mark := (step, int((done or 0) * 4))) not in shown:
                shown.add(mark)
                echo(step if done is None else f"{step} {done:.0%}", err=True)

        yield print_line
        return
    from rich import console, progress

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    with progress.Progress(
        *columns,
        progress.TaskProgressColumn(),
        console=console.Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("", visible=False)
        yield lambda step, done: bar.update(
            task, description=step, completed=done or 0, total=1, visible=True
        )


def wait_with_progress(jobs: JobSet, timeout: float | None = None) -> None:
    with progress_bar() as show:

        def update(jobs: JobSet) -> None:
            infos = jobs.infos()
            waiting = "".join(f" {problem.message}" for problem in jobs.current_problems())
            show(tables.summary(infos) + waiting, sum(row.done for row in infos) / len(infos))

        jobs.wait(timeout, update)
