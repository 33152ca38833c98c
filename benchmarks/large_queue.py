"""The server beside condor_q, on a personal pool of its own with a large queue.

Usage: python benchmarks/large_queue.py [JOBS]
"""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

import jupyter_condor as jc
from jupyter_condor.personal import processes

BATCHES = 100
RUNS = 5
BATCH = """
executable = /bin/true
arguments = sample-$RANDOM_INTEGER(1,999999)
requirements = false
request_memory = 1{n:02}
batch_name = batch-{n}
hold = {held}
queue {size}
"""
# Matchmaking and periodic scans would count as the schedd's CPU, for both sides.
QUIET = """
NEGOTIATOR_INTERVAL = 3600
NEGOTIATOR_CYCLE_DELAY = 3600
SCHEDD_INTERVAL = 3600
SCHEDD_MIN_INTERVAL = 5
PERIODIC_EXPR_INTERVAL = 3600
"""
PAGES = [
    "offset=50000",
    "sort=-id",
    "sort=arguments",
    "sort=-arguments&offset=50000",
    "sort=-request_memory&offset=90000",
    "sort=status",
    "sort=memory_used",
    "status=held",
    "q=sample-77",
    "q=batch&status=idle&sort=-name",
]


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median(action: Callable[[], object], runs: int = RUNS) -> float:
    return statistics.median(timed(action) for _ in range(runs))


def cpu_of(schedd: psutil.Process) -> float:
    """With that of the children that it forks to answer, once they have ended."""
    time.sleep(0.3)
    return float(sum(schedd.cpu_times()[:4]))


class Server:
    def __init__(self, port: int, token: str, process: psutil.Process) -> None:
        self.port, self.token, self.process = port, token, process

    def get(self, path: str) -> bytes:
        url, headers = (
            f"http://127.0.0.1:{self.port}/{path}",
            {"Authorization": f"token {self.token}"},
        )
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
            return bytes(response.read())

    def api(self, route: str) -> dict:
        return json.loads(self.get(f"condor/api/v1/{route}"))

    def megabytes(self) -> float:
        return sum(p.memory_info().rss for p in (self.process, *self.process.children())) / 2**20


@contextlib.contextmanager
def jupyter_server(config: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    command = [sys.executable, "-m", "jupyter_server", f"--port={port}", "--allow-root"]
    env = os.environ | {"JUPYTER_TOKEN": token, "CONDOR_CONFIG": str(config)}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:
        server = Server(port, token, psutil.Process(process.pid))
        try:
            for _ in range(600):
                with contextlib.suppress(OSError):
                    server.get("api/status")
                    break
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


def condor_q(pool: jc.Pool, schedd: psutil.Process) -> tuple[float, float, float]:
    """Its seconds, the schedd's CPU seconds, and its peak memory in MB."""
    runs = []
    for _ in range(RUNS):
        before, started = cpu_of(schedd), time.perf_counter()
        process = subprocess.Popen(
            [pool.site.tool("condor_q"), "-allusers"], env=pool.site.env, stdout=subprocess.DEVNULL
        )
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
        runs.append((time.perf_counter() - started, cpu_of(schedd) - before, peak))
    seconds, cpu, peak = map(statistics.median, zip(*runs, strict=True))
    return seconds, cpu, peak


def row(what: str, ours: float, theirs: float, unit: str, target: float | str) -> None:
    print(f"| {what} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {ours / theirs:.3f} | {target} |")


def fill(pool: jc.Pool, count: int) -> None:
    for n in range(BATCHES):
        text = BATCH.format(n=n, held=n % 10 == 0, size=count // BATCHES)
        subprocess.run(
            [pool.site.tool("condor_submit"), "-terse", "-"],
            env=pool.site.env,
            input=text.encode(),
            stdout=subprocess.DEVNULL,
            check=True,
        )


def schedd_of(own: jc.PersonalPool) -> psutil.Process:
    daemons = psutil.Process(own.status().pid).children()
    return next(each for each in daemons if processes.role(each) == "schedd")


def as_site(own: jc.PersonalPool) -> Path:
    """A config with which a server takes it for a site's pool."""
    (site := Path("site_config").absolute()).write_text(f"include : {own.config_file}\n")
    return site


@contextlib.contextmanager
def quiet_pool(**settings: object) -> Iterator[jc.PersonalPool]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"JUPYTER_CONDOR_HOME": f"{folder}/state", "JUPYTER_CONFIG_DIR": folder}
        os.environ.pop("JUPYTER_CONDOR_POOL", None)
        chosen = {"CondorSettings": {"personal_config": QUIET, **settings}}
        Path("jupyter_condor_config.json").write_text(json.dumps(chosen))
        own = jc.PersonalPool()
        own.start()
        try:
            yield own
        finally:
            own.stop()


def measure(own: jc.PersonalPool, count: int) -> None:
    pool, schedd, site = jc.Pool(personal=True), schedd_of(own), as_site(own)
    fill(pool, count)
    seconds, cpu, peak = condor_q(pool, schedd)
    print(f"{count:,} jobs in {BATCHES} batches, {os.cpu_count()} cores\n")
    print("| | Ours | Beside | Ratio | Target |\n|---|---|---|---|---|")

    firsts = []
    for _ in range(RUNS):
        with jupyter_server(site) as server:
            time.sleep(3)  # Nobody opens a page sooner.
            firsts.append(timed(lambda server=server: list_batches(server, count)))
    row("First list of batches", statistics.median(firsts), seconds, "s", 0.2)

    for what, page in (("oldest", ""), ("newest", "sort=-id&finished=true")):
        firsts = [first_page(site, page, count) for _ in range(RUNS)]
        row(f"First page of jobs, {what} first", statistics.median(firsts), seconds, "s", 1)

    with jupyter_server(site) as server:
        idle = server.megabytes()
        usual = median(lambda: server.get("api/contents"), 100)
        loading = timed(lambda: server.api("jobs?sort=arguments"))
        assert server.api("jobs")["total"] == count
        pages = {page: median(lambda page=page: server.api(f"jobs?{page}")) for page in PAGES}
        slowest = max(pages, key=pages.__getitem__)
        row(f"Slowest page (`{slowest}`)", pages[slowest], seconds, "s", 0.05)
        before = cpu_of(schedd)
        for _ in range(RUNS):
            server.api("jobs?refresh=true")
        row("Schedd CPU for a refresh", (cpu_of(schedd) - before) / RUNS, cpu, "s", 0.15)
        row("Server and workers", server.megabytes(), idle + peak, "MB", 1)
        schedd.suspend()
        try:
            server.api("jobs?refresh=true")
            hung = median(lambda: server.get("api/contents"), 100)
        finally:
            schedd.resume()
        row("`api/contents` while the schedd hangs", hung * 1000, usual * 1000, "ms", "as usual")
    print(f"\nThe first page in another order reads the whole queue, and took {loading:.1f} s.")


def first_page(site: Path, page: str, count: int) -> float:
    """It is the first request that a new server gets."""
    with jupyter_server(site) as server:
        time.sleep(3)
        started = time.perf_counter()
        reply = server.api(f"jobs?{page}")
        assert (reply["total"], len(reply["jobs"])) == (count, 100)
        return time.perf_counter() - started


def list_batches(server: Server, count: int) -> None:
    assert sum(sum(batch["counts"].values()) for batch in server.api("batches")["batches"]) == count


def main() -> None:
    with quiet_pool() as own:
        measure(own, int(sys.argv[1]) if sys.argv[1:] else 100_000)


if __name__ == "__main__":
    main()
