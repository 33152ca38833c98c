"""What the claims of 200 jobs cost the schedd and its shadows, beside the jobs themselves."""

from __future__ import annotations

import os
import time
from pathlib import Path

import psutil
from own_pool import own_pool

import jupyter_condor as jc
from jupyter_condor.personal import processes
from jupyter_condor.tasks import claim_log

SLOTS, SECONDS = 200, 60


def cpu_seconds(pool: jc.Pool, schedd: psutil.Process) -> tuple[float, float]:
    """Of the schedd, and of the shadows that have ended."""
    while len(pool.jobs()) or schedd.children():
        time.sleep(2)
    used = schedd.cpu_times()
    return used.user + used.system, used.children_user + used.children_system


def measure(pool: jc.Pool, schedd: psutil.Process, seconds: float, chunksize: int | None) -> str:
    def work(_: int) -> None:
        while not os.path.exists("go"):  # So that all jobs work at the same time.
            time.sleep(1)
        time.sleep(seconds)

    before, inputs = cpu_seconds(pool, schedd), range(round(SLOTS * SECONDS / seconds))
    run = pool.map(work, inputs, chunksize=chunksize, request_memory="128MB", max_running=SLOTS)
    while run.status().counts.get("idle"):
        time.sleep(2)
    time.sleep(10)
    Path("go").touch()
    assert len(run.results()) == len(inputs)
    Path("go").unlink()
    after, log = cpu_seconds(pool, schedd), run.folder / "attempt-1" / claim_log.NAME
    claims = log.read_text().count('"take"') if log.exists() else 0
    return f"{claims:,} | {after[0] - before[0]:.1f} s | {after[1] - before[1]:.1f} s"


def main() -> None:
    with own_pool(SLOTS, "MEMORY = 100000") as pool:
        daemons = processes.of_pool(jc.PersonalPool().folder)
        (schedd,) = (each for each in daemons if processes.role(each) == "schedd")
        print("| Each input | Shares | Claims | The schedd's CPU | The shadows' CPU |")
        print("|---|---|---|---|---|")
        for seconds in (0.1, 2):
            for name, chunksize in (("fixed", round(SECONDS / seconds)), ("balanced", None)):
                row = measure(pool, schedd, seconds, chunksize)
                print(f"| {seconds} s | {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
