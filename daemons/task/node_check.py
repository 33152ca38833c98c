"""Telling a bad node from bad inputs. A node on which all fails at once would take all inputs."""

from __future__ import annotations

import re

from .outbox import Outbox

FAILURES_TO_SUSPECT = 3
AT_ONCE = 10  # Seconds.
_MAX_NODES = 3


class NodeCheck:
    """While it `is_open`, no input has succeeded in this start, and failures are not sent."""

    def __init__(self, outbox: Outbox, job: str, node: str, is_wanted: bool) -> None:
        self.is_open = is_wanted and bool(node)
        self._outbox, self._job = outbox, job
        self._node = _in_file_name(node)

    def note_failed_start(self, node: str) -> None:
        self._outbox.mark(f"node.{_in_file_name(node)}.failed")

    def note_success(self) -> None:
        self.is_open = False
        self._outbox.mark(f"node.{self._node}.works")

    def should_leave(self, has_memory: bool) -> bool:
        """Decide after the first inputs have failed.

        `has_memory` says whether the marks of the job's earlier starts can be read.
        """
        self.is_open = False
        marks = (re.fullmatch(r"node\.(.+)\.(works|left-by-\d+)", n) for n in self._outbox.names())
        found = [(mark[1], mark[2]) for mark in marks if mark]
        working = {node for node, what in found if what == "works"}
        left = {node for node, what in found if what == f"left-by-{self._job}"}
        failing = {node for node, what in found if what != "works"} - {self._node}
        if not has_memory or self._node in working or len(left - {self._node}) >= _MAX_NODES:
            return False
        if not working and (left or failing):  # It fails everywhere, so the function is at fault.
            return False
        self._outbox.mark(f"node.{self._node}.left-by-{self._job}")
        return True


def _in_file_name(node: str) -> str:
    return re.sub(r"[^\w.-]", "_", node, flags=re.ASCII)[:150]
