"""How a job asks a site for time, and how much it then gets. Lengths are in seconds."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from ..errors import InvalidInput, InvalidSubmit
from ..submitfile import quoting
from ..units import exact_duration, parse_duration
from .profile import SiteProfile

OWN_KEY = "allowed_execute_duration"  # HTCondor enforces it where the site has no key.
ASK_FOR_LESS = "Ask for less time, and split the work into shorter jobs."
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}


def parse(time: object) -> int:
    if isinstance(time, bool) or not isinstance(time, str | int | float):
        total = getattr(time, "total_seconds", None)  # A timedelta.
        if not total:
            raise InvalidInput(f"`time` cannot be {time!r:.60}.", 'Write it like "30min" or "8h".')
        time = math.ceil(total())
    return parse_duration(time)


def keys_for(profile: SiteProfile, seconds: int) -> dict[str, str]:
    """The submit key that asks for at least that long. Raises InvalidSubmit if it is too long."""
    rules = profile.time
    if refusal := too_long(profile, seconds):
        raise InvalidSubmit(refusal, f"Nothing was queued. {ASK_FOR_LESS}")
    if not rules.key:
        return {OWN_KEY: str(seconds)}
    for name, length in rules.class_seconds.items():
        if length >= seconds:
            quoted = quoting.classad_string(name, "A class") if is_attribute(rules.key) else name
            return {rules.key: quoting.literal(quoted)}
    return {rules.key: str(math.ceil(seconds / _UNITS[rules.unit]))}


def too_long(profile: SiteProfile, seconds: int) -> str | None:
    if (most := profile.time.max_seconds) is None or seconds <= most:
        return None
    return (
        f"The jobs ask for {exact_duration(seconds)}, but the site {profile.name} allows at most "
        f"{exact_duration(most)}."
    )


def asked(profile: SiteProfile, values: Mapping[str, object]) -> int | None:
    """The time in the site's key. `values` are a job's submit keys or its ad."""
    rules = profile.time
    wanted = attribute_of(rules.key or "").lower()
    given = [value for key, value in values.items() if attribute_of(key).lower() == wanted]
    text = str(given[-1]).strip('"') if wanted and given else ""
    if classes := {name.lower(): length for name, length in rules.class_seconds.items()}:
        return classes.get(text.lower())
    factors = [each.strip() for each in text.split("*")]
    if all(re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", each) for each in factors[:10]):
        return math.ceil(math.prod(map(float, factors[:10])) * _UNITS[rules.unit])
    return None


def granted(profile: SiteProfile, values: Mapping[str, object]) -> int | None:
    """After how long the site ends that job, if it is known."""
    rules = profile.time
    seconds = asked(profile, values)
    known = [rules.default_seconds if seconds is None else seconds, rules.max_seconds]
    return min((each for each in known if each is not None), default=None)


def longer(profile: SiteProfile, seconds: int) -> int | None:
    """The next request for a job for which that was too short, if the site allows one."""
    rules = profile.time
    if rules.classes:
        return next((each for each in rules.class_seconds.values() if each > seconds), None)
    wanted = min(max(2 * seconds, 60), rules.max_seconds or 2**30 - 1)
    return wanted if rules.key and wanted > seconds else None


def is_attribute(key: str) -> bool:
    return attribute_of(key) != key


def attribute_of(key: str) -> str:
    return re.sub(r"(?i)^(\+|my\.)", "", key)
