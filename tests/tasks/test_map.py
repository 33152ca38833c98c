import array
import functools
import importlib
import json
import operator
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas
import pytest

import jupyter_condor as jc
from jupyter_condor.tasks import attempt_jobs, payload
from support import cli, eventually, tool


def stepper(folder="."):
    """It records each call, and then waits for a file named after its input, or for `all`."""
    here = Path(folder).absolute()

    def step(x):
        with (here / "calls").open("a") as calls:
            calls.write(f"{x}\n")
        while not (here / f"go-{x}").exists() and not (here / "all").exists():
            time.sleep(0.05)
        return x * x

    return step


def calls(folder="."):
    return path.read_text().split() if (path := Path(folder, "calls")).exists() else []


def test_closures_globals_and_local_modules_travel(pool, local_module, image):
    local_module("mine/__init__.py", "")
    local_module("mine/maths.py", "import other\nclass Box:\n  def __init__(s, v): s.v = v+other.K")
    local_module("other.py", "K = 100")
    local_module("late.py", "K = 1000")
    maths, scale = importlib.import_module("mine.maths"), 3

    def f(x):
        import late

        contained = os.path.exists("/etc/thin-image")
        return maths.Box(x * scale + late.K), contained, late.__file__

    run = pool.map(f, iter(range(20)), image=image, max_running=1 if image == "host" else None)
    shutil.rmtree("code")
    boxes, contained, files = zip(*run.results(), strict=True)
    assert [box.v for box in boxes] == [x * 3 + 1100 for x in range(20)]
    assert type(boxes[0]) is maths.Box
    assert set(contained) == {image == "host"}
    assert ".pyz/" in files[0]
    assert len(run.jobs) == (1 if image == "host" else 8)
    assert oct(run.folder.stat().st_mode)[-3:] == "700"


def test_packing_and_large_shared_arguments(pool):
    big = array.array("q", range(500_000))
    run = pool.map(lambda pair: pair[0][pair[1]], [(big, n) for n in range(5000)], max_running=2)
    given = pool.map(functools.partial(operator.getitem, big), range(10), chunksize=4)
    assert run.results() == list(range(5000))
    assert run.status().size < 1.5 * len(big.tobytes())
    assert (given.results(), len(given.jobs)) == (list(range(10)), 3)
    assert pool.map(abs, []).results() == []


def test_a_cap_on_running_jobs(pool):
    run = pool.map(stepper(), range(4), chunksize=1, max_running=2)
    eventually(lambda: len(calls()) == 2)
    eventually(lambda: run.status().counts == {"running": 2, "idle": 2})
    assert [job.ad["JobMaterializeLimit"] for job in pool.jobs()] == [2, 2]
    Path("all").touch()
    assert run.results() == [0, 1, 4, 9]


def test_one_bad_input_costs_one_input(pool):
    def f(x):
        ways = {
            2: lambda: os.killpg(0, signal.SIGKILL),
            4: lambda: __import__("ctypes").string_at(0),
            5: lambda: sys.exit(3),
            6: lambda: os._exit(0),
            7: threading.Lock,
        }
        return ways[x]() if x in ways else 100 // (x < 9) + x

    run = pool.map(f, range(12), max_running=1)
    found = run.results("return")
    assert run.results("skip") == [100, 101, 103, 108]
    assert found[2].message == f"Input 2 of {run.name} failed. The process was killed by SIGKILL."
    assert "SIGSEGV" in found[4].message
    assert "exit(3)" in found[5].message
    assert "exited with code 0" in found[6].message
    assert "cannot be pickled" in found[7].message
    assert isinstance(found[9].exception, ZeroDivisionError)
    assert "100 // (x < 9)" in found[9].traceback
    assert "worker.py" not in found[9].traceback
    assert (run.failures()[0].indices, len(run.failures())) == ([9, 10, 11], 6)
    with pytest.raises(jc.TaskFailed, match=r"(?s)Input 2 .*7 other inputs failed"):
        run.results()
    with pytest.raises(ZeroDivisionError):
        run.rerun(9)
    frame = run.to_pandas()
    assert list(frame) == ["input", "result", "error"]
    assert (frame.result[3], frame.error[9][:17]) == (103, "ZeroDivisionError")
    assert "3 inputs (9, 10, 11): ZeroDivisionError" in cli("runs", "show", run.name).stdout
    assert run.jobs.wait()[0].exit_code == 1
    fixed = run.retry(lambda x: -x).results()
    assert fixed == [100, 101, -2, 103, -4, -5, -6, -7, 108, -9, -10, -11]
    assert pool.load(run.name).results() == fixed


def test_an_evicted_job_goes_on_where_it_was(pool):
    runs = {}
    for way in ("live", "spooled"):
        Path(way).mkdir()
        for x in (0, 1):
            Path(way, f"go-{x}").touch()
        runs[way] = pool.map(stepper(way), range(4), max_running=1, spool=way == "spooled")
    eventually(lambda: all(calls(way) == ["0", "1", "2"] for way in runs))
    arriving = {way: run.as_completed() for way, run in runs.items()}
    early = {"live": [next(arriving["live"]), next(arriving["live"])], "spooled": []}
    for run in runs.values():
        # As an output transfer leaves it on a full disk.
        (run.folder / "attempt-1/jupyter-condor-results/0.2-4.late").write_text('{"version": 1')
    tool(pool, "condor_vacate_job", *(run.jobs[0].id.local for run in runs.values()), check=True)
    # Without a reschedule, the schedd starts the jobs again only after its next interval.
    eventually(lambda: tool(pool, "condor_reschedule") and all(len(calls(w)) == 4 for w in runs))
    for way in runs:
        Path(way, "all").touch()
    for way in runs:
        assert [*early[way], *arriving[way]] == [(0, 0), (1, 1), (2, 4), (3, 9)]
        assert calls(way) == ["0", "1", "2", "2", "3"]


def test_cancel_keeps_what_is_done_and_retry_takes_up_the_rest(pool):
    run = pool.map(stepper(), range(3), max_running=1, name="a/b <i>.ü $$(Memory) $(DOLLAR)")
    Path("go-0").touch()
    assert next(run.as_completed()) == (0, 0)
    with pytest.raises(TimeoutError, match="1 of 3 inputs done"):
        run.wait(0.1)
    assert "(1 completed, 2 cancelled)" in cli("runs", "cancel", run.name).stdout
    assert cli("runs", "list").stdout.count("cancelled") == 2
    assert run.status().counts == {"completed": 1, "removed": 2}
    assert run.results("skip") == [0]
    Path("all").touch()
    cli("runs", "retry", run.name)
    assert run.results() == [0, 1, 4]
    assert calls().count("0") == 1
    (listed,) = json.loads(cli("runs", "--json").stdout)["runs"]
    assert (listed["name"], listed["state"]) == (run.name, "finished")
    assert listed["size"] == sum(f.stat().st_size for f in run.folder.rglob("*") if f.is_file())
    cli("runs", "delete", run.name)
    assert not run.folder.exists()
    assert "no run called" in cli("runs", "show", run.name, code=1).stderr


def test_held_removed_and_unmatchable_jobs_are_not_waited_for(pool, monkeypatch):
    monkeypatch.setattr(attempt_jobs, "_EXPLAIN_IDLE_AFTER", 0)
    never = pool.map(abs, [-1], request_memory="900GB")
    held = pool.map(abs, [-2], hold=True)
    with pytest.raises(jc.JobHeld, match="submitted on hold"):
        held.results()
    held.jobs.remove()
    assert held.results("return")[0].summary == "Its job was removed"
    with pytest.raises(jc.WrongState, match="can never start: it asks for 900 GB"):
        never.results()
    assert never.retry(request_memory="256MB").results() == [1]


def test_a_changed_function_or_input_is_never_answered_from_the_old_run(pool):
    def scaled(k):
        return lambda row: {"y": row["x"] * k}

    table = pandas.DataFrame({"x": [1, 2]})
    first = pool.map(scaled(2), table, name="scan")
    assert first.to_pandas().to_dict("list") == {"x": [1, 2], "y": [2, 4], "error": [None, None]}
    again = pool.map(scaled(2), table.copy(), name="scan")
    assert again.status().batches == first.status().batches
    assert "Nothing new was submitted" in repr(again)
    with pytest.raises(jc.WrongState, match="its function"):
        pool.map(scaled(3), table, name="scan")
    with pytest.raises(jc.WrongState, match="its inputs changed"):
        pool.map(scaled(2), table + 1, name="scan")
    with pytest.raises(jc.WrongState, match=r"(?s)its Python changed.*replace=True"):
        pool.map(scaled(2), table, name="scan", python="/usr/bin/python3")
    for refused in ({"transfer_input_files": "typo.csv"}, {"schedd": "nowhere"}):
        with pytest.raises(jc.CondorError, match=r"typo|nowhere"):
            pool.map(scaled(3), table, name="scan", replace=True, **refused)
    assert pool.load("scan").results() == [{"y": 2}, {"y": 4}]
    assert pool.map(scaled(3), table, name="scan", replace=True).results() == [{"y": 3}, {"y": 6}]
    with pytest.raises(jc.WrongState, match="replaced"):
        first.results()
    assert pool.load("scan").status().id != first.tracker.record.id
    assert not (first.folder / "attempt-1").exists()


def test_a_slot_that_differs_is_named_once(pool, monkeypatch, local_module):
    with monkeypatch.context() as patch:
        patch.setattr(payload, "PYTHON", (3, 99))
        other = pool.map(abs, range(3), max_running=1)
    local_module("site-packages/rare.py", "__version__ = '2.0'\ndef f(x): return x")
    monkeypatch.syspath_prepend("code/site-packages")
    rare = importlib.import_module("rare")
    lacking = pool.map(rare.f, range(3), max_running=2)
    local_module("older/rare.py", "__version__ = '1.0'")
    older = pool.map(
        rare.f, range(3), max_running=1, environment={"PYTHONPATH": Path("code/older").absolute()}
    )
    nowhere = pool.map(abs, range(3), python="/no/such/python")
    eventually(lambda: len(pool.jobs()) == 0)  # So a run that is loaded must use the history.
    for run, words in (
        (pool.load(other.name), f"Python is 3.{sys.version_info[1]}, and this work needs 3.99"),
        (lacking, "The slot has no rare, and the submitter has 2.0."),
        (older, "The slot has rare 1.0, and the submitter has 2.0."),
        (nowhere, "no Python 3.9 or later called /no/such/python"),
    ):
        (group,) = run.wait().failures()
        assert (group.kind, group.count) == ("environment", 3)
        assert words in group.summary
    Path("venv/bin").mkdir(parents=True)
    Path("venv/bin/python").symlink_to(sys.executable)
    cli("runs", "retry", nowhere.name, "python=venv", "chunksize=1")
    assert nowhere.results() == [0, 1, 2]


def test_what_cannot_be_sent_is_refused_and_leaves_nothing(pool):
    lock = threading.Lock()

    def helper():
        return lock

    for call, words in (
        (lambda: pool.map(lambda x: helper(), [1]), "It uses `helper`, which uses `lock`"),
        (lambda: pool.map(abs, [1, lock]), "Input 1 "),
        (lambda: pool.map([1], abs), "Give a list"),
        (lambda: pool.map(abs, [1], chunksize=0), "chunksize"),
        (lambda: pool.map(abs, [1], name="a\nb"), "cannot be a run's name"),
        (lambda: pool.map(abs, [1], executable="x"), "`executable` cannot be set"),
        (lambda: pool.map(abs, [1], transfer_input_files="absent"), "absent"),
        (lambda: pool.map(abs, [1], transfer_input_files="$(item)"), r"\$\(item\) .* is empty"),
        (lambda: pool.map(abs, [1], transfer_input_files="./$(a)", a=""), "is empty"),
        (lambda: pool.map(abs, [1], transfer_input_files="$ENV(UNSET_HERE)"), "is empty"),
        (lambda: pool.map(abs, [1], request_memroy=1), "Did you mean `request_memory`"),
        (lambda: pool.map(abs, [1], memory=1), "Did you mean `request_memory`"),
        (lambda: pool.map(abs, [1], chunk_size=1), "Did you mean `chunksize`"),
        (lambda: pool.executor(degree=2), "use functools.partial"),
        (lambda: pool.map(abs, [1], python=Path.cwd()), "a folder with no bin/python"),
    ):
        with pytest.raises(jc.InvalidInput, match=words):
            call()
    assert (pool.runs(), len(pool.jobs())) == ([], 0)


def test_a_retry_splits_jobs_and_a_refused_one_changes_nothing(pool):
    run = pool.map(lambda x: 6 // (x % 4 == 0) + x, range(5), chunksize=3, hold=True)
    run.jobs[:1].release()
    eventually(lambda: run.status().counts == {"completed": 2, "failed": 1, "held": 2})
    assert run.results("skip", wait=False) == [6, 10]
    errors = run.to_pandas(wait=False).error.dropna()
    assert [each[:10] for each in errors] == ["It has not", "ZeroDivisi", "It has not"]
    with pytest.raises(jc.InvalidSubmit, match="typo"):
        run.retry(transfer_input_files="typo.csv", hold=False)
    assert (run.status().counts["held"], len(pool.jobs("held"))) == (2, 1)
    assert len(run.retry(lambda x: 1 // (x < 3), chunksize=1, hold=False).jobs) == 3
    assert (run.results("skip"), len(pool.jobs("held"))) == ([6, 1, 1, 10], 0)
    assert run.retry(str).results() == pool.load(run.name).results() == [6, 1, 1, "3", 10]


def test_failures_past_the_tenth_cause_are_counted(pool):
    run = pool.map(sys.exit, "abcdefghijkl", max_running=1).wait()
    assert (len(run.failures()), len(run.status().failures)) == (12, 10)
    assert "\nInput 9: The function called exit('j')\n… and 2 more causes" in repr(run)
    assert "\nThe input is 'a'.\n" in run.results("return")[0].message


@pytest.mark.parametrize("spool", [False, True])
def test_input_files_keep_their_relative_paths(pool, spool, monkeypatch):
    Path("my work").mkdir()
    monkeypatch.chdir("my work")
    for name in ("a/x.txt", "b/x.txt", "c/deep/y.txt"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(name)
    names, files = ["a/x.txt", "b/x.txt", "c/deep/y.txt"], "a/x.txt, $(more)"
    keys = {"transfer_input_files": files, "more": "b/x.txt, c", "preserve_relative_paths": True}
    here, keys["spool"] = os.getcwd(), spool
    run = pool.map(
        lambda n: os.getcwd() != here and Path(n).read_text(), names, chunksize=3, **keys
    )
    assert run.results() == names
    run.delete()
    assert [Path(name).read_text() for name in names] == names


def test_damage_is_named_and_costs_only_the_damaged_results(pool):
    run = pool.map(str, ["hello", "cut", "sound"], name="worn").wait()
    eventually(lambda: len(pool.jobs()) == 0)
    changed, cut, _ = sorted(run.folder.glob("*/*-results/*"))
    changed.write_bytes(changed.read_bytes().replace(b"hello", b"jello"))
    cut.write_bytes(cut.read_bytes()[:-1])
    again = pool.load("worn")
    assert [getattr(r, "kind", r) for r in again.results("return")] == [*["damaged"] * 2, "sound"]
    assert str(cut) in repr(again)
    assert again.retry().results() == pool.load("worn").results() == ["hello", "cut", "sound"]
    eventually(lambda: len(pool.jobs()) == 0)  # A job that ends later makes its folder again.
    (run.folder / "run.json").write_text('{"version": 1, "id"')
    with pytest.raises(jc.BadConfig, match=r"(?s)cut short.*runs delete worn"):
        pool.map(str, ["hello"], name="worn")
    cli("runs", "delete", "worn")
    assert not run.folder.exists()


@pytest.mark.parametrize("last_step", ["tasks.store.Store.write", "jobs.submitting.submit"])
def test_a_submit_that_is_killed_leaves_nothing_in_the_way(pool, last_step):
    code = f"""
import os, jupyter_condor as jc
pool = jc.Pool()
for name in ("again", "dropped"):
    if not os.fork():
        jc.{last_step} = lambda *given, **named: os.kill(os.getpid(), 9)
        pool.map(abs, [-1], name=name)
    os.wait()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    listed = cli("runs", "--json").stdout
    assert listed.count("submit was interrupted") == 2
    assert pool.map(abs, [-1], name="again").results() == [1]
    cli("runs", "delete", "dropped")
    assert [path.name for path in pool.load("again").folder.parent.iterdir()] == ["again"]


def test_a_disk_that_refuses_is_named_and_nothing_is_lost(pool):
    run = pool.map(lambda x: 1 // x, [1, 0], name="kept").wait()
    large, before = (
        functools.partial(max, bytes(2 << 20)),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        for call in (run.retry, lambda f: pool.map(f, [b""], name="kept", replace=True)):
            with pytest.raises(jc.CondorError, match=r"Cannot store the run in .*: File too large"):
                call(large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert pool.load("kept").results("skip") == [1]
    assert [path.name for path in run.folder.iterdir() if path.is_dir()] == ["attempt-1"]


@pytest.mark.slow
def test_where_a_site_forbids_chirp_results_come_at_the_end(shared_sites, as_site):
    with shared_sites("ENABLE_CHIRP_IO = false") as site:
        as_site(site.config)
        run = jc.Pool().map(abs, range(-20, 0), max_running=2)
        assert run.results() == list(range(20, 0, -1))
        run.delete()


def test_inputs_that_overwrite_a_file_in_a_shared_folder_are_named(pool):
    def write(x):
        Path(f"own-{x}").write_text("")
        Path("plot.png").write_text(str(x))

    with pytest.warns(
        UserWarning, match=r"Inputs 0 and 1 both wrote plot.png, so one has over"
    ) as said:
        pool.map(write, range(2), files=[]).wait()
    assert (len(said), sorted(os.listdir())) == (1, ["own-0", "own-1", "plot.png"])
