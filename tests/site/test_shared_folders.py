"""Whether the access point sees the user's folder decides how jobs are sent, not where it is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor import paths
from shared_pool import forget_known_jobs
from site_lab import ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB
from support import NEVER_STARTS, eventually, script

pytestmark = pytest.mark.slow

WRITES = "executable = write.sh\narguments = $(n)\nlog = log\nshould_transfer_files = YES\nqueue\n"


def is_spooled(job):
    return "StageInStart" in job.ad


@pytest.mark.parametrize(
    ("shape", "spooled", "tests"),
    [(ON_ACCESS_POINT, False, 0), (SHARED_HUB, False, 1), (SPOOLING_HUB, True, 1)],
)
def test_input_is_spooled_only_where_the_folder_is_not_shared(at_site, shape, spooled, tests):
    pool = at_site(shape)
    assert [is_spooled(pool.submit(NEVER_STARTS)[0]) for _ in range(3)] == [spooled] * 3
    assert len(pool.jobs()) == 3
    assert len(pool.history()) == 0
    assert len(pool.history(all_users=True)) == tests  # The answer of a test job is remembered.


def test_sharing_can_be_set(at_site, site):
    pool = at_site(SHARED_HUB, settings={"shared_with_access_point": []})
    assert is_spooled(pool.submit(NEVER_STARTS)[0])
    pool = at_site(SHARED_HUB, settings={"shared_with_access_point": [str(site.root / "homes")]})
    assert not is_spooled(pool.submit(NEVER_STARTS)[0])
    assert len(pool.history(all_users=True)) == 0


def test_one_input_outside_the_shared_disk_is_enough_for_spooling(at_site, site):
    pool = at_site(SHARED_HUB)
    (local := site.root / "hub/table.txt").write_text("from the hub\n")
    keys = {"executable": "/bin/cat", "arguments": "table.txt", "transfer_input_files": local}
    assert pool.submit(keys).wait(60)[0].stdout() == "from the hub\n"


def test_a_job_that_must_run_in_its_folder_is_never_spooled(at_site):
    in_place = NEVER_STARTS | {"should_transfer_files": "NO"}
    job = at_site(SHARED_HUB).submit(in_place)[0]
    assert job.ad["Iwd"] == os.getcwd()
    with pytest.raises(jc.InvalidSubmit, match=r"should_transfer_files = NO.* does not see"):
        at_site(SPOOLING_HUB).submit(in_place)


@pytest.mark.parametrize("has_tools", [True, False])
def test_a_dag_runs_from_a_hub_with_a_shared_disk(at_site, monkeypatch, has_tools):
    pool = at_site(SHARED_HUB)
    if not has_tools:
        monkeypatch.setattr(pool.site, "tool", lambda name: None)
    script("write.sh", 'echo "$1" > "out$1"')
    Path("write.sub").write_text(WRITES)
    Path("one.dag").write_text('JOB A write.sub\nVARS A n="1"\n')
    (manager,) = pool.submit_dag("one.dag").wait(90)
    assert (manager.exit_code, Path("out1").read_text()) == (0, "1\n")
    assert [node.state for node in manager.dag().nodes] == ["done"]


def test_a_dag_is_refused_with_the_reason_where_the_disk_is_not_shared(at_site):
    pool = at_site(SPOOLING_HUB)
    Path("write.sub").write_text(WRITES)
    Path("one.dag").write_text("JOB A write.sub\n")
    with pytest.raises(jc.InvalidSubmit, match=f"does not see {os.getcwd()}"):
        pool.submit_dag("one.dag")


def test_spooled_results_are_fetched_on_another_login_node(at_site, site):
    pool = at_site(SPOOLING_HUB)
    script("write.sh", 'echo "$1" > "out$1"')
    Path("../work/write.sub").write_text(WRITES)

    def on(node, *words, **env):
        command = site.on_login_node(node, sys.executable, "-m", "jupyter_condor", *words)
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
        return done.stdout + done.stderr

    assert "Submitted" in on("login1", "submit", "write.sub", "n=7", HOME=str(Path.cwd().parent))
    eventually(lambda: pool.jobs("completed"))
    elsewhere = on("laptop", "fetch", JUPYTER_CONDOR_HOME=str(site.root / "hub/another-home"))
    assert "submitted on login1.site.test" in elsewhere
    assert "were fetched" in on("login2", "fetch")
    assert Path("out7").read_text() == "7\n"


def test_a_named_run_is_found_on_another_login_node(at_site, site, monkeypatch):
    at_site(SHARED_HUB)
    home = Path.cwd().parent
    monkeypatch.delenv("JUPYTER_CONDOR_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ".local/state"))
    monkeypatch.setattr(paths, "is_on_network", lambda path: path.is_relative_to(home))

    def log_in(node):
        monkeypatch.setattr(paths, "_LOCAL_DISK", site.root / "hub" / node)
        forget_known_jobs(monkeypatch)
        return jc.Pool()

    log_in("login1").map(abs, [-1, -2], name="scan", python=site.python)
    pool = log_in("login2")
    assert [run.name for run in pool.runs()] == ["scan"]
    assert pool.load("scan").results(timeout=60) == [1, 2]
