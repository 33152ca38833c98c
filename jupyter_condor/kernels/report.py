"""The messages of a slot's agent. A slot is not trusted, so each is checked against its type."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import msgspec

from ..units import count_of, format_size

_ROUNDING = 1.1
# The bounds also keep out NaN and infinity.
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=2**53)]


@dataclass(frozen=True)
class SlotReport:
    """`cpus` and `memory` are what the slot was given. Memory is in MB, and None is no limit."""

    host: str = ""
    cpus: _Count = 0
    memory: _Count = 0
    cgroup: str | None = None
    cgroup_version: _Count | None = None
    memory_limit: _Count | None = None
    swap_limit: _Count | None = None
    cpu_limit: _Amount | None = None
    cpus_allowed: _Count | None = None
    watchdog: bool = False
    runtime: str | None = None
    image: str | None = None
    folder: str = ""
    shared: bool = False  # Whether `folder` is the notebook's.
    copied: bool = False  # Whether it is a copy of that, which is kept up to date.
    has_python: bool = False  # Whether the node sees the profile's Python, even if it was sent.

    @classmethod
    def from_agent(cls, message: dict[str, Any]) -> SlotReport:
        return msgspec.convert(message, cls)

    @property
    def confined(self) -> bool:
        """Whether a cgroup enforces the slot's memory. A much larger limit does not count."""
        return self.memory_limit is not None and self.memory_limit <= self.memory * _ROUNDING

    @property
    def confinement(self) -> str:
        return "cgroup" if self.confined else "watchdog" if self.watchdog else "not enforced"

    @property
    def limits(self) -> str:
        given = f"{count_of(self.cpus, 'CPU')}, {format_size(self.memory)} of memory"
        if not self.confined:
            watched = "the job is stopped if a check, once a second, finds that it uses more memory"
            return f"{given} ({watched if self.watchdog else 'not enforced'})"
        swap = {None: "unlimited", 0: "no"}.get(self.swap_limit)
        cpu = f"CPU capped at {self.cpu_limit:g}" if self.cpu_limit else "CPU shared by weight"
        return (
            f"{given} (enforced at {format_size(self.memory_limit or 0)} by cgroup {self.cgroup}; "
            f"{swap or format_size(self.swap_limit or 0) + ' of'} swap; {cpu})"
        )

    @property
    def container(self) -> str:
        return f"{self.runtime} {self.image or ''}".strip() if self.runtime else "none"

    def to_dict(self) -> dict[str, Any]:
        derived = ("confinement", "limits", "container")
        return asdict(self) | {name: getattr(self, name) for name in derived}


@dataclass(frozen=True)
class Usage:
    """The latest sample. `cpus` is how many were kept busy, and `time_left` is in seconds."""

    memory: _Count
    cpus: _Amount
    time_left: _Amount | None
    warning: str | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"time_left": None if self.time_left is None else int(self.time_left)}


class Ready(msgspec.Struct):
    """The kernel has started. `info` is its kernel_info."""

    info: dict[str, Any]
    can_move: bool = False


class FilesOnlyHere(msgspec.Struct):
    """The user's files that are lost with the slot."""

    first: list[str]
    count: _Count


class Exited(msgspec.Struct):
    code: int
    was_ready: bool
    output: str = msgspec.field(name="said")


class Leaving(msgspec.Struct):
    """The agent gives up its slot."""

    reason: str


class TerminalEnd(msgspec.Struct):
    """`type` is "exited", with a `code`, or "failed", with an `error`."""

    type: str
    code: int = 0
    error: str = msgspec.field(default="", name="said")
