"""Trying a kernel on another node after one has failed to start it. One bad node is common."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from ..jobs.job import Job
from ..logs import tolerate
from ..submitfile.quoting import classad_string, literal
from ..tracking.pool_connection import PoolConnection
from .reasons import Ending

MAX_NODES = 3


class OtherNodes:
    """`submit` queues the kernel's job again, with one more requirement."""

    def __init__(self, pool: PoolConnection, submit: Callable[[str], Job]) -> None:
        self._pool, self._submit = pool, submit
        self.failures: dict[str, Ending] = {}  # By node.

    def retry(self, job: Job, ending: Ending) -> Job | None:
        """The new job, or None if the failure is final."""
        named = re.search(r"(?:Error|Message) from (?:\S*? on )?(?:\S*@)?([\w.-]+):", ending.reason)
        node = named[1] if named else job.info.host
        if not (ending.blames_node and node):
            return None
        self.failures[node] = ending
        with tolerate(f"try job {job.id} on another node"):
            others = {slot.machine for slot in self._pool.recent_slots()} - set(self.failures)
            if others and len(self.failures) < MAX_NODES:
                names = (literal(classad_string(name, "A node's name")) for name in self.failures)
                return self._submit(" && ".join(f"TARGET.Machine != {name}" for name in names))
        return None

    def final(self, ending: Ending) -> Ending:
        if len(self.failures) < 2:
            return ending
        return replace(ending, reason=f"{ending.reason}\nIt failed on {', '.join(self.failures)}.")
