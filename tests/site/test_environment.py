"""Work on nodes that do not have the user's Python."""

import functools
import getpass
import http.server
import json
import os
import sys
import sysconfig
import threading
from pathlib import Path

import nbformat
import pytest

import jupyter_condor as jc
import kernel_support
from jupyter_condor.schedd.access import NodesView
from jupyter_condor.settings import CondorSettings
from python_environments import UV, all_but_a_kernel, project, run, write
from site_lab import ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB
from support import ROOT, cli, eventually

WRONG_GUESS = {"shared_with_nodes": ["/"]}
slow = pytest.mark.slow


def notebook(*cells, name="a.ipynb"):
    made = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    made.cells[0].metadata.tags = ["parameters"]
    nbformat.write(made, name)
    return name


def where(_):
    import zmq

    return ".jupyter-condor-env" in zmq.__file__


def as_in_notebook(function):
    """A test's module is not on the nodes."""
    return type(function)(function.__code__, {"__name__": "__main__"})


where = as_in_notebook(where)


@pytest.mark.parametrize("shape", [ON_ACCESS_POINT, pytest.param(SPOOLING_HUB, marks=slow)])
def test_a_map_an_executor_a_cell_and_a_notebook_need_no_step(bare, shape):
    pool = bare(shape, needs_account=True, settings={"submit_defaults": {"accounting_group": "a"}})
    first = pool.map(where, [1], name="first")
    cell = pool.run_cell("import sys; moved = sys.prefix != here", {"here": sys.prefix}, ["moved"])
    jobs = pool.run_notebook(notebook("import zmq", "print(zmq.__file__)"))
    with pool.executor() as executor:
        assert executor.submit(where, 1).result() is True
    assert first.results(timeout=90) == [True]
    assert cell.results(timeout=90)[0]["values"] == {"moved": True}
    assert ".jupyter-condor-env" in jobs.wait(90).outputs[0].read_text()
    needed = [each for each in jc.list_layers(pool.settings) if "run first" in each.used_by]
    assert sorted(each.kind for each in needed) == ["code", "interpreter", "packages", "unpacker"]
    assert jobs[0].ad["RequestDisk"] * 1024 > sum(e.size + e.unpacked for e in needed) + 500 * 2**20
    assert "sent with the work" in cli("env", "show").stdout


@slow
def test_a_spooled_environment_crosses_to_the_access_point_once(bare, site):
    pool = bare(SPOOLING_HUB)
    for _ in range(2):
        pool.map(where, range(3), chunksize=1, requirements="false")
    assert len(list(site.access_point.disk.glob("spool/**/*packages*.tar.zst"))) == 1
    assert len(pool.jobs()) == 6
    site.clear()  # As by condor_rm -all.
    assert pool.map(where, [1]).results(timeout=90) == [True]


@slow
@pytest.mark.parametrize("shape", [SHARED_HUB, SPOOLING_HUB])
def test_a_map_recovers_from_a_wrong_guess_and_remembers(bare, shape):
    pool = bare(shape, settings=WRONG_GUESS, no_history=True)
    assert not pool.describe_environment().is_sent
    Path("a.txt").write_text("text")
    read = as_in_notebook(lambda name: open(name).read())  # noqa: SIM115
    wrong = pool.map(read, ["a.txt"] * 2, name="wrong")
    wrong.stop_maintenance()
    note = "still on the schedd" if shape == SPOOLING_HUB else "A node lacks your Python"
    eventually(lambda: note in str(wrong.status()))
    assert wrong.status().counts.get("failed") is None
    assert jc.Pool(settings=pool.settings).load("wrong").results(timeout=120) == ["text"] * 2
    assert "has turned out to lack it" in pool.describe_environment().reason
    second = pool.map(read, ["a.txt"])
    assert (second.results(timeout=90), len(second.status().batches)) == (["text"], 1)


@slow
@pytest.mark.parametrize("shape", [ON_ACCESS_POINT, SPOOLING_HUB])
def test_a_notebook_recovers_from_a_wrong_guess(bare, shape):
    pool = bare(shape, settings=WRONG_GUESS)
    Path("a.txt").write_text("text")
    jobs = pool.run_notebook(
        notebook("open('b.txt', 'w').write(open('a.txt').read())"), files="a.txt"
    )
    assert (jobs.wait(120)[0].exit_code, Path("b.txt").read_text()) == (0, "text")
    assert NodesView(pool.site).found_out(Path(sys.executable)) is False


@slow
def test_a_kernel_recovers_from_a_wrong_guess(bare):
    pool = bare(SHARED_HUB, settings=WRONG_GUESS)
    kernel = kernel_support.start(pool)
    try:
        assert ".jupyter-condor-env" in kernel.run("import sys; print(sys.executable)")
    finally:
        kernel.close()
    assert pool.describe_environment().is_sent


@slow
def test_nothing_is_sent_once_a_node_has_turned_out_to_see_it(
    two_schedds, as_site, monkeypatch, layers
):
    as_site(two_schedds.config)
    pool = jc.Pool()
    pool.settings.exclude_packages, pool.settings.environment_cache = (
        all_but_a_kernel(),
        str(layers),
    )
    monkeypatch.setitem(vars(pool.site), "node_domains", {"node": "another.domain"})
    assert pool.map(where, [1]).results(timeout=90) == [True]
    assert pool.map(where, [1]).results(timeout=90) == [False]
    assert "has turned out to see it" in pool.describe_environment().reason


@slow
def test_a_retry_keeps_the_packages_and_takes_the_edited_code(bare, tmp_path):
    pool, venv = bare(ON_ACCESS_POINT), tmp_path / "venv"
    mine = project(tmp_path, "mine", {"src/mine/__init__.py": "DIVISOR = 0"}, backend="hatchling")
    run(UV, "venv", "--python", sys.executable, venv)
    run(UV, "pip", "install", "--python", venv / "bin/python", "-e", mine, "six==1.16.0")
    code = "__import__('six').__version__, 6 // __import__('mine').DIVISOR"
    pool.settings.exclude_packages = []
    study = pool.map(
        eval, [code, "__import__('iniconfig').__name__"], python=venv, send_environment=True
    )
    assert "ZeroDivisionError" in str(study.results("return", timeout=90)[0])
    run(UV, "pip", "install", "--python", venv / "bin/python", "six==1.17.0", "iniconfig")
    write(mine, {"src/mine/__init__.py": "DIVISOR = 2"})
    jc.delete_layers(settings=pool.settings)
    assert study.retry().results("skip", timeout=90) == [("1.16.0", 3)]
    assert study.retry(send_environment=True).results(timeout=90)[1] == "iniconfig"
    study.delete()
    assert "packages" in {each.kind for each in jc.delete_layers(settings=pool.settings)}


@slow
def test_a_large_layer_is_warned_of_and_goes_the_sites_way(two_schedds, as_site, layers):
    """HTCondor's plugin for URLs crashes on the test site's nodes, so this uses another pool."""
    as_site(two_schedds.config)
    settings = CondorSettings(exclude_packages=all_but_a_kernel(), environment_cache=str(layers))
    profile = 'version = 1\n[large_input]\nover = "1MB"\n'
    Path("site.toml").write_text(profile + 'help = "Ask for a folder in OSDF."')
    with pytest.warns(UserWarning, match="layer .* Ask for a folder in OSDF"):
        jc.Pool(site="./site.toml", settings=settings).map(
            where, [1], send_environment=True
        ).cancel()
    (public := Path("public", getpass.getuser()).absolute()).mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=public.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        place = f'folder = "{public.parent}/{{user}}"\nurl = "{url}/{{user}}"'
        Path("b.toml").write_text(profile + place)
        with pytest.warns(UserWarning, match=f"the jobs get it from {url}/{public.name}"):
            large = jc.Pool(site="./b.toml", settings=settings).map(
                where, [1], send_environment=True
            )
        assert large.results(timeout=90) == [True]
        server.shutdown()
    assert ".tar.zst" not in repr(os.listdir(large.folder / "attempt-1/jupyter-condor-environment"))
    assert sorted(name.split("-")[2] for name in os.listdir(public)) == ["interpreter", "packages"]


@slow
@pytest.mark.parametrize("shape", [ON_ACCESS_POINT, SPOOLING_HUB])
def test_a_plain_job_on_request(bare, shape):
    pool = bare(shape)
    Path("fit.py").write_text(
        "import sys, zmq\nopen(f'{sys.argv[1]}.txt', 'w').write(zmq.__file__)"
    )
    Path("a.sub").write_text("executable = fit.py\narguments = a\nqueue")
    by_python = {"executable": "python3", "arguments": "-u fit.py b"}
    jobs = pool.submit(by_python, send_environment=True, results_folder="out")
    cli("submit", "a.sub", "--send-environment", "--wait")
    assert jobs.wait(90)[0].exit_code == 0
    assert all("condor-env" in Path(name).read_text() for name in ("a.txt", "out/b.txt"))
    assert (os.listdir("out"), sorted(Path().glob("[!.]*.*"))) == (
        ["b.txt"],
        [Path("a.sub"), Path("a.txt"), Path("fit.py")],
    )
    with pytest.raises(jc.InvalidSubmit, match="should_transfer_files = NO"):
        pool.submit(by_python | {"should_transfer_files": "NO"}, send_environment=True)


@slow
def test_it_is_not_sent_against_the_users_word(bare):
    failure = bare(ON_ACCESS_POINT).map(abs, [1], send_environment=False).results("return", 60)[0]
    assert all(text in failure.summary for text in (sys.executable, "send_environment=True"))


@slow
def test_an_executor_recovers_and_a_shell_has_the_environment(bare):
    with bare(ON_ACCESS_POINT, settings=WRONG_GUESS).executor() as executor:
        assert executor.submit(where, 1).result() is True
    said = cli("shell", "--memory", "512MB", "-c", "command -v ipython", input="").stdout
    assert ".jupyter-condor-env/bin/ipython" in said


@slow
def test_a_checkout_a_local_module_of_the_same_name_and_a_compiled_one(bare, monkeypatch):
    bare(ON_ACCESS_POINT)
    write("../code", {"study/__init__.py": "", "utils.py": "NAME = 'of the checkout'"})
    Path("../code/study/large.bin").write_bytes(bytes(20 << 20))
    write(".", {"utils.py": "NAME = 'of the notebook'"})
    Path("fast.c").write_text(
        '#include <Python.h>\nstatic PyModuleDef m = {PyModuleDef_HEAD_INIT, "fast"};\n'
        "PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&m); }"
    )
    run("gcc", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-o", "fast.so", "fast.c")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("../code"))
    code = """
import sys; sys.path.insert(0, "")
import jupyter_condor as jc, fast, os, study, utils
f = lambda _: (fast and utils.NAME, os.path.getsize(study.__path__[0] + "/large.bin"))
run = jc.Pool().map(f, [1])
print(run.results(timeout=90), run.status().size < 1 << 20, run.status().notes)"""
    assert run(sys.executable, "-c", code) == f"[('of the notebook', {20 << 20})] True []\n"


@slow
def test_a_run_of_version_1_is_retried_with_the_environment(bare):
    pool = bare(ON_ACCESS_POINT)
    old = pool.map(where, [1], name="old", send_environment=False).wait(60)
    record = json.loads((old.folder / "run.json").read_text())
    sample = json.loads((ROOT / "tests/stored/1/runs/scan%201/run.json").read_text())
    record["options"] = {key: record["options"].get(key) for key in sample["options"]}
    record["attempts"] = [{key: record["attempts"][0][key] for key in sample["attempts"][0]}]
    (old.folder / "run.json").write_text(
        json.dumps({k: record[k] for k in sample} | {"version": 1})
    )
    assert pool.load("old").retry().results(timeout=90) == [True]


@slow
def test_a_notebook_that_is_run_again_with_more_time_still_has_its_environment(bare):
    pool = bare(SPOOLING_HUB, profile=True, default_time=1)
    waits = 'grep -q MaxRuntime "$_CONDOR_JOB_AD" || sleep 600; echo made > a.txt'
    assert pool.run_notebook(notebook(f"!{waits}")).wait(60).fix()[0].changed
    assert [job.exit_code for job in pool.jobs().wait(60)] == [0]
    assert Path("a.txt").read_text() == "made\n"
