"""The example notebooks give the same results on the personal pool and on the test site."""

import os
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from python_environments import all_but
from site_lab import ON_ACCESS_POINT
from support import ROOT, write_settings

pytestmark = pytest.mark.slow

PRINTED = {
    "per-file-analysis": "Peaks in keV: [200, 350, 500]\n",
    "sweep-and-merge": "The best angle is 39 degrees.\nangle,metres\n20,",
    "model-search": "The best model has C=1 and gamma=0.001.\nIt reads 99.6% of the test",
}


@pytest.fixture(params=["personal pool", "site"])
def where(request):
    if request.param == "personal pool":
        yield (pool := request.getfixturevalue("pool"))
        for status in pool.runs():
            pool.delete_run(status.name)
        return
    pool = request.getfixturevalue("at_site")(ON_ACCESS_POINT)
    write_settings(
        Path(os.environ["JUPYTER_CONFIG_DIR"]),
        exclude_packages=all_but("matplotlib", "scikit-learn"),
        environment_cache=str(request.getfixturevalue("layers")),
    )
    yield pool


@pytest.mark.parametrize("name", PRINTED)
def test_an_example_runs_unchanged(where, name):
    notebook = nbformat.read(shutil.copy(ROOT / f"examples/{name}.ipynb", "."), 4)
    NotebookClient(notebook, kernel_name="python3", shutdown_kernel="immediate").execute()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    printed = "".join(each.text for each in outputs if each.get("name") == "stdout")
    assert printed.startswith(PRINTED[name])
    plots = [each for each in outputs if "image/png" in each.get("data", {})]
    assert len(plots) == len(list(Path().glob("plots/*.png"))) == 3 * ("file" in name)
