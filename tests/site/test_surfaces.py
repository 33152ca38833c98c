"""A site's profile and questions in `doctor`, in a notebook and over REST."""

import os
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

import jupyter_condor as jc
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from support import NEVER_STARTS, cli, serve

pytestmark = pytest.mark.slow


def findings(check, pool=None):
    return [each for each in jc.diagnose(pool) if each.check == check]


def test_doctor_drafts_a_profile_that_is_then_in_force(at_site):
    pool = at_site(SPOOLING_HUB, default_time=600, needs_account=True)
    (none,) = findings("site", pool)
    assert none.config == cli("site", "draft").stdout.strip()
    (file := Path(none.hint.split(" as ")[1].split()[0])).parent.mkdir(parents=True)
    file.write_text(none.config)
    pool = jc.Pool()
    in_force, missing = findings("site", pool)
    assert "my-site is in force, because it fits the pool's name" in in_force.summary
    assert (missing.level, "accounting_group" in missing.summary) == ("warning", True)
    pool.remember(account="physics")
    ad = pool.submit(NEVER_STARTS, time="1h")[0].ad
    assert (ad["MaxRuntime"], ad["AcctGroup"]) == (3600, "physics")
    (nodes,) = findings("nodes", pool)
    assert "memory limits were not checked" in nodes.summary
    (sharing,) = findings("sharing", pool)
    assert "schedd does not see this folder" in sharing.evidence
    assert "nodes do not see this folder" in sharing.evidence
    file.write_text(none.config + "\n[schedds]\nconstraint = 'Name =='")
    assert "schedds.constraint" in cli("jobs", code=1).stderr


def test_a_notebook_is_asked_for_the_account_once(at_site):
    pool = at_site(ON_ACCESS_POINT, needs_account=True)
    manager, client = start_new_kernel()
    prompts = []

    def answer(message):
        prompts.append(message["content"]["prompt"])
        client.input("physics")

    code = f"import jupyter_condor as jc; jc.Pool().submit({NEVER_STARTS}).ids"
    try:
        alone = client.execute_interactive(code, allow_stdin=False, timeout=60)["content"]
        assert alone["ename"] == "MissingKey"
        for _ in range(2):
            client.execute_interactive(code, allow_stdin=True, stdin_hook=answer, timeout=60)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert prompts == ["accounting_group: "]
    assert [job.ad["AcctGroup"] for job in pool.jobs()] == ["physics"] * 2


def test_rest_names_the_missing_key_and_remembers_it(at_site):
    pool = at_site(ON_ACCESS_POINT, default_time=600, needs_account=True)
    jc.use_site("../test-site.toml")
    body = {"description": NEVER_STARTS, "time": "2h"}
    with serve(Path(os.getcwd())) as server:
        assert "cern" in [each["name"] for each in server.get("sites")["sites"]]
        assert server.get("site")["profile"]["time"]["key"] == "+MaxRuntime"
        status, refusal = server.api("jobs", "POST", body)
        assert (status, refusal["code"], refusal["key"]) == (400, "missing_key", "accounting_group")
        site = server.api("site/keys", "PUT", {"keys": {"accounting_group": "art"}})[1]
        assert (site["remembered"], site["missing"]) == ({"accounting_group": "art"}, None)
        assert server.api("jobs", "POST", body)[0] == 201
    assert [(job.ad["AcctGroup"], job.ad["MaxRuntime"]) for job in pool.jobs()] == [("art", 7200)]
