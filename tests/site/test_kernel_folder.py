"""A kernel on a node that has neither the notebook's folder nor its Python."""

import contextlib
import os
from pathlib import Path

import pytest

import kernel_support
from kernel_server import jupyter, open_notebook
from kernel_support import Page
from python_environments import write
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from support import cli, eventually

FILES = "import os; print(*sorted(os.popen('find . -type f').read().split()))"


@pytest.fixture
def start(bare):
    with contextlib.ExitStack() as undo:

        def kernel(shape=ON_ACCESS_POINT, before=None, settings=None, **choices):
            pool = bare(shape, settings=settings)
            write(".", before or {})
            started = kernel_support.start(pool, **choices)
            undo.callback(started.close)
            return started

        yield kernel


def test_the_folder_is_there_and_stays_current_in_both_directions(start):
    before = {"helper.py": "def f(): return 1", "data/a.csv": "a", "old.txt": "", ".env": "secret"}
    before |= {".git/config": "", "venv/pyvenv.cfg": "", "big.bin": "x" * (2 << 20)}
    kernel = start(before=before, folder_limit="1MB")
    said = kernel.run(FILES)
    assert "so it lacks big.bin" in said
    assert said.endswith("\n./data/a.csv ./helper.py ./old.txt")
    assert (
        kernel.run("%load_ext autoreload\n%autoreload 2\nimport helper; print(helper.f())") == "1"
    )
    write(".", {"helper.py": "def f(): return 2", "new/b.csv": "b"})
    os.unlink("old.txt")
    assert (
        kernel.run("print(helper.f(), open('new/b.csv').read(), os.path.exists('old.txt'))")
        == "2 b False"
    )

    assert kernel.run("os.mkdir('out'); open('out/r.bin', 'wb').write(b'r' * 30_000_000);") == ""
    assert Path("out/r.bin").read_bytes() == b"r" * 30_000_000
    said = kernel.run("os.rename('out/r.bin', 'out/s.bin'); os.unlink('data/a.csv')")
    assert "data/a.csv was deleted only in the slot" in said
    assert (os.listdir("out"), os.listdir("data")) == (["s.bin"], ["a.csv"])

    cell = kernel.client.execute("open('notes.txt', 'w').write('kernel'); input()")
    kernel.client.get_stdin_msg(timeout=60)
    Path("notes.txt").write_text("lab")
    kernel.client.input("")
    assert "both copies are kept" in kernel.next_message("stream")["text"]
    kernel.reply_to(cell)
    assert (Path("notes.txt").read_text(), Path("notes.from-kernel.txt").read_text()) == (
        "lab",
        "kernel",
    )
    assert (
        kernel.run("print(open('notes.txt').read(), open('notes.from-kernel.txt').read())")
        == "lab kernel"
    )

    assert "will be deleted" in kernel.run("open('../above.txt', 'w').close()")
    kernel.client.execute("open('.env')", stop_on_error=False)
    assert ".env exists on Jupyter's machine" in kernel.next_message("stream")["text"]
    assert "slot's copy of your environment" in kernel.run("%pip install --no-index nothing")
    cli("shell", kernel.job.id, "-c", "echo typed > terminal.txt", input="")
    kernel.shut_down()
    assert Path("terminal.txt").read_text() == "typed\n"
    assert not list(Path().rglob(".jupyter-condor-*"))


@pytest.mark.slow
def test_named_files_and_an_eviction(start, site):
    before = {
        ".env": "named",
        "big.bin": "x" * (2 << 20),
        "raw/a": "",
        "b.txt": "",
        "../up.txt": "up",
    }
    named = [".env", "*.bin", "../up.txt", "!raw/", "!*.tmp"]
    kernel = start(SPOOLING_HUB, before, files=named, folder_limit=0)
    assert kernel.run(FILES) == "./.env ./big.bin"
    assert (
        kernel.run("open('a.tmp', 'w'); open('done.txt', 'w').write(open('../up.txt').read());")
        == ""
    )
    assert (Path("done.txt").read_text(), Path("a.tmp").exists()) == ("up", False)
    cell = kernel.client.execute("open('checkpoint', 'w').write('1'); input()")
    kernel.client.get_stdin_msg(timeout=60)
    site.tool("condor_vacate_job", kernel.job.id.local)
    assert kernel.reply_to(cell)["ename"] == "KernelJobEnded"
    assert Path("checkpoint").read_text() == "1"


@pytest.mark.slow
def test_a_profile_that_lists_its_files_keeps_its_meaning(start):
    listed = {"transfer_input_files": "a.txt", "transfer_output_files": "out.txt"}
    kernel = start(before={"a.txt": "", "b.txt": ""}, submit=listed)
    code = "import glob; open('out.txt', 'w').close(); print(sorted(glob.glob('*.txt')))"
    assert (kernel.run(code), Path("out.txt").exists()) == ("['a.txt', 'out.txt']", False)
    kernel.shut_down()
    assert Path("out.txt").exists()


@pytest.mark.slow
def test_a_start_does_not_wait_for_the_build_and_a_new_server_goes_on(bare, tmp_path):
    pool = bare(ON_ACCESS_POINT, settings={"environment_cache": str(tmp_path)})
    Path("a.txt").write_text("1")
    with jupyter(Path.cwd()) as server:
        _, stopped = open_notebook(server, "htcondor", "stopped.ipynb")
        (row,) = server.get("kernels")["kernels"]
        assert (row["job_id"], row["state"], row["summary"][:7]) == ("", "queued", "Packing")
        server.request(f"api/kernels/{stopped}", "DELETE")
        assert not pool.jobs()
        _, kernel = open_notebook(server, "htcondor", "a.ipynb")
        with Page(server, kernel) as page:
            assert page.run("print(open('a.txt').read())") == "1\n"
        eventually(
            lambda: list(Path(os.environ["JUPYTER_CONDOR_HOME"]).glob("kernels/*/synced.json"))
        )
    Path("a.txt").write_text("2")
    with jupyter(Path.cwd()) as server:
        eventually(lambda: server.request("api/kernels")[1])
        with Page(server, kernel) as page:
            assert page.run("open('b.txt', 'w').write(open('a.txt').read());") == ""
        server.request(f"api/kernels/{kernel}", "DELETE")
    assert {path.name: path.read_text() for path in Path().glob("*.txt")} == {
        "a.txt": "2",
        "b.txt": "2",
    }
