import json
import os
from pathlib import Path

import nbformat
import numpy
import pytest

import jupyter_condor as jc
from jupyter_condor.notebook import static_view
from support import cli, eventually


def write(name, *cells, kernel="python3"):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
    notebook.cells[0].metadata.tags = ["parameters"]
    if kernel:
        notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel}
    nbformat.write(notebook, name)
    return Path(name).read_bytes()


def printed(path):
    outputs = [each for cell in nbformat.read(path, 4).cells for each in cell.outputs]
    return [each.get("text") or "\n".join(each.traceback) for each in outputs]


def test_a_failed_notebook_comes_back_with_its_outputs_so_far(pool):
    Path("helper.py").write_text("def go():\n    raise KeyError('deep')\n")
    Path("data").write_text("first")
    source = write(
        "a.ipynb", "print(open('data').read())", "import helper\nhelper.go()", "print(3)"
    )
    jobs = pool.run_notebook("a.ipynb", transfer_input_files="data", transfer_output_files="data")
    Path("helper.py").unlink()
    (job,) = jobs.wait().refresh()
    assert job.info.failed
    assert pool.job(job.id).info.detail == "failed at cell 2 of 3"
    assert "KeyError: 'deep'" in repr(job.explain())
    first, trace = printed("a.out.ipynb")
    assert first == "first\n"
    assert "helper.py" in trace
    assert Path("a.ipynb").read_bytes() == source


def test_sets_of_parameters_and_progress_by_cell(pool, image):
    waits = "import os, time\nwhile not os.path.exists('gate'): time.sleep(0.05)"
    write("a b.ipynb", "x = 0; word = ''", "print(repr((x, word)))", waits, kernel=None)
    sets = [{"x": 1.5, "word": "'\"\n$(x)"}, {"x": [1, None], "word": "b", "stray": 1}]
    sets = sets[image == "host" :]  # A container makes no difference to the number of jobs.
    jobs = pool.run_notebook("a b.ipynb", sets, output="out {n};=$(y).ipynb", image=image)
    assert "names no kernel" in jobs.warnings[0]
    assert "does not set stray" in jobs.warnings[1]
    eventually(lambda: {j.info.detail for j in jobs.refresh()} == {"cell 4 of 4 on localhost"})
    eventually(lambda: printed(jobs.outputs[-1]))
    Path("gate").touch()
    assert [job.exit_code for job in jobs.wait()] == [0] * len(sets)
    assert [printed(f"out {n};=$(y).ipynb") for n, _ in enumerate(sets, 1)] == [
        [f"{(each['x'], each['word'])!r}\n"] for each in sets
    ]


def test_the_command_line_types_parameters_and_overwrites_nothing(pool):
    write("a.ipynb", "x = n = 0", "print(repr((x, n)))")
    Path("a.out.ipynb").write_text("mine")
    Path("sets.csv").write_text("# made by hand\nn\n007\n")
    words = ("submit", "a.ipynb", "x=2.5", "--items", "sets.csv", "--wait", "--json", "--spool")
    (output,) = json.loads(cli(*words).stdout)["outputs"]
    assert printed(output) == ["(2.5, '007')\n"]
    assert Path("a.out.ipynb").read_text() == "mine"


def test_refusals(pool):
    write("a.ipynb", "x = 1")
    Path("link.ipynb").symlink_to("a.ipynb")
    Path("half.ipynb").write_text('{"cells": [')
    for given, words in (
        ({"output": "link.ipynb"}, "the notebook itself"),
        ({"output": "b.ipynb", "parameters": [{}, {}]}, "Several jobs would write"),
        ({"output": "absent/b.ipynb"}, "Cannot write"),
        ({"parameters": {"x": object()}}, "of the type object"),
        ({"parameters": {"x": numpy.datetime64("2024-01-02", "ns")}}, "date as text"),
        ({"parameters": {"x": numpy.zeros(1, [("t", "m8[ns]")])}}, "date as text"),
        ({"parameters": {"x": 1}, "output": "{y}.ipynb"}, "no parameter 'y'"),
        ({"parameters": {"x": "a"}, "output": "{x:03d}.ipynb"}, "cannot be filled in"),
        ({"parameters": {"import os": 1}}, "cannot be a parameter"),
        ({"notebook": "half.ipynb"}, "not valid JSON"),
        ({"transfer_input_files": "absent"}, "absent"),
    ):
        with pytest.raises(jc.InvalidSubmit, match=words):
            pool.run_notebook(**{"notebook": "a.ipynb"} | given)
    assert sorted(path.name for path in Path().rglob("*.ipynb")) == [
        "a.ipynb",
        "half.ipynb",
        "link.ipynb",
    ]
    assert "no check or dry run" in cli("submit", "a.ipynb", "--dry-run", code=1).stderr


def test_files_come_back_from_the_scratch_folder(pool):
    code = """
import os, sys, tempfile
os.makedirs("figures")
for name in ("figure, 1.png", "figures/new.txt"):
    with open(name, "w") as file:
        file.write(open(data).read())
tempfile.mkstemp()
sys.exit(0)"""
    Path("in").mkdir()
    Path("in/data.csv").write_text("1,2")
    ways = {
        "plain": {},
        "spooled a=b": {
            "spool": True,
            "cwd": "spooled a=b",
            "transfer_input_files": Path("in/data.csv").absolute(),
        },
        "paths": {"preserve_relative_paths": True},
    }
    submitted = []
    for folder, options in ways.items():
        Path(folder, "kept").mkdir(parents=True)
        Path(folder, "kept/old.txt").write_text("old")
        Path(folder, "figures").symlink_to("kept")
        write(f"{folder}/a.ipynb", "data = ''", code, "print('after the exit')")
        data = {"data": "in/data.csv" if folder == "paths" else "data.csv"}
        options.setdefault("transfer_input_files", "in/data.csv")
        submitted.append(pool.run_notebook(Path(folder, "a.ipynb").absolute(), data, **options))
    for folder, jobs in zip(map(Path, ways), submitted, strict=True):
        assert jobs.wait()[0].exit_code == 0
        *_, exited, after = nbformat.read(folder / "a.out.ipynb", 4).cells
        assert (exited.execution_count, after.outputs) == (3, [])
        names = {"a.ipynb", "a.out.ipynb", "figure, 1.png", "figures", "kept"}
        assert set(os.listdir(folder)) - {".condor-output"} == names
        assert {p.name: p.read_text() for p in (folder / "kept").iterdir()} == {
            "new.txt": "1,2",
            "old.txt": "old",
        }
    assert sorted(os.listdir()) == sorted([".condor-output", "in", *ways])


def test_a_sweep_is_named_and_described_by_its_parameters(pool):
    write("a.ipynb", "a = word = url = api_key = rate = site = None")
    common = {"site": "all share this", "rate": 0.5}
    sets = [
        {"a": 7, "word": 'x/"$(n)"\\', "url": "s3://me:pw@host/1", "api_key": "k1"},
        {"a": 12, "word": "y", "url": "s3://me:pw@host/2", "api_key": "k2"},
    ]
    jobs = pool.run_notebook("a.ipynb", sets, common=common, output="r-{a:03d}.ipynb", hold=True)
    assert [path.name for path in jobs.outputs] == ["r-007.ipynb", "r-012.ipynb"]
    assert (
        "a=12, word=&#x27;y&#x27;" in static_view.jobs(jobs.refresh().infos(), [], [])["text/html"]
    )
    assert [job.ad["JobDescription"] for job in jobs] == [
        r"""a=7, word='x/"$(n)"\\', url='s3://…@host/1', api_key=…, rate=0.5""",
        "a=12, word='y', url='s3://…@host/2', api_key=…, rate=0.5",
    ]


def test_parameters_that_the_notebook_would_undo_are_refused(pool):
    def submit(*cells):
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        nbformat.write(notebook, "a.ipynb")
        return pool.run_notebook("a.ipynb", [{"rate": 1}, {"rate": 2}], hold=True)

    with pytest.raises(jc.InvalidSubmit, match="Code cell 2 sets rate again"):
        submit("import os", "rate = 0.5\nprint(rate)")
    assert len(pool.jobs()) == 0
    for reads_it in ("rate = float(rate)", "rate = globals().get('rate', 0.5)"):
        assert "No cell has the tag" in submit(reads_it).warnings[-1]
    write("b.ipynb", "rate = seed = 1\ntwice = 2 * rate", "seed = 5", "print(rate, seed)")
    (warning,) = pool.run_notebook("b.ipynb", {"rate": 2, "seed": 3}, hold=True).warnings
    assert "also uses rate" in warning
    assert "Code cell 2 sets seed again" in warning
