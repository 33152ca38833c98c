"""The profile that is in force for a pool, as a value and as text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..errors import MissingKey
from ..sites import answers, required, text
from ..sites.profile import SiteProfile
from .site import Site


@dataclass(frozen=True, repr=False)
class SiteStatus:
    """What `Pool.describe_site` returns.

    Attributes:
        name: The profile's name, or else that of the pool's collector.
        profile: The profile, with the keys of its files as attributes, or None if there is none.
        chosen_by: "setting" if it was asked for, "pool" if it fits the pool's name, or None.
        remembered: The submit keys that you have given for this site.
        missing: The error that a submit would raise for a required key that has no value, or None.
    """

    name: str
    profile: SiteProfile | None
    chosen_by: str | None
    remembered: dict[str, str]
    missing: MissingKey | None

    @classmethod
    def of(cls, site: Site) -> SiteStatus:
        """The status of a pool's site. It asks no daemon."""
        profile = site.profile if site.profile.name else None
        chosen_by = ("setting" if site.settings.site else "pool") if profile else None
        choice = required.missing(site.profile, site.submit_defaults)
        missing = required.error_for(choice) if choice else None
        return cls(site.name, profile, chosen_by, answers.of(site.pool_name), missing)

    @property
    def summary(self) -> str:
        """One sentence on which profile is in force, and why."""
        if not self.profile:
            return f"No site profile is in force for the pool {self.name}."
        why = "you chose it" if self.chosen_by == "setting" else "it fits the pool's name"
        return f"The site profile {self.name} is in force, because {why}."

    @property
    def lines(self) -> list[str]:
        """What the profile says, and what is remembered."""
        kept = [f"Remembered for all jobs: {k} = {v}" for k, v in self.remembered.items()]
        return [*(text.lines(self.profile) if self.profile else ()), *kept]

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        profile = self.profile.to_dict() if self.profile else None
        missing = self.missing.to_dict() if self.missing else None
        return vars(self) | {"profile": profile, "missing": missing, "summary": self.summary}

    def __repr__(self) -> str:
        return "\n".join([self.summary, *self.lines])
