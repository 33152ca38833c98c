"""Python work gives what the same code gives locally."""

import importlib
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import jupyter_condor as jc
from jupyter_condor.tasks import local_modules
from support import cli


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def test_ordinary_code_in_this_process_and_in_new_ones(pool):
    shutil.copytree(Path(__file__).with_name("ordinary"), ".", dirs_exist_ok=True)
    for start in ("first", "again"):
        assert re.fullmatch(r"\d\d cases\n", said := python("script.py", start)), said
    # A process that lacks the classes, or has others of their names, gets copies.
    reader = """
import jupyter_condor as jc
class Plain: pass
run = jc.Pool().load("as-globals")
found = dict(zip(map(run.input, range(len(run))), run.results("return")))
print(found["a plain class"][0].scaled(), found["an enum with attributes"][0].radius)
"""
    assert python("-c", reader) == "3 6.37\n"


@pytest.mark.filterwarnings("error")
def test_each_job_draws_its_own_numbers_or_there_is_a_warning(pool, local_module):
    uniform, normal, rng = random.random, numpy.random.normal, numpy.random.default_rng(1)
    own = [numpy.random.default_rng(seed) for seed in range(3)]
    run = pool.map(lambda mine: (uniform(), normal(), mine.random()), own, chunksize=1)
    assert [len(set(draws)) for draws in zip(*run.results(), strict=True)] == [3, 3, 3]
    local_module("noisy.py", "import random\nrng = random.Random(1)\ndef f(x): return rng.random()")
    as_global = eval("lambda _: dice.random()", {"dice": random.Random(1)})
    for function, inputs, words in (
        (lambda _: rng.random(), range(2), "same state of the random generator that"),
        (len, [(rng, 1), (rng, 2)], "Make the generator inside the function"),
        (importlib.import_module("noisy").f, range(2), "generator that noisy.py seeds"),
        (as_global, [1], "generator `dice`"),
    ):
        with pytest.raises(UserWarning, match=words):
            pool.map(function, inputs)
    assert [status.name for status in pool.runs()] == [run.name]


def test_local_modules_where_the_slot_does_not_see_their_folder(pool, local_module, monkeypatch):
    monkeypatch.setattr(local_modules, "MAX_DATA_BYTES", 100)
    read = "import pathlib\ndef read(name='beside.txt'):\n"
    read += "    return (pathlib.Path(__file__).parent / name).read_text()\n"
    local_module("kit/__init__.py", f"{read}OUT = pathlib.Path('a')\nSAME = pathlib.Path('a')")
    local_module("kit/some data/small.txt", "small")
    local_module("kit/large.txt", "x" * 200)
    local_module("lone.py", read)
    local_module("beside.txt", "beside")
    local_module("private.txt", "private")
    kit, lone = map(importlib.import_module, ("kit", "lone"))
    kit.OUT = Path("b")
    names = ["some data/small.txt", "beside.txt", "large.txt", "private.txt"]
    run = pool.map(lambda n: (kit, lone)[n % 2].read(names[n]), range(4), max_running=1, hold=True)
    shutil.rmtree("code")
    run.jobs.release()
    with pytest.warns(UserWarning, match="The") as caught:
        assert run.results("skip") == ["small", "beside"]
    differing, lacking = (str(each.message) for each in caught)
    assert "different values for kit.OUT. " in differing
    assert "the jobs lack kit/large.txt. " in lacking


@pytest.mark.filterwarnings("ignore:The jobs and the submitter")
def test_failures_in_a_module_are_grouped_and_a_retry_takes_its_fix(pool, local_module):
    code = "DIVISOR = {}\nSHIFT = 0\ndef f(x):\n    y = int(x)\n    return y // DIVISOR + SHIFT\n"
    local_module("helper.py", code.format(0))
    helper = importlib.import_module("helper")
    helper.SHIFT = 100

    def start():
        return pool.map(helper.f, [2, 4, "x"], name="fixed", chunksize=1)

    run = start().wait()
    assert [group.title for group in run.failures()] == ["2 inputs (0, 1)", "Input 2"]
    assert run.status().changed_modules == []
    # Of another size, or a reload within the same second would take the old .pyc file.
    local_module("helper.py", code.format("+2"))
    assert run.status().changed_modules == ["helper.py"]
    with pytest.raises(jc.WrongState, match="local module"):
        start()
    cli("runs", "retry", "fixed", "--no-reload-modules")
    assert run.results("skip") == []
    assert "Retry 2 uses your changes to helper.py" in cli("runs", "retry", "fixed").stdout
    assert (run.results("skip"), run.status().changed_modules) == ([101, 102], [])
    importlib.reload(helper).SHIFT = 100
    assert start().status().batches == run.status().batches
