"""The entry point: the list of commands, and the one place where errors become messages."""

from __future__ import annotations

import sys

import click

from .. import __version__, asking, logs
from ..errors import CondorError
from . import (
    batches,
    credentials,
    demo,
    environments,
    jobs,
    kernels,
    personal,
    pipelines,
    reports,
    runs,
    service,
    sites,
    ssh,
    ticket,
    watch,
)
from .common import FAILED, echo, print_json


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="jupyter-condor")
def cli() -> None:
    """Submit and watch HTCondor jobs, and run Jupyter kernels in slots.

    The exit code is 0 for success, 1 for a failure, and 2 for a usage error. It is 3 if the
    command worked, but some schedd could not be queried.
    """


_OTHERS = (demo.demo, personal.pool, ticket.ticket, watch.watch, service.serve, service.config)
for command in (
    *jobs.COMMANDS,
    *reports.COMMANDS,
    *batches.COMMANDS,
    credentials.credentials,
    environments.env,
    kernels.kernel,
    kernels.shell,
    runs.runs,
    pipelines.pipelines,
    sites.site,
    ssh.connect,
    ssh.disconnect,
    *_OTHERS,
):
    cli.add_command(command)


def _add_verbose_option(command: click.Command) -> None:
    """Give it to every group and command, so that it may stand anywhere on the command line."""
    command.params.append(
        click.Option(
            ["--verbose"],
            is_flag=True,
            expose_value=False,
            callback=lambda context, option, value: logs.show("debug") if value else None,
            help="Log each call to a daemon or tool on stderr.",
        )
    )
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _add_verbose_option(subcommand)


_add_verbose_option(cli)


def main() -> None:
    asking.in_terminal = True
    try:
        cli(prog_name="jupyter-condor")
    except CondorError as error:
        _fail(error)
    except TimeoutError as error:
        hint = (
            "The jobs are still in the queue. Use `jupyter-condor wait` or `remove` with their id."
        )
        _fail(CondorError(str(error), hint))
    except OSError as error:
        hint = "Check the permissions of that path, and that its disk has free space."
        _fail(CondorError(str(error), hint))
    finally:
        asking.in_terminal = False


def _fail(error: CondorError) -> None:
    if "--json" in sys.argv:
        print_json(error.to_dict())
    echo(f"Error: {error}", err=True)
    sys.exit(FAILED)
