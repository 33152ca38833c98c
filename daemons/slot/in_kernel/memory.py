"""Keeping the kernel within its slot's memory while it pickles. A cgroup would kill it instead."""

from __future__ import annotations

import contextlib
import re
import resource
from collections.abc import Iterator
from pathlib import Path

_AGENT_BYTES = 48 << 20
_MIN_ROOM = 16 << 20


@contextlib.contextmanager
def limited_to(megabytes: int | None) -> Iterator[None]:
    """Within the block, using more memory than that in all raises MemoryError."""
    before = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    found = re.findall(r"(VmData|RssAnon):\s*(\d+) kB", Path("/proc/self/status").read_text())
    sizes = {name: int(kilobytes) << 10 for name, kilobytes in found}
    if megabytes and len(sizes) == 2 and soft == resource.RLIM_INFINITY:
        room = max((megabytes << 20) - sizes["RssAnon"] - _AGENT_BYTES, _MIN_ROOM)
        resource.setrlimit(resource.RLIMIT_DATA, (sizes["VmData"] + room, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
