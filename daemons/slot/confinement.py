"""What is really in force around this process, read from the inside."""

from __future__ import annotations

import os
import re
import socket
from pathlib import Path
from typing import Any

_UNLIMITED = 1 << 60  # cgroup v1 has no word for it, only a huge number.


def report(root: Path = Path("/")) -> dict[str, Any]:
    """Memory is in MB. A limit of None is not enforced."""
    slot = _text(Path(os.environ.get("_CONDOR_MACHINE_AD", ".machine.ad")))
    given = dict(re.findall(r"^(Cpus|Memory) = (\d+)", slot, re.MULTILINE))
    return {
        "host": socket.gethostname(),
        "cpus": int(given.get("Cpus", 0)),
        "memory": int(given.get("Memory", 0)),
        **_container(root),
        **_cgroup(root),
    }


def _container(root: Path) -> dict[str, str | None]:
    if (root / ".singularity.d").is_dir():
        runtime = "apptainer" if "APPTAINER_CONTAINER" in os.environ else "singularity"
        return {"runtime": runtime, "image": os.environ.get(f"{runtime.upper()}_CONTAINER")}
    return {"runtime": None, "image": None}


def _cgroup(root: Path) -> dict[str, Any]:
    lines = (line.split(":", 2) for line in _text(root / "proc/self/cgroup").splitlines())
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    mount, file, path = root / "sys/fs/cgroup", "memory.max", paths.get("")
    if "memory" in paths:
        mount, file, path = mount / "memory", "memory.limit_in_bytes", paths["memory"]
    # The limit may sit on any ancestor, and the lowest one wins.
    own = Path((path or "").lstrip("/"))
    values = [_text(mount / folder / file).strip() for folder in (own, *own.parents)]
    limits = [int(value) >> 20 for value in values if value.isdigit() and int(value) < _UNLIMITED]
    return {"cgroup": path, "memory_limit": min(limits, default=None)}


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
