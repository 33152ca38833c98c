"""Our commands beside condor_history, on the test site with a large history of other users' jobs.

Usage: python benchmarks/large_history.py [RECORDS]
"""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from large_queue import RUNS, jupyter_server, median, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import jupyter_condor as jc
from site_hosts import USER
from site_lab import ON_ACCESS_POINT, SiteLab
from site_rules import Rules

MISTYPED = "12345.0"
TARGET = 2


def ours(*words: str, says: str) -> None:
    command = [sys.executable, "-m", "jupyter_condor", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert says in done.stdout + done.stderr, done


def first_list(config: Path) -> float:
    with jupyter_server(config) as server:
        time.sleep(3)  # Nobody opens a page sooner.
        started = time.perf_counter()
        assert [batch["name"] for batch in server.api("batches")["batches"]] == ["mine"]
        return time.perf_counter() - started


def measure(lab: SiteLab, records: int) -> None:
    jc.Pool().submit({"executable": "/bin/true"}, name="mine").wait(60)
    config = Path(os.environ["CONDOR_CONFIG"])
    figures = {
        "`jupyter-condor batches`": (median(lambda: ours("batches", says="mine")), USER),
        "The server's first list of batches": (
            statistics.median(first_list(config) for _ in range(RUNS)),
            USER,
        ),
        "`jupyter-condor history`": (median(lambda: ours("history", says="mine")), USER),
        "`jupyter-condor why` with a mistyped id": (
            median(lambda: ours("why", MISTYPED, says="was not found")),
            MISTYPED,
        ),
    }
    assert not lab.access_point.processes("history")
    theirs = {
        word: timed(lambda w=word: lab.tool("condor_history", w)) for word in (USER, MISTYPED)
    }
    print(f"{records:,} records, {os.cpu_count()} cores\n")
    print("| | Ours | `condor_history` | Target |\n|---|---|---|---|")
    for what, (seconds, word) in figures.items():
        print(f"| {what} | {seconds:.2f} s | {theirs[word]:.1f} s | {TARGET} s |")


def main() -> None:
    records = int(sys.argv[1]) if sys.argv[1:] else 300_000
    jc.PersonalPool().install()
    with tempfile.TemporaryDirectory() as root, SiteLab(Path(root)).running() as lab:
        lab.enforce(Rules(history_records=records))
        login = lab.login(ON_ACCESS_POINT)
        os.environ.pop("JUPYTER_CONDOR_POOL", None)
        os.environ |= login.env
        with contextlib.chdir(login.folder):
            measure(lab, records)


if __name__ == "__main__":
    main()
