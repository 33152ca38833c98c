"""The schedds of a pool, each with the one watcher that this process has for it."""

from __future__ import annotations

import math
import os
import threading
import time
import weakref

from ..errors import (
    BadConfig,
    CondorError,
    Disconnected,
    InvalidInput,
    NoPool,
    NotFound,
    Unreachable,
)
from ..logs import dropped
from ..model import Ad, Problem, Slot
from ..paths import state_root
from ..personal.pool import PersonalPool
from ..schedd.connection import ADVERTISED, Schedd
from ..schedd.machine_config import machine_config
from ..schedd.site import Site
from ..settings import CondorSettings, changed
from ..sites import reader
from ..threads import in_parallel
from . import last_known, markers, schedd_choice
from .watcher import Watcher

_shared: weakref.WeakValueDictionary[str, ScheddRegistry] = weakref.WeakValueDictionary()
_shared_lock = threading.Lock()
_SET_ASIDE_SECONDS = 600


class ScheddRegistry:
    """A schedd that drops out of the collector's list stays here while we know of jobs on it."""

    def __init__(self, site: Site) -> None:
        self.site = site
        site.registry = self  # Jobs outlive their Pool, and must keep the watchers findable.
        self.problems: list[Problem] = []  # Collectors that could not be asked.
        self.recent_slots: tuple[float, list[Slot]] = (-math.inf, [])
        self._watchers: dict[str, Watcher] = {}
        self._others: set[str] = set()  # Schedds with no sign that the user has jobs there.
        self._listed_at = -math.inf
        self._lock = threading.Lock()

    @classmethod
    def shared(
        cls,
        collectors: list[str],
        personal: bool | None,
        config: str | None,
        settings: CondorSettings,
    ) -> ScheddRegistry:
        """The one registry that this process has for these choices."""
        own = PersonalPool(settings)
        if personal is None:
            personal = not config and os.environ.get("JUPYTER_CONDOR_POOL") == "personal"
        if config and settings.ssh:
            settings = changed(settings, ssh="")
        if not personal and not settings.ssh:
            config = config or machine_config()
            if settings.site and config != str(own.config_file):
                collectors = collectors or _collectors_of(settings.site, config)
            personal = not collectors and config in (None, str(own.config_file))
        if personal:
            config, collectors = None, []
        env = sorted(item for item in os.environ.items() if _concerns_htcondor(item[0]))
        values = {name: getattr(settings, name) for name in settings.trait_names(config=True)}
        key = repr((config, collectors, personal, state_root(), env, values))
        with _shared_lock:
            fresh = cls(Site(config, collectors, own if personal else None, settings))
            return _shared.setdefault(key, fresh)

    def watchers(self, max_age: float | None = None) -> list[Watcher]:
        """The watchers of all schedds, by name. It raises an error only if no schedd is known."""
        if self.is_due if max_age is None else self._age > max_age:
            try:
                self._list()
            except Disconnected as error:  # Each watcher's own query reports it.
                with self._lock:
                    self._watchers = self._watchers or last_known.restore(self.site, error)
                if not self._watchers:
                    raise
        return [watcher for _, watcher in sorted(self._watchers.items())]

    def is_users(self, watcher: Watcher) -> bool:
        """Whether the user may have jobs on that schedd. It asks no daemon."""
        me = watcher.schedd.known_user
        if watcher.schedd.name not in self._others:
            return True
        return any(r.owner == me for c in list(watcher.clusters) for r in watcher.rows_of(c)[:1])

    def note_submit(self, watcher: Watcher, cluster: int) -> None:
        if self.site.personal:
            return
        is_first = not markers.clusters(markers.SUBMITTED, watcher.schedd)
        markers.note_submitted(watcher.schedd, cluster)
        if is_first and len(self._watchers) > 1:
            self._listed_at = -math.inf  # It changes which schedds are the user's.

    def is_set_aside(self, watcher: Watcher) -> bool:
        """Somebody else's schedd that has failed is not asked again for a while."""
        lately = time.monotonic() - watcher.failed_at < _SET_ASIDE_SECONDS
        return bool(watcher.error and lately and not self.is_users(watcher))

    @property
    def is_due(self) -> bool:
        """Whether `watchers` would ask the collectors."""
        return self._age >= self.site.steady_interval

    @property
    def _age(self) -> float:
        return time.monotonic() - self._listed_at

    def watcher(self, name: str) -> Watcher:
        """A schedd by its name, or by the part before the first @ or dot if that is unique."""
        if name in self._watchers:
            return self._watchers[name]
        known = self.watchers(max_age=1)
        names = {watcher: watcher.schedd.name.lower() for watcher in known}
        exact = [watcher for watcher, full in names.items() if full == name.lower()]
        short = (f"{name.lower()}@", f"{name.lower()}.")
        found = exact or [watcher for watcher, full in names.items() if full.startswith(short)]
        if len(found) == 1:
            return found[0]
        listed = f"Use one of: {', '.join(each.schedd.name for each in found or known)}."
        if found:
            raise InvalidInput(f"Several schedds have a name that begins with {name!r}.", listed)
        unasked = "".join(f" {problem.message}" for problem in self.problems)
        raise NotFound(f"No schedd is called {name!r}.{unasked}", listed)

    def for_submit(self) -> Watcher:
        """The configured schedd, else this machine's own, else the least loaded that takes jobs."""
        self.site.check_running()
        if configured := self.site.settings.default_schedd or self.site.params["SCHEDD_HOST"]:
            return self.watcher(configured)
        known = self.watchers()
        own = self.site.own_schedd()
        if own and own["Name"] in self._watchers:
            return self._watchers[own["Name"]]
        if len(known) == 1:
            return known[0]
        open_ones = schedd_choice.taking_jobs(self.site, self.watchers(max_age=5))
        errors = []
        for watcher in sorted(open_ones, key=schedd_choice.rank):
            try:
                watcher.probe()
                watcher.schedd.call("ping", level="WRITE")
            except CondorError as error:
                dropped(f"reach {watcher.schedd.title}", error)
                errors.append(error)
            else:
                return watcher
        message = " ".join(error.message for error in errors)
        raise type(errors[0])(message, errors[0].hint) from errors[0]

    def _list(self) -> None:
        site = self.site
        site.check_running()
        own = site.own_schedd() if site.collectors == [None] else None
        wanted = "true" if site.settings.schedds else schedd_choice.constraint(site, "constraint")
        answers = in_parallel(
            lambda collector: site.advertised(collector, "Schedd", ADVERTISED, wanted),
            site.collectors,
        )
        errors = {
            c: a
            for c, a in zip(site.collectors, answers, strict=True)
            if isinstance(a, CondorError)
        }
        if offline := [each for each in errors.values() if isinstance(each, Disconnected)]:
            raise offline[0]
        listed: dict[str, tuple[str | None, Ad]] = {own["Name"]: (None, own)} if own else {}
        for collector, answer in zip(site.collectors, answers, strict=True):
            if not isinstance(answer, CondorError):
                for ad in answer:
                    first, other = listed.get(ad["Name"], (collector, ad))
                    if first == collector or other["MyAddress"] == ad["MyAddress"]:
                        listed[ad["Name"]] = (first, ad)
                    else:
                        errors[collector] = _same_name_error(ad["Name"])
        expected = site.personal.status().schedds if site.personal else site.settings.schedds
        expected = expected or site.profile.schedds.names
        if expected:
            listed = {name: listed.get(name, (site.collectors[0], {})) for name in expected}
        with self._lock:
            self._update(listed, keep_all=bool(errors))
            self.problems = [
                Problem(
                    f"collector {site.collector_name(c)}", error.code, error.message, error.hint
                )
                for c, error in errors.items()
            ]
        for error in errors.values():
            if isinstance(error, BadConfig) or not self._watchers:
                raise error
        if not self._watchers:
            raise Unreachable(
                "The pool's collector lists no schedd.",
                "Start a schedd, or name the right pool in the setting `collectors`.",
            )
        schedds = [each.schedd for each in self._watchers.values()]
        self._others = set() if expected else schedd_choice.of_other_people(site, schedds)
        self._listed_at = time.monotonic()

    def _update(self, listed: dict[str, tuple[str | None, Ad]], keep_all: bool) -> None:
        kept = {n: w for n, w in self._watchers.items() if keep_all or n in listed or w.clusters}
        for name, (collector, ad) in listed.items():
            if name in kept:
                kept[name].schedd.ad = kept[name].schedd.ad | ad
            else:
                kept[name] = Watcher(Schedd(self.site, name, collector, ad))
        self._watchers = kept


def _collectors_of(site: str, config: str | None) -> list[str]:
    """Work that is meant for a site must not silently run in the personal pool."""
    profile = reader.load(site)
    if not config and not profile.collectors:
        raise NoPool(
            f"The site {profile.name} is chosen, but this machine has no HTCondor config, and "
            "the profile names no collector.",
            "Run Jupyter on one of the site's machines, or set CONDOR_CONFIG. To use the personal "
            "pool instead, set JUPYTER_CONDOR_POOL=personal.",
        )
    return profile.collectors


def _concerns_htcondor(variable: str) -> bool:
    return variable.upper().startswith(("_CONDOR_", "KRB5", "X509_", "BEARER_TOKEN", "PATH"))


def _same_name_error(name: str) -> CondorError:
    return CondorError(
        f"Two pools have a schedd called {name}. Only the first is shown, because the ids of "
        "their jobs would clash.",
        "Use one of the pools at a time, or have one schedd renamed.",
    )
