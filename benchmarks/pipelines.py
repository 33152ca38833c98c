"""Three steps of 200 inputs as a pipeline, beside the same three maps from a live client."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

from own_pool import own_pool

import jupyter_condor as jc

SLOTS, INPUTS, STEPS, ROUNDS = 8, 200, 3, 3
Step = Callable[[int], int]


def with_a_client(pool: jc.Pool, function: Step) -> list[int]:
    values = list(range(INPUTS))
    for _ in range(STEPS):
        values = pool.map(function, values).results()
    return values


def as_a_pipeline(pool: jc.Pool, function: Step) -> list[int]:
    with pool.pipeline(f"at-{time.time():.0f}") as steps:
        last = steps.map(function, range(INPUTS))
        for _ in range(STEPS - 1):
            last = steps.map(function, last)
    return last.results()


def timed(pool: jc.Pool, way: Callable[[jc.Pool, Step], list[int]], seconds: float) -> float:
    while pool.jobs():
        time.sleep(0.2)
    began = time.perf_counter()
    results = way(pool, lambda x: __import__("time").sleep(seconds) or x + 1)
    assert results == list(range(STEPS, INPUTS + STEPS))
    return time.perf_counter() - began


def main() -> None:
    with own_pool(SLOTS) as pool:
        print("| Each input | Pipeline | Three maps | Ratio |\n|---|---|---|---|")
        for seconds in (0.001, 0.1):
            ways = (as_a_pipeline, with_a_client)
            rounds = [[timed(pool, way, seconds) for way in ways] for _ in range(ROUNDS)]
            ours, live = (statistics.median(each) for each in zip(*rounds, strict=True))
            print(f"| {seconds} s | {ours:.1f} s | {live:.1f} s | {ours / live:.2f} |", flush=True)


if __name__ == "__main__":
    main()
