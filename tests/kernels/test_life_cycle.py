import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import jupyter_condor as jc
from jupyter_condor.kernels import kernelspecs, profiles
from support import SLEEPER, Daemons, eventually, script


def test_execute_input_interrupt_restart_and_shut_down(start_kernel, pool, image):
    kernel = start_kernel(image=image)
    job = kernel.job
    inside = kernel.run("import os; x = 41; print(os.path.exists('/etc/thin-image'), os.getcwd())")
    assert inside == f"{image == 'host'} {Path.cwd()}"
    assert (kernel.manager.provisioner.report.runtime is not None) == (image == "host")
    assert (
        kernel.run("print(input() * 2)", stdin_hook=lambda _: kernel.client.input("ab")) == "abab"
    )

    loop = kernel.client.execute(
        "print('looping', flush=True)\nwhile True: pass", stop_on_error=False
    )
    kernel.next_message("stream")
    kernel.manager.interrupt_kernel()
    assert kernel.reply_to(loop)["ename"] == "KeyboardInterrupt"
    assert kernel.run("print(x + 1)") == "42"

    for now in (False, True):
        kernel.manager.restart_kernel(now=now)
        kernel.client.wait_for_ready(timeout=90)
        assert kernel.run("print('x' in dir()); x = 1") == "False"
    assert pool.jobs().ids == [job.id]

    sockets = Path(kernel.manager.ip).parent
    kernel.close()
    assert len(pool.jobs()) == 0
    assert not sockets.exists()
    assert not Path(job.ad["Iwd"]).exists()


def test_the_environment_is_the_slots_plus_an_allow_list(start_kernel, monkeypatch, image):
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", "hush")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    kernel = start_kernel(image=image, submit={"environment": "\"MINE='a b'\""})
    names = ["JUPYTERHUB_API_TOKEN", "TZ", "MINE", "OMP_NUM_THREADS"]
    assert kernel.run(f"import os; print([os.getenv(n) for n in {names}])") == str(
        [None, "Asia/Tokyo", "a b", "1"]
    )


def test_a_notebook_folder_with_an_awkward_name(containers, start_kernel, monkeypatch):
    folder = Path("it's a, b: $(c)").absolute()
    folder.mkdir()
    monkeypatch.chdir(folder)
    assert start_kernel(image="host").run("open('made', 'w').close()") == ""
    assert (folder / "made").exists()


def test_large_and_many_messages_arrive_whole(start_kernel):
    kernel = start_kernel()
    assert len(kernel.run(f"print({'x' * 3_000_000!r} * 10)")) == 30_000_000
    assert kernel.run("for n in range(500): print(n, flush=True)").split() == list(
        map(str, range(500))
    )


def test_nbclient(pool, image):
    kernelspecs.add("slot", profiles.make_profile(pool, image=image))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("6 * 7")])
    NotebookClient(notebook, kernel_name="slot").execute()
    assert [output["data"]["text/plain"] for output in notebook.cells[0].outputs] == ["42"]
    assert len(pool.jobs()) == 0


def fill(pool):
    blocker = pool.submit(SLEEPER | {"request_cpus": pool.slots()[0].cpus})[0]
    eventually(lambda: blocker.status == "running")
    return blocker


def test_a_cell_waits_visibly_for_a_busy_slot(start_kernel, pool, no_slot_in_use):
    blocker = fill(pool)
    kernel = start_kernel()
    cancelled = kernel.client.execute("1")
    assert "because slots are busy" in kernel.next_message("display_data")["data"]["text/plain"]
    kernel.manager.interrupt_kernel()
    assert kernel.reply_to(cancelled)["ename"] == "KeyboardInterrupt"
    kernel.client.execute("print('ran')")
    blocker.remove()
    assert kernel.next_message("stream")["text"] == "ran\n"


def test_giving_up_on_a_queued_kernel_leaves_no_job(start_kernel, pool, no_slot_in_use):
    blocker = fill(pool)
    start_kernel().close()
    assert pool.jobs().ids == [blocker.id]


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


def test_a_kernel_that_crashes_is_seen_to_be_dead(start_kernel):
    kernel = start_kernel()
    kernel.run("import os")
    kernel.client.execute("os._exit(3)")
    eventually(lambda: not kernel.manager.is_alive())


def test_a_kernel_that_cannot_start_says_why(start_kernel, pool):
    python = script(
        "python", f'[ "$2" != -m ] || {{ echo no luck; exit 7; }}\nexec "{sys.executable}" "$@"'
    )
    said = start_kernel(python=f"./{python}").run("1")
    assert "code 7" in said
    assert "no luck" in said
    said = start_kernel(python="/nope/python").run("1")
    for words in ("called /nope/python", "an image", "a path", "a packed environment"):
        assert words in said
    script("bare", f'exec "{sys.executable}" -S "$@"')
    assert "has no ipykernel" in start_kernel(python="./bare").run("1")
    assert start_kernel().run("print(1)") == "1"
    eventually(lambda: len(pool.jobs()) == 1)


def test_a_broken_image_is_one_clear_error(containers, start_kernel, pool):
    Path("broken.sif").write_text("no image")
    said = start_kernel(image="broken.sif").run("1")
    assert "cannot start" in said
    assert "choose another image" in said
    assert "WARNING" not in said
    eventually(lambda: len(pool.jobs()) == 0)


def test_a_kernelspec_keeps_to_its_pool(start_kernel, pool, tmp_path):
    with Daemons(tmp_path / ("deep" * 30)).running() as site:
        theirs = jc.Pool(personal=False, config=site.config)
        kernel = start_kernel(on=theirs)
        assert kernel.run("print(1)") == "1"
        assert (len(theirs.jobs()), len(pool.jobs())) == (1, 0)
        kernel.close()


def test_completion_comms_and_the_debugger(start_kernel):
    kernel = start_kernel()
    kernel.run("import ipywidgets; slider = ipywidgets.IntSlider()")
    assert "slider" in kernel.reply_to(kernel.client.complete("slid"))["matches"]
    update = {"method": "update", "state": {"value": 7}}
    content = {"comm_id": kernel.run("print(slider.model_id)"), "data": update}
    kernel.client.shell_channel.send(kernel.client.session.msg("comm_msg", content))
    assert kernel.run("print(slider.value)") == "7"

    def debug(command, **arguments):
        content = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        kernel.client.control_channel.send(kernel.client.session.msg("debug_request", content))
        return kernel.client.get_control_msg(timeout=90)["content"]

    code = "a = 1\nb = 2\n"
    assert debug("initialize", adapterID="", linesStartAt1=True)["success"]
    assert debug("attach")["success"]
    source = {"path": debug("dumpCell", code=code)["body"]["sourcePath"]}
    debug("setBreakpoints", source=source, breakpoints=[{"line": 2}])
    debug("configurationDone")
    cell = kernel.client.execute(code)
    while (event := kernel.next_message("debug_event"))["event"] != "stopped":
        pass
    debug("continue", threadId=event["body"]["threadId"])
    assert kernel.reply_to(cell)["status"] == "ok"


def test_a_bash_kernel(start_kernel, image):
    subprocess.run([sys.executable, "-m", "bash_kernel.install", "--user"], check=True)
    kernel = start_kernel(kernel="bash", image=image)
    assert kernel.run("test -e /etc/thin-image && echo host || echo none") == image


def test_a_paused_schedd_shows_as_stale_and_changes_nothing(start_kernel, daemons, configure):
    configure(query_timeout=2, refresh_interval=1)
    with daemons.running():
        theirs = jc.Pool(personal=False, config=daemons.config)
        kernel = start_kernel(on=theirs)
        kernel.run("x = 1")
        with daemons.paused("schedd"):
            eventually(lambda: "stale" in kernel.slot.status()["summary"], 120)
            assert kernel.run("print(x)") == "1"
        eventually(lambda: "stale" not in kernel.slot.status()["summary"])
        assert (kernel.run("print(x)"), theirs.jobs().ids) == ("1", [kernel.job.id])
        kernel.close()
