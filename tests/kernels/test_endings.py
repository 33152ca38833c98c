"""Every way to lose a slot has its reason in the notebook, and leaves no job."""

import contextlib
import json

import pytest

import jupyter_condor as jc
import kernel_support
from jupyter_condor.kernels import reasons, records
from support import cli, eventually, tool, write_settings

SLEEP = "import time; print(flush=True); time.sleep(600)"


@pytest.fixture(scope="module")
def pool(personal):
    """Its queue is not emptied after each test, because `timed_kernels` run meanwhile."""
    return jc.Pool(personal=True)


@pytest.fixture(scope="module", autouse=True)
def timed_kernels(pool, home, tmp_path_factory):
    """Two kernels whose limits run out while the other tests run, each with a running cell."""
    with contextlib.ExitStack() as undo:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder := tmp_path_factory.mktemp("timed"))
            limited = undo.enter_context(contextlib.closing(kernel_support.start(pool, time="6s")))
            sleep = limited.client.execute(f"x = 1; {SLEEP}")
            patch.setenv(*write_settings(folder, kernel_idle_limit=6).popitem())
            idle = undo.enter_context(contextlib.closing(kernel_support.start(pool)))
            work = idle.client.execute("import time; time.sleep(7)")
        yield {"limited": (limited, sleep), "idle": (idle, work)}


def leaves_the_queue(kernel, pool):
    return eventually(lambda: kernel.job.id not in pool.jobs().ids)


def test_the_watchdog_is_named_and_a_restart_gets_more_memory(start_kernel, personal, image):
    if "cgroup" in personal.status().limits:
        pytest.skip("this machine's personal pool has cgroups")
    kernel = start_kernel(memory="256MB", image=image)
    kernel.run("import os")
    assert "once a second" in cli("kernel", "status").stdout
    assert "once a second" in cli("pool", "status").stdout
    hog = "x = b'x' * (280 << 20)\n"
    detached = f"if not os.fork():\n os.setsid()\n if os.fork(): os._exit(0)\n {hog} {SLEEP}\n"
    output = kernel.run(detached + SLEEP)
    for words in ("out of memory", "asked for 256 MB", "watchdog", "new slot with 512 MB"):
        assert words in output
    kernel.restart()
    assert kernel.run(f"{hog}print(len(x) >> 20)") == "280"
    assert kernel.slot.status()["slot"]["memory"] == 512


@pytest.mark.parametrize(
    ("how", "words"),
    [("condor_hold", "was held: via condor_hold"), ("condor_vacate_job", "was evicted")],
)
def test_held_or_evicted(start_kernel, pool, monkeypatch, how, words):
    monkeypatch.setattr(reasons, "_HOLD_TIMEOUT", 0)
    kernel = start_kernel()
    cell = kernel.client.execute(SLEEP)
    kernel.next_message("stream")
    assert tool(pool, how, kernel.job.id.local).returncode == 0
    assert words in kernel.reply_to(cell)["evalue"]
    assert leaves_the_queue(kernel, pool)


def test_stop_from_another_process(start_kernel, pool):
    kernel = start_kernel()
    kernel.run("1")
    rows = json.loads(cli("kernel", "status", "--json").stdout)["kernels"]
    (row,) = (each for each in rows if each["job_id"] == str(kernel.job.id))
    assert (row["id"], row["state"]) == (kernel.manager.kernel_id, "running")
    assert 10 < row["usage"]["memory"] < 512
    cli("kernel", "stop", kernel.job.id.local)
    assert "was stopped" in kernel.run("1")
    assert leaves_the_queue(kernel, pool)
    kernel.shut_down()
    assert row["id"] not in [record.fields.id for record in records.stored()]


def test_the_time_limit(timed_kernels, pool):
    kernel, cell = timed_kernels["limited"]
    said = kernel.reply_to(cell)["evalue"]
    assert "time limit of 6 s was reached" in said
    assert "in the middle of a cell: time, x." in said
    assert "time limit is less than 3 s away" in kernel.slot.relay.usage.warning
    assert leaves_the_queue(kernel, pool)


def test_an_idle_kernel_is_warned_and_then_leaves_but_a_busy_one_stays(timed_kernels, pool):
    kernel, cell = timed_kernels["idle"]
    assert kernel.reply_to(cell)["status"] == "ok"
    assert "will be released" in eventually(lambda: kernel.slot.relay.usage.warning)
    assert leaves_the_queue(kernel, pool)
    assert "was idle for 6 s" in kernel.run("1")
