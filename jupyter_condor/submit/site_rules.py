"""Applying a site's profile to a submit: its time, its limits and the keys that it requires."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from .. import asking
from ..errors import InvalidInput, MissingKey
from ..formatting.tables import printable
from ..schedd.access import nodes_see
from ..schedd.site import Site
from ..sites import answers, limits, required, time_limits
from ..submitfile import expansion, rewriting
from ..submitfile.description import Description
from ..submitfile.findings import Finding
from ..submitfile.keys import assignments
from . import forwarding

T = TypeVar("T")


def findings(site: Site, description: Description, cwd: Path) -> list[Finding]:
    found: list[Finding] = []
    if site.personal:
        return found
    for group in expansion.groups(
        [*assignments(site.submit_defaults), *description.statements], cwd
    ):
        found += limits.findings(site.profile, group)
        in_place = group.value("should_transfer_files").upper() == "NO"
        if in_place and nodes_see(site, cwd) is False:
            message = f"With `should_transfer_files = NO` the jobs need {cwd}, which no node sees."
            hint = "Remove that key, so that the files are sent."
            found.append(Finding.at(group.statement_of("should_transfer_files"), message, hint))
    return found


def require(site: Site, description: Description, cwd: Path) -> None:
    """Raises MissingKey, or NoTicket if the site's jobs need a ticket."""
    for keys in rewriting.keys_at_queues(description, cwd, site.submit_defaults):
        is_manager = keys.get("universe", "").lower() == "scheduler"
        if not is_manager and (choice := required.missing(site.profile, keys)):
            raise required.error_for(choice)
    if site.profile.credential == "kerberos":
        forwarding.require_ticket(site)


def time_keys(site: Site, time: object) -> dict[str, str]:
    return {} if time is None else time_limits.keys_for(site.profile, time_limits.parse(time))


def remember(site: Site, given: Mapping[str, object]) -> dict[str, str]:
    """Nothing is stored unless all values are valid. Returns all that is remembered now."""
    keys: dict[str, str | None] = {}
    for name, value in given.items():
        keys |= required.spelt(site.profile, str(name), value)
    for key, text in keys.items():
        answers.remember(site.pool_name, key, text)
    return answers.of(site.pool_name)


def asking_for_keys(site: Site, submit: Callable[[], T]) -> T:
    """Call `submit`. If a person is there to give a missing key, remember it and call again."""
    asked: set[str] = set()
    while True:
        try:
            return submit()
        except MissingKey as error:
            if error.key in asked or not asking.is_possible() or not _ask(site, error):
                raise
            asked.add(error.key)


def _ask(site: Site, error: MissingKey) -> bool:
    print(printable(error.message), "Your answer is remembered for this site.", file=sys.stderr)
    while True:
        try:
            if not (text := asking.line(f"{error.key}: ").strip()):
                return False
            remember(site, {error.key: text})
        except EOFError:
            return False
        except InvalidInput as wrong:
            print(wrong, file=sys.stderr)
        else:
            return True
