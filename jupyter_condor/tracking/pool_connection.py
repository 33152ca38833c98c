"""PoolConnection: which pool a caller works with. All layers below `Pool` take one of these."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any, Self

from ..errors import InvalidInput
from ..model import Problem, Slot
from ..schedd import rows
from ..settings import CondorSettings, load_settings
from ..sites import reader
from .registry import ScheddRegistry
from .watcher import Watcher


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
    ) -> None:
        self.settings = settings or load_settings()
        if site is not None:
            self.settings = _with_site(self.settings, site, personal)
        collectors = [collector] if isinstance(collector, str) else list(collector or ())
        if (collectors or site) and personal is None:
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

    @classmethod
    def of(cls, watcher: Watcher) -> Self:
        """The whole pool that a watcher's schedd belongs to."""
        site = watcher.schedd.site
        where: dict[str, Any] = {"personal": site.personal is not None, "config": site.config}
        return cls(
            list(filter(None, site.collectors)), **where, start=False, settings=site.settings
        )

    def watchers(self, max_age: float | None = None) -> list[Watcher]:
        """A watcher for each schedd, from a list that is at most `max_age` seconds old."""
        if self.schedd_name:
            return [self.registry.watcher(self.schedd_name)]
        return self.registry.watchers(max_age)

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
        if refresh or time.monotonic() - asked_at >= (1 if starting else self.site.steady_interval):
            self.registry.recent_slots = (time.monotonic(), slots := self._ask_for_slots())
        return slots

    def _ask_for_slots(self) -> list[Slot]:
        found: list[Slot] = []
        for collector in self.site.collectors:
            ads = self.site.advertised(
                collector, "Startd", rows.SLOT_ATTRIBUTES, "DynamicSlot =!= true"
            )
            found += map(rows.slot_row, ads)
        return sorted(found, key=lambda slot: (slot.machine, slot.name))


def _with_site(settings: CondorSettings, site: object, personal: bool | None) -> CondorSettings:
    if not isinstance(site, str | os.PathLike) or not str(site).isprintable() or not site:
        raise InvalidInput(
            f"`site` cannot be {site!r:.60}.", "Give a profile's name, or the path of its file."
        )
    if personal:
        raise InvalidInput(
            "The personal pool has no site profile.", "Leave out either `site` or `personal`."
        )
    is_path = isinstance(site, os.PathLike) or reader.is_path(site)
    values = {name: getattr(settings, name) for name in settings.trait_names(config=True)}
    values["site"] = os.path.abspath(os.path.expanduser(site)) if is_path else site
    return CondorSettings(config=settings.config, **values)
