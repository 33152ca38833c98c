"""`kernel` and `shell`: kernels and terminals that run in slots."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from ..formatting import tables
from ..kernels.profiles import Profile
from ..kernels.questions import unit_questions
from ..logs import tolerate
from ..pool import Pool
from ..settings import load_settings
from ..submitfile.keys import parse_key_values
from ..units import format_size
from .common import (
    credentials_option,
    echo,
    environment_option,
    exit_on_hang_up,
    forward_option,
    json_option,
    print_json,
    with_pool,
)

# Each command imports the rest itself, since jupyter_client is slow to load.

_RESOURCES = (
    click.option("--cpus", type=click.IntRange(1), help="The number of CPUs. The default is 1."),
    click.option("--memory", help="The memory, with a unit, such as 8GB. The default is 2GB."),
    click.option("--gpus", type=click.IntRange(0), help="The number of GPUs. The default is 0."),
    click.option("--time", help="A time limit, such as 8h. By default there is no limit."),
    click.option(
        "--image",
        metavar="IMAGE|host|none",
        help="The container image. The default is host in the personal pool, and none elsewhere.",
    ),
    click.option(
        "--python",
        metavar="PATH",
        help="The Python to run in the slot, or a packed environment. The default is this Python, "
        "or the image's python3.",
    ),
    click.option(
        "--confined", is_flag=True, default=None, help="Refuse a slot that has no cgroup."
    ),
    environment_option,
    credentials_option,
    forward_option,
    click.option(
        "--set",
        "submit",
        multiple=True,
        metavar="KEY=VALUE",
        help="Set a submit key. You can give several.",
    ),
)


_wait_option = click.option(
    "--wait/--no-wait", default=True, help="Wait until it is over. That is the default."
)


def _with_choices(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_RESOURCES):
        command = option(command)
    return command


def _given(choices: dict[str, Any]) -> dict[str, Any]:
    choices = choices | {"submit": parse_key_values(choices["submit"]) or None}
    return {name: value for name, value in choices.items() if value is not None}


def _profile(choices: dict[str, Any]) -> Profile:
    profile = Profile.of(**_given(choices))
    for question in unit_questions(choices):
        echo(f"Warning: {question.warning}", err=True)
    return profile


@click.group()
def kernel() -> None:
    """Manage Jupyter kernels that run in HTCondor slots."""


@kernel.command()
@click.argument("name")
@_with_choices
@click.option(
    "--files",
    multiple=True,
    metavar="PATTERN",
    help="Copy these to a node that lacks the notebook's folder, even if they are large or hidden. "
    "'!PATTERN' leaves files out. You can give several.",
)
@click.option(
    "--folder-limit",
    metavar="SIZE",
    help="How much of the rest of that folder is copied, such as 1GB or 0. The default is 100MB.",
)
@click.option("--kernel", metavar="NAME", help="Run this installed kernel, such as bash.")
@click.option("--display-name", help="The name to show in Jupyter's launcher.")
@click.option(
    "--sys-prefix",
    is_flag=True,
    help="Add the kernel to this Python environment, instead of to your user account.",
)
@with_pool(start=False)
def add(
    pool: Pool,
    name: str,
    kernel: str | None,
    display_name: str | None,
    sys_prefix: bool,
    **choices: Any,
) -> None:
    """Add a kernel called NAME, or replace the one that has this name."""
    from ..kernels import kernelspecs

    profile = _profile(choices).bound_to(pool)
    prefix = sys.prefix if sys_prefix else None
    folder = kernelspecs.add(name, profile, display_name, prefix, kernel)
    echo(f"Added the kernel {name} in {folder}. You can choose it in Jupyter's launcher.")
    with tolerate("list the slots"):  # A profile may be added while its pool is down.
        echo(profile.room_in(pool.slots()).text)


@kernel.command("list")
@json_option
def list_kernels(as_json: bool) -> None:
    """List the kernel profiles that you added, and those of the setting kernel_profiles."""
    from ..kernels import kernelspecs

    manager = kernelspecs.offering(load_settings(), functools.partial(echo, err=True))
    rows = list(kernelspecs.installed(manager).values())
    if as_json:
        print_json({"profiles": rows})
    elif not rows:
        echo("There are no HTCondor kernels. To add one, run: jupyter-condor kernel add NAME")
    else:
        cells = (
            (r["name"], str(r["cpus"]), format_size(r["memory"]), r["image"] or "none", r["python"])
            for r in rows
        )
        echo(tables.as_text(("NAME", "CPUS", "MEMORY", "IMAGE", "PYTHON"), cells))


@kernel.command("status")
@json_option
def show_status(as_json: bool) -> None:
    """List your kernels and shells that have a slot or wait for one, with their limits."""
    from ..kernels import status

    rows = status.running()
    if as_json:
        print_json({"kernels": rows})
    else:
        echo("\n\n".join(map(_as_text, rows)) or "You have no kernel or shell in the pool.")


def _as_text(row: dict[str, Any]) -> str:
    slot, usage = row["slot"] or {}, row["usage"] or {}
    lines = {row["state"]: row["summary"], "warning": usage.get("warning")}
    lines |= {"kernel": row["id"], "notebook": row["notebook"]}
    lines |= {name: row.get(name) for name in ("ticket", "proxy", "token")}
    lines |= {name: slot.get(name) for name in ("limits", "container", "folder")}
    lines |= {name: (row.get(name) or {}).get("summary") for name in ("move", "saved")}
    shown = (f"  {name + ':':11}{text}" for name, text in lines.items() if text)
    return "\n".join([f"{row['job_id'] or 'No job yet'} ({row['profile']})", *shown])


@kernel.command()
@click.argument("id")
def stop(id: str) -> None:
    """Stop a kernel or shell, and free its slot. ID is its own id or its job's id."""
    from ..kernels import leftovers, status

    record = status.find(id)
    leftovers.stop(record, load_settings())
    echo(f"Stopped job {record.fields.job}." if record.fields.job else "Stopped the kernel.")


@kernel.command()
@click.argument("id")
@click.option("--cpus", type=click.IntRange(1), help="The number of CPUs.")
@click.option("--memory", help="The memory, with a unit, such as 16GB.")
@click.option("--gpus", type=click.IntRange(0), help="The number of GPUs.")
@click.option("--time", help="The new slot's time limit, such as 8h, or none.")
@click.option(
    "--force",
    is_flag=True,
    help="Move even if some variables are over the size limit, or the new slot cannot load them.",
)
@click.option("--strict", is_flag=True, help="Do not move if any variable would be left behind.")
@click.option(
    "--free-first",
    is_flag=True,
    help="Save the variables and free the old slot first, for a pool that has no room for both.",
)
@_wait_option
@click.option("--cancel", is_flag=True, help="Cancel the move or restore that is under way.")
@json_option
def move(id: str, wait: bool, cancel: bool, as_json: bool, **sizes: Any) -> None:
    """Move a kernel to a new slot, with its variables. ID is its own id or its job's id.

    A size that you leave out stays as it is. If the move fails, the kernel stays where it is.
    """
    from ..kernels import moving

    flags = {name: sizes.pop(name) for name in ("force", "strict", "free_first")}
    if cancel and (any(flags.values()) or any(size is not None for size in sizes.values())):
        raise click.UsageError("--cancel ends a move. Leave out the options that begin one.")
    if cancel:
        row = moving.ask(id, {"cancel": True})
        print_json(row["move"]) if as_json else echo(f"Cancelled the {row['move']['kind']}.")
        return
    request = moving.checked_request(sizes, **flags)
    for question in unit_questions(sizes):
        echo(f"Warning: {question.warning}", err=True)
    _follow(moving.ask(id, request), wait, as_json)


@kernel.command()
@click.argument("id")
@click.option("--from", "saved", metavar="SET", help="Restore this set, from `kernel saved`.")
@_wait_option
@json_option
def restore(id: str, saved: str | None, wait: bool, as_json: bool) -> None:
    """Load saved variables into a kernel. ID is its own id or its job's id.

    By default they are the newest that this kernel or its notebook saved as it lost a slot.
    """
    from ..kernels import moving

    _follow(moving.ask(id, {"restore": saved}), wait, as_json)


def _follow(row: dict[str, Any], wait: bool, as_json: bool) -> None:
    from ..kernels import moving

    progress, id = row["move"], row["id"][:8]
    text = f"The {progress['kind']} has begun. To follow it, run: jupyter-condor kernel status"
    if wait:
        try:
            progress = moving.wait_for(id, functools.partial(echo, err=True))
        except KeyboardInterrupt:
            echo(f"It goes on. To end it, run: jupyter-condor kernel move {id} --cancel", err=True)
            raise
    print_json(progress) if as_json else echo(progress["summary"] if wait else text)


@kernel.command("saved")
@json_option
def list_saved(as_json: bool) -> None:
    """List the variables that kernels saved as they lost their slots."""
    from ..kernels import saved_variables

    sets = saved_variables.stored()
    if as_json:
        print_json({"saved": sets})
        return
    texts = [
        f"{each['id']} ({format_size(each['bytes'] / 2**20)}) "
        f"{each['notebook'] or 'kernel ' + each['kernel'][:8]}\n  {each['summary']}"
        for each in sets
    ]
    echo("\n\n".join(texts) or "There are no saved variables.")


@kernel.command()
@click.argument("saved", metavar="SET")
def discard(saved: str) -> None:
    """Delete saved variables. SET is an id from `kernel saved`."""
    from ..kernels import saved_variables

    saved_variables.discard(saved)
    echo(f"Deleted the saved variables {saved}.")


@kernel.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove the profile called NAME. Kernels that use it keep running."""
    from ..kernels import kernelspecs

    kernelspecs.remove(name, kernelspecs.offering(load_settings(), lambda warning: None))
    echo(f"Removed the kernel {name}.")


@click.command()
@click.argument("id", required=False)
@click.option("-c", "--command", help="Run this shell command, instead of an interactive shell.")
@click.option("--tab", is_flag=True, hidden=True)  # For the terminals that the sidebar opens.
@_with_choices
@with_pool(start=False)
def shell(pool: Pool, id: str | None, command: str | None, tab: bool, **choices: Any) -> None:
    """Open a terminal in the slot of a kernel. ID is the kernel's id or its job's id.

    With no ID, a new job is started for the terminal. The exit code is that of the shell.
    """
    from ..kernels import shell as terminal

    argv = ["/bin/sh", "-c", command] if command else []
    if id and _given(choices):
        raise click.UsageError(
            "The slot of a running kernel cannot be changed. Leave out ID or the resource options."
        )
    exit_on_hang_up()
    if id:
        sys.exit(terminal.attach_in_tab(id) if tab else terminal.attach(id, argv))
    sys.exit(terminal.run(pool, _profile(choices), argv, functools.partial(echo, err=True)))
