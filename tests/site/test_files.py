"""The files of maps, cells and notebooks, on nodes that do not share the user's folder."""

import os
import warnings
from pathlib import Path

import nbformat
import pytest

import jupyter_condor as jc
from python_environments import write
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from support import cli, eventually

ODD = "data/a, b $(x) é.csv"
slow = pytest.mark.slow


@pytest.fixture
def start(at_site, site):
    """`start(shape)` gives a pool whose work runs with the site's Python, which is quicker."""

    def login(shape=ON_ACCESS_POINT, **rules):
        pool = at_site(shape, **rules)
        pool.run = lambda code, inputs, **more: pool.map(
            function(code), inputs, python=site.python, **more
        )
        return pool

    return login


def function(body):
    """As if it were defined in a notebook."""
    names = {"__name__": "__main__", "Path": Path, "os": os}
    exec("def f(x):\n" + "".join(f"    {line}\n" for line in body.splitlines()), names)
    return names["f"]


def notebook(name, *cells):
    made = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    made.cells[0].metadata.tags = ["parameters"]
    nbformat.write(made, name)
    return name


def texts(pattern):
    return {str(path): path.read_text() for path in Path().glob(pattern) if path.is_file()}


@pytest.mark.parametrize(
    ("shape", "chirp"),
    [
        (ON_ACCESS_POINT, True),
        pytest.param(ON_ACCESS_POINT, False, marks=slow),
        pytest.param(SPOOLING_HUB, True, marks=slow),
    ],
)
def test_each_job_gets_its_own_files_and_returns_what_it_writes(start, shape, chirp):
    pool = start(shape, no_chirp=not chirp)
    names = ["data/one.csv", ODD, "data/deep/three.csv", "../four.csv"]
    write(".", {name: str(n) for n, name in enumerate(names)})
    write(".", {"scale.txt": "10", "maps/a.map": "", "maps/.hidden": "", "maps/b.tmp": ""})
    write(".", {"plots/0.txt": "from yesterday", "unnamed.txt": "", "x.cfg": ""})
    body = """
number = int(Path(x).read_text())
Path(f"plots/{number}.txt").write_text(str(number * int(Path("scale.txt").read_text())))
return x, sorted(os.popen("find . -type f ! -path './plots/*'").read().split("\\n")[:-1])"""
    inputs = [names[0], Path(names[1]), Path(names[2]).absolute(), Path(names[3])]
    run = pool.run(
        body,
        inputs,
        files=["scale.txt", "maps/", "*.cfg", "!*.tmp"],
        chunksize=1,
        max_running=3 if shape == ON_ACCESS_POINT else None,
    )
    common = ["./maps/a.map", "./scale.txt", "./x.cfg"]
    own = [[f"./{name}"] for name in names[:3]] + [[]]
    assert run.results(timeout=60) == [
        (x, each + common) for x, each in zip(inputs, own, strict=True)
    ]
    assert texts("plots/*") == {f"plots/{n}.txt": str(n * 10) for n in range(4)}
    assert not run.status().notes
    assert not list(run.folder.glob("**/*.file"))


def test_no_file_is_overwritten_silently_or_returned_by_halves(start):
    pool = start()
    write(".", {"history.csv": "years of work\n"})
    body = """
Path("plot.png").write_text(f"plot {x}")
Path("same.txt").write_text("same")
os.system(f"echo {x} > by-shell.txt")
for name in ("log.txt", "history.csv"):
    with open(name, "a") as file:
        file.write(f"{x}\\n")
if x == 2:
    Path("half.txt").write_text("ha")
    raise ValueError"""
    run = pool.run(body, range(4), chunksize=4)
    with pytest.warns(UserWarning, match="Input") as caught:
        assert run.results("skip", timeout=60) == [None] * 3
    assert texts("*") == {
        "plot.png": "plot 0",
        "plot.input-1.png": "plot 1",
        "plot.input-3.png": "plot 3",
        "by-shell.txt": "0\n",
        "by-shell.input-1.txt": "1\n",
        "by-shell.input-3.txt": "3\n",
        "history.csv": "years of work\n",
        "history.input-0.csv": "0\n1\n2\n3\n",
        "same.txt": "same",
        "log.txt": "0\n1\n2\n3\n",
    }
    said = " ".join(str(each.message) for each in caught)
    assert all(text in said for text in ("Both are kept", "Input 2 failed, so its file"))
    assert next(run.folder.glob("*/input-2/half.txt")).read_text() == "ha"
    assert "Both are kept" in cli("runs", "show", run.name).stdout


def test_a_slot_cannot_write_outside_the_folder(start):
    pool = start()
    write("..", {"outside/kept.txt": "mine"})
    Path("link").symlink_to("../outside")
    body = """
Path("link/kept.txt").write_text("theirs")
Path("../above.txt").write_text("theirs")
os.symlink("/etc/passwd", "passwd")
os.makedirs(".git/hooks")
Path(".git/hooks/pre-commit").touch()"""
    with pytest.warns(UserWarning, match="wrote") as caught:
        pool.run(body, [1]).results(timeout=60)
    said = " ".join(str(each.message) for each in caught)
    assert all(
        text in said for text in ("a link leads from there out", "../above.txt, which is lost")
    )
    assert (os.listdir(), Path("link/kept.txt").read_text()) == (["link"], "mine")
    assert not Path("../above.txt").exists()


def test_a_file_that_was_not_sent_is_named_and_a_retry_can_add_it(start):
    pool = start()
    write(".", {"calibration.json": "7", "data/a.csv": ""})
    body = """
if x == 3:
    raise FileNotFoundError("calibration.json not found.")
return os.listdir("data") if x == 2 else Path(["calibration.json", "nowhere.txt"][x]).read_text()"""
    with pytest.warns(UserWarning, match=r"listed the folder data/"):
        outcomes = (run := pool.run(body, range(4), chunksize=4)).results("return", timeout=60)
    hinted = ["files=['calibration.json']" in str(outcomes[n]) for n in (0, 1, 3)]
    assert hinted == [True, False, True]
    cli("runs", "retry", run.name, "files=calibration.json")
    assert run.results("return", timeout=60)[0] == "7"
    with pytest.raises(jc.InvalidInput, match=r"nothing in .* matches"):
        pool.run("pass", [1], files=["*.cvs"])
    assert [each.name for each in pool.runs()] == [run.name]


@slow
def test_files_wait_for_a_client_and_reading_writes_none(start):
    pool = start()
    body = 'globals()["kept"] = open("open.txt", "w"); kept.write("closed at the exit")'
    run = pool.run(body, [1], name="away")
    run.stop_maintenance()
    eventually(lambda: run.status().state == "finished")
    assert ("1 returned file will be put" in str(run.status()), os.listdir()) == (True, [])
    Path("open.txt").write_text("edited meanwhile")
    with pytest.warns(UserWarning, match="Both are kept"):
        pool.load("away").wait()
    assert texts("*") == {"open.txt": "edited meanwhile", "open.input-0.txt": "closed at the exit"}


@slow
def test_an_executor_and_a_cell(start, site):
    pool = start()
    write(".", {"a.txt": "a", "b.txt": "b", "c.txt": "c"})
    copy = function("x.with_suffix('.out').write_text(x.read_text())")
    with pool.executor(python=site.python) as executor:
        executor.submit(copy, x=Path("a.txt").absolute()).result()
        assert Path("a.out").read_text() == "a"
    source = "open('cell.out', 'w').write(open(name).read() + open('c.txt').read())"
    pool.run_cell(source, {"name": "b.txt"}, files="c.txt", python=site.python).wait(60)
    assert Path("cell.out").read_text() == "bc"


@slow
@pytest.mark.parametrize("shape", [ON_ACCESS_POINT, SPOOLING_HUB])
def test_notebooks(start, site, shape):
    pool = start(shape)
    write(
        "study", {"a.csv": "a", "b.csv": "b", "common.txt": "!", "unsent.txt": "", "plots/old": ""}
    )
    code = "text = open(name).read() + open('common.txt').read()\n"
    code += "for to in (f'plots/{name}, copy', 'result.txt'): open(to, 'w').write(text)"
    path = notebook("study/a.ipynb", "name = None", code)
    sets = [{"name": "a.csv"}, {"name": "b.csv"}]
    jobs = pool.run_notebook(path, sets, files=["common.txt"], python=site.python)
    failing = pool.run_notebook(notebook("study/b.ipynb", "open('unsent.txt')"), python=site.python)
    with warnings.catch_warnings(action="ignore"):
        assert [job.exit_code for job in jobs.wait(90)] == [0, 0], jobs[0].stderr()
    assert texts("study/plots/*copy") == {f"study/plots/{n}.csv, copy": f"{n}!" for n in "ab"}
    assert sorted(texts("study/result*").values()) == ["a!", "b!"]
    assert "Both are kept" in jobs.warnings[-1]
    assert "plots/a.csv, copy" in repr(jobs[0].files())
    assert "files=['unsent.txt']" in failing.wait(90)[0].stderr()
    assert "files=['unsent.txt']" in failing.outputs[0].read_text()


@slow
def test_an_evicted_job_keeps_the_files_of_its_finished_inputs(start, site):
    pool = start()
    body = """
Path(f"{x}.txt").write_text(os.environ["_CONDOR_SCRATCH_DIR"])
if x == 1 and "NumJobStarts = 0" in open(os.environ["_CONDOR_JOB_AD"]).read():
    __import__("time").sleep(600)"""
    run = pool.run(body, range(2), chunksize=2)
    eventually(Path("0.txt").exists)
    assert not Path("1.txt").exists()
    site.tool("condor_vacate_job", run.jobs.ids[0].local)
    run.wait(90)
    assert len(set(texts("*").values())) == len(os.listdir()) == 2
