"""The rules of a batch's report, and the parts of a rerun that need no daemon."""

from pathlib import Path

import pytest

from jupyter_condor.diagnosis import batch
from jupyter_condor.jobs import report_parts
from jupyter_condor.model import JobId, JobInfo, Status
from jupyter_condor.schedd import earlier_output, history_file
from jupyter_condor.submit import batch_record, chosen_requests, rerun_description, resubmit
from jupyter_condor.submit.options import SubmitOptions
from jupyter_condor.submitfile.description import describe


@pytest.mark.parametrize(
    ("failed_on", "successes", "named"),
    [
        ("aaab", {"a": 1, "b": 9}, "a"),
        ("aaaa", {"a": 5, "b": 5}, "a"),
        ("aaaa", {"a": 6, "b": 4}, None),  # It ran most of all jobs.
        ("aaabb", {"a": 5, "b": 5}, None),
        ("aabb", {"c": 9}, None),
        ("a", {"b": 9}, None),
        ("aaaa", {}, None),
        (["", "", "a"], {"b": 9}, None),
    ],
)
def test_which_host_is_named(failed_on, successes, named):
    assert getattr(batch.host_of_most(failed_on, successes), "name", None) == named


@pytest.mark.parametrize(
    ("rule", "asked", "highest", "stopped", "representative", "better"),
    [
        (batch.MEMORY, 8192, 300, False, True, 512),
        (batch.MEMORY, 8192, 300, False, False, None),
        (batch.MEMORY, 512, 10, False, True, None),
        (batch.MEMORY, 2048, 1000, False, True, None),
        (batch.MEMORY, 1024, 2000, False, False, 3072),
        (batch.MEMORY, 1024, 200, True, True, 2048),
        (batch.TIME, 3600, 3500, False, True, 7200),
        (batch.TIME, 86400, 1000, False, True, 2400),
    ],
)
def test_which_request_is_better(rule, asked, highest, stopped, representative, better):
    assert batch.better_request(rule, asked, highest, stopped, representative) == better


def test_jobs_outside_the_sample_join_it_only_if_it_has_one_message():
    def job(proc, code):
        return JobInfo(JobId("s", 1, proc), Status.COMPLETED, exit_code=code)

    groups = [[job(proc, code)] for proc, code in enumerate((1, 1, 2, 2, 2))]
    lines = {groups[at][0].id: str(at) for at in (0, 2, 3)}
    assert list(map(len, report_parts._with_unread(groups, lines))) == [2, 1, 1, 1]


@pytest.mark.parametrize("block", [1, 7, 100, 1 << 20])
def test_a_cluster_is_read_from_rotated_history_files_in_blocks_of_any_size(monkeypatch, block):
    monkeypatch.setattr(history_file, "_BLOCK_BYTES", block)

    def record(cluster, proc):
        text = f'ProcId = {proc}\nNote = "*** ClusterId = 1 \\"x\\""\nResidentSetSize = 2000\n'
        text += "MemoryUsage = ((ResidentSetSize + 1023) / 1024)\n"
        return f"{text}*** Offset = 0 ClusterId = {cluster} ProcId = {proc}\n"

    Path("old").write_text(record(1, 0) + record(12, 0) + record(1, 1))
    Path("new").write_text(record(1, 2) + record(21, 3) + record(1, 3) + "ProcId = 4\nNo")
    parser = history_file.Parser(["ProcId", "Note", "MemoryUsage", "ResidentSetSize"])
    found = list(map(parser.parse, history_file.records(["new", "old"], 1, lambda *seen: False)))
    assert [ad["ProcId"] for ad in found] == [3, 2, 1, 0]
    assert {(ad["Note"], ad["MemoryUsage"]) for ad in found} == {('*** ClusterId = 1 "x"', 2)}


def test_no_kept_output_is_ever_replaced():
    for text in ("first", "first", "second"):
        Path("out").write_text(text)
        earlier_output.keep(None, 12, 0, ["out", "missing"], [])
    kept = {path.name: path.read_text() for path in Path(".condor-output/batch-12").iterdir()}
    assert kept == {"out": "first", "out.1": "second"}


def test_a_choice_is_for_one_script_of_an_interpreter():
    def program(*words):
        return chosen_requests.program_of("/w", *words)

    assert program("/bin/python3", "-u a.py $(item)") == program("/bin/python3", "-u a.py 7")
    assert program("/bin/python3", "a.py") != program("/bin/python3", "b.py")
    assert program("./a.py", "x.py") == program("/w/a.py", "y.py")


def test_a_changed_macro_or_item_takes_effect_and_other_names_are_left_alone():
    text = "executable = a\nseed = 1\n+Seed = $(seed)\n+JobPrio = 1\n"
    text += "arguments = $(row) $(Step) $ENV(Process) $$(ProcId)\nqueue row,request_memory from (\n"
    description = describe(f"{text}a,1GB\nb,2GB\n)\n", None, Path())
    record = batch_record.draft(description, Path(), SubmitOptions())
    changed = rerun_description.changed_keys({"seed": 2, "priority": 3, "request_memory": 500})
    again = rerun_description.describe(record, 12, {1: 1}, changed, {}).description
    assert (again.get("seed"), again.get("+seed"), again.get("+jobprio")) == ("2", "$(seed)", None)
    assert again.get("arguments") == "$(row) $(rerun_step) $ENV(Process) $$(ProcId)"
    assert again.get("request_memory") == "500MB"
    assert again.queues[0].text.split("\n")[1] == "1,1,0,1,b,2GB"
    assert ",request_memory" not in again.queues[0].text


@pytest.mark.parametrize("used", [0, 5])
def test_a_default_request_becomes_the_size_of_the_slot_that_the_job_had(used):
    ad = {"RequestMemory": used, "MemoryUsage": used, "MemoryProvisioned": 128}
    assert resubmit.keys_of(ad)["request_memory"] == "128MB"
