"""Pipelines at a site whose nodes have neither the user's files nor the user's Python."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import jupyter_condor as jc
from site_lab import ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB
from support import eventually, script

pytestmark = pytest.mark.slow

CLIENT = """
import jupyter_condor as jc, os, pathlib, sys

def square(path):
    number = int(pathlib.Path(path).read_text())
    os.makedirs("squares", exist_ok=True)
    (written := pathlib.Path("squares", os.path.basename(path))).write_text(str(number**2))
    return written.absolute()

def halve(path):
    return int(path.read_text()) / int(open("divisor").read())

with jc.Pool().pipeline("study", python=sys.argv[1], send_environment=False) as steps:
    squares = steps.map(square, sorted(map(str, pathlib.Path("data").iterdir())))
    halves = steps.map(halve, squares, files=["divisor"])
    job = {"executable": "join.sh", "transfer_input_files": "squares/a, squares/b"}
    job |= {"transfer_output_files": "joined", "should_transfer_files": "YES"}
    joined = steps.submit(job, after=squares, name="join")
    report = lambda halves, jobs: (halves, open(jobs[0]["files"][0] + "/text").read())
    steps.call(report, halves, joined, name="report")
os._exit(0)
"""


def submit_and_leave(site):
    subprocess.run([sys.executable, "-c", CLIENT, str(site.python)], check=True)
    eventually(lambda: not site.tool("condor_q", "-af", "ClusterId").strip(), 120)


def write_inputs(**numbers):
    os.makedirs("data", exist_ok=True)
    for name, number in numbers.items():
        Path("data", name).write_text(str(number))
    Path("divisor").write_text("2")
    script("join.sh", "mkdir joined && cat a b > joined/text")


def test_results_and_files_pass_between_steps_with_no_client_chirp_or_history(at_site, site):
    pool = at_site(ON_ACCESS_POINT, no_chirp=True, no_history=True)
    write_inputs(a=2, b=4, c="three")
    submit_and_leave(site)
    steps = pool.pipeline("study")
    assert [each.state for each in steps.status().steps] == ["failed", *["skipped"] * 3], steps
    assert steps["halve"].results(errors="skip") == [2, 8]
    assert Path("squares/b").read_text() == "16"
    write_inputs(c=3)
    submit_and_leave(site)
    assert steps["report"].results() == [([2, 8, 4.5], "416")], steps
    assert [len(steps[name].jobs) for name in ("square", "halve")] == [1, 1]
    assert steps["square"].results()[2] == Path("squares/c").absolute()


def test_over_ssh_it_goes_on_while_the_laptop_is_away(laptop, site):
    laptop()
    write_inputs(a=2, b=4)
    subprocess.run([sys.executable, "-c", CLIENT, str(site.python)], check=True)
    jc.disconnect()
    eventually(lambda: not site.tool("condor_q", "-af", "ClusterId").strip(), 120)
    assert not Path("joined").exists()
    with jc.Pool() as pool:
        steps = pool.pipeline("study")
        assert steps["report"].results() == [([2, 8], "416")], steps
        assert Path("joined/text").read_text() == "416"
        old = pool.site.access.path_there(steps["report"].folder)
        assert pool.site.access.call("exists", path=old)
        write_inputs(b=5)
        subprocess.run([sys.executable, "-c", CLIENT, str(site.python)], check=True)
        assert steps["report"].results() == [([2, 12.5], "425")], steps
        assert len(steps["square"].jobs) == 1
        assert not pool.site.access.call("exists", path=old)


def test_from_a_hub_a_client_sends_what_the_nodes_turn_out_to_lack(at_site, site):
    pool = at_site(SHARED_HUB, settings={"shared_with_nodes": ["/"]})
    write_inputs(a=2)
    with pool.pipeline("study", python=site.python, send_environment=False) as steps:
        copied = steps.map(lambda p: Path("copy").write_text(Path(p).read_text()), ["data/a"])
        read = steps.map(lambda size: Path("copy").read_text() * 2, copied)
    assert read.results(timeout=120) == ["22"]
    assert len(copied.status().batches) == 2


def test_a_step_goes_on_after_the_site_has_removed_its_job(at_site, site):
    pool = at_site(ON_ACCESS_POINT, default_time=4)
    with pool.pipeline("study", python=site.python, send_environment=False) as steps:
        slow = steps.map(lambda x: __import__("time").sleep(0.5) or x, range(14), max_running=1)
        total = steps.call(sum, slow)
    assert (total.results(timeout=120), len(slow.status().batches) > 1) == ([91], True)


def test_a_merge_that_runs_again_replaces_its_file(at_site, site):
    with at_site(ON_ACCESS_POINT).pipeline("study", python=site.python) as steps:
        read = steps.map(lambda n: n or int(Path("zero").read_text()), [0, 1], max_running=1)
        merge = steps.call(lambda n: Path("all").write_text(str(n)), read, errors="skip")
    assert (merge.results(), Path("all").read_text()) == ([3], "[1]")
    Path("zero").write_text("0")
    read.retry(files=["zero"])
    assert (merge.results(), Path("all").read_text()) == ([6], "[0, 1]")


def test_a_site_that_cannot_run_it_says_why_and_queues_nothing(at_site):
    for shape, rules, error, why in [
        (SPOOLING_HUB, {}, jc.InvalidSubmit, "does not see"),
        (
            ON_ACCESS_POINT,
            {"access_point_config": "START_SCHEDULER_UNIVERSE = false"},
            jc.InvalidSubmit,
            "runs no DAGs",
        ),
        (ON_ACCESS_POINT, {"needs_account": True}, jc.MissingKey, "accounting_group"),
    ]:
        pool = at_site(shape, **rules)
        with pytest.raises(error, match=why), pool.pipeline("study") as steps:
            steps.call(sum, steps.map(abs, [1], send_environment=False), send_environment=False)
        assert (len(pool.jobs()), pool.runs(), pool.pipelines()) == (0, [], [])


def test_a_dagman_that_cannot_start_is_explained(at_site):
    pool = at_site(ON_ACCESS_POINT, user_config="LOG = /nowhere")
    with pool.pipeline("study") as steps:
        step = steps.map(abs, [1], send_environment=False)
    eventually(lambda: any("cannot chdir to dir" in note for note in step.status().notes))
