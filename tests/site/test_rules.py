"""Jobs, maps and kernels obey a site's rules, or say which rule stops them."""

import concurrent.futures
import itertools
import os
import time
from pathlib import Path

import pytest

import jupyter_condor as jc
import kernel_support
from site_lab import ON_ACCESS_POINT, SCHEDD, SECOND_SCHEDD, SHARED_HUB, SPOOLING_HUB
from site_rules import SIGN_IN_ADDRESS
from support import NEVER_STARTS, cli, eventually, script

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("shape", "rules"), [(SPOOLING_HUB, {}), (ON_ACCESS_POINT, {"no_late_materialization": True})]
)
def test_max_running_holds_without_late_materialization(at_site, site, shape, rules):
    def span(number):
        return time.time(), time.sleep(2) or time.time()

    pool = at_site(shape, access_point_config="NEGOTIATOR_CYCLE_DELAY = 5", **rules)
    limited = {"chunksize": 1, "max_running": 2, "+KeepClaimIdle": 0}
    spans = pool.map(span, range(3), python=site.python, **limited).results(timeout=60)
    changes = sorted((at, step) for each in spans for at, step in zip(each, (1, -1), strict=True))
    assert max(itertools.accumulate(step for _, step in changes)) <= 2


def test_input_is_spooled_for_a_description_with_max_idle(at_site):
    pool = at_site(SPOOLING_HUB)
    Path("input").write_text("sent\n")
    keys = {"executable": "/bin/cat", "arguments": "input", "transfer_input_files": "input"}
    jobs = pool.submit(keys | {"max_idle": 1, "queue": 2})
    assert [job.stdout() for job in jobs.wait(30)] == ["sent\n"] * 2
    assert "max_idle" in jobs.warnings[0]


def test_a_limit_that_cannot_be_enforced_is_refused(at_site):
    pool = at_site(ON_ACCESS_POINT, no_late_materialization=True)
    keys = NEVER_STARTS | {"max_materialize": 1, "concurrency_limits_expr": '"db"', "queue": 3}
    with pytest.raises(jc.InvalidSubmit, match="late materialization"):
        pool.submit(keys)
    assert len(pool.jobs()) == 0
    (warning,) = pool.submit(NEVER_STARTS | {"max_materialize": 1, "queue": 3}).warnings
    assert "NEGOTIATOR_CYCLE_DELAY is too short" in warning


def test_all_our_requests_have_a_unit_and_ask_for_disk(at_site, site):
    pool = at_site(ON_ACCESS_POINT, needs_units_and_disk=True)
    with pytest.raises(jc.InvalidSubmit, match="request_disk"):
        pool.submit(NEVER_STARTS)
    job = pool.submit(NEVER_STARTS | {"request_memory": 256, "request_disk": 20_000})[0]
    assert (job.ad["RequestMemory"], job.ad["RequestDisk"]) == (256, 20_000)
    with Path("large").open("w") as file:
        file.truncate(700 << 20)
    idle = {"python": site.python, "requirements": "false"}
    small = pool.map(abs, [1], **idle).jobs[0].ad["RequestDisk"]
    large = pool.map(abs, [1], transfer_input_files="large", **idle).jobs[0].ad["RequestDisk"]
    assert large - small >= 700 << 10
    Path("large").unlink()
    kernel = kernel_support.start(pool, python=site.python)
    try:
        assert kernel.run("print(1 + 1)") == "2"
    finally:
        kernel.close()


def test_a_map_needs_no_chirp(at_site, site):
    pool = at_site(SHARED_HUB, no_chirp=True)
    assert pool.map(abs, [-1, -2, -3], python=site.python).results(timeout=60) == [1, 2, 3]


def test_a_required_account_is_asked_for_once_and_remembered(at_site, monkeypatch):
    pool = at_site(ON_ACCESS_POINT, profile=True, needs_account=True)
    with pytest.raises(jc.MissingKey, match="site set accounting_group=") as refused:
        pool.submit(NEVER_STARTS)
    assert (refused.value.key, len(pool.jobs())) == ("accounting_group", 0)
    pool.remember(account="physics")
    assert pool.submit(NEVER_STARTS)[0].ad["AcctGroup"] == "physics"
    assert pool.submit(NEVER_STARTS | {"accounting_group": "art"})[0].ad["AcctGroup"] == "art"


def test_with_no_profile_the_schedds_refusal_leads_to_the_question(at_site):
    pool = at_site(SHARED_HUB, needs_account=True)
    Path("a.sub").write_text("executable = /bin/true\nrequirements = false\nqueue\n")
    assert "site set accounting_group=" in cli("submit", "a.sub", code=1).stderr
    main, terminal = os.openpty()
    os.write(main, b"physics\n")
    assert "accounting_group" in cli("submit", "a.sub", stdin=terminal).stderr
    os.close(main), os.close(terminal)
    cli("submit", "a.sub")
    assert [job.ad["AcctGroup"] for job in pool.jobs()] == ["physics"] * 2
    assert not any("StageInStart" in job.ad for job in pool.jobs())


def test_the_sites_wrapper_around_condor_submit_is_used(at_site):
    assert at_site(SHARED_HUB, wrapper=True).submit(NEVER_STARTS)[0].ad["ViaWrapper"] is True


def test_a_draining_schedd_gets_no_jobs_although_it_has_the_fewest(at_site):
    pool = at_site(SHARED_HUB, draining_schedd=True)
    pool.submit(NEVER_STARTS | {"queue": 3}, schedd=SCHEDD)
    eventually(lambda: [each.advertised["idle"] for each in pool.schedds()] == [3, 0])
    assert pool.submit(NEVER_STARTS)[0].id.schedd == SCHEDD

    def chosen_by(constraint):
        Path(file := f"{len(constraint)}.toml").write_text(
            f'version = 1\nschedds.submit_constraint = "{constraint}"'
        )
        return jc.Pool(site=file).submit_watcher().schedd.name

    assert chosen_by("SiteDraining is true") == SECOND_SCHEDD
    with pytest.raises(jc.Unreachable, match="takes new jobs"):
        chosen_by("false")


def test_somebody_elses_schedd_breaks_nothing(at_site, site):
    pool = at_site(SPOOLING_HUB, foreign_schedd=True)
    job = pool.submit(NEVER_STARTS)[0]
    assert job.id.schedd == SCHEDD
    assert pool.job(job.id.local).id == job.id
    assert (pool.jobs().ids, pool.jobs().problems) == ([job.id], [])
    assert pool.batches().problems == []
    assert [bool(each.problem) for each in pool.schedds()] == [False, True]
    assert [each.name for each in jc.Pool(site="../test-site.toml").schedds()] == [SCHEDD]


def test_a_schedd_with_jobs_from_a_terminal_is_the_users_too(at_site, site):
    pool = at_site(SPOOLING_HUB, draining_schedd=True, settings={"query_timeout": 2})
    pool.submit(NEVER_STARTS, schedd=SCHEDD)
    site.tool("condor_submit", "-name", SECOND_SCHEDD, "-", input="executable = /bin/true\nqueue\n")
    eventually(lambda: SECOND_SCHEDD in site.tool("condor_status", "-submit", "-af", "ScheddName"))
    site.second_access_point.stop()
    assert SECOND_SCHEDD in cli("jobs", code=3).stderr


@pytest.mark.parametrize("has_tools", [True, False])
def test_a_sign_in_address_is_shown_at_once(at_site, site, capfd, monkeypatch, has_tools):
    settings = {"shared_with_access_point": [str(site.root / "homes")]}
    pool, printed = at_site(SHARED_HUB, sign_in=True, settings=settings), []
    if not has_tools:
        monkeypatch.setattr(pool.site, "tool", lambda name: None)
    service = f"box{int(has_tools)}"
    with concurrent.futures.ThreadPoolExecutor() as threads:
        jobs = threads.submit(pool.submit, NEVER_STARTS | {"use_oauth_services": service})
        try:
            eventually(
                lambda: (
                    printed.append(capfd.readouterr().err) or SIGN_IN_ADDRESS in "".join(printed)
                ),
                15,
            )
        finally:
            Path("../signed-in").touch()
        assert len(jobs.result()) == 1
    assert list(site.access_point.disk.glob(f"credentials/*/{service}.top"))


def test_a_job_is_not_called_impossible_where_the_schedd_flocks(at_site):
    huge = {"executable": "/bin/true", "request_memory": "900GB"}
    assert at_site(ON_ACCESS_POINT).submit(huge)[0].explain().code == "never"
    pool = at_site(ON_ACCESS_POINT, access_point_config="FLOCK_TO = 127.0.0.1:1")
    why = pool.submit(huge)[0].explain()
    assert (why.code, "never" in why.summary) == ("elsewhere", False)
    assert "900 GB" in why.summary
    assert "127.0.0.1:1" in why.summary


def test_slots_are_asked_only_for_the_attributes_that_matter(at_site, site):
    pool = at_site(ON_ACCESS_POINT)
    log = site.access_point.disk / "log/CollectorLog"
    job = pool.submit({"executable": "/bin/true", "+Big": "TARGET.Cpus > 9", "requirements": "Big"})
    before = len(log.read_text())
    assert job[0].explain().code == "never"
    fitting = pool.submit({"executable": "/bin/true", "hold": False, "+Wait": 1} | NEVER_STARTS)
    assert fitting[0].explain().code == "never"
    asked = [line for line in log.read_text()[before:].splitlines() if "DynamicSlot" in line]
    assert asked
    assert not any("projection={}" in line for line in asked)


@pytest.mark.parametrize("keys", [{"log": "log", "log_xml": True}, {"dagman_log": "other.log"}])
def test_the_state_is_right_when_our_event_log_is_of_no_use(at_site, keys):
    pool = at_site(ON_ACCESS_POINT, settings={"refresh_interval": 3600})
    job = pool.submit({"executable": script("fails.sh", "exit 3")} | keys)[0]
    assert job.wait(20).exit_code == 3


def test_a_kernel_tries_another_node_after_a_bad_one(at_site, site):
    pool = at_site(ON_ACCESS_POINT)
    broken = site.root / "software/bin/broken-on-node1"
    script(broken, f'[ "$(hostname)" = node2.site.test ] || exit 1\nexec "{site.python}" "$@"')
    first = {"rank": 'Machine == "node1.site.test"'}
    kernel = kernel_support.start(pool, python=str(broken), submit=first)
    try:
        assert kernel.run("import socket; print(socket.gethostname())") == "node2.site.test"
        assert [job.info.host for job in pool.history()] == ["node1.site.test"]
    finally:
        kernel.close()
    kernel = kernel_support.start(pool, python="/no/such/python")
    try:
        failure = kernel.run("1")
        assert all(word in failure for word in ("/no/such/python", "node1", "node2")), failure
    finally:
        kernel.close()
