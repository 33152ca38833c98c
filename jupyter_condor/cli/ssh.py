"""The commands that log in to an access point and out again."""

from __future__ import annotations

import click

from .. import connecting
from ..access.login import Login
from .common import echo, json_option, print_json


@click.command()
@click.argument("host", required=False)
@click.option("--status", is_flag=True, help="Only show the state of the login.")
@json_option
def connect(host: str | None, status: bool, as_json: bool) -> None:
    """Log in to the access point HOST with ssh, and use its pool from now on.

    HOST is what you would give to ssh, such as me@ap.example.org. By default it is the last one.
    Your notebooks, kernels and commands all share the login.
    """
    found = (
        Login(connecting.settings_for(host, None)).status() if status else connecting.connect(host)
    )
    print_json(found.to_dict()) if as_json else echo(found.summary)


@click.command()
@click.argument("host", required=False)
@click.option("--clean", is_flag=True, help="Also delete what we keep on the access point.")
@click.option("--forget", is_flag=True, help="Use this machine's own pool from now on.")
@json_option
def disconnect(host: str | None, clean: bool, forget: bool, as_json: bool) -> None:
    """End the ssh login, and say what stays on the access point. Jobs go on."""
    done = connecting.disconnect(host, clean=clean, forget=forget)
    print_json(done.to_dict()) if as_json else echo(repr(done))
