"""How the server's costs grow: from 10,000 to 100,000 jobs, and from 1 to 50 viewers."""

from __future__ import annotations

import contextlib
import functools
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import large_queue
import websocket
from large_queue import PAGES, RUNS, Server, cpu_of, jupyter_server, median, timed

import jupyter_condor as jc

INTERVAL, WATCHED = 5, 30
Figures = dict[str, float]


def with_jobs(own: jc.PersonalPool, count: int) -> Figures:
    schedd = large_queue.schedd_of(own)
    with jupyter_server(large_queue.as_site(own)) as server:
        time.sleep(3)
        idle = server.megabytes()
        figures = {"First batches, s": timed(lambda: large_queue.list_batches(server, count))}
        figures["First sorted page, s"] = timed(lambda: server.api("jobs?sort=arguments"))
        pages = (functools.partial(server.api, f"jobs?{page}") for page in PAGES)
        figures["Slowest later page, s"] = max(map(median, pages))
        before = cpu_of(schedd)
        for _ in range(RUNS):
            server.api("jobs?refresh=true")
        figures["Schedd CPU for a refresh, s"] = (cpu_of(schedd) - before) / RUNS
        return figures | {"Memory above an idle server, MB": server.megabytes() - idle}


def with_viewers(own: jc.PersonalPool, count: int) -> Figures:
    """Each holds the stream open, and asks for what a sidebar and a job table do."""
    with jupyter_server(large_queue.as_site(own)) as server, ThreadPoolExecutor(count) as viewers:
        server.api("jobs?sort=arguments")
        calls, cpu = calls_of(server), sum(server.process.cpu_times()[:2])
        waits = viewers.map(lambda n: view(server, INTERVAL * n / count), range(count))
        return {
            "A page, s": statistics.median(wait for each in waits for wait in each),
            "Calls to the schedd": calls_of(server) - calls,
            "Server CPU, s": sum(server.process.cpu_times()[:2]) - cpu,
            "Server memory, MB": server.megabytes(),
        }


def view(server: Server, delay: float) -> list[float]:
    url = f"ws://127.0.0.1:{server.port}/condor/api/v1/stream"
    signed, started, waits = {"Authorization": f"token {server.token}"}, time.monotonic(), []
    with contextlib.closing(websocket.create_connection(url, header=signed)):
        for turn in range(0, WATCHED, INTERVAL):
            time.sleep(max(started + turn + delay - time.monotonic(), 0))
            for route in ("batches", "slots", "runs"):
                server.api(route)
            waits.append(timed(lambda: server.api("jobs?limit=100")))
        time.sleep(max(started + WATCHED - time.monotonic(), 0))
    return waits


def calls_of(server: Server) -> float:
    metrics = server.get("condor/api/v1/metrics").decode()
    return float(re.findall(r"^jupyter_condor_calls_total\S* (\S+)", metrics, re.MULTILINE)[0])


def table(labels: str, small: Figures, large: Figures) -> None:
    print(f"\n| | {labels} | Ratio |\n|---|---|---|---|")
    for what, before in small.items():
        print(f"| {what} | {before:.3g} | {large[what]:.3g} | {large[what] / before:.1f} |")


def main() -> None:
    with large_queue.quiet_pool(refresh_interval=INTERVAL) as own:
        large_queue.fill(jc.Pool(personal=True), 10_000)
        table("1 viewer | 50 viewers", with_viewers(own, 1), with_viewers(own, 50))
    figures = []
    for count in (10_000, 100_000):
        with large_queue.quiet_pool() as own:
            large_queue.fill(jc.Pool(personal=True), count)
            figures.append(with_jobs(own, count))
    table("10,000 jobs | 100,000 jobs", *figures)


if __name__ == "__main__":
    main()
