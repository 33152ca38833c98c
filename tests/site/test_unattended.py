"""Runs that finish with nobody watching, at a site with time limits, evictions and bad nodes."""

import operator
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.paths import write_private
from site_lab import ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB
from support import eventually

pytestmark = pytest.mark.slow


def sent(function):
    """A copy that is sent by value, without this module."""
    names = {"__name__": "__main__", "os": os, "re": re, "socket": socket, "time": time}
    return type(function)(function.__code__, names | {"Path": Path})


def sleep(seconds):
    time.sleep(seconds)
    ad = Path(os.environ["_CONDOR_JOB_AD"]).read_text()
    return int(re.search(r"(?m)^NumShadowStarts = (\d+)", ad)[1])


def queue(site, *names):
    return site.tool("condor_q", "-all", "-af", *names or ["ProcId"], check=False).split()


def check_time_limit(pool, site, **keys):
    inputs = [0.5] * 8 + [600] + [0.5] * 15
    with pool:
        name = pool.map(sent(sleep), inputs, python=site.python, max_running=2, **keys).name
    eventually(lambda: set(queue(site, "JobStatus")) <= {"4"} and site.tool("condor_q"), 120)
    run = pool.load(name)
    found = run.results("return", timeout=60)
    assert "does not fit into a job's time limit of 6 s" in found.pop(8).message
    assert (min(found), max(found) > 1, len(run.status().batches)) == (1, True, 1)


@pytest.mark.parametrize(
    ("shape", "no_chirp"), [(SHARED_HUB, True), (SPOOLING_HUB, False)], ids=["no chirp", "spooled"]
)
def test_jobs_stop_before_their_limit_and_go_on_in_their_next_slot(at_site, site, shape, no_chirp):
    check_time_limit(at_site(shape, profile=True, default_time=6, grace=4, no_chirp=no_chirp), site)


def test_over_ssh_jobs_pass_their_limit_and_an_executor_stays_warm(laptop, site):
    laptop(rules={"default_time": 6, "grace": 4})
    check_time_limit(jc.Pool(site="../test-site.toml"), site, send_environment=False)
    keys = {"python": site.python, "send_environment": False, "time": "1min"}
    with jc.Pool(site="../test-site.toml") as pool:
        with pool.executor(**keys) as executor:
            assert len({executor.submit(os.getppid).result(60) for _ in range(3)}) == 1
        run = pool.map(str, range(20), max_running=2, **keys)
        assert run.reduce(operator.add, timeout=60) == "".join(map(str, range(20)))


@pytest.mark.parametrize("shape", [ON_ACCESS_POINT, SPOOLING_HUB])
def test_a_limit_that_we_were_not_told_of_loses_no_input(at_site, site, shape):
    pool = at_site(shape, default_time=4)
    run = pool.map(sent(sleep), [0.5] * 24, python=site.python, max_running=2)
    assert len(run.results(timeout=120)) == 24
    assert run.tracker.record.learned_limit <= 6


def test_a_limit_that_the_site_puts_into_the_ad_needs_no_profile(at_site, site):
    transform = "JOB_TRANSFORM_NAMES = Time\nJOB_TRANSFORM_Time = SET AllowedExecuteDuration 8"
    pool = at_site(ON_ACCESS_POINT, access_point_config=transform)
    run = pool.map(sent(sleep), [0.5] * 20, python=site.python, max_running=1)
    assert (max(run.results(timeout=90)) > 1, len(run.status().batches)) == (True, 1)


def test_without_chirp_there_are_more_and_smaller_jobs(at_site, site):
    def jobs(pool):
        run = pool.map(abs, range(100), python=site.python, request_cpus=4)
        return len(run.wait(60).jobs)

    pool = at_site(ON_ACCESS_POINT)
    assert [jobs(pool), jobs(pool)] == [7, 2]  # The first run does not know yet that chirp works.
    pool = at_site(ON_ACCESS_POINT, no_chirp=True)
    assert [jobs(pool), jobs(pool)] == [7, 7]


def test_inputs_at_once_return_their_own_files_and_so_do_a_warm_executors_calls(at_site, site):
    def write(x):
        Path(f"out-{x % 10}").write_text(Path("given").read_text() + str(x))
        time.sleep(0.2)

    pool, keys = at_site(SHARED_HUB), {"python": site.python, "files": ["given"]}
    Path("given").write_text("a")
    pool.map(sent(write), range(8), request_cpus=4, inputs_at_once=4, chunksize=8, **keys).results()
    assert [Path(f"out-{x}").read_text() for x in range(8)] == [f"a{x}" for x in range(8)]
    with pool.executor(**keys) as executor:
        for x, given in ((10, "a"), (20, "a"), (20, "a"), (30, "changed")):
            if given != Path("given").read_text():
                Path("given").write_text(given)
            executor.submit(sent(write), x).result(60)
            assert Path("out-0").read_text() == f"{given}{x}"
            if x == 20:
                Path("out-0").unlink()


def fails_on_node2(x):
    if socket.gethostname().startswith("node2"):
        raise OSError("Its disk is broken.")
    time.sleep(0.05)
    return x


@pytest.mark.parametrize(
    ("shape", "wrapper"),
    [
        (ON_ACCESS_POINT, 'exec "$@"'),
        (SPOOLING_HUB, 'exec "$@"'),
        (ON_ACCESS_POINT, "exit 1"),
        (SPOOLING_HUB, "mkdir -p jupyter-condor-results; kill -ILL $$"),
    ],
    ids=["inputs fail", "spooled inputs fail", "no output", "a signal"],
)
def test_a_node_that_fails_everything_is_avoided_and_named(at_site, site, shape, wrapper):
    for node, line in zip(site.nodes, ['exec "$@"', wrapper], strict=True):
        write_private(node.disk / "wrapper", f"#!/bin/sh\n{line}\n", 0o700)
    pool = at_site(shape, node_config="USER_JOB_WRAPPER = $(LOCAL_DIR)/wrapper")
    first = '(NumShadowStarts ?: 0) > 0 || regexp("^node2", TARGET.Machine)'
    keys = {"python": site.python, "max_running": 2, "requirements": first}
    run = pool.map(sent(fails_on_node2), range(60), **keys)
    assert run.results(timeout=90) == list(range(60))
    assert "Jobs failed at once on node2." in repr(run)


def test_a_function_that_fails_everywhere_blames_no_node(at_site, site):
    run = at_site(ON_ACCESS_POINT).map(int, "abcdefghi", python=site.python, max_running=2)
    assert [each.kind for each in run.results("return", timeout=60)] == ["exception"] * 9
    assert run.status().notes == []


PROOF = """
import os, re, sys, time, jupyter_condor as jc

def work(x):
    ad = open(os.environ["_CONDOR_MACHINE_AD"]).read()
    memory = int(re.search(r"(?m)^Memory = (\\d+)", ad)[1])
    if x == 33 and memory < 256:
        data = b"x" * (200 << 20)
        time.sleep(600)
    time.sleep(0.5)
    return x, memory

keys = {"request_memory": "128MB", "max_memory": "1GB", "max_running": 5, "name": "week"}
keys["job_lease_duration"] = 20  # A shadow waits that long if its job is evicted as it starts.
jc.Pool(site="../test-site.toml").map(work, range(%d), python=sys.argv[1], **keys)
"""


@pytest.mark.timeout(400)
def test_the_proof(at_site, site):
    """Ten times the time limit, with evictions, more memory, a new schedd, and no client."""
    limit, jobs, rng = 8, 5, random.Random(1)
    count = 10 * limit * jobs * 2
    quick = "POLLING_INTERVAL = 1\nSTARTER_UPDATE_INTERVAL = 1\nPROCD_MAX_SNAPSHOT_INTERVAL = 1"
    pool = at_site(ON_ACCESS_POINT, default_time=limit, grace=4, node_config=quick)
    subprocess.run([sys.executable, "-c", PROOF % count, site.python], check=True)
    starts, evicted, schedd = set(), 0, site.access_point.daemon("schedd")
    while not (listed := site.tool("condor_q", "-totals", check=False)) or queue(site):
        running = site.tool("condor_q", "-run", "-af:j", "NumShadowStarts", check=False)
        for start in set(running.splitlines()) - starts:
            starts.add(start)
            if len(starts) % 5 == 0:
                time.sleep(rng.uniform(0.5, 2))
                flags = ["-fast"] * (evicted % 2)
                site.tool("condor_vacate_job", *flags, start.split()[0], check=False)
                evicted += 1
            if len(starts) == 22:
                schedd.send_signal(signal.SIGKILL)
        time.sleep(0.5 if listed else 0.1)
    assert (schedd.is_running(), evicted >= 10) == (False, True)
    run = pool.load("week")
    assert [x for x, _ in run.results(wait=False)] == list(range(count))
    assert sorted(index for index, _ in run.as_completed()) == list(range(count))
    assert len(run.status().batches) == 1
    assert run.results()[33][1] >= 256
