"""A kernel's variables go to another slot where the nodes share no disk with anything."""

import contextlib
from pathlib import Path

import pytest

import jupyter_condor as jc
import kernel_support
from jupyter_condor.kernels import moving, reasons, saved_variables
from site_lab import SPOOLING_HUB

pytestmark = pytest.mark.slow
WORK = """
import os, helper
tool, blob = helper.Tool(), os.urandom(10 << 20)
os.mkdir("out"); os.chdir("out"); open("made.bin", "wb").write(blob[: 2 << 20]);
"""
CHECK = "print(tool.name, open('made.bin', 'rb').read() == blob[: 2 << 20], step)"


@pytest.mark.parametrize("shape", [SPOOLING_HUB, "ssh"])
def test_a_move_and_then_an_eviction(shape, site, request, monkeypatch):
    monkeypatch.setattr(reasons, "_HOLD_TIMEOUT", 0)
    if shape == "ssh":
        request.getfixturevalue("laptop")()
    pool = jc.Pool() if shape == "ssh" else request.getfixturevalue("bare")(shape)
    Path("helper.py").write_text("class Tool: name = 'tool'")
    with contextlib.closing(kernel_support.start(pool, folder_limit="1MB")) as kernel:
        id, _ = kernel.manager.kernel_id, kernel.run(f"{WORK}step = 1")
        done = moving.move(id, cpus=2)
        assert (done["left_behind"], kernel.slot.status()["slot"]["cpus"]) == ([], 2)
        assert kernel.run(CHECK) == f"[HTCondor: {done['summary']}]\ntool True 1"

        cell = kernel.client.execute("step = 2; input()")
        kernel.client.get_stdin_msg(timeout=60)
        site.tool("condor_vacate_job", kernel.job.id.local)
        assert "5 variables" in kernel.reply_to(cell)["evalue"]
        assert saved_variables.stored()[0]["names"] == ["blob", "helper", "os", "step", "tool"]
