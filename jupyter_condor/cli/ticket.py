"""`ticket`: the user's Kerberos ticket."""

from __future__ import annotations

import sys

import click

from ..credentials import tickets
from ..credentials.ticket import Ticket
from ..jobs import maintenance
from ..logs import tolerate
from ..pool import Pool
from .common import FAILED, echo, json_option, print_json, print_notes, with_pool


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def ticket(context: click.Context, as_json: bool) -> None:
    """Show, get, renew, forward or forget your Kerberos ticket."""
    if not context.invoked_subcommand:
        context.invoke(status, as_json=as_json)


@ticket.command()
@json_option
def status(as_json: bool) -> None:
    """Show the ticket's principal, time left and renewal limit.

    The exit code is 1 if there is no valid ticket.
    """
    _show(found := tickets.ticket(), as_json)
    sys.exit(0 if found.valid else FAILED)


@ticket.command()
@click.argument("principal", required=False)
@click.option("--keytab", metavar="FILE", help="Use the key in this keytab instead of a password.")
@click.option(
    "--lifetime", help="How long the ticket is valid, such as 8h. By default the realm decides."
)
@json_option
def login(principal: str | None, keytab: str | None, lifetime: str | None, as_json: bool) -> None:
    """Get a ticket. You type the password or pipe it to standard input. It is not stored."""
    piped = None if keytab or sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    _show(tickets.login(principal, piped, keytab=keytab, lifetime=lifetime), as_json)
    with tolerate("do the maintenance after a sign-in"), Pool(start=False) as pool:
        print_notes(maintenance.after_sign_in(pool))


@ticket.command()
@json_option
def renew(as_json: bool) -> None:
    """Renew the ticket now. A running server or daemon renews it automatically."""
    _show(tickets.renew(), as_json)


@ticket.command()
@json_option
@with_pool(start=False, changes_jobs=True)
def forward(pool: Pool, as_json: bool) -> None:
    """Give the ticket to your queued and running jobs. Use this after kinit."""
    message = pool.forward_ticket()
    print_json({"message": message}) if as_json else echo(message)


@ticket.command()
@json_option
def forget(as_json: bool) -> None:
    """Destroy the ticket, and remove its copies from your jobs and kernels."""
    # This imports jupyter_client, which is slow.
    from ..kernels.credential_forwarder import remaining_ticket_notes

    before, found = tickets.ticket(), tickets.forget()
    whose = f"the ticket of {before.principal}" if before.principal else "a ticket"
    print_json(found.to_dict()) if as_json else echo(f"{found.cache} no longer holds {whose}.")
    print_notes(tickets.kept_ticket_notes())
    with tolerate("find the jobs that still have the ticket"), Pool(start=False) as pool:
        print_notes(remaining_ticket_notes(pool))


def _show(found: Ticket, as_json: bool) -> None:
    print_json(found.to_dict()) if as_json else echo(repr(found))
