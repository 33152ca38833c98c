"""Every way to lose a slot has its reason in the notebook, and leaves no job."""

import json
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.kernels import records
from support import cli, eventually, tool

SLEEP = "import time; print(flush=True); time.sleep(600)"


def test_the_watchdog_is_named_and_a_restart_gets_more_memory(start_kernel, personal, image):
    if "cgroup" in personal.status().limits:
        pytest.skip("this machine's personal pool has cgroups")
    kernel = start_kernel(memory="256MB", image=image)
    kernel.run("import os")
    assert "once a second" in cli("kernel", "status").stdout
    assert "once a second" in cli("pool", "status").stdout
    hog = "x = b'x' * (280 << 20)\n"
    detached = f"if not os.fork():\n os.setsid()\n if os.fork(): os._exit(0)\n {hog} {SLEEP}\n"
    said = kernel.run(detached + SLEEP)
    for words in ("out of memory", "asked for 256 MB", "watchdog", "new slot with 512 MB"):
        assert words in said
    kernel.restart()
    assert kernel.run(f"{hog}print(len(x) >> 20)") == "280"
    assert kernel.slot.status()["slot"]["memory"] == 512


def test_a_profile_can_require_a_cgroup(start_kernel, daemons, pool):
    settings = Path(daemons.env["JUPYTER_CONFIG_DIR"], "jupyter_condor_config.json")
    settings.write_text(json.dumps({"CondorSettings": {"personal_cgroup": "/sys/fs/cgroup"}}))
    assert "not a subtree of cgroup v2" in daemons.cli("pool", "start", code=1).stderr
    settings.write_text(json.dumps({"CondorSettings": {"personal_cgroup": "none"}}))
    daemons.cli("pool", "start")
    theirs = jc.Pool(personal=False, config=daemons.config)
    kernel = start_kernel(on=theirs, confined=True)
    assert "requires a cgroup" in kernel.run("open('ran', 'w')")
    eventually(lambda: len(theirs.jobs()) == 0)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("how", "words"),
    [("condor_hold", "was held: via condor_hold"), ("condor_vacate_job", "was evicted")],
)
def test_held_or_evicted(start_kernel, pool, how, words):
    kernel = start_kernel()
    cell = kernel.client.execute(SLEEP)
    kernel.next_message("stream")
    assert tool(pool, how, kernel.job.id.local).returncode == 0
    assert words in kernel.reply_to(cell)["evalue"]
    eventually(lambda: len(pool.jobs()) == 0)


def test_the_time_limit(start_kernel, pool):
    kernel = start_kernel(time="6s")
    assert "time limit of 6 s is up" in kernel.run(SLEEP)
    assert "time limit is less than 3 s away" in kernel.slot.relay.usage.warning
    eventually(lambda: len(pool.jobs()) == 0)


def test_an_idle_kernel_is_warned_and_then_leaves_but_a_busy_one_stays(
    start_kernel, pool, configure
):
    configure(kernel_idle_limit=6)
    kernel = start_kernel()
    assert kernel.run("import time; time.sleep(7); print(1)") == "1"
    assert "will be given up" in eventually(lambda: kernel.slot.relay.usage.warning)
    eventually(lambda: len(pool.jobs()) == 0)
    assert "after 6 s of no use" in kernel.run("1")


def test_stop_from_another_process(start_kernel, pool):
    kernel = start_kernel()
    kernel.run("1")
    (row,) = json.loads(cli("kernel", "status", "--json").stdout)["kernels"]
    assert (row["id"], row["state"]) == (kernel.manager.kernel_id, "running")
    assert 10 < row["usage"]["memory"] < 512
    cli("kernel", "stop", kernel.job.id.local)
    assert "was stopped" in kernel.run("1")
    eventually(lambda: len(pool.jobs()) == 0)
    kernel.close()
    assert records.stored() == []
