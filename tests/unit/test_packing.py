"""What a run sends and what its jobs return, with no daemon."""

import dataclasses
import enum
import functools
import importlib
import json
import os
import subprocess
import sys
import threading
import types
import warnings
import zipfile
from pathlib import Path

import pytest

import jupyter_condor as jc
from daemons.task.claims import Block
from daemons.task.journal import NOTE, RESULT, Journal
from daemons.task.outbox import Outbox
from jupyter_condor.environments.archive import ARCHIVE, RESULTS
from jupyter_condor.tasks import by_value, local_modules, notebook_files, parts, payload, retries
from jupyter_condor.tasks.cell_names import NameUses
from jupyter_condor.tasks.fingerprint import fingerprint
from jupyter_condor.tasks.options import MAX_JOBS, Options, from_text
from jupyter_condor.tasks.pickling import Packer, unpack
from jupyter_condor.tasks.result_index import FAILED, PENDING, SUCCEEDED, ResultIndex
from jupyter_condor.tasks.store import Attempt, Record, Store
from jupyter_condor.transfer import outgoing

OPTIONS = Options("/", None, "python3", {})


def record_of(total, chunks, *shares):
    attempts = [Attempt(each, "ap1", f"key-{n}", n + 1) for n, each in enumerate(shares)]
    return Record("id", "run", 1.0, total, chunks, "f", "i", [], OPTIONS, attempts)


@pytest.fixture
def store():
    (store := Store("run")).attempt_folder(0).mkdir(parents=True)
    yield store
    store.erase()


def test_a_copied_function_keeps_its_closure_its_cache_and_the_globals_in_its_texts():
    namespace, offset = {"cut": 5, "unused": threading.Lock()}, 2
    evaluates = eval("lambda: eval('cut + 1')", namespace)
    cached = functools.lru_cache(7)(lambda x: x + offset)
    evaluates, cached = by_value.loads(by_value.dumps((evaluates, cached)))
    namespace["cut"] = offset = 0
    assert (evaluates(), cached(1), cached.cache_parameters()["maxsize"]) == (6, 3, 7)


def test_objects_come_back_with_their_own_classes():
    class Level(enum.Enum):
        LOW = 1
        ALIAS = LOW

    @dataclasses.dataclass
    class Point:
        level: Level

    class TwoArguments(Exception):
        def __init__(self, name, count):
            super().__init__(f"{count} {name}")
            self.count = count

    point, error = by_value.loads(by_value.dumps((Point(Level.ALIAS), TwoArguments("rows", 3))))
    assert point == Point(Level.LOW)
    assert (type(error), str(error), error.count) == (TwoArguments, "3 rows", 3)


def test_a_fingerprint_follows_the_code_and_not_its_file():
    def digest(source, file="a.py", **variables):
        return fingerprint(eval(compile(source, file, "eval"), variables))

    first = digest("lambda x: x * k", k=2)
    assert digest("\n\nlambda x: x * k", "b.py", k=2, unused=1) == first
    assert first not in (digest("lambda x: x * k", k=3), digest("lambda x: x + k", k=2))


def test_a_fingerprint_is_the_same_whatever_the_order_of_a_set():
    assert list({0, 8}) != list({8, 0})
    assert fingerprint([{0, 8}]) == fingerprint([{8, 0}]) != fingerprint([{0, 9}])


def test_inputs_are_dealt_out_in_turn_and_what_they_share_is_stored_once():
    large = os.urandom(100_000)
    inputs = [(large, n) for n in range(7)]
    payload.write_inputs(Path(), inputs, 3)
    shared = unpack(Path(payload.SHARED).read_bytes())
    chunks = [unpack(Path(f"{payload.INPUTS}{n}").read_bytes(), shared) for n in range(3)]
    assert chunks == [inputs[0::3], inputs[1::3], inputs[2::3]]
    assert sum(path.stat().st_size for path in Path().iterdir()) < 1.1 * len(large)


def test_a_value_that_cannot_be_pickled_is_named():
    lock = threading.Lock()

    def helper():
        return lock

    with pytest.raises(jc.InvalidInput, match="It uses `helper`, which uses `lock`"):
        payload.PackedFunction.of(lambda x: helper())
    with pytest.raises(jc.InvalidInput, match="Input 1 "):
        payload.write_inputs(Path(), [1, lock], 1)


def make_one_job(folder, inputs):
    config = json.loads((folder / payload.CONFIG).read_text())
    config |= {"shares": {"0": inputs}, "live": False, "folder": None, "home": None}
    config |= {"chunks": 1, "absolute_paths": False, "sent_python": None}
    config |= {"time_limit": None, "memory": None, "node_holds": [], "check_node": False}
    config |= {"timeout": None, "retries": 0, "inputs_at_once": 1, "balanced": False}
    config |= {"keep_warm": 0, "good_exits": [0], "may_stop": True}
    config["work"] = outgoing.work_config(Path.cwd(), {}, in_scratch=False, needs_files=False)
    (folder / payload.CONFIG).write_text(json.dumps(config))


@pytest.mark.parametrize("size", [1, 10_000], ids=["for a part", "for a result"])
def test_a_job_waits_while_another_has_filled_the_disk(store, size):
    (disk := Path("disk").absolute()).mkdir()

    def work(x):
        if x == 1:
            script = f"cat /dev/zero > {disk}/other; echo; sleep 1; rm {disk}/other"
            subprocess.Popen(script, shell=True, stdout=subprocess.PIPE).stdout.readline()
        return bytes([x]) * size

    folder = store.attempt_folder(0)
    payload.PackedFunction.of(work).write(folder, payload.write_inputs(folder, [0, 1, 2], 1))
    make_one_job(folder, 3)
    job = f"""mount -t tmpfs -o size=4m small {disk}; cp -r '{folder}' {disk}/slot; cd {disk}/slot
              {sys.executable} {ARCHIVE}; cp -r {RESULTS} '{folder}'"""
    subprocess.run(["unshare", "-rm", "sh", "-ec", job], check=True)
    (index := ResultIndex(store, record_of(3, 1, {"0": 3}))).scan(0)
    pickles = [each for batch in index.batches for each in parts.pickles_in(batch.part)]
    assert list(map(by_value.loads, pickles)) == [bytes([x]) * size for x in range(3)]


@pytest.mark.parametrize("name", ["KILL", "TERM"])
def test_no_input_fails_when_a_node_ends_the_worker_just_before_its_supervisor(store, name):
    def work(x):
        script = f"kill -{name} {os.getpid()}; sleep 0.2; kill -{name} {os.getppid()}"
        return subprocess.run(script, shell=True) if x else x

    folder = store.attempt_folder(0)
    payload.PackedFunction.of(work).write(folder, payload.write_inputs(folder, [0, 1], 1))
    make_one_job(folder, 2)
    assert subprocess.run([sys.executable, ARCHIVE], cwd=folder).returncode in (-9, 128 + 15)
    (index := ResultIndex(store, record_of(2, 1, {"0": 2}))).scan(0)
    assert list(index.states) == [SUCCEEDED, PENDING]


def test_a_payload_runs_without_our_package_and_with_its_local_modules(store, monkeypatch):
    Path("sent_along.py").write_text("SHIFT = 0\ndef f(x): return 6 // x + SHIFT\n")
    monkeypatch.syspath_prepend(Path.cwd())
    (module := importlib.import_module("sent_along")).SHIFT = 10
    function, folder = payload.PackedFunction.of(module.f), store.attempt_folder(0)
    modules = function.write(folder, payload.write_inputs(folder, [1, 0, 3], 1))
    del sys.modules["sent_along"]
    assert function.is_stored_as(function.digest, modules)
    assert payload.changed_on_disk(modules) == []
    Path("sent_along.py").write_text("raise SystemExit")
    assert payload.changed_on_disk(modules) == ["sent_along.py"]

    make_one_job(folder, 3)
    assert subprocess.run([sys.executable, "-IS", ARCHIVE], cwd=folder).returncode == 1
    (index := ResultIndex(store, record_of(3, 1, {"0": 3}))).scan(0)
    assert list(index.states) == [SUCCEEDED, FAILED, SUCCEEDED]
    assert "6 // x" in index.faults[1].traceback
    pickles = [each for batch in index.batches for each in parts.pickles_in(batch.part)]
    first, error, last = map(by_value.loads, pickles)
    assert (first, type(error), last) == (16, ZeroDivisionError, 12)


def test_installed_packages_are_named_and_not_sent():
    payload.PackedFunction.of(lambda x: pytest.approx(x)).write(Path(), Packer())
    assert json.loads(Path(payload.CONFIG).read_text())["packages"] == {
        "pytest": pytest.__version__
    }
    with zipfile.ZipFile(ARCHIVE) as archive:
        assert not [name for name in archive.namelist() if "pytest" in name]


def write_part(store, monkeypatch, key, *results):
    """As a job writes it."""
    monkeypatch.chdir(store.attempt_folder(0))
    journal = Journal()
    journal.add(NOTE, b"a note")
    for each in results:
        journal.add(RESULT, each)
    Outbox(key, None, {}).send(journal, Block(key, 0, len(results)))
    os.close(journal.handle)
    return store.attempt_folder(0) / RESULTS / f"{key}.0-{len(results)}.late"


def test_a_restarted_job_trusts_no_part_whose_files_did_not_fit_on_the_disk():
    Path(RESULTS).mkdir()
    header = {"size": 0, "files": [{"blob": "0.a.file", "size": 4}]}
    Path(RESULTS, "0.0-1.late").write_text(json.dumps(header) + "\n")
    assert Outbox("0", None, {}).done() == []
    Path(RESULTS, "0.a.file").write_text("blob")
    assert Outbox("0", None, {}).done() == [Block("0", 0, 1)]


def test_a_part_counts_only_when_it_is_whole(store, monkeypatch):
    part = write_part(store, monkeypatch, "1", b"one", b"three")
    whole, index = part.read_bytes(), ResultIndex(store, record_of(4, 2, {"0": 2, "1": 2}))
    for length in range(len(whole)):
        part.write_bytes(whole[:length])
        index.scan(0)
        assert index.pending_in(0) == {"0": 2, "1": 2}
    part.write_bytes(whole)
    index.scan(0)
    assert (list(index.states), list(index.notes)) == ([PENDING, SUCCEEDED] * 2, ["a note"])
    assert parts.pickles_in(part) == [b"one", b"three"]
    part.write_bytes(whole.replace(b"three", b"threw"))
    with pytest.raises(jc.CondorError, match="damaged"):
        parts.pickles_in(part)
    part.write_bytes(whole.replace(b'"version":3', b'"version":4'))
    with pytest.raises(jc.BadConfig, match="newer jupyter-condor"):
        parts.header_of(part)


def test_a_result_that_arrives_after_its_job_was_given_up_still_counts(store, monkeypatch):
    record, fault = record_of(2, 1, {"0": 2}), parts.Fault("lost", "Its job is gone")
    (store.attempt_folder(0) / RESULTS).mkdir()
    (index := ResultIndex(store, record)).fail_remaining(0, {"0": fault})
    assert index.faults == {0: fault, 1: fault}
    write_part(store, monkeypatch, "0", b"late")
    for each in (index, ResultIndex(store, record)):
        each.scan(0)
        assert (list(each.states), each.faults) == ([SUCCEEDED, FAILED], {1: fault})


@pytest.mark.parametrize("chunksize", [None, 1, 2, 100])
def test_a_retry_gives_each_input_to_one_job(chunksize):
    failed, first = [0, 1, 3, 6, 7, 9], {"0": 4, "1": 3, "2": 3}
    shares = retries._shares(record_of(10, 3, first), failed, chunksize)
    record = record_of(10, 3, first, shares)
    by_job = [record.indices(record.attempts[1], key) for key in shares]
    assert sorted(index for job in by_job for index in job) == failed
    assert max(map(len, by_job)) == min(chunksize or 4, 4)


def test_the_number_of_jobs():
    capped = OPTIONS.changed(from_text({"max_running": "3"}))
    assert [capped.job_count(None, inputs, None) for inputs in (0, 2, 10)] == [0, 2, 3]
    assert capped.job_count(None, 10, 4) == 3
    with pytest.raises(jc.TooLarge, match="larger chunksize"):
        capped.job_count(None, MAX_JOBS + 1, 1)


def test_a_reader_skips_a_submit_that_is_going_on_and_sees_an_interrupted_one(store):
    record = record_of(2, 1, {"0": 2}, {"0": [1]})
    record.attempts[1].cluster = None
    store.write(record)
    with store.locked():
        assert store.read_submitted(wait=False) == (record_of(2, 1, {"0": 2}), None)
    assert store.read_submitted(wait=False) == (record, store.stamp())
    store.write(record_of(2, 1))
    with store.locked(), pytest.raises(jc.NotFound, match="still being submitted"):
        store.read_submitted(wait=False)


@pytest.mark.parametrize(
    ("source", "used"),
    [
        ("%timeit -n 3 -r 1 f(x)", {"f", "x"}),
        ("%%time\nimport helper\ny = helper.f(x)\ny", {"x"}),
        ("%%capture out\ny = x", {"x"}),
        ("%time y = x\ny", {"x"}),
        ("%timeit y = x\ny", {"x", "y"}),
        ("for i in r:\n    !run {i} {paths[i].name} $flag", {"r", "paths", "flag"}),
        ("%cd {folder}", {"folder"}),
        ("cut = 1\nd.query('a > @cut and b == @other')", {"d", "other"}),
        ("'me@example.org'", set()),
    ],
)
def test_the_variables_that_a_cell_uses(source, used):
    (uses := NameUses()).add(source)
    assert {*uses.read, *uses.mentioned} - {"get_ipython"} == used


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *((text, text) for text in ("12e345", "1e-400", "[1, 2e999]", "000", "007", "2024_01")),
        *(("1e-300", 1e-300), ("0e400", 0.0), ("['12e345']", ["12e345"]), ("0", 0), ("-3", -3)),
    ],
)
def test_a_typed_parameter_keeps_its_meaning(typed, value):
    assert repr(notebook_files.parse_value(typed)) == repr(value)


@pytest.mark.filterwarnings("error")
def test_a_package_that_warns_about_its_version_is_not_asked(monkeypatch):
    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = lambda name: warnings.warn(name, DeprecationWarning, stacklevel=2)
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    monkeypatch.setattr(local_modules, "_sources", lambda *_: {})
    found = local_modules.find_dependencies(["lazy", "pytest"])
    assert found.packages == {"lazy": None, "pytest": pytest.__version__}
