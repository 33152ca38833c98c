"""PoolConnection: which pool a caller works with. All layers below `Pool` take one of these."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Sequence
from typing import Any, Self

from ..errors import InvalidInput
from ..logs import tolerate
from ..model import Problem, Slot, Slots
from ..schedd import rows
from ..settings import CondorSettings, changed, load_settings
from ..sites import reader
from .registry import ScheddRegistry
from .watcher import Watcher

_SLOTS_PER_INTERVAL = 100


class PoolConnection:
    """A pool's settings, HTCondor config and schedds. `Pool` describes the arguments."""

    def __init__(
        self,
        collector: str | Sequence[str] | None = None,
        schedd: str | None = None,
        *,
        personal: bool | None = None,
        config: str | None = None,
        start: bool = True,
        settings: CondorSettings | None = None,
        site: str | os.PathLike[str] | None = None,
        ssh: str | None = None,
    ) -> None:
        self.settings = settings or load_settings()
        if ssh is not None:
            self.settings = _with_ssh(self.settings, ssh, bool(personal or config))
        if site is not None:
            self.settings = _with_site(self.settings, site, personal)
        collectors = [collector] if isinstance(collector, str) else list(collector or ())
        if (collectors or site or ssh) and personal is None:
            personal = False
        self.registry = ScheddRegistry.shared(
            collectors or self.settings.collectors, personal, config, self.settings
        )
        self.site = self.registry.site
        self.schedd_name = schedd
        own = self.site.personal
        # Someone who exported the pool's config by hand also starts and stops it by hand.
        by_hand = own and os.environ.get("CONDOR_CONFIG") == str(own.config_file)
        if own and start and not by_hand and not own.running:
            own.start(fetch=False)
        if start and self.site.ssh:
            self.site.ssh.login.ensure()

    @classmethod
    def of(cls, watcher: Watcher) -> Self:
        """The whole pool that a watcher's schedd belongs to."""
        site = watcher.schedd.site
        where: dict[str, Any] = {"personal": site.personal is not None, "config": site.config}
        return cls(
            list(filter(None, site.collectors)), **where, start=False, settings=site.settings
        )

    def watchers(self, max_age: float | None = None, *, every: bool = False) -> list[Watcher]:
        """A watcher for each schedd, from a list that is at most `max_age` seconds old.

        Somebody else's schedd that has just failed is left out, unless `every` is true.
        """
        if self.schedd_name:
            return [self.registry.watcher(self.schedd_name)]
        known = self.registry.watchers(max_age)
        return [each for each in known if every or not self.registry.is_set_aside(each)]

    def concerns_user(self, watcher: Watcher) -> bool:
        """Whether a failure of that schedd is a problem for this user. It asks no daemon."""
        return bool(self.schedd_name) or self.registry.is_users(watcher)

    def submit_watcher(self, schedd: str | None = None) -> Watcher:
        """The watcher of the schedd that a submit would go to."""
        name = schedd or self.schedd_name
        return self.registry.watcher(name) if name else self.registry.for_submit()

    def collector_problems(self) -> list[Problem]:
        """Why some collectors could not list their schedds."""
        return [] if self.schedd_name else list(self.registry.problems)

    def recent_slots(self, refresh: bool = False) -> list[Slot]:
        """The slots, from an answer that all viewers and checks share unless `refresh` is true."""
        asked_at, slots = self.registry.recent_slots
        starting = self.site.personal and not slots
        interval = 1 if starting else self.site.steady_interval
        if self.site.ssh:  # A large pool's list would be most of an idle laptop's traffic.
            interval *= min(max(len(slots) / _SLOTS_PER_INTERVAL, 1), 60)
        if refresh or time.monotonic() - asked_at >= interval:
            self.registry.recent_slots = (time.monotonic(), slots := self._ask_for_slots())
        return slots

    def _ask_for_slots(self) -> list[Slot]:
        ads = self.site.advertised_anywhere("Startd", rows.SLOT_ATTRIBUTES, "DynamicSlot =!= true")
        found = list(map(rows.slot_row, ads))
        slots = Slots(sorted(found, key=lambda slot: (slot.machine, slot.name)))
        has_glideins, name = any(slot.glidein for slot in found), self.schedd_name
        registry = self.registry

        @functools.cache
        def elsewhere() -> str:
            with tolerate("find out whether the schedd flocks"):
                schedd = (registry.watcher(name) if name else registry.for_submit()).schedd
                return schedd.other_slots(has_glideins)
            return ""

        slots.elsewhere = elsewhere
        return slots


def _with_site(settings: CondorSettings, site: object, personal: bool | None) -> CondorSettings:
    if personal:
        raise InvalidInput(
            "The personal pool has no site profile.", "Leave out either `site` or `personal`."
        )
    return changed(settings, site=reader.reference_to(site))


def _with_ssh(settings: CondorSettings, host: str, is_local: bool) -> CondorSettings:
    from ..access.login_status import checked_host

    if host and is_local:
        raise InvalidInput(
            "A pool that is reached by ssh uses the access point's own config.",
            "Leave out either `ssh`, or `personal` and `config`.",
        )
    return changed(settings, ssh=host if host == "" else checked_host(host))
