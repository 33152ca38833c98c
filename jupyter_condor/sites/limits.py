"""Requests that are more than a site's profile allows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..errors import InvalidInput
from ..submitfile.expansion import Group
from ..submitfile.findings import Finding
from ..units import format_size, parse_size
from . import time_limits
from .profile import SiteProfile


def findings(profile: SiteProfile, group: Group) -> Iterator[Finding]:
    values = {key: group.value(key) for key in group.keys}
    if refusal := time_limits.too_long(profile, time_limits.asked(profile, values) or 0):
        yield Finding.at(group.statement, refusal, time_limits.ASK_FOR_LESS, error=True)
    for name, unit in (("cpus", "M"), ("gpus", "M"), ("memory", "M"), ("disk", "K")):
        key, most = f"request_{name}", getattr(profile.limits, name)
        with contextlib.suppress(InvalidInput):  # It is not set, or it is an expression.
            if most and (asked := parse_size(values.get(key), unit)) > parse_size(most, unit):
                shown = {"memory": format_size(asked), "disk": format_size(asked / 1024)}
                yield Finding.at(
                    group.statement_of(key),
                    f"`{key}` is {shown.get(name, asked)}, but the site {profile.name} allows at "
                    f"most {most}.",
                    "Request less.",
                    error=True,
                )
