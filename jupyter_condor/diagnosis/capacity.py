"""Whether a request fits the pool's slots, by size alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..model import Slot, Slots
from ..units import count_of, format_size


@dataclass(frozen=True)
class Capacity:
    """How many slots are large enough, how many of these are free now, and a sentence on it."""

    slots: int
    free: int
    text: str
    elsewhere: bool = False  # It fits no listed slot, but there may be others.

    @property
    def fits(self) -> str:
        return "now" if self.free else "later" if self.slots or self.elsewhere else "never"


def capacity_for(
    slots: Sequence[Slot], cpus: int, memory: int, gpus: int, container: bool, disk: int = 0
) -> Capacity:
    fitting = [s for s in slots if (s.containers or not container) and s.disk >= disk]
    fitting = [s for s in fitting if s.cpus >= cpus and s.memory >= memory and s.gpus >= gpus]
    free = sum(
        s.free_cpus >= cpus and s.free_memory >= memory and s.free_gpus >= gpus for s in fitting
    )
    elsewhere = slots.elsewhere() if isinstance(slots, Slots) and not fitting else ""
    if free:
        text = f"{count_of(free, 'slot')} could run it now."
    elif fitting:
        best = max(fitting, key=lambda slot: (slot.free_cpus > 0, slot.free_memory))
        they_are = "all are" if fitting[1:] else "it is"
        text = (
            f"{count_of(len(fitting), 'slot')} could run it, but {they_are} "
            f"busy, so you would have to wait. The most that is free is "
            f"{count_of(best.free_cpus, 'CPU')} and {format_size(best.free_memory)}."
        )
    elif largest := max(slots, key=lambda slot: slot.memory, default=None):
        text = (
            f"No slot {'that the pool has now ' * bool(elsewhere)}could run it. "
            f"The largest has {count_of(largest.cpus, 'CPU')}, "
            f"{format_size(largest.memory)} of memory, {format_size(largest.disk)} of disk and "
            f"{count_of(largest.gpus, 'GPU')}{'' if largest.containers else ', and no containers'}."
        )
    else:
        text = "The pool has no slots at the moment."
    text += f" It may still start, because {elsewhere}." if elsewhere else ""
    return Capacity(len(fitting), free, text, bool(elsewhere))
