"""What a batch's jobs show together: a host on which they fail, and requests that are far off."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..units import count_of
from .facts import MEMORY_STEP

_MIN_FAILURES = 2
_MIN_RATIO = 1.5  # Between a host's share of the failures and its share of the successes.


class Use(NamedTuple):
    """One job's state, and what it used and asked for. Sizes are in MB."""

    state: str
    host: str = ""
    memory: int | None = None
    disk: int | None = None
    seconds: int | None = None
    request_memory: int | None = None
    request_disk: int | None = None


@dataclass(frozen=True)
class HostShare:
    """A host on which most of some failures happened.

    Attributes:
        failures: How many of them happened there, out of `all_failures`.
        successes: How many jobs succeeded there, out of `all_successes`.
    """

    name: str
    failures: int
    all_failures: int
    successes: int
    all_successes: int

    def __str__(self) -> str:
        return (
            f"The host {self.name} ran {self.failures:,} of these {self.all_failures:,} jobs, but "
            f"{self.successes:,} of the {count_of(self.all_successes, 'job')} that succeeded."
        )


def host_of_most(failed_on: Iterable[str], successes: Mapping[str, int]) -> HostShare | None:
    """A job that never ran has an empty host. With no success, there is nothing to compare with."""
    failures, succeeded = Counter(failed_on), sum(successes.values())
    host, count = next(iter(failures.most_common(1)), ("", 0))
    if not (host and succeeded and count >= _MIN_FAILURES):
        return None
    of_failures, of_successes = count / failures.total(), successes.get(host, 0) / succeeded
    if of_successes <= 0.5 < of_failures and of_failures >= _MIN_RATIO * of_successes:
        return HostShare(host, count, failures.total(), successes.get(host, 0), succeeded)
    return None


class Rule(NamedTuple):
    """A good request is `margin` times the highest use, rounded up to a `step`.

    A request is too low if the use is above `tight` times it. It is too high if a good one is at
    most half of it, and saves at least `saving`.
    """

    margin: float
    step: int
    tight: float
    saving: int


MEMORY = Rule(1.5, MEMORY_STEP, 1.1, 512)
DISK = Rule(1.5, 128, 1.1, 1024)
TIME = Rule(2, 600, 0.9, 3600)


def better_request(
    rule: Rule, asked: int, highest: int, stopped: bool, representative: bool
) -> int | None:
    """`stopped` means that a job was ended at this limit, so that its need is not known.

    A request is lowered only if the measured jobs are `representative` of the batch.
    """
    good = math.ceil(max(rule.margin * highest, 2 * asked * stopped, 1) / rule.step) * rule.step
    if stopped or highest > rule.tight * asked:
        return good if good > asked else None
    return good if representative and good <= asked / 2 and asked - good >= rule.saving else None
