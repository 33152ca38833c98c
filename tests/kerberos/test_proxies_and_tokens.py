"""Proxies and tokens in the personal pool, as a server that checks them sees it."""

import os
import subprocess
import time
from pathlib import Path

import pytest

import jupyter_condor as jc
from grid import ADA
from jupyter_condor.credentials import copies
from jupyter_condor.credentials.proxies import Proxy
from support import NEVER_STARTS, cli, eventually, script, serve


@pytest.mark.slow
def test_a_server_renews_a_token_and_passes_on_a_new_proxy(grid, pool, configure):
    configure(ticket_interval=1, token_command=grid.token_command(6))
    grid.proxy()
    with serve(Path.cwd()) as server:
        (job,), (other,) = (jc.Pool().submit(grid.job(k), credentials=k) for k in ("x509", "token"))
        grid.wait_for("x509", "Ada")
        grid.wait_for("token", "ada")
        first_ends = time.time() + 6
        grid.proxy(3600, "/DC=test/CN=Bob")  # Another person's proxy must not reach the job.
        assert "within 10 min" in server.api("credentials/forward", "POST", {})[1]["message"]
        copy = next(c for c in copies.stored() if c.folder.name == job.ad["JupyterCondorTag"])
        assert Proxy(str(copy.file("x509"))).status().subject == ADA
        time.sleep(1)  # A shadow overlooks a proxy that changes in the second of its own start.
        grid.proxy(7)
        grid.wait_for("x509", "refused")
        rows = server.get("credentials")["credentials"]
        assert [(r["state"], r["needed"]) for r in rows[1:]] == [("expired", True), ("valid", True)]
        grid.proxy()
        grid.wait_for("x509", "Ada")
        assert time.time() > first_ends
        grid.wait_for("token", "ada")
        grid.stop()
        assert (job.wait(60).exit_code, other.wait(60).exit_code) == (0, 0)
        eventually(lambda: not copies.stored())
    assert "X.509 proxy" in server.log.read_text()
    # The jobs have run in their own folder, as they would without credentials, and left none.
    assert {p.name for p in Path().glob("[!.]*")} - {server.log.name} == {
        "x509.sh",
        "token.sh",
        "done.txt",
    }


def test_what_a_submit_says_first(grid, pool):
    before = copies.stored(), len(pool.jobs())
    for kind in ("x509", "token"):
        with pytest.raises(jc.NoCredential, match="There is no"):
            pool.submit(NEVER_STARTS, credentials=kind)
    assert (copies.stored(), len(pool.jobs())) == before
    grid.proxy(60)
    with pytest.raises(jc.InvalidSubmit, match="voms-proxy-init"):  # HTCondor wants two minutes.
        pool.submit(NEVER_STARTS, credentials="x509")
    assert copies.stored() == before[0]

    grid.proxy(), grid.token()
    for options in ({"credentials": "x509"}, {"append": {"use_x509userproxy": True}}):
        for step in (pool.dry_run, pool.submit):
            assert "may run for 3 h" in " ".join(step(NEVER_STARTS, time="3h", **options).warnings)
    assert pool.submit(NEVER_STARTS, time="30min", credentials="x509,token").warnings == []
    run = pool.map(abs, [1], time="3h", credentials="token", requirements="false")
    assert "bearer token expires in" in repr(run)
    run.delete()
    assert "x509userproxy" not in pool.submit(NEVER_STARTS)[0].ad
    found = {each.check: each.summary for each in jc.diagnose(pool)}
    assert ("CN=Ada" in found["proxy"], "issuer.site.test" in found["token"]) == (True, True)


def test_getenv_does_not_copy_a_token_into_an_ad(grid, either_pool, monkeypatch):
    monkeypatch.setenv("BEARER_TOKEN", token := grid.new_token())
    jobs = either_pool.submit(NEVER_STARTS | {"getenv": True})
    assert "left out BEARER_TOKEN" in " ".join(jobs.warnings)
    Path("a.sub").write_text("executable = /bin/true\nrequirements = false\nqueue\n")
    Path("a.dag").write_text("JOB a a.sub\n")
    either_pool.submit_dag("a.dag")
    ads = str([job.ad for job in either_pool.jobs()])
    assert (os.environ["X509_CERT_DIR"] in ads, token in ads) == (True, False)


def test_a_hold_for_an_expired_proxy_is_explained_and_fixed(grid, pool):
    grid.proxy()
    keys = {"executable": script("a.sh", grid.use("x509")), "requirements": "MY.Go is true"}
    keys |= {"periodic_hold": "NumHolds is undefined", "periodic_hold_reason": '"Proxy expired"'}
    (job,) = pool.submit(keys, credentials="x509")
    grid.proxy(2)
    pool.forward_credentials()
    eventually(lambda: job.refresh().status == "held" and not jc.credentials_status()[1].valid)
    why = job.explain()
    assert (why.code, "You have no valid X.509 proxy" in repr(why)) == ("credentials", True)
    grid.proxy()
    assert "The job gets it when you release it" in repr(job.explain())
    job.edit(Go=True)
    job.fix()
    assert job.wait(60).stdout() == "Ada\n"


def test_a_rerun_and_a_pipeline_get_them_too(grid, pool):
    grid.proxy(), grid.token()
    both = f"{grid.use('x509')}\n{grid.use('token')}"
    fails_once = script("a.sh", f"{both}\n[ -e again ]")
    jobs = pool.submit({"executable": fails_once}, credentials="x509,token").wait(60)
    Path("again").touch()
    with pool.pipeline("study", credentials=["x509", "token"]) as steps:
        step = steps.call(subprocess.getoutput, both)
    assert jobs.rerun().wait(60)[0].stdout() == "Ada\nada\n"
    assert step.results(timeout=60) == ["Ada\nada"]
    steps.delete()


def test_why_names_the_credentials_that_had_expired_when_a_job_failed(grid, pool):
    grid.proxy(), grid.token(3)
    waits = script("a.sh", "until [ -e $1 ]; do sleep 0.1; done; exit 1")
    keys = {"executable": waits, "arguments": str(Path("end").absolute())}
    given, other = (pool.submit(keys, credentials=each)[0] for each in ("x509,token", "none"))
    eventually(lambda: not jc.credentials_status()[2].valid)
    Path("end").touch()
    why, other_why = (repr(each.wait(60).explain()) for each in (given, other))
    assert ("Its bearer token had expired at" in why, "proxy" in why) == (True, False)
    assert "token" not in other_why
    grid.token()
    assert "token" not in repr(given.explain())


# It is the last, because after a new proxy HTCondor may need a minute to remove the slot.
def test_a_kernel_and_a_map_get_both(grid, pool, configure, start_kernel, image):
    def both():
        return [kernel.run(f"!{grid.use(kind)}").strip() for kind in ("x509", "token")]

    configure(ticket_interval=3600)  # A kernel must not wait for that.
    grid.proxy(), grid.token()
    here = jc.Pool()
    run = here.map(
        subprocess.getoutput,
        [grid.use("x509"), grid.use("token")],
        credentials="x509,token",
        image=image,
    )
    kernel = start_kernel(here, credentials="x509,token", image=image, time="2h")
    assert "but a job may run for 2 h" in kernel.run("pass")
    assert both() == ["Ada", "ada"] == run.results(timeout=60)
    grid.proxy(3), grid.token(3)
    cli("credentials", "forward")
    eventually(lambda: both() == ["refused", "refused"])
    grid.proxy(), grid.token()
    cli("credentials", "forward")
    eventually(lambda: both() == ["Ada", "ada"])
    assert "Ada" in kernel.slot.status()["proxy"]
    assert list(Path().glob("[!.]*")) == []
