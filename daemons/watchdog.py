"""Holds the personal pool's jobs that use more memory than they asked for, if there is no cgroup.

Usage, under condor_master: watchdog.py EXECUTE-FOLDER CONDOR_HOLD
It checks once a second, so a job can exceed its request for that long. It does not limit swap
or CPU.
"""

from __future__ import annotations

import collections
import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

_INTERVAL = 1


def processes_by_sandbox(execute: Path, pids: set[int]) -> dict[Path, set[psutil.Process]]:
    """The environment identifies a job's processes too, because a child can detach itself."""
    found: dict[Path, set[psutil.Process]] = collections.defaultdict(set)
    children = collections.defaultdict(list)
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().real == os.getuid():
                children[process.ppid()].append(process)
                scratch = Path(process.environ().get("_CONDOR_SCRATCH_DIR", "/"))
                if scratch.is_relative_to(execute):
                    found[scratch].add(process)
    for members in found.values():
        family = list(members)
        for process in family:
            family += [child for child in children[process.pid] if child not in members]
            members.update(children[process.pid])
    return found


def megabytes_over(processes: set[psutil.Process], limit: int) -> int | None:
    """The quick sum counts shared pages once for each process, so only the exact one decides."""
    used = 0
    for exact in (False, True):
        used = 0
        for process in processes:
            with contextlib.suppress(psutil.Error):
                used += process.memory_full_info().pss if exact else process.memory_info().rss
        if used >> 20 <= limit:
            return None
    return used >> 20


def check(scratch: Path, processes: set[psutil.Process], condor_hold: str) -> None:
    slot = (scratch / ".machine.ad").read_text(errors="replace")
    limit = re.search(r"^Memory = (\d+)", slot, re.MULTILINE)
    if not limit or not (used := megabytes_over(processes, int(limit[1]))):
        return
    ad = (scratch / ".job.ad").read_text(errors="replace")
    if job := re.search(r'^GlobalJobId = "([^#]+)#([\d.]+)#', ad, re.MULTILINE):
        # diagnosis/holds.py recognizes the first words, so they must not change.
        reason = (
            f"The memory watchdog found the job over its {limit[1]} megabytes. "
            f"Last measured usage: {used} megabytes."
        )
        hold = [condor_hold, "-name", job[1], "-reason", reason, job[2]]
        subprocess.run(hold, capture_output=True, timeout=20, check=False)
        if re.search(r"^JupyterCondorMemoryHolds = ", ad, re.MULTILINE):
            # A map's policy gives the job more memory, but never after a hold with the code 1.
            edit = [str(Path(condor_hold).with_name("condor_qedit")), "-name", job[1], job[2]]
            subprocess.run([*edit, "HoldReasonCode", "34"], capture_output=True, timeout=20)


def main(execute: Path, condor_hold: str) -> None:
    master = os.getppid()
    unrelated: set[int] = set()  # A process that ran while there was no job is part of none.
    while os.getppid() == master:
        time.sleep(_INTERVAL)
        pids = set(psutil.pids())
        unrelated = unrelated & pids if any(execute.glob("dir_*")) else pids
        for scratch, processes in processes_by_sandbox(execute, pids - unrelated).items():
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # The job has ended.
                check(scratch, processes, condor_hold)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
