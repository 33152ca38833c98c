"""The limits and the container that apply to this process, read from inside the slot."""

from __future__ import annotations

import os
import re
from pathlib import Path

TYPE_CHECKING = False  # See startup.py.
if TYPE_CHECKING:
    from typing import Any

_UNLIMITED = 1 << 60  # cgroup v1 shows "no limit" as a huge number.


def report(root: Path = Path("/")) -> dict[str, Any]:
    """Memory is in MB. A limit of None is not enforced."""
    slot = _ad("MACHINE")
    return {
        "host": os.uname().nodename,
        "cpus": int(slot.get("cpus", 0)),
        "memory": int(slot.get("memory", 0)),
        "watchdog": slot.get("jupytercondorwatchdog") == "true",
        "cpus_allowed": len(os.sched_getaffinity(0)),
        **_container(root, slot),
        **Cgroups(root).limits(),
    }


def is_in_container() -> bool:
    return _container(Path("/"), _ad("MACHINE"))["runtime"] is not None


def _ad(kind: str) -> dict[str, str]:
    text = read(Path(os.environ.get(f"_CONDOR_{kind}_AD", f".{kind.lower()}.ad")))
    return dict(re.findall(r"^(\w+) = (\d+|true)$", text.lower(), re.MULTILINE))


def _container(root: Path, slot: dict[str, str]) -> dict[str, str | None]:
    if (root / ".singularity.d").is_dir():
        runtime = "apptainer" if "APPTAINER_CONTAINER" in os.environ else "singularity"
        return {"runtime": runtime, "image": os.environ.get(f"{runtime.upper()}_CONTAINER")}
    # The file alone proves nothing: a whole execute node may run in Docker.
    in_docker = "hasdocker" in slot and "wantdockerimage" in _ad("JOB")
    return {"runtime": "docker" if in_docker and (root / ".dockerenv").exists() else None}


class Cgroups:
    """A limit may sit on any ancestor, and the lowest one wins."""

    def __init__(self, root: Path = Path("/")) -> None:
        lines = (line.split(":", 2) for line in read(root / "proc/self/cgroup").splitlines())
        self._paths = {name: path for _, names, path in lines for name in names.split(",")}
        self._mount = root / "sys/fs/cgroup"
        self._v1 = "memory" in self._paths
        self._limit_file = "memory.limit_in_bytes" if self._v1 else "memory.max"

    def limits(self) -> dict[str, Any]:
        memory = self._lowest(self._limit_file)
        swap = self._lowest("memory.memsw.limit_in_bytes" if self._v1 else "memory.swap.max")
        if self._v1 and swap is not None:  # There the figure is memory and swap together.
            swap = max(swap - (memory or 0), 0)
        path = self._paths.get("memory" if self._v1 else "")
        return {
            "cgroup": path,
            "cgroup_version": path and (1 if self._v1 else 2),
            "memory_limit": memory,
            "swap_limit": swap,
            "cpu_limit": min(filter(None, map(self._quota, self._folders("cpu"))), default=None),
        }

    def memory_used(self) -> int | None:
        """MB that count toward the limit and cannot be reclaimed at once."""
        limit = self._lowest(self._limit_file)
        for folder in self._folders("memory"):
            if limit is not None and _megabytes(folder / self._limit_file) == limit:
                used = _megabytes(
                    folder / ("memory.usage_in_bytes" if self._v1 else "memory.current")
                )
                name = "total_inactive_file" if self._v1 else "inactive_file"
                cache = re.search(rf"^{name} (\d+)", read(folder / "memory.stat"), re.MULTILINE)
                return used and max(used - (int(cache[1]) >> 20 if cache else 0), 0)
        return None

    def _folders(self, controller: str) -> list[Path]:
        mount = self._mount / controller if self._v1 else self._mount
        own = Path(self._paths.get(controller if self._v1 else "", "").lstrip("/"))
        return [mount / folder for folder in (own, *own.parents)]

    def _lowest(self, file: str) -> int | None:
        values = (_megabytes(folder / file) for folder in self._folders("memory"))
        return min((value for value in values if value is not None), default=None)

    def _quota(self, folder: Path) -> float | None:
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if self._v1 else ("cpu.max",)
        words = " ".join(read(folder / file) for file in files).split()
        return int(words[0]) / int(words[1]) if len(words) == 2 and words[0].isdigit() else None


def _megabytes(path: Path) -> int | None:
    value = read(path).strip()
    return int(value) >> 20 if value.isdigit() and int(value) < _UNLIMITED else None


def read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
