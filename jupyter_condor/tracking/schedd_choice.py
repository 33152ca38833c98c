"""Which of a collector's schedds are the user's, and which of them takes a submit."""

from __future__ import annotations

import getpass
import re

from ..errors import BadConfig, InvalidInput, Unreachable
from ..logs import tolerate
from ..schedd.connection import Schedd
from ..schedd.site import Site
from . import markers
from .watcher import Watcher


def constraint(site: Site, key: str) -> str:
    """One of the expressions in the profile's [schedds]."""
    if not (text := getattr(site.profile.schedds, key)):
        return "true"
    try:
        return site.check_expression(text, "It")
    except InvalidInput as error:
        raise BadConfig(
            f"The key `schedds.{key}` in the site profile {site.profile.files[-1]} is wrong. "
            f"{error.message}",
            error.hint,
        ) from error


def taking_jobs(site: Site, watchers: list[Watcher]) -> list[Watcher]:
    if (wanted := constraint(site, "submit_constraint")) == "true":
        return watchers
    names = {ad["Name"] for ad in site.advertised_anywhere("Schedd", ["Name"], wanted)}
    if not (found := [each for each in watchers if each.schedd.name in names]):
        raise Unreachable(
            f"None of the schedds takes new jobs now, because none meets {wanted}.",
            "Wait until the site opens one again, or name a schedd: --schedd NAME",
        )
    return found


def rank(watcher: Watcher) -> tuple[bool, bool, int]:
    """The lowest is the best. A schedd that is being drained has few jobs, and starts no more."""
    ad, counts = watcher.schedd.ad, watcher.schedd.advertised
    load = counts.get("idle", 0) + counts.get("running", 0)
    return watcher.error is not None, ad.get("MaxJobsRunning") == 0, load


def of_other_people(site: Site, schedds: list[Schedd]) -> set[str]:
    """The schedds on which nothing points to jobs of the user's, if something does on another."""
    own = site.own_schedd() or {}
    chosen = (site.settings.default_schedd or site.params["SCHEDD_HOST"]).lower()
    here = {own.get("Machine"), site.params["FULL_HOSTNAME"]} - {None}

    def is_known(schedd: Schedd) -> bool:
        name, machine = schedd.name.lower(), schedd.ad.get("Machine")
        is_chosen = chosen and (name == chosen or name.startswith((f"{chosen}@", f"{chosen}.")))
        return bool(is_chosen or machine in here or markers.clusters(markers.SUBMITTED, schedd))

    others = {each.name for each in schedds if not is_known(each)} if schedds[1:] else set()
    if not others or site.profile.schedds.constraint:
        return set()
    with tolerate("ask the collector which schedds have jobs of the user's"):
        others -= _with_jobs(site, schedds)
        return others if len(others) < len(schedds) else set()
    return set()


def _with_jobs(site: Site, schedds: list[Schedd]) -> set[str]:
    """A submitter's name is user@domain, or group.user@domain."""
    users = {getpass.getuser(), *(each.known_user or markers.user_at(each) for each in schedds)}
    pattern = "|".join(re.sub(r"\W", ".", user) for user in users if user)
    wanted = f'regexp("(^|[.])({pattern})@", Name)'
    ads = site.advertised_anywhere("Submitter", ["ScheddName"], wanted)
    return {str(ad.get("ScheddName")) for ad in ads}
