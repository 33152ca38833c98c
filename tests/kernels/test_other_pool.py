"""Kernels in a pool that is not the default one. It has no cgroups, and its path is long."""

import json
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.kernels import request_buffer, slot
from support import SLEEPER, Daemons, eventually, noting_python

NO_IDLE_CLAIMS = "SUBMIT_ATTRS ="


def set_cgroup(site, cgroup):
    settings = {"personal_cgroup": cgroup, "personal_config": NO_IDLE_CLAIMS}
    file = Path(site.env["JUPYTER_CONFIG_DIR"], "jupyter_condor_config.json")
    file.write_text(json.dumps({"CondorSettings": settings}))


@pytest.fixture(scope="module")
def site(programs, tmp_path_factory):
    site = Daemons(tmp_path_factory.mktemp("site") / ("deep" * 30))
    set_cgroup(site, "none")
    with site.running():
        yield site


def test_a_folder_that_is_no_cgroup_is_refused(daemons):
    set_cgroup(daemons, "/sys/fs/cgroup")
    assert "cgroup v2" in daemons.cli("pool", "start", code=1).stderr


def test_a_kernel_waits_visibly_for_a_busy_slot_and_stays_in_its_pool(
    start_kernel, site, pool, configure, monkeypatch
):
    monkeypatch.setattr(request_buffer, "_PLACEHOLDER_AFTER", 0)
    monkeypatch.setattr(slot, "_EXPLAIN_AFTER", 0)
    configure(query_timeout=2, refresh_interval=1)
    theirs = jc.Pool(personal=False, config=site.config)
    blocker = theirs.submit(SLEEPER | {"request_cpus": eventually(theirs.slots)[0].cpus})[0]
    eventually(lambda: blocker.status == "running")
    start_kernel(on=theirs).shut_down()
    assert theirs.jobs().ids == [blocker.id]

    kernel = start_kernel(on=theirs)
    cancelled = kernel.client.execute("1")
    eventually(lambda: "are busy" in kernel.next_message("display_data")["data"]["text/plain"])
    kernel.manager.interrupt_kernel()
    assert kernel.reply_to(cancelled)["ename"] == "KeyboardInterrupt"
    kernel.client.execute("x = 1; print('ran')")
    blocker.remove()
    assert kernel.next_message("stream")["text"] == "ran\n"
    assert (len(theirs.jobs()), len(pool.jobs())) == (1, 0)

    with site.paused("schedd"):  # This shows as stale, and changes nothing.
        eventually(lambda: "stale" in kernel.slot.status()["summary"], 120)
        assert kernel.run("print(x)") == "1"
    eventually(lambda: "stale" not in kernel.slot.status()["summary"])
    assert (kernel.run("print(x)"), theirs.jobs().ids) == ("1", [kernel.job.id])


def test_a_profile_can_require_a_cgroup(start_kernel, site):
    theirs = jc.Pool(personal=False, config=site.config)
    kernel = start_kernel(on=theirs, confined=True, python=noting_python())
    assert "requires a cgroup" in kernel.run("open('ran', 'w')")
    eventually(lambda: len(theirs.jobs()) == 0)
    assert not Path("ran").exists()
    assert not Path("starts").exists()
