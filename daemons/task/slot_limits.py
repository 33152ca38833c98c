"""The time and the memory that a map's job has in its slot."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import re
import resource
import time
from pathlib import Path
from typing import Any

_MAX_MARGIN = 300
_MEMORY_SHARE = 0.95
_MEMORY_SHARE_AFTER_A_KILL = 0.85
_MEMORY_HOLDS = r"(?:JobOutOfResources|StartdHeldJob|SystemPolicy) = (\d+)"


def _ad(variable: str) -> str:
    with contextlib.suppress(KeyError, OSError):
        return Path(os.environ[variable]).read_text(errors="replace")
    return ""


def _value(ad: str, name: str) -> str:
    found = re.search(rf'(?im)^{name} = "?(.*?)"?$', ad)
    return found[1] if found else ""


def _number(ad: str, name: str) -> int:
    return int(text) if (text := _value(ad, name)).isdecimal() else 0


class SlotLimits:
    """Times are those of `time.monotonic`. Work that goes on at `deadline` is cut off.

    `megabytes` is what the job's processes may use before we kill one, or 0 if HTCondor decides.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        job, slot = _ad("_CONDOR_JOB_AD"), _ad("_CONDOR_MACHINE_AD")
        self.node, self.starts = _value(slot, "Machine"), _number(job, "NumShadowStarts")
        last_exit, last_hold = (_number(job, name) for name in ("ExitCode", "LastHoldReasonCode"))
        has_failed = last_exit not in config["good_exits"] or last_hold in config["node_holds"]
        has_failed |= _value(job, "ExitBySignal") == "true"
        # The node of the job's last start, if that has failed.
        self.failed_node = _value(job, "LastRemoteHost").rpartition("@")[2] * has_failed
        # A site may give the job one of HTCondor's own limits as it is queued.
        in_ad = (_number(job, name) for name in ("AllowedExecuteDuration", "AllowedJobDuration"))
        known = filter(None, [config["time_limit"], *in_ad] if config["may_stop"] else ())
        self.seconds = limit = min(known, default=math.inf)
        # The site's clock starts before the files are sent. Clocks of two machines can differ.
        began = _number(job, "ShadowBday") or time.time()
        spent = min(max(time.time() - began, 0), limit / 2)
        margin = min(max(limit / 10, 2), _MAX_MARGIN, limit / 4)
        self.deadline = time.monotonic() + limit - margin - spent * math.isfinite(limit)
        self.slot_megabytes = _number(slot, "Memory")
        self.megabytes, self._was_killed = 0.0, False
        if memory := config["memory"]:
            holds = sum(map(int, re.findall(_MEMORY_HOLDS, _value(job, "NumHoldsByReason"))))
            self._was_killed = holds > memory["steps"]
            if self._was_killed:
                self.megabytes = self.slot_megabytes * _MEMORY_SHARE_AFTER_A_KILL
            elif memory["most"] and self.slot_megabytes >= memory["most"]:
                self.megabytes = self.slot_megabytes * _MEMORY_SHARE

    @property
    def memory_fault(self) -> str:
        return f"It needs more memory than the {self.slot_megabytes:,} MB of its slot"

    def limit_this_process(self) -> bool:
        """A quick allocation escapes our checks. This stops it, but also large unused mappings."""
        if is_limited := self._was_killed and self.megabytes > 0:
            with contextlib.suppress(ValueError):  # The site's own limit is lower.
                resource.setrlimit(resource.RLIMIT_DATA, (int(self.megabytes * 2**20),) * 2)
        return is_limited

    def is_over(self, megabytes: float) -> bool:
        """The quick sum counts shared pages once for each process, so the exact one decides."""
        if not megabytes:
            return False
        family, kind = _family(os.getpid()), "Pss" if self._was_killed else "Pss_Anon"
        if sum(_megabytes(pid, "status", "VmRSS") for pid in family) <= megabytes:
            return False
        return sum(_megabytes(pid, "smaps_rollup", kind) for pid in family) > megabytes


def megabytes_of(pid: int) -> float:
    """Of a process and its descendants."""
    return sum(_megabytes(each, "status", "VmRSS") for each in _family(pid))


def _family(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        for path in glob.glob(f"/proc/{member}/task/*/children"):
            with contextlib.suppress(OSError):
                family += map(int, Path(path).read_bytes().split())
    return family


def _megabytes(pid: int, file: str, name: str) -> float:
    with contextlib.suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
        if found := re.search(rf"(?m)^{name}:\s+(\d+)", text):
            return int(found[1]) / 1024
    return 0
