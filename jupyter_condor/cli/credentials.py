"""`credentials`: the user's Kerberos ticket, X.509 proxy and bearer token."""

from __future__ import annotations

import sys

import click

from ..credentials import copies, proxies, tokens
from ..credentials.kinds import credentials_status
from ..credentials.protocol import CredentialStatus
from ..jobs.credentials import pass_on
from ..logs import tolerate
from ..pool import Pool
from .common import echo, json_option, print_json, with_pool


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def credentials(context: click.Context, as_json: bool) -> None:
    """Show your Kerberos ticket, X.509 proxy and bearer token, or get new ones."""
    if not context.invoked_subcommand:
        found = credentials_status()
        rows = [each.to_dict() for each in found]
        print_json({"credentials": rows}) if as_json else echo("\n".join(map(repr, found)))


@credentials.command()
@click.option(
    "--voms",
    "vo",
    metavar="VO",
    help="Such as cms or cms:/cms/Role=production. By default it is that of your last proxy.",
)
@click.option("--lifetime", help="How long the proxy is valid, such as 72h. The default is 12h.")
@json_option
def proxy(vo: str | None, lifetime: str | None, as_json: bool) -> None:
    """Make a proxy with voms-proxy-init, and give it to the jobs that had one.

    You type the pass phrase or pipe it to standard input. It is not stored.
    """
    piped = None if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    _show_and_pass_on(proxies.create(vo, piped, lifetime=lifetime), as_json)


@credentials.command()
@json_option
def token(as_json: bool) -> None:
    """Get a new token with the setting token_command, and give it to the jobs that had one."""
    _show_and_pass_on(tokens.renew(), as_json)


@credentials.command()
@json_option
@with_pool(start=False, changes_jobs=True)
def forward(pool: Pool, as_json: bool) -> None:
    """Give your present credentials to the jobs that had them. Use it after voms-proxy-init."""
    message = pool.forward_credentials()
    print_json({"message": message}) if as_json else echo(message)


def _show_and_pass_on(status: CredentialStatus, as_json: bool) -> None:
    print_json(status.to_dict()) if as_json else echo(repr(status))
    if copies.stored():
        with tolerate("pass the new credential on to jobs"), Pool(start=False) as pool:
            pass_on(pool)
