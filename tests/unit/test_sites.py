"""Site profiles: reading and choosing them, and what they make of a submit. No daemon is asked."""

import datetime
import json
import os
import shutil
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.diagnosis.capacity import capacity_for
from jupyter_condor.diagnosis.explain import explain
from jupyter_condor.diagnosis.facts import Facts, TimeFacts
from jupyter_condor.model import Slots
from jupyter_condor.settings import CondorSettings
from jupyter_condor.sites import reader, time_limits
from jupyter_condor.submit import sign_in
from support import ROOT, cli
from typed_files import SLOT

JOB = {"executable": "/bin/true"}


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """The admin has the stored profile. The user's folder is empty."""
    shutil.copytree(ROOT / "tests/stored/sites-1", admin := tmp_path / "admin")
    (user := tmp_path / "user/condor-sites").mkdir(parents=True)
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(user.parent))
    monkeypatch.setattr(reader, "jupyter_config_path", lambda: [user.parent, admin])
    monkeypatch.delenv("JUPYTER_CONDOR_POOL")
    Path("config").write_text("COLLECTOR_HOST = cm.example.org:9618?sock=collector\n")
    monkeypatch.setenv("CONDOR_CONFIG", os.path.abspath("config"))
    return admin / "condor-sites", user


def profile(text):
    Path("p.toml").write_text(f"version = 1\n{text}")
    return reader.load("p.toml")


def test_each_shipped_profile_names_its_source_and_says_that_it_was_not_run():
    shipped = [each for each in jc.list_sites() if each.name != "institute"]
    assert len(shipped) == 6
    for each in shipped:
        assert each.source.startswith("https://")
        assert "has not been run there" in each.note
    assert reader.for_pool(["Tweetybird04.cern.ch"]).name == "cern"
    assert reader.for_pool(["cmsgwms-collector-global.cern.ch"]).name == ""


def test_a_profile_is_chosen_by_the_argument_the_setting_or_the_pools_name():
    def chosen(**arguments):
        status = jc.Pool(**arguments).describe_site()
        return status.name, status.chosen_by

    assert chosen() == ("institute", "pool")
    assert chosen(collector="other.example.org") == ("other.example.org", None)
    settings = jc.use_site("ospool")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"Other": {"kept": 1}}))
    assert (chosen(), chosen(site="cern")) == (("ospool", "setting"), ("cern", "setting"))
    assert "+JobDurationCategory (Medium = 20h, Long = 40h)" in cli("site", "show").stdout
    cli("site", "use", "--auto")
    assert chosen() == ("institute", "pool")
    assert json.loads(settings.read_text())["Other"] == {"kept": 1}
    assert "institute" in cli("site", "list").stdout
    assert "institute, ospool" in cli("site", "use", "cren", code=1).stderr


def test_work_for_a_site_never_goes_to_the_personal_pool(monkeypatch):
    monkeypatch.delenv("CONDOR_CONFIG")
    monkeypatch.setattr("jupyter_condor.tracking.registry.machine_config", lambda: None)
    jc.use_site("cern")
    with pytest.raises(jc.NoPool, match="cern"):
        jc.Pool()
    assert jc.Pool(personal=True, start=False).describe_site().profile is None


def test_the_users_file_and_settings_override_the_admins_and_ours(folders):
    admin, user = folders
    (admin / "cern.toml").write_text('version = 1\nports = "9000"\n[time]\nmax = "7d"')
    (user / "cern.toml").write_text('version = 1\n[time]\ndefault = "1h"\n[submit]\npriority = 1')
    site = jc.Pool(site="cern").site
    assert (site.profile.time.key, site.profile.time.max) == ("+MaxRuntime", "7d")
    assert (site.profile.time.default, site.kernel_ports) == ("1h", "9000")
    settings = CondorSettings(kernel_ports="9100", submit_defaults={"priority": 2})
    site = jc.Pool(site="cern", settings=settings).site
    assert (site.kernel_ports, site.submit_defaults) == ("9100", {"priority": 2})


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('[time]\nmaximum = "3h"', "time.maximum"),
        ('[time]\nmax = "soon"', "time.max"),
        ("[time]\nmax = 3", "time.max"),
        ('[time]\nkey = "+A B"', "time.key"),
        ('[time]\nunit = "days"', "time.unit"),
        ('[time.classes]\nshort = "1h"', "time.key"),
        ('[time]\nkey = "+A"\nclasses = {short = "brief"}', "time.classes.short"),
        ("[account]\nrequired = true", "account.key"),
        ('[limits]\nmemory = "much"', "limits.memory"),
        ("[limits]\ncpus = 0", "limits.cpus"),
        ('[shared]\nnodes = ["afs"]', "shared.nodes"),
        ('[submit]\npriority = "1\\nqueue"', "submit"),
        ('ports = "high"', "ports"),
        ('credential = "password"', "credential"),
        ('name = "other"', "name"),
    ],
)
def test_a_wrong_profile_gets_an_error_with_the_file_and_the_key(text, key):
    with pytest.raises(jc.BadConfig) as refused:
        profile(text)
    assert f"`{key}` in the site profile {os.path.abspath('p.toml')}" in refused.value.message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"title = 'x'", "version"),
        (b"version = 2", "newer"),
        (b"version = 1\ntitle = x", "line 2"),
        ("version = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_is_no_profile_is_named(content, cause):
    Path("p.toml").write_bytes(content)
    with pytest.raises(jc.BadConfig, match=rf"(?s)(?=.*p\.toml)(?=.*{cause})"):
        jc.Pool(site="p.toml")


@pytest.mark.parametrize(
    ("site", "time", "keys"),
    [
        ("cern", "3h", {"+MaxRuntime": "10800"}),
        ("bonn", "90min", {"+MaxRuntimeHours": "2"}),
        ("ospool", "20h", {"+JobDurationCategory": '"Medium"'}),
        ("ospool", datetime.timedelta(hours=21), {"+JobDurationCategory": '"Long"'}),
        ("chtc", 60, {"allowed_execute_duration": "60"}),
        ("institute", "3h", {"+JobFlavour": '"workday"'}),
    ],
)
def test_time_is_spelt_as_the_site_does(site, time, keys):
    assert time_limits.keys_for(reader.load(site), time_limits.parse(time)) == keys


def test_what_a_job_is_granted_and_what_it_can_ask_for_next():
    ospool, bonn = reader.load("ospool"), reader.load("bonn")
    assert time_limits.granted(ospool, {}) == 20 * 3600
    assert time_limits.granted(ospool, {"JobDurationCategory": "long"}) == 40 * 3600
    assert time_limits.granted(bonn, {"+maxruntimehours": "2 * 24"}) == 48 * 3600
    assert [time_limits.longer(ospool, n * 3600) for n in (20, 40)] == [40 * 3600, None]
    assert [time_limits.longer(bonn, n * 86400) for n in (1, 4, 7)] == [2 * 86400, 7 * 86400, None]
    with pytest.raises(jc.InvalidSubmit, match=r"2430 min.*ospool allows at most 40 h"):
        time_limits.keys_for(ospool, time_limits.parse("40.5h"))


def test_requests_over_the_sites_limits_are_errors():
    (finding,) = jc.Pool(settings=CondorSettings(query_timeout=0.1)).check(
        JOB | {"request_memory": "17GB", "universe": "local"}
    )
    assert (finding.error, "at most 16GB" in finding.message) == (True, True)


def test_remembered_keys_are_spelt_as_the_site_does_and_stay_text(folders):
    pool = jc.Pool()
    assert pool.describe_site().missing.key == "+ProjectName"
    shutil.copy(folders[0] / "answers.json", folders[1])
    assert pool.site.submit_defaults == {"request_disk": "2000KB", "+ProjectName": '"dark matter"'}
    assert pool.describe_site().missing is None
    kept = pool.remember({"+Share": 5}, account='$(x) "y"', operating_system="el9", time="1h")
    assert kept == {
        "+Share": "5",
        "+ProjectName": r'"$(DOLLAR)(x) \"y\""',
        "MY.WantOS": '"el9"',
        "+JobFlavour": '"workday"',
    }
    for wrong in ({"operating_system": "el7"}, {"a b": "1"}, {"account": "x\nqueue"}):
        with pytest.raises(jc.InvalidInput):
            pool.remember({"priority": 1} | wrong)
    cli("site", "set", "+Share=", "time=")
    assert list(pool.describe_site().remembered) == ["+ProjectName", "MY.WantOS"]
    assert jc.Pool(collector="other.example.org").describe_site().remembered == {}


@pytest.mark.parametrize(
    ("code", "reason", "kind"),
    [
        (
            None,
            "Job removed by SYSTEM_PERIODIC_REMOVE due to wall time exceeded allowed max.",
            "time",
        ),
        (
            None,
            "Removed by SYSTEM_PERIODIC_REMOVE due to job running for more than 2 days.",
            "time",
        ),
        (26, "Job runtime longer than reserved", "time"),
        (21, "Error from slot1@node: Job failed to complete in 72 hrs", "time"),
        (None, "The job was on hold for too long", "removed"),
        (None, "It took too long (by user ada)", "removed"),
        (26, "The job's runtime memory is not allowed", "policy"),
    ],
)
def test_a_sites_words_tell_whether_it_was_the_time(code, reason, kind):
    ended = {"hold_code": code, "hold_reason": reason} if code else {"remove_reason": reason}
    status = jc.Status.HELD if code else jc.Status.REMOVED
    row = jc.JobInfo(jc.JobId("ap1", 1, 0), status, in_queue=bool(code), **ended)
    why = explain(Facts(row, {}, time=TimeFacts(3600, 7200)))
    assert (why.code, reason.rstrip(".") in why.summary) == (kind, True)
    assert ({"time": "2 h"} in [fix.changes for fix in why.fixes]) == (kind == "time")


def test_a_request_that_fits_no_slot_is_not_impossible_where_machines_come_and_go():
    slots = Slots([SLOT])
    assert capacity_for(slots, 999, 1, 0, False).fits == "never"
    slots.elsewhere = lambda: "machines join on demand"
    room = capacity_for(slots, 999, 1, 0, False)
    assert (room.fits, room.text.endswith("machines join on demand.")) == ("later", True)


def test_a_submit_that_only_prints_the_credds_address_says_so():
    error = sign_in.needed_first("Hello, ada.\nPlease visit: https://ap.example.org/key/ab12")
    assert error.message.endswith("sign in at https://ap.example.org/key/ab12")
