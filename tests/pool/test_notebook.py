import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from jupyter_condor.widgets import JobView, SubmitFormView
from support import NEVER_STARTS, ROOT, cli, eventually


def run(*cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(
        notebook, kernel_name="python3", shutdown_kernel="immediate", allow_errors=True
    ).execute()
    return [cell.outputs for cell in notebook.cells]


def shown(outputs):
    return "\n".join(
        out.get("text") or out.get("data", {}).get("text/plain", "") for out in outputs
    )


def test_each_magic(pool):
    outputs = run(
        "%load_ext jupyter_condor\nx = 'python'",
        "%%condor_submit jobs\nexecutable = /bin/echo\narguments = $(x) {x}\n"
        "output = o\nhold = true\nqueue x in a",
        # nbclient drops an update that arrives between two cells, so the job runs within this one.
        "import threading\njobs.release()\njobs.wait(60)\n"
        "[t.join() for t in threading.enumerate() if t.name == 'jupyter-condor-view'];",
        "%condor_tail jobs",
        "%condor_history --limit 1",
        "import pandas\nrows = pandas.DataFrame({'n': [1, None], 'word': ['a b', 'c']})",
        "%%condor_submit idle --items rows\nexecutable = /bin/true\narguments = $(n) $(word)\n"
        "requirements = false",
        "print(list(idle.to_pandas().arguments), list(idle.to_pandas().status))",
        "%condor_why idle",
        "%condor_hold idle --reason 'at lunch'",
        "%condor_q --status held",
        "%condor_release {idle.ids[0]}",
        "%condor_rm idle",
        "%condor_status",
    )
    texts = list(map(shown, outputs))
    assert "1 job: 1 completed" in texts[1]  # It was updated after its cell had ended.
    assert "application/vnd.jupyter.widget-view+json" in outputs[1][1].data
    assert texts[3] == "a {x}"
    assert "echo" in texts[4]
    assert texts[7] == """["1 'a b'", "'' c"] ['idle', 'idle']\n"""
    assert "can never start" in texts[8]
    assert texts[9].count("is held") == texts[12].count("is removed") == 2
    assert "2 jobs" in texts[10]
    assert "is released" in texts[11]
    assert "ap1@localhost  fine" in texts[13]
    assert not any(out.output_type == "error" for cell in outputs for out in cell)


def test_help_completion_and_one_message_for_each_mistake(pool):
    mistakes = {
        "%%condor_submit\nexecutable = nope\nqueue": "xecutable file",
        "%%condor_submit --items nope\nexecutable = /bin/true": "no variable nope",
        "%condor_q --colour": "%condor_q?",
        "%condor_why 99999.0": "no job 99999.0",
        "%condor_tail": "%condor_tail?",
    }
    manager, client = start_new_kernel()
    try:
        client.execute_interactive("%load_ext jupyter_condor")
        for cell, named in mistakes.items():
            (message,) = client.execute(cell, reply=True, stop_on_error=False)["content"][
                "traceback"
            ]
            assert named in message
        assert "--force" in str(client.execute("%condor_rm?", reply=True)["content"]["payload"])
        matches = client.complete("%%condor_submit\nrequest_", reply=True)["content"]["matches"]
        assert set(matches) == {"request_cpus", "request_disk", "request_gpus", "request_memory"}
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_an_export_is_readable_and_a_wait_shows_a_bar(pool):
    submit = "jobs = jc.Pool().submit(dict(executable='/bin/sleep', arguments='1'), name='<b>')"
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(f"import jupyter_condor as jc\n{submit}\njobs.wait()")]
    )
    NotebookClient(
        notebook, kernel_name="python3", shutdown_kernel="immediate", store_widget_state=False
    ).execute()
    page = HTMLExporter().from_notebook_node(notebook)[0]
    assert "1 of 1 done" in page
    assert "exit code 0</td>" in page
    assert "&lt;b&gt;</td>" in page


def test_a_terminal_gets_text(pool):
    pool.submit(NEVER_STARTS, name="plain")
    code = "import jupyter_condor as jc; display(jc.Pool().jobs())"
    printed = subprocess.check_output([sys.executable, "-m", "IPython", "-c", code], text=True)
    assert re.search("plain +idle", printed)


def test_a_view_polls_only_while_it_is_open_and_has_work(pool):
    jobs = pool.submit(NEVER_STARTS)
    view = JobView(jobs)
    assert view.polling
    view.views = 0
    eventually(lambda: not view.polling)
    view.views = 1
    assert view.polling
    jobs.remove()
    eventually(lambda: not view.polling)
    assert view.page["progress"]["counts"] == {"removed": 1}
    view.query = view.query | {"status": "failed"}
    assert view.page["total"] == 0


def test_a_view_answers_a_request_that_it_cannot_serve(pool, monkeypatch):
    view, replies = JobView(pool.submit(NEVER_STARTS)), []
    monkeypatch.setattr(view, "send", replies.append)
    view._handle_custom_msg({"request": "7", "name": "ids", "given": {}}, [])
    (reply,) = eventually(lambda: replies, 10)
    assert (reply["request"], reply["error"]["code"]) == ("7", "failed")
    view.close()


def test_the_form_widget_submits(pool):
    form = SubmitFormView(pool, executable="echo", arguments="'<$(word)>' $(n)")
    form.fields["items"].value, form.fields["header"].value = "word\tn\nit's, so\t1\n\nb\t2", True
    assert form.button.description == "Submit 2 jobs"
    form.button.click()
    assert [job.stdout() for job in form.jobs.wait(60)] == ["<it's, so> 1\n", "<b> 2\n"]
    form.fields["arguments"].value = "$(wrod)"
    assert "$(word)" in form.children[1].value
    form.fields["memory"].value = "lots"
    assert form.button.disabled


@pytest.mark.slow
def test_the_tour_runs(pool):
    cli("kernel", "add", "condor")
    notebook = nbformat.read(shutil.copy(ROOT / "examples/tour.ipynb", "."), 4)
    NotebookClient(notebook, kernel_name="python3", shutdown_kernel="immediate").execute()
    printed = "".join(
        out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", [])
    )
    assert "pi is about 3.14" in printed
    assert max(pool.load("collatz").results()) == 261
    eventually(lambda: len(pool.jobs()) == 0)
    pool.delete_run("collatz")
