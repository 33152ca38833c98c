"""tests/stored/ has what each format version left on disk. Its files never change."""

import json
import shutil
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.credentials import copies
from jupyter_condor.jobs import rerun_log
from jupyter_condor.kernels import kernelspecs, records, status
from jupyter_condor.kernels.profiles import Profile
from jupyter_condor.personal import programs
from jupyter_condor.submit import (
    batch_record,
    chosen_requests,
    credential_choice,
    receipts,
    rerun_description,
)
from support import ROOT


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    folder = Path(shutil.copytree(ROOT / "tests/stored/1", tmp_path / "state"))
    folder.chmod(0o700)
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(folder))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    shutil.move(folder / "kernelspecs", tmp_path / "kernels")
    return folder


def test_the_personal_pool(monkeypatch):
    monkeypatch.setattr(programs.Release, "complete", True)
    found = jc.PersonalPool().status()
    assert (found.release, found.schedds) == ("/opt/htcondor", ["ap1@localhost"])
    assert "watchdog" in found.limits


def test_a_kernel_and_its_profile():
    (record,) = records.stored()
    assert (record["job"], record["order"]["id"]) == ("ap1@localhost#3.0", record.fields.launch.id)
    assert (status.of(record)["job_id"], record.fields.port) == ("ap1@localhost#3.0", 39311)
    profile = Profile.from_dict(record.fields.profile)
    assert (profile.size, profile.pool["personal"]) == ("1 CPU, 512 MB", True)
    assert profile.to_dict().items() <= kernelspecs.installed()["slot"].items()


def test_a_receipt_and_a_tickets_record():
    assert receipts.schedd_for("tag") == "ap1@localhost"
    assert [each.owners for each in copies.stored()] == [{"kerberos": "ada@EXAMPLE.TEST"}]


def test_a_run():
    run = jc.Pool(personal=True, start=False).load("scan 1")
    assert run.results("skip") == [12, 6, 3]
    assert [run.input(n) for n in range(4)] == [1, 2, 0, 4]
    assert [(each.kind, each.indices) for each in run.failures()] == [("cancelled", [2])]


def test_a_later_version_is_refused_and_left_alone(state):
    path = state / "runs/scan%201/run.json"
    path.write_text(later := json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(jc.BadConfig, match="newer jupyter-condor"):
        jc.Pool(personal=True, start=False).load("scan 1")
    assert path.read_text() == later


def test_a_run_of_version_2_with_files_that_wait(state):
    folder = shutil.copytree(ROOT / "tests/stored/2/runs/files", state / "runs/files")
    record = (folder / "run.json").read_text()
    (folder / "run.json").write_text(record.replace("/home/ada/study", str(Path.cwd())))
    run = jc.Pool(personal=True, start=False).load("files")
    assert (run.results(), run.input(1)) == ([2, 2], "b.txt")
    assert [Path(f"{name}.txt.out").read_text() for name in "ab"] == ["aa", "bb"]
    assert len(run.tracker.record.environment.layers) == 4


def test_a_pipeline_whose_runs_have_version_4_and_keep_older_results(state):
    shutil.copytree(ROOT / "tests/stored/4", state, dirs_exist_ok=True)
    steps = jc.Pool(personal=True, start=False).pipeline("study")
    assert (steps["invert"].results("skip"), steps["sum"].results()) == ([2, 3], [5])
    assert [each.summary for each in steps.status().steps] == ["1 failed", "done"]


def test_a_run_of_version_3_with_times_and_output(state):
    shutil.copytree(ROOT / "tests/stored/3/runs/timed", state / "runs/timed")
    run = jc.Pool(personal=True, start=False).load("timed")
    assert (run.results("skip"), run.output(2)) == ([12, 6, 3], "input 0\n")
    assert [each.index for each in run.status().slowest] == [3, 1, 0, 2]


def test_a_batch_its_reruns_and_the_chosen_requests():
    stored = ROOT / "tests/stored/reruns-1"
    record = batch_record.FORMAT.read(stored / "batch.json")
    again = rerun_description.describe(record, 12, {1: 1}, [], {})
    assert [(item["title"], item["rerun_process"]) for item in again.items] == [("b, c", "1")]
    assert again.options.name == "fits"
    assert rerun_log.new_jobs(rerun_log.FORMAT.read(stored / "reruns.json").entries) == {1: (13, 0)}
    (choice,) = chosen_requests.FORMAT.read(stored / "requests.json").choices
    assert (choice.key, choice.amount, choice.replaces) == ("request_memory", 256, [4096])


def test_a_wish_for_a_ticket_outlasts_the_migrations(state):
    key = credential_choice.KEYS["kerberos"]
    stored = json.loads((path := state / "runs/scan%201/run.json").read_text())
    path.write_text(json.dumps(stored | {"options": stored["options"] | {"forward_ticket": True}}))
    assert (
        jc.Pool(personal=True, start=False).load("scan 1").tracker.record.options.submit[key]
        == "true"
    )
    stored = json.loads((ROOT / "tests/stored/reruns-1/batch.json").read_text())
    record = batch_record.FORMAT.from_dict(stored | {"forward_ticket": True}, "the sample")
    assert record.statements[0].text == f"{key} = true"


def test_records_with_a_proxy_and_a_token(state):
    shutil.copytree(ROOT / "tests/stored/5", state, dirs_exist_ok=True)
    run = jc.Pool(personal=True, start=False).load("grid")
    assert (run.results(), run.tracker.record.options.submit[credential_choice.KEYS["x509"]]) == (
        [1],
        "true",
    )
    assert copies.kinds_in_use() == ["kerberos", "x509", "token"]
    assert {"x509": "/DC=test/O=Example/CN=Ada"} in [
        each.fields.owners for each in records.stored()
    ]
    (path,) = state.glob("batches/*/*.json")
    assert "WantsToken = true" in batch_record.FORMAT.read(path).text
