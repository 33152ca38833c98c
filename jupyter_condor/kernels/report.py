"""What an agent says is in force in its slot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..queue.rows import number, text
from ..units import count_of, format_size

_ROUNDING = 1.1


@dataclass(frozen=True)
class SlotReport:
    """`cpus` and `memory` are what the slot was given. Memory is in MB."""

    host: str
    cpus: int
    memory: int
    memory_limit: int | None
    cgroup: str | None
    runtime: str | None
    image: str | None

    @classmethod
    def from_agent(cls, said: dict[str, Any]) -> SlotReport:
        return cls(
            host=text(said, "host"),
            cpus=number(said, "cpus") or 0,
            memory=number(said, "memory") or 0,
            memory_limit=number(said, "memory_limit"),
            cgroup=text(said, "cgroup") or None,
            runtime=text(said, "runtime") or None,
            image=text(said, "image") or None,
        )

    @property
    def confined(self) -> bool:
        """A limit on the whole machine or session does not count."""
        return self.memory_limit is not None and self.memory_limit <= self.memory * _ROUNDING

    @property
    def limits(self) -> str:
        given = f"{count_of(self.cpus, 'CPU')}, {format_size(self.memory)} of memory"
        if self.confined and self.memory_limit:
            return f"{given} (enforced at {format_size(self.memory_limit)} by cgroup {self.cgroup})"
        return f"{given} (not enforced: no cgroup limits this slot)"

    @property
    def container(self) -> str:
        return f"{self.runtime} {self.image}" if self.runtime else "none"
