"""The report of a finished batch beside one condor_history over its jobs, on a personal pool.

The records are copies of two real jobs' records, with varied ids, times, hosts and usage.

Usage: python benchmarks/batch_report.py [JOBS]
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import jupyter_condor as jc
from support import Daemons, eventually, script, tool

RUNS = 3
CLUSTER = 1000
CONFIG = "MAX_HISTORY_LOG = 10000000000\nHISTORY_HELPER_MAX_HISTORY = 2000000000"
_OF_ONE_JOB = re.compile(
    r'^((?!QDate)\w+ = (?=\d{10}$)|(?:Args|Out|GlobalJobId) = "|'
    r"\w+(?:Duration|Cpu|SlotTime) = )\d*",
    re.MULTILINE,
)
# As on a hub or over ssh, where only the schedd can read its history.
THROUGH_THE_SCHEDD = """from jupyter_condor.schedd import history_file
history_file.paths = lambda schedd: []
from jupyter_condor.cli.main import main
main()"""


def write_history(path: Path, records: list[str], jobs: int, failing_one_in: int) -> None:
    chance, now = random.Random(0), int(time.time())
    names = "ClusterId|ProcId|TotalSubmitProcs|LastRemoteHost|ResidentSetSize|DiskUsage|Err"
    varied = re.compile(rf"^({names}|(Last)?RemoteWallClockTime) = .*\n", re.MULTILINE)
    good, bad = (varied.sub("", f"{each.strip()}\n") for each in records)
    with path.open("w") as file:
        for proc in range(jobs):
            seconds, failed = chance.randrange(60, 3000), proc % failing_one_in == 0
            if failed:
                Path(f"err.{proc}").write_text(f"ValueError: no fit for input {proc}\n")
            # As in a real history, no two jobs have the same times, arguments or durations.
            own = _OF_ONE_JOB.sub(rf"\g<1>{now + proc}", bad if failed else good)
            file.write(
                f"{own}ClusterId = {CLUSTER}\nProcId = {proc}\n"
                f'TotalSubmitProcs = {jobs}\nErr = "err.{proc}"\n'
                f'LastRemoteHost = "slot1@node{chance.randrange(200)}"\n'
                f"ResidentSetSize = {chance.randrange(100_000, 400_000)}\n"
                f"DiskUsage = {chance.randrange(1000, 90_000)}\n"
                f"RemoteWallClockTime = {seconds}.0\nLastRemoteWallClockTime = {seconds}.0\n"
                f'*** Offset = 0 ClusterId = {CLUSTER} ProcId = {proc} Owner = "x" '
                f"CompletionDate = {now}\n"
            )


def run(command: list[str], env: dict[str, str]) -> tuple[float, float, str]:
    """The wall time, the CPU time of the command and its children, and what it printed."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed:
        subprocess.run(command, env=env, stdout=printed, check=True)
        wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        printed.seek(0)
        return wall, sum(after[:2]) - sum(before[:2]), printed.read()


def compare(what: str, pool: jc.Pool, start: list[str], flags: list[str], jobs: int) -> None:
    """The two take turns, so that other work on the machine slows both alike."""
    ours, theirs = [], []
    for _ in range(RUNS):
        ours.append(
            run([sys.executable, *start, "report", str(CLUSTER), "--json"], dict(os.environ))
        )
        theirs.append(run([pool.site.tool("condor_history"), *flags, str(CLUSTER)], pool.site.env))
        report = json.loads(ours[-1][2])
        assert report["usage"][0]["measured"] == jobs == theirs[-1][2].count("\n") - 1, report
    cells = (
        statistics.median(each[at] for each in runs) for runs in (ours, theirs) for at in (0, 1)
    )
    print("| {} | {:.1f} s ({:.1f} s) | {:.1f} s ({:.1f} s) |".format(what, *cells), flush=True)


def measure(pool: jc.Pool, jobs: int) -> None:
    keys = {"executable": script("a.sh", 'sleep 2; exit "$1"'), "arguments": "$(Process)"}
    real = pool.submit(keys | {"request_memory": "2GB", "queue": 2}).wait(120)
    eventually(lambda: len(pool.history()) == 2)
    records = [tool(pool, "condor_history", "-long", job.id.local).stdout for job in real]
    history = Path(tool(pool, "condor_config_val", "HISTORY").stdout.strip())
    print(f"{jobs:,} jobs, {os.cpu_count()} cores, wall time (CPU time of the command)\n")
    print("| | `jupyter-condor report` | `condor_history` |\n|---|---|---|")
    here, remote = ["-m", "jupyter_condor"], ["-name", real[0].id.schedd]
    write_history(history, records, jobs, 20)
    compare("On the access point, 5% failed", pool, here, [], jobs)
    compare("Through the schedd, 5% failed", pool, ["-c", THROUGH_THE_SCHEDD], remote, jobs)
    write_history(history, records, jobs, 1)
    compare("On the access point, all failed", pool, here, [], jobs)


def main() -> None:
    jc.PersonalPool().install()
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root):
        daemons = Daemons(Path(root), CONFIG)
        os.environ |= daemons.env | {"JUPYTER_CONDOR_POOL": "personal"}
        with daemons.running(), jc.Pool() as pool:
            measure(pool, int(sys.argv[1]) if sys.argv[1:] else 100_000)


if __name__ == "__main__":
    main()
