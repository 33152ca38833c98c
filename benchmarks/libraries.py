"""GridSearchCV from a cold start on an 8-slot personal pool, beside dask-jobqueue."""

from __future__ import annotations

import contextlib
import logging
import os
import statistics
import time
from collections.abc import Callable, Iterator

import joblib
from dask_jobqueue import HTCondorCluster
from distributed import Client
from own_pool import own_pool
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import jupyter_condor as jc

SLOTS, ROUNDS, LOOPBACK = 8, 3, "127.0.0.1"
GRID = {"C": [1, 3, 10, 100], "gamma": [0.0003, 0.001]}  # 40 fits.
Backend = Callable[[jc.Pool], contextlib.AbstractContextManager[object]]


def ours(pool: jc.Pool) -> contextlib.AbstractContextManager[object]:
    return joblib.parallel_config(backend="condor", pool=pool, request_memory="1GB")


@contextlib.contextmanager
def our_dask(pool: jc.Pool) -> Iterator[None]:
    with pool.dask(SLOTS, request_memory="1GB") as cluster, on_dask(cluster):
        yield


@contextlib.contextmanager
def dask_jobqueue(pool: jc.Pool) -> Iterator[None]:
    http = f"{LOOPBACK}:0"
    with (
        HTCondorCluster(
            n_workers=SLOTS,
            cores=1,
            memory="1GB",
            disk="10MB",
            scheduler_options={"host": LOOPBACK, "dashboard": False, "dashboard_address": http},
            worker_extra_args=["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", http],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        on_dask(cluster),
    ):
        yield


@contextlib.contextmanager
def on_dask(cluster: object) -> Iterator[None]:
    """With only one worker, joblib would fit in this process. The others join the search."""
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        with joblib.parallel_config(backend="dask"):
            yield


def score(model: SVC, *data: object) -> dict[str, float]:
    return {"right": model.score(*data), "in_job": "_CONDOR_JOB_AD" in os.environ}


def search(data: tuple[object, object]) -> tuple[list[float], set[float]]:
    """`pre_dispatch` lets Dask use the workers that join late. Our backend does not need it."""
    grid = GridSearchCV(SVC(), GRID, scoring=score, refit="right", pre_dispatch="all").fit(*data)
    return list(grid.cv_results_["mean_test_right"]), set(grid.cv_results_["mean_test_in_job"])


def cold(pool: jc.Pool, backend: Backend, data: tuple[object, object], right: list[float]) -> float:
    """From no claimed slot to the fitted search. Shutting down is not counted."""
    pool.jobs().remove()
    while len(pool.jobs()) or pool.slots()[0].free_cpus < SLOTS:
        time.sleep(0.2)
    time.sleep(1)
    started = time.perf_counter()
    with backend(pool):
        found, took = search(data), time.perf_counter() - started
    assert found == (right, {1})
    return took


def main() -> None:
    data = load_digits(return_X_y=True)
    right, _ = search(data)
    with own_pool(SLOTS) as pool:
        backends = (ours, dask_jobqueue)
        rounds = [[cold(pool, each, data, right) for each in backends] for _ in range(ROUNDS)]
        with_our_dask = cold(pool, our_dask, data, right)
    mine, theirs = (statistics.median(each) for each in zip(*rounds, strict=True))
    print("| GridSearchCV, 40 fits | Ours | dask-jobqueue | Ratio |\n|---|---|---|---|")
    for name, took in (('`backend="condor"`', mine), ("`pool.dask()`, one run", with_our_dask)):
        print(f"| {name} | {took:.1f} s | {theirs:.1f} s | {took / theirs:.2f} |")


if __name__ == "__main__":
    main()
