"""Runs that balance themselves, pass time limits, try inputs again and combine their results."""

import json
import operator
import os
import sys
import time
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.tasks import reduction
from support import cli, eventually, serve, tool


def calls():
    return sorted(map(int, Path("calls").read_text().split()))


def note_call(x):
    with open("calls", "a") as file:
        print(x, file=file)


def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def test_free_jobs_take_over_from_one_that_is_slow_and_from_one_that_never_starts(pool):
    def f(x):
        note_call(x)
        if x == 300:  # By now its job takes many inputs at a time, and must give the others back.
            wait_for("go")
        return -x

    run = pool.map(f, range(900), max_running=3, requirements="ProcId < 2")
    eventually(lambda: run.status().done == 899)
    Path("go").touch()
    assert (run.results(), calls()) == ([-x for x in range(900)], list(range(900)))


def test_a_job_that_dies_or_is_removed_with_work_in_hand_loses_none(pool):
    def f(x):
        if x < 2 and not os.path.exists("go"):
            Path(f"pids-{x}").write_text(f"{os.getppid()} {os.getpid()}")
            time.sleep(600)
        wait_for("go")
        return x

    run = pool.map(f, range(30), max_running=3)
    eventually(lambda: all(Path(f"pids-{x}").exists() for x in range(2)))
    Path("pids-1").rename("old")
    run.jobs[1].remove()
    supervisor = int(Path("pids-0").read_text().split()[0])
    os.kill(supervisor, 19)  # It is stopped, so the eviction gives it no chance to tell the others.
    tool(pool, "condor_vacate_job", "-fast", run.jobs[0].id.local, check=True)
    eventually(
        lambda: not any(os.path.exists(f"/proc/{p}") for p in Path("old").read_text().split())
    )
    Path("go").touch()
    eventually(lambda: tool(pool, "condor_reschedule") and run.done)
    assert run.results() == list(range(30))


def test_a_job_runs_several_inputs_at_once(pool):
    def meet(x):
        Path(f"here-{x}").touch()
        for other in range(4):
            wait_for(f"here-{other}")
        return os.getppid(), os.environ["OMP_NUM_THREADS"]

    run = pool.map(meet, range(8), request_cpus=4, inputs_at_once=4, chunksize=8)
    assert [threads for _, threads in set(run.results())] == ["1"]
    for wrong, words in (({}, "request_cpus=9"), ({"inputs_at_once": 0}, "1 or more")):
        with pytest.raises(jc.InvalidInput, match=words):
            pool.map(abs, [1], **{"inputs_at_once": 9} | wrong)


def test_timeout_and_retries_are_for_each_input(pool):
    def f(x):
        note_call(x)
        tries = calls().count(x)
        if x == 1 or (x == 2 and tries == 1):
            time.sleep(600)
        if x == 3 and tries < 3:
            os.abort()
        return 1 // (x < 4 or (x == 4 and tries == 3))

    run = pool.map(f, range(6), timeout=0.5, retries=2, max_running=2)
    assert [getattr(e, "kind", e) for e in run.results("return")] == [
        1,
        "timeout",
        1,
        1,
        1,
        "exception",
    ]
    assert calls() == [0, *[1] * 3, 2, 2, *[3] * 3, *[4] * 3, *[5] * 3]
    assert "Input 1: It ran for longer than its timeout of 0.5 s" in repr(run)
    for wrong in ({"timeout": 0}, {"timeout": "soon"}, {"retries": -1}, {"retries": True}):
        with pytest.raises(jc.InvalidInput, match=f"`{next(iter(wrong))}` cannot be"):
            run.retry(**wrong)


def test_what_an_input_printed_and_how_long_it_took(pool, tmp_path):
    def f(x):
        print(f"out {x}" if x else "y" * 100_000)
        os.system(f"echo err {x} >&2")
        time.sleep(0.6 * (x == 2))
        return os.abort() if x == 3 else x

    run = pool.map(f, range(4), name="talks", max_running=1).wait()
    assert [run.output(x) for x in (1, 3)] == ["out 1\nerr 1\n", "out 3\nerr 3\n"]
    assert run.output(0).startswith("[The first 34,465 bytes are left out.]\nyyy")
    assert run.jobs.wait()[0].stdout().endswith("y\nout 1\nout 2\nout 3\n")
    status = run.status()
    assert (status.slowest[0].index, status.slowest[0].seconds >= 0.6) == (2, True)
    assert (sum(each.count for each in status.histogram), status.time_left) == (4, None)
    assert cli("runs", "output", "talks", "2").stdout == "out 2\nerr 2\n"
    assert "Slowest inputs: 2 (" in cli("runs", "show", "talks").stdout
    assert "There is no input 4" in cli("runs", "output", "talks", "4", code=1).stderr
    with serve(tmp_path) as server:
        assert server.get("runs/talks/inputs/1/output") == {"text": "out 1\nerr 1\n"}
        assert (
            server.get("runs/talks")["histogram"]
            == json.loads(json.dumps(status.to_dict()))["histogram"]
        )
    with pytest.raises(jc.WrongState, match="not finished yet"):
        pool.map(abs, [1], hold=True).output(0)


def test_results_are_combined_in_jobs_and_in_order(pool, monkeypatch):
    def join(left, right):
        return left[0] + right[0], left[1] | right[1] | {os.getpid()}

    monkeypatch.setattr(reduction, "_RESULTS_PER_JOB", 10)
    run = pool.map(lambda x: ([6 // (x != 7) and x], set()), range(40), chunksize=1, max_running=8)
    with pytest.raises(jc.TaskFailed, match="Input 7 "):
        run.reduce(join)
    numbers, pids = run.reduce(join, errors="skip")
    assert numbers == [x for x in range(40) if x != 7]
    assert (len(pids), os.getpid() in pids) == (5, False)
    with pytest.raises(jc.TaskFailed, match=r"(?s)Combining the results .* unsupported operand"):
        run.reduce(operator.sub, errors="skip")
    assert [each.name for each in pool.runs()] == [run.name]
    assert pool.map(abs, [-1]).reduce(sys.exit) == 1
    with pytest.raises(jc.WrongState, match="no result to combine"):
        pool.map(abs, []).reduce(operator.add)
