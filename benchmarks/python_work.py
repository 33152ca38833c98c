"""pool.map from a cold start on an 8-slot personal pool, beside its peers."""

from __future__ import annotations

import contextlib
import functools
import logging
import operator
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy
from own_pool import own_pool

import jupyter_condor as jc

SLOTS, ROUNDS, LOOPBACK = 8, 5, "127.0.0.1"
HISTOGRAMS = 10_000  # They need 10 GB of disk.
Mapper = Callable[
    [jc.Pool, Callable[[int], int], int], contextlib.AbstractContextManager[list[int]]
]
BY_HAND = """import pickle, sys, time
inputs = pickle.load(open(f"in{sys.argv[1]}", "rb"))
results = [time.sleep(0.001) or x for x in inputs]
pickle.dump(results, open(f"out{sys.argv[1]}", "wb"))
"""
ENGINES = """executable = {python}
transfer_executable = false
arguments = -m ipyparallel.engine --profile-dir={{profile_dir}} --cluster-id={{cluster_id}}
getenv = true
should_transfer_files = NO
request_memory = 512MB
queue {{n}}
"""


def sleeper(seconds: float) -> Callable[[int], int]:
    return lambda x: __import__("time").sleep(seconds) or x


@contextlib.contextmanager
def ours(pool: jc.Pool, function: Callable[[int], int], count: int) -> Iterator[list[int]]:
    yield pool.map(function, range(count)).results()


@contextlib.contextmanager
def by_hand(pool: jc.Pool, function: object, count: int) -> Iterator[list[int]]:
    """Eight jobs with a script of their own, through HTCondor's own tools."""
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        Path("work.py").write_text(BY_HAND)
        for job in range(SLOTS):
            Path(f"in{job}").write_bytes(pickle.dumps(list(range(job, count, SLOTS))))
        Path("a.sub").write_text(
            f"executable = {sys.executable}\ntransfer_executable = false\nlog = log\n"
            "arguments = work.py $(ProcId)\ntransfer_input_files = work.py, in$(ProcId)\n"
            f"should_transfer_files = YES\nrequest_memory = 1GB\nqueue {SLOTS}\n"
        )
        for command in (["condor_submit", "a.sub"], ["condor_wait", "log"]):
            subprocess.run(command, check=True, capture_output=True)
        yield sorted(x for j in range(SLOTS) for x in pickle.loads(Path(f"out{j}").read_bytes()))


@contextlib.contextmanager
def dask(pool: jc.Pool, function: Callable[[int], int], count: int) -> Iterator[list[int]]:
    from dask_jobqueue import HTCondorCluster
    from distributed import Client

    with (
        HTCondorCluster(
            cores=1,
            memory="1GB",
            disk="10MB",
            scheduler_options={
                "host": LOOPBACK,
                "dashboard": False,
                "dashboard_address": f"{LOOPBACK}:0",
            },
            worker_extra_args=[
                "--host",
                LOOPBACK,
                "--no-dashboard",
                "--dashboard-address",
                f"{LOOPBACK}:0",
            ],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=SLOTS)
        yield client.gather(client.map(function, range(count)))


@contextlib.contextmanager
def ipyparallel(pool: jc.Pool, function: Callable[[int], int], count: int) -> Iterator[list[int]]:
    import ipyparallel

    cluster = ipyparallel.Cluster(
        engines="htcondor",
        n=SLOTS,
        controller_ip=LOOPBACK,
        controller_location=LOOPBACK,
        log_level=logging.ERROR,
    )
    cluster.config.HTCondorEngineSetLauncher.batch_template = ENGINES.format(python=sys.executable)
    with cluster as client:
        client[:].use_cloudpickle().get()
        yield client.load_balanced_view().map_sync(function, range(count))


def make_cold(pool: jc.Pool) -> None:
    pool.jobs().remove()
    while len(pool.jobs()) or pool.slots()[0].free_cpus < SLOTS:
        time.sleep(0.2)
    time.sleep(3)


def cold(pool: jc.Pool, mapper: Mapper, seconds: float, count: int) -> float:
    """From no claimed slot to the last result. Shutting a peer down is not counted."""
    make_cold(pool)
    started = time.perf_counter()
    with mapper(pool, sleeper(seconds), count) as results:
        took = time.perf_counter() - started
    assert results == list(range(count))
    return took


def uneven(pool: jc.Pool, name: str, seconds: list[float]) -> str:
    """From a cold start, with jobs that share their inputs and with jobs that do not."""
    took = []
    for chunksize in (None, len(seconds) // SLOTS):
        make_cold(pool)
        started = time.perf_counter()
        assert len(pool.map(time.sleep, seconds, chunksize=chunksize).results()) == len(seconds)
        took.append(time.perf_counter() - started)
    ideal = max(sum(seconds) / SLOTS, *seconds)
    rows = ((f"{name}, the ideal", ideal), (f"{name}, fixed shares", took[1]))
    return "\n".join(f"| {n} | {took[0]:.1f} s | {s:.1f} s | {took[0] / s:.2f} |" for n, s in rows)


def lone_call(pool: jc.Pool) -> str:
    """Each call and each job is started when the one before has ended."""

    def median_of(count: int, step: Callable[[], object]) -> float:
        step()
        return statistics.median(timeit.repeat(step, number=1, repeat=count))

    def job() -> None:
        for command in (["condor_submit", "true.sub"], ["condor_wait", "true.log"]):
            subprocess.run(command, check=True, capture_output=True)

    Path("true.sub").write_text("executable = /bin/true\nlog = true.log\nqueue\n")
    jobs = median_of(15, job)
    with pool.executor() as executor:
        call = median_of(100, lambda: executor.submit(abs, -1).result())
    return f"| A warm call, a /bin/true job | {call:.3f} s | {jobs:.3f} s | {call / jobs:.2f} |"


def histograms(pool: jc.Pool, count: int) -> str:
    run = pool.map(lambda x: numpy.full(1 << 17, x), range(count)).wait()
    tracemalloc.start()
    started = time.perf_counter()
    total = run.reduce(operator.add)
    took, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    run.delete()
    assert set(total) == {sum(range(count))}
    return f"Adding {count:,} arrays of 1 MB: {took:.0f} s. The client peaks at {peak >> 20} MB."


def a_million(pool: jc.Pool) -> str:
    started = time.perf_counter()
    run = pool.map(abs, range(1_000_000)).wait()
    took = time.perf_counter() - started
    tracemalloc.start()
    results = pool.load(run.name).results()
    kept, peak = tracemalloc.get_traced_memory()
    assert results == list(range(1_000_000))
    return f"{took:.1f} s. Loading them peaks at {peak / kept:.2f}× their own {kept >> 20} MB."


def main() -> None:
    with own_pool(SLOTS) as pool:
        short = functools.partial(cold, pool, seconds=0.001, count=5000)
        pairs = [(short(ours), short(by_hand)) for _ in range(ROUNDS)]
        mine, packed = (statistics.median(each) for each in zip(*pairs, strict=True))
        long = statistics.median(cold(pool, ours, 2, 32) for _ in range(3))
        print("| | Ours | Beside it | Ratio |\n|---|---|---|---|")
        print(f"| 5,000 × 1 ms, by hand | {mine:.2f} s | {packed:.2f} s | {mine / packed:.2f} |")
        print(f"| 32 × 2 s, the ideal | {long:.2f} s | 8 s | {long / 8:.2f} |", flush=True)
        skewed = [2 if x % 8 == 0 else 0.1 for x in range(400)]
        rng = random.Random(1)
        print(uneven(pool, "400, every eighth 20× as long", skewed))
        print(uneven(pool, "400, log-normal", [rng.lognormvariate(-1.5, 1) for _ in range(400)]))
        print(lone_call(pool), flush=True)
        for name, peer in (("dask-jobqueue", dask), ("ipyparallel", ipyparallel)):
            theirs = short(peer)
            print(f"| 5,000, {name} | {mine:.2f} s | {theirs:.1f} s | {mine / theirs:.2f} |")
        print(f"\n{histograms(pool, HISTOGRAMS)}")
        print(f"A million inputs: {a_million(pool)}")


if __name__ == "__main__":
    main()
