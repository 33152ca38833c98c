import contextlib
import re
import subprocess
import sys
import threading
from pathlib import Path

import nbformat
import psutil
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient

from jupyter_condor.kernels import kernelspecs, profiles, records
from jupyter_condor.kernels.slot import KernelSlot
from kernel_support import Kernel
from support import eventually, script


def test_nbclient(pool, image):
    kernelspecs.add("slot", profiles.make_profile(pool, image=image))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("6 * 7")])
    before = set(threading.enumerate())
    NotebookClient(notebook, kernel_name="slot").execute()
    ours = re.compile("jupyter-condor-(kernel|relay|listener|handshake|control)")
    assert not [each for each in set(threading.enumerate()) - before if ours.match(each.name)]
    assert [output["data"]["text/plain"] for output in notebook.cells[0].outputs] == ["42"]
    assert len(pool.jobs()) == 0


@pytest.mark.parametrize(
    ("image", "is_restarted"), [("host", False), ("none", True)], indirect=["image"]
)
def test_a_kernel_starts_before_its_agent_is_accepted(pool, image, is_restarted, monkeypatch):
    def kernels():
        found = psutil.process_iter(["cwd", "cmdline"])
        here = (each for each in found if each.info["cwd"] == str(Path.cwd()))
        return [each.pid for each in here if "ipykernel_launcher" in (each.info["cmdline"] or ())]

    kernelspecs.add("slot", profiles.make_profile(pool, image=image))
    manager = KernelManager(kernel_name="slot")
    with monkeypatch.context() as patch:
        patch.setattr(KernelSlot, "serve", lambda slot: None)
        manager.start_kernel()
        early = eventually(kernels)
        if is_restarted:
            manager.restart_kernel(now=True)
    manager.provisioner.slot.serve()
    with contextlib.closing(Kernel(manager)) as kernel:
        assert kernel.run("print(1)") == "1"
        (used,) = kernels()
        assert ([used] != early) == is_restarted


def test_a_removed_job_is_explained_and_a_restart_gets_a_new_one(start_kernel, pool):
    kernel = start_kernel()
    cell = kernel.client.execute("import time; print(flush=True); time.sleep(600)")
    kernel.next_message("stream")
    first = kernel.job
    first.remove()
    assert f"{first.id} was removed" in kernel.reply_to(cell)["evalue"]
    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(timeout=90)
    assert kernel.run("print(1)") == "1"
    assert pool.jobs().ids == [kernel.job.id] != [first.id]


def test_a_kernel_restarts_while_its_record_cannot_be_written(start_kernel):
    kernel = start_kernel()
    record = kernel.slot.record
    (path := record.folder / "record.json").unlink()
    path.mkdir()  # As on a full disk, each write fails.
    kernel.restart(now=True)
    assert kernel.run("print(1)") == "1"
    path.rmdir()
    eventually(lambda: [each.fields.launch for each in records.stored()] == [record.fields.launch])


def test_a_kernel_that_cannot_start_says_why(start_kernel, pool):
    python = script(
        "python", f'[ "$2" != -m ] || {{ echo no luck; exit 7; }}\nexec "{sys.executable}" "$@"'
    )
    output = start_kernel(python=f"./{python}").run("1")
    assert "code 7" in output
    assert "no luck" in output
    output = start_kernel(python="/nope/python").run("1")
    for words in ("called /nope/python", "an image", "a path", "a packed environment"):
        assert words in output
    script("bare", f'exec "{sys.executable}" -S "$@"')
    assert "has no ipykernel" in start_kernel(python="./bare").run("1")
    assert start_kernel().run("print(1)") == "1"
    eventually(lambda: len(pool.jobs()) == 1)


def test_a_broken_image_is_one_clear_error(containers, start_kernel, pool):
    Path("broken.sif").write_text("no image")
    output = start_kernel(image="broken.sif").run("1")
    assert "cannot start" in output
    assert "choose another image" in output
    assert "WARNING" not in output
    eventually(lambda: len(pool.jobs()) == 0)


def test_a_bash_kernel(start_kernel, image):
    if "bash" not in KernelSpecManager().find_kernel_specs():
        subprocess.run([sys.executable, "-m", "bash_kernel.install", "--user"], check=True)
    kernel = start_kernel(kernel="bash", image=image)
    assert kernel.run("test -e /etc/thin-image && echo host || echo none") == image
