"""The manual's examples, run in order, page by page.

Those that need root, a build or a daemon are run by the guest, packaging and server tests.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from jupyter_condor.settings import load_settings
from support import ROOT, script

BLOCK = re.compile(r"^```(python|ipython|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUNNABLE = re.compile(r"jupyter-condor (kernel|why|submit|runs|jobs|doctor)")
FIRST_CELL = "%load_ext jupyter_condor\nimport jupyter_condor as jc\npool = jc.Pool()"
SAVED_AD = 'ClusterId = 1\nProcId = 0\nJobStatus = 5\nHoldReasonCode = 15\nOwner = "ada"\n'


def blocks(path):
    found = BLOCK.findall(path.read_text())
    return [
        (kind, code)
        for kind, code in found
        if kind != "sh" or all(map(RUNNABLE.match, code.splitlines()))
    ]


PAGES = list(filter(blocks, [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]))


@pytest.mark.slow
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_examples_run(pool, path, realm, grid, monkeypatch):
    realm.kinit("-f")
    grid.proxy(), grid.token()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("JUPYTER_DATA_DIR", os.path.abspath("data"))
    script("sim.sh", 'echo "$@"')
    files = {"sim.sub": "executable = sim.sh\nqueue\n", "job.txt": SAVED_AD}
    files["job.log"] = "012 (001.000.000) 2026-01-01 00:00:00 Job was held.\n\tBy hand\n...\n"
    for name, text in (files | {"my data.csv": "", "data.csv": ""}).items():
        Path(name).write_text(text)
    cells = []
    for kind, code in blocks(path):
        if kind == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        elif code.startswith("c."):
            check_config(code, monkeypatch)
        else:
            cells.append(code)
    wait_for_runs = (
        "for each in pool.runs():\n    pool.load(each.name).results(); pool.delete_run(each.name)"
    )
    notebook_cells = [
        nbformat.v4.new_code_cell(cell) for cell in (FIRST_CELL, *cells, wait_for_runs)
    ]
    if cells:
        nbclient.execute(nbformat.v4.new_notebook(cells=notebook_cells), kernel_name="python3")


def check_config(code, monkeypatch):
    Path("jupyter_condor_config.py").write_text(code)
    with monkeypatch.context() as patch:
        patch.setenv("JUPYTER_CONFIG_DIR", os.getcwd())
        settings = load_settings()
    for name in re.findall(r"c\.CondorSettings\.(\w+)", code):
        assert getattr(settings, name) != settings.trait_defaults(name)
