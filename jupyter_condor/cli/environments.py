"""The commands for the environment that is sent to nodes."""

from __future__ import annotations

import time

import click

from ..formatting import tables
from ..pool import Pool
from ..units import count_of, format_size
from .common import echo, json_option, print_json, progress_bar

_python_option = click.option(
    "--python",
    metavar="PATH",
    help="A Python, or the folder of its environment. Default: this one.",
)
_exclude_option = click.option(
    "--exclude",
    multiple=True,
    metavar="PACKAGE",
    help="Leave out a package, as the option exclude_packages does. It may be a pattern with *.",
)


@click.group()
def env() -> None:
    """Show and manage the Python environment that is sent to nodes that lack it."""


@env.command()
@_python_option
@_exclude_option
@click.option("--all", "all_packages", is_flag=True, help="List the small packages too.")
@json_option
def show(python: str | None, exclude: tuple[str, ...], all_packages: bool, as_json: bool) -> None:
    """Show what is sent, how large it is, and why. Nothing is built."""
    with Pool(start=False) as pool:
        report = pool.describe_environment(python, exclude_packages=exclude)
    print_json(report.to_dict()) if as_json else echo(report.as_text(all_packages))


@env.command()
@_python_option
@_exclude_option
@json_option
def build(python: str | None, exclude: tuple[str, ...], as_json: bool) -> None:
    """Build the layers now, so that the next submit does not have to."""
    with Pool(start=False) as pool, progress_bar() as progress:
        report = pool.build_environment(python, exclude_packages=exclude, progress=progress)
    print_json(report.to_dict()) if as_json else echo(report.as_text())


@env.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """List the layers in the cache, and what needs each."""
    from ..environments.stored_layers import list_layers

    layers = list_layers()
    if as_json:
        print_json({"layers": [each.to_dict() for each in layers]})
    elif not layers:
        echo("No layer has been built. One is built when work goes to nodes that lack your Python.")
    else:
        rows = (
            (
                e.name,
                e.size_text,
                time.strftime("%Y-%m-%d %H:%M", time.localtime(e.used)),
                e.python,
                ", ".join(e.used_by),
            )
            for e in layers
        )
        echo(tables.as_text(("LAYER", "SIZE", "LAST USED", "PYTHON", "NEEDED BY"), rows))


@env.command()
@click.argument("names", metavar="[LAYER]...", nargs=-1)
@click.option("--unused", is_flag=True, help="Delete all layers that nothing needs.")
def delete(names: tuple[str, ...], unused: bool) -> None:
    """Delete layers from the cache. One that a run, kernel or job needs is refused."""
    from ..environments.stored_layers import delete_layers

    if bool(names) == unused:
        raise click.UsageError("Give either the names of layers or --unused.")
    deleted = delete_layers(*names)
    size = format_size(sum(each.size for each in deleted) / 2**20)
    echo(f"Deleted {count_of(len(deleted), 'layer')}, which had {size}.")
