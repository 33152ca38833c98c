import shutil

import nbformat
from nbclient import NotebookClient

from support import ROOT, cli


def run(*cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, kernel_name="python3", allow_errors=True).execute()
    return [cell.outputs for cell in notebook.cells]


def test_magics_return_jobs_and_leave_readable_output(pool):
    _, submitted, printed, listed, mistake = run(
        "%load_ext jupyter_condor\nx = 'python'",
        "%%condor_submit jobs\nexecutable = /bin/echo\narguments = $(x) {x}\n"
        "output = o\nqueue x in a",
        "print(jobs.wait(60)[0].stdout(), end='')",
        "%condor_q --constraint 'Owner == \"no one\"'",
        "%%condor_submit\nexecutable = nope\nqueue",
    )
    assert "1 job" in submitted[0].data["text/plain"]
    assert "application/vnd.jupyter.widget-view+json" in submitted[0].data
    assert printed[0].text == "a {x}\n"
    assert listed[0].data["text/plain"] == "No jobs"
    (message,) = mistake[0].traceback
    assert "nope does not exist" in message


def test_the_tour_runs(pool):
    cli("kernel", "add", "condor")
    notebook = nbformat.read(shutil.copy(ROOT / "examples/tour.ipynb", "."), 4)
    NotebookClient(notebook, kernel_name="python3").execute()
    printed = "".join(
        out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", [])
    )
    assert "pi is about 3.14" in printed
    assert len(pool.jobs()) == 0
