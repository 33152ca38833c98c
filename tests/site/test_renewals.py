"""Renewed credentials reach running jobs from a hub and a laptop, or the submit says why not."""

import concurrent.futures
import shutil
import time
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor import paths
from jupyter_condor.credentials import copies
from jupyter_condor.submit import sign_in
from site_hosts import USER
from site_lab import SHARED_HUB, SPOOLING_HUB
from site_rules import Rules
from support import cli, eventually, script

pytestmark = pytest.mark.slow
QUICK = {"ticket_interval": 1, "trusted_domains": ["*.site.test"]}
ACCEPTED = {"kerberos": "ada@EXAMPLE.TEST", "x509": "Ada", "token": "ada"}


@pytest.fixture
def rules(htcondor_version):
    """HTCondor 23.9 cannot delegate a proxy with a current OpenSSL, so its sites copy them."""
    line = f"DELEGATE_JOB_GSI_CREDENTIALS = {htcondor_version >= (25,)}\n"
    # HTCondor stalls for a minute if a starter calls its shadow just as that passes on a proxy.
    return {
        "node_config": "STARTER_UPDATE_INTERVAL = 300\nSTARTER_INITIAL_UPDATE_INTERVAL = 300",
        "access_point_config": f"{line}SHADOW_CHECKPROXY_INTERVAL = 1",
        "user_config": line,
    }


def expire_and_renew(grid, realm, pool, kinds):
    def sign_in_for(seconds):
        realm.kinit("-f", "-l", f"{seconds}s")
        grid.proxy(seconds), grid.token(seconds)
        pool.forward_credentials()

    time.sleep(1)  # A shadow overlooks a proxy that changes in the second of its own start.
    for seconds, answers in ((6, dict.fromkeys(kinds, "refused")), (3600, ACCEPTED)):
        sign_in_for(seconds)
        for kind in kinds:
            grid.wait_for(kind, answers[kind])


@pytest.fixture
def job_with(grid, realm):
    def submit(pool):
        """The proxy has a job of its own, which does not call its shadow every second."""
        shutil.copy(realm.env["KRB5_CONFIG"], "krb5.conf")
        keys = {"transfer_input_files": "krb5.conf", "environment": {"SERVICE": url}}
        keys |= {"should_transfer_files": "YES"}
        batches = [
            pool.submit(grid.job(*kinds) | keys, credentials=kinds)
            for kinds in (["kerberos", "token"], ["x509"])
        ]
        assert [each.warnings for each in batches] == [[], []]
        for kind, name in ACCEPTED.items():
            grid.wait_for(kind, name)
        return batches

    realm.kinit("-f")
    grid.proxy(), grid.token()
    with realm.service() as url:
        yield submit


def holders_of_secrets(site, grid):
    """This test's files with a key, token or ticket, on the access point, hub and homes."""
    secrets = [b"krbtgt\0\0\0\x0cEXAMPLE.TEST", *(each.encode() for each in grid.issued)]
    folders = [site.access_point.disk, site.root / "hub", site.root / "homes"]
    files = (p for top in folders for p in top.rglob("*") if p.is_file() and not p.is_symlink())
    files = (p for p in files if p.stat().st_ctime >= (grid.folder / "vomses").stat().st_ctime)
    return [
        p for p in files if p.stat().st_size < 1 << 22 and any(s in p.read_bytes() for s in secrets)
    ]


def finish(site, grid, batches):
    in_use = holders_of_secrets(site, grid)
    assert {path.stat().st_mode & 0o777 for path in in_use} == {0o600}
    ads = site.tool("condor_q", "-long")
    assert not any(each in ads for each in ("krbtgt", *grid.issued))
    grid.stop()
    assert {(j.exit_code, j.info.starts) for each in batches for j in each.wait(60)} == {(0, 1)}
    assert (Path("done.txt").exists(), copies.stored()) == (True, [])
    site.clear()
    eventually(lambda: not holders_of_secrets(site, grid), 20)


def test_from_a_laptop(laptop, site, grid, realm, job_with, rules):
    laptop(QUICK, rules)
    pool = jc.Pool()
    jobs = job_with(pool)
    expire_and_renew(grid, realm, pool, ACCEPTED)
    assert "keep their ticket" not in cli("ticket", "forget").stderr
    grid.wait_for("kerberos", "refused")
    finish(site, grid, jobs)

    site.enforce(Rules(**rules, needs_proxy=True))
    with pool.pipeline("study", credentials="x509") as steps:
        step = steps.submit({"executable": script("a.sh", grid.use("x509")), "output": "out"})
    assert (len(step.results(timeout=60)), Path("out").read_text()) == (1, "Ada\n")
    eventually(lambda: cli("jobs") and not holders_of_secrets(site, grid))

    grid.proxy_file.unlink()  # Then the proxy is looked for on the access point.
    with pytest.raises(jc.InvalidSubmit, match="Run voms-proxy-init on"):
        pool.submit(grid.job("x509"), credentials="x509")


def test_from_a_hub_that_shares_only_its_home(
    at_site, site, grid, realm, job_with, rules, monkeypatch
):
    shared = {"shared_with_access_point": [str(site.root / "homes")]}
    pool = at_site(SHARED_HUB, settings=QUICK | shared, **rules)
    home = Path.cwd().parent
    monkeypatch.delenv("JUPYTER_CONDOR_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ".local/state"))
    monkeypatch.setattr(paths, "is_on_network", lambda path: path.is_relative_to(home))
    monkeypatch.setattr(paths, "_LOCAL_DISK", site.root / "hub/local-disk")
    jobs = job_with(pool)
    expire_and_renew(grid, realm, pool, ACCEPTED)
    finish(site, grid, jobs)


def test_from_a_hub_that_spools_at_a_site_that_needs_a_proxy(
    at_site, site, grid, realm, job_with, rules
):
    at_site(SPOOLING_HUB, settings=QUICK, **rules)
    Path("site.toml").write_text('version = 1\ncredential = "x509"\n')
    pool = jc.Pool(site="./site.toml")
    said = " ".join(pool.dry_run({"executable": "/bin/true"}, credentials="token").warnings)
    assert ("no later token can reach" in said, "proxy" in said) == (True, False)
    jobs = pool.submit(grid.job("x509", "token"), credentials="token")
    assert "no later token can reach" in " ".join(jobs.warnings)
    grid.wait_for("token", "ada")
    grid.wait_for("x509", "Ada")
    expire_and_renew(grid, realm, pool, ["x509"])
    finish(site, grid, [jobs])


@pytest.mark.parametrize("has_tools", [True, False])
def test_the_credds_own_sign_in_page(at_site, site, monkeypatch, has_tools):
    """The test does what the site's web page and credential monitor would: it stores the token."""
    service = f"drive{int(has_tools)}"
    config = f"CREDMON_WEB_PREFIX = https://login.site.test\n{service}_CLIENT_ID = us\n"
    paths.write_private(secret := site.access_point.disk / "client-secret", "ours")
    config += f"{service}_CLIENT_SECRET_FILE = {secret}\n{service}_RETURN_URL_SUFFIX = /r\n"
    config += f"{service}_AUTHORIZATION_URL = https://a.test\n{service}_TOKEN_URL = https://t.test"
    pool = at_site(SPOOLING_HUB, sign_in=True, no_storer=True, access_point_config=config)
    if not has_tools:
        monkeypatch.setattr(pool.site, "tool", lambda name: None)
    stored = site.access_point.disk / "credentials" / USER

    def signing_in(request):
        with concurrent.futures.ThreadPoolExecutor() as threads:
            result = threads.submit(request)
            (address,) = eventually(
                lambda: sign_in.addresses() or (result.done() and result.result())
            )
            assert address.startswith("https://login.site.test/key/")
            stored.mkdir(0o700, exist_ok=True)
            for suffix in ("use", "top"):
                paths.write_private(stored / f"{service}.{suffix}", '{"access_token": "t"}')
            return result.result()

    keys = {"executable": "/bin/sh", "transfer_executable": False, "use_oauth_services": service}
    keys |= {"arguments": ["-c", "cat $_CONDOR_CREDS/*.use"], "requirements": "MY.Go is true"}
    (job,) = signing_in(lambda: pool.submit(keys))
    assert (len(pool.jobs()), sign_in.addresses()) == (1, [])
    if has_tools:
        shutil.rmtree(stored)  # The site has swept it.
        job.edit(Go=True)
        eventually(lambda: job.refresh().info.stuck)
        assert f"no longer has your token for {service}" in job.explain().summary
        signing_in(job.fix)
        assert "access_token" in job.wait(60).stdout()
