"""A site profile in words."""

from __future__ import annotations

from collections.abc import Iterator

from .profile import Choice, SiteProfile
from .time_limits import OWN_KEY

_CREDENTIALS = {"kerberos": "a Kerberos ticket", "x509": "an X.509 proxy", "token": "a token"}


def lines(profile: SiteProfile) -> list[str]:
    return [f"{label}: {value}" for label, value in _rows(profile) if value]


def _rows(profile: SiteProfile) -> Iterator[tuple[str, str | None]]:
    time, schedds, shared = profile.time, profile.schedds, profile.shared
    yield from (("Site", profile.title), ("Guide", profile.source), ("Note", profile.note))
    classes = ", ".join(f"{name} = {length}" for name, length in time.classes.items())
    yield "Time is asked for with", f"{time.key} ({classes or time.unit})" if time.key else OWN_KEY
    yield "Time by default", "none, so every job must ask" if time.required else time.default
    yield "Time at most", time.max
    yield "Account", _choice(profile.account)
    yield "Operating system", _choice(profile.operating_system)
    yield from (
        (f"Required key {key}", about or "any value") for key, about in profile.required.items()
    )
    for name, label in (("cpus", "CPUs"), ("gpus", "GPUs"), ("memory", "Memory"), ("disk", "Disk")):
        yield f"{label} at most", getattr(profile.limits, name)
    yield "Collectors", ", ".join(profile.collectors)
    yield "Schedds", ", ".join(schedds.names) or schedds.constraint
    yield "Schedds that take jobs", schedds.submit_constraint
    for label, folders in (("the access point", shared.access_point), ("the nodes", shared.nodes)):
        yield f"Shared with {label}", None if folders is None else ", ".join(folders) or "nothing"
    large = profile.large_input
    yield f"Input over {large.over}", f"{large.folder} is {large.url}" if large.url else large.help
    yield "Ports that nodes may call", profile.ports
    yield "Jobs need", _CREDENTIALS.get(profile.credential or "")
    yield from (
        ("Default for all jobs", f"{key} = {value}") for key, value in profile.submit.items()
    )
    yield "Read from", ", ".join(profile.files)


def _choice(choice: Choice | None) -> str | None:
    if not choice:
        return None
    values = f" It is one of {', '.join(choice.values)}." if choice.values else ""
    return f"{choice.key}{' (required)' * choice.required}. {choice.help}{values}".strip()
