import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import faults
import jupyter_condor as jc
from faults import ROUNDS, SEED
from jupyter_condor.credentials import copies
from jupyter_condor.kernels import records
from jupyter_condor.personal import processes
from leaks import strays, tracebacks
from support import eventually
from workload import Workload, release_held, say

JOBS = 60 if ROUNDS == 1 else 1000 * ROUNDS // 3
SETTINGS = {
    "query_timeout": 3,
    "submit_timeout": 20,
    "ticket_interval": 1,
    "personal_cpus": 8,
    "personal_cgroup": "none",
    "personal_config": """
        JOB_DEFAULT_LEASE_DURATION = 30
        MASTER_BACKOFF_FACTOR = 1
        # The startd measures the free disk only once, and it may restart while the disk is full.
        DISK = 400000
        # Each start of a job would probe the plugin.
        FILETRANSFER_PLUGINS =
        ENABLE_URL_TRANSFERS = false
    """,
    "kernel_profiles": {"htcondor": {"memory": "512MB", "image": "none", "forward_ticket": True}},
}
TARGETS = ("schedd", "collector", "master", "worker", "server", "kdc", "tunnel")
ENDS_JOBS = {("kill", "master"), ("fill", "disk")}  # The personal pool lives on that disk.
ENDS_SCHEDD = {("kill", "schedd"), *ENDS_JOBS}


def plan(rng):
    """The server is killed first, so that one server lives through all the rest."""
    each = [(how, what) for how in ("kill", "pause") for what in TARGETS] + [("fill", "disk")]
    each.remove(("kill", "server"))
    return [("kill", "server"), *(f for _ in range(ROUNDS) for f in rng.sample(each, len(each)))]


@contextlib.contextmanager
def fault(how, what, work, realm, disk):
    own = work.pool.site.personal
    if how == "fill":
        injected = faults.full(disk)
    elif (how, what) == ("kill", "tunnel"):
        injected = faults.cut(work.process, work.tunnel_ports())
    else:
        ours = {
            "worker": work.workers,
            "server": lambda: [work.process],
            "kdc": lambda: [psutil.Process(realm.kdc.pid)],
            "tunnel": work.agents,
        }
        daemons = [p for p in processes.of_pool(own.folder) if processes.role(p) == what]
        injected = {"kill": faults.killed, "pause": faults.paused}[how](daemons or ours[what]())
    with injected:
        yield
    if (how, what) == ("kill", "server"):
        work.server.process.wait()
        work.start_server()
    elif (how, what) == ("kill", "kdc"):
        realm.start()
    eventually(lambda: own.start() or not any(each.problem for each in work.pool.schedds()), 120)


@pytest.mark.timeout(600 + 600 * ROUNDS)
def test_nothing_is_lost_doubled_or_left_behind(small_disk, realm, configure, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", home := str(small_disk / "state"))
    configure(**SETTINGS)
    realm.kinit("-f", "-l", "90s", "-r", "1d")
    rng, own = random.Random(SEED), jc.PersonalPool()
    steps = plan(rng)
    with contextlib.ExitStack() as undo, ThreadPoolExecutor() as threads:
        undo.callback(own.stop)
        own.start()
        work = Workload(pool := jc.Pool(), len(steps), JOBS)
        undo.callback(lambda: work.server.__exit__())
        undo.callback(lambda: say("\n".join(tracebacks(work.server.log))))
        work.use_kernels()
        footprints = []
        for step, (how, what) in enumerate(steps):
            say(f"{time.strftime('%T')} one host, {step + 1} of {len(steps)}: {how} the {what}")
            # Some submits are under way as the fault begins, and some begin during it.
            delay, head_start = rng.choice((0, 0.5)), rng.uniform(0, 0.3)
            sent = threads.submit(lambda s=step, d=delay: time.sleep(d) or work.submit(s))
            time.sleep(head_start)
            with fault(how, what, work, realm, small_disk):
                polled = threads.submit(work.poll) if what != "server" else sent
                time.sleep(rng.uniform(2, 5))
            sent.result(), polled.result()
            work.drain(step)
            work.use_kernels(may_have_ended=(how, what) in ENDS_JOBS)
            footprints.append(work.footprint())

        check_flat(footprints)
        release_held(pool)
        assert work.run.results(timeout=120) == [x * x for x in range(len(work.run))]
        check_jobs(work, pool, [n for n, each in enumerate(steps) if each in ENDS_SCHEDD])
        sockets = [record.fields.sockets for record in records.stored()]
        for kernel in work.kernels:
            assert work.server.request(f"api/kernels/{kernel}", "DELETE")[0] == 204
        eventually(lambda: len(pool.jobs()) == 0)
        eventually(
            lambda: (
                [(s.cpus, s.memory) == (s.free_cpus, s.free_memory) for s in pool.slots()] == [True]
            )
        )
        eventually(lambda: copies.stored() == [])
        eventually(lambda: not list(own.folder.glob("execute/dir_*")))
        assert (records.stored(), list(filter(os.path.exists, sockets))) == ([], [])
        assert [each for each in Path(home).rglob("*ticket") if each.stat().st_size] == []
        assert tracebacks(work.server.log) == []
    pool.site.bindings.close()
    eventually(lambda: not strays(home, realm.kdc.pid))


def check_jobs(work, pool, lossy):
    """Each number ran as one job, and the server says of each what the schedd does."""
    assert {int(p.name): p.read_text() for p in Path("out").iterdir()} == {
        n: f"{n}\n" for n in range(JOBS)
    }
    ids = sorted(job for batch in work.ids.values() for job in batch)
    assert len(set(ids)) == JOBS
    history = [row for row in pool.history(10 * JOBS).snapshot() if row.name == "job.sh"]
    listed = work.server.get("jobs?finished=true&refresh=true&q=job.sh&limit=10000")["jobs"]
    # HTCondor itself drops a job's history record if the disk is full, or if it dies just then.
    unrecorded = set(ids) - {str(row.id) for row in history}
    assert {str(row.id) for row in history} <= set(ids)
    assert unrecorded <= {job for step in lossy for job in work.ids[step]}
    assert {(row.status, row.exit_code) for row in history} == {("completed", 0)}
    assert sorted(row["id"] for row in listed) == ids
    assert {row["status"] for row in listed} == {"completed"}
    assert {row["id"] for row in listed if row["exit_code"] != 0} <= unrecorded


def check_flat(footprints):
    """From the first third of the soak, when all has been loaded, to its end."""
    early, late = footprints[1 : len(footprints) // 3], footprints[-3:]
    for who, name in enumerate(("The server", "The client")):
        before = [max(each[who][n] for each in early) for n in (0, 1)]
        after = [min(each[who][n] for each in late) for n in (0, 1)]
        say(f"{name}: {before[0]} → {after[0]} descriptors, {before[1]} → {after[1]} MB")
        assert after[0] <= before[0] + 6  # A spare worker takes two.
        assert after[1] <= 1.1 * before[1]
