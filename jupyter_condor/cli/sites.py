"""The commands for site profiles."""

from __future__ import annotations

import click

from ..doctor import draft
from ..formatting import tables
from ..pool import Pool
from ..sites import choosing, reader, text
from ..submitfile.keys import parse_key_values
from .common import echo, json_option, print_json


@click.group()
def site() -> None:
    """Show and choose the profile that has your site's rules."""


@site.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """List the profiles: ours, your admin's and your own."""
    profiles = choosing.list_sites()
    if as_json:
        print_json({"sites": [each.to_dict() for each in profiles]})
    else:
        rows = ((each.name, each.title, each.source) for each in profiles)
        echo(tables.as_text(("NAME", "SITE", "GUIDE"), rows))


@site.command()
@click.argument("name", required=False)
@json_option
def show(name: str | None, as_json: bool) -> None:
    """Show the profile in force, or the one with this NAME or path."""
    if name:
        profile = reader.load(reader.reference_to(name))
        print_json(profile.to_dict()) if as_json else echo("\n".join(text.lines(profile)))
        return
    with Pool(start=False) as pool:
        status = pool.describe_site()
    print_json(status.to_dict()) if as_json else echo(repr(status))


@site.command()
@click.argument("name", required=False)
@click.option("--auto", is_flag=True, help="Let the pool's name decide again.")
def use(name: str | None, auto: bool) -> None:
    """Use the profile with this NAME or path from now on."""
    if bool(name) == auto:
        raise click.UsageError("Give either a profile's NAME or --auto.")
    file = choosing.use_site(name)
    chosen = f"The site profile is now {name}." if name else "The pool's name now decides."
    echo(f"{chosen} That is stored in {file}. Restart Jupyter if it is running.")


@site.command("set")
@click.argument("words", metavar="KEY=VALUE...", nargs=-1, required=True)
def set_keys(words: tuple[str, ...]) -> None:
    """Give all your jobs at this site a submit key, unless they set it. KEY= forgets one.

    The keys account, operating_system and time become the site's own.
    """
    with Pool(start=False) as pool:
        keys = pool.remember(parse_key_values(words))
        listed = ", ".join(f"{key} = {value}" for key, value in keys.items())
        echo(f"Jobs at {pool.site.name} now get {listed or 'no remembered keys'}.")


@site.command("draft")
def print_draft() -> None:
    """Print a first profile for this pool, from what its daemons tell."""
    with Pool(start=False) as pool:
        echo(draft.for_pool(pool).rstrip())
