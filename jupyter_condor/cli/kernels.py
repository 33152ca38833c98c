"""`kernel`: kernelspecs for kernels that run in slots."""

from __future__ import annotations

import functools
import sys
from typing import Any

import click

from ..queue import tables
from ..queue.pool import Pool
from ..units import format_size
from .common import json_option, pairs, print_json, say, with_pool

# Each command imports `profiles` itself, since jupyter_client is slow to load.


@click.group()
def kernel() -> None:
    """Manage Jupyter kernels that run in HTCondor slots."""


@kernel.command()
@click.argument("name")
@click.option("--cpus", type=click.IntRange(1), default=1, show_default=True)
@click.option("--memory", default="2GB", show_default=True)
@click.option(
    "--image", metavar="IMAGE|host|none", help="Default: host in the personal pool, else none."
)
@click.option(
    "--python", metavar="PATH", help="The slot's Python. Default: ours, or the image's python3."
)
@click.option(
    "--set", "submit", multiple=True, metavar="KEY=VALUE", help="A submit key. Repeatable."
)
@click.option("--display-name", help="The name in Jupyter's launcher.")
@click.option(
    "--sys-prefix", is_flag=True, help="Add it to this Python environment, not for the user."
)
@functools.partial(with_pool, start=False)
def add(
    pool: Pool,
    name: str,
    display_name: str | None,
    sys_prefix: bool,
    submit: tuple[str, ...],
    **choices: Any,
) -> None:
    """Add a kernel called NAME, or replace it."""
    from ..kernels import profiles

    profile = profiles.make_profile(pool, submit=pairs(submit), **choices)
    folder = profiles.add(name, profile, display_name, sys.prefix if sys_prefix else None)
    say(f"Added the kernel {name} in {folder}. Pick it in Jupyter's launcher.")


@kernel.command("list")
@json_option
def list_kernels(as_json: bool) -> None:
    """List the kernels that were added."""
    from ..kernels import profiles

    rows = list(profiles.installed().values())
    if as_json:
        print_json({"profiles": rows})
    elif not rows:
        say("No HTCondor kernels. Add one: jupyter-condor kernel add NAME")
    else:
        cells = (
            (r["name"], str(r["cpus"]), format_size(r["memory"]), r["image"] or "none", r["python"])
            for r in rows
        )
        say(tables.as_text(("NAME", "CPUS", "MEMORY", "IMAGE", "PYTHON"), cells))


@kernel.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove the kernel called NAME. Notebooks that are using it go on."""
    from ..kernels import profiles

    profiles.remove(name)
    say(f"Removed the kernel {name}.")
