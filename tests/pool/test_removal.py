"""Jobs that will not go."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import jupyter_condor as jc
from support import NEVER_STARTS, SLEEPER, cli, eventually, missing, serve, tool


@pytest.fixture
def grid_job(twin_pool, two_schedds):
    """A job that one schedd has handed to the other, and whose proxy is then gone."""
    shutil.which("openssl") or missing("openssl")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=ada -keyout key -out cert"
    subprocess.run(make.split(), check=True, capture_output=True)
    proxy = Path("proxy").absolute()
    proxy.write_text(Path("cert").read_text() + Path("key").read_text())
    proxy.chmod(0o600)
    address = (
        (two_schedds.folder / "log/.collector_address").read_text().strip("<").partition("?")[0]
    )
    grid = {
        "universe": "grid",
        "grid_resource": f"condor ap2@localhost {address}",
        "x509userproxy": proxy,
    }
    job = twin_pool.submit(SLEEPER | grid, schedd="ap1")[0]
    eventually(lambda: len(str(job.ad.get("GridJobId")).split()) == 4)
    eventually(lambda: job.ad["JobStatus"] in (2, 5))
    proxy.unlink()
    # A gridmanager that is still running has the proxy in memory. In the field it is long gone.
    for process in two_schedds.processes("gridmanager"):
        process.kill()
    return job


def test_condor_rm_claims_success_and_the_job_comes_back(grid_job, twin_pool):
    assert "marked for removal" in tool(twin_pool, "condor_rm", grid_job.id.local).stdout
    eventually(lambda: (ad := grid_job.ad)["JobStatus"] == 5 and ad.get("JobStatusOnRelease") == 3)


def test_remove_tells_of_the_bounce_and_forces_only_when_asked(grid_job, twin_pool, tmp_path):
    remote = grid_job.ad["GridJobId"]
    with pytest.raises(jc.RemovalStuck, match="proxy") as caught:
        grid_job.remove()
    assert "remove --force" in caught.value.hint
    assert remote in caught.value.hint
    assert "force_remove" in cli("fix", grid_job.id, code=1).stderr
    with serve(tmp_path) as server:
        body = {"action": "remove", "jobs": [grid_job.id.local]}
        assert (
            server.api("schedds/ap1/actions", "POST", body)[1]["results"][0]["code"]
            == "removal_stuck"
        )
    assert grid_job.status == "held"
    (result,) = json.loads(cli("remove", "--force", grid_job.id, "--json").stdout)["results"]
    assert remote in result["message"]
    assert len(jc.Pool(schedd="ap1").jobs()) == 0


def test_the_real_end_of_a_job_that_its_own_policy_keeps(pool):
    job = pool.submit(NEVER_STARTS | {"leave_in_queue": "true", "periodic_hold": "true"})[0]
    with pytest.raises(jc.RemovalStuck, match=r"leave_in_queue|held again"):
        job.remove()
    assert pool.jobs().ids == [job.id]
    job.fix("force_remove")
    assert len(pool.jobs()) == 0
