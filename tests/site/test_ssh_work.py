"""Python work and kernels from a laptop, also while its connection comes and goes."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import psutil
import pytest

import jupyter_condor as jc
import kernel_support
from jupyter_condor.access.login import Login
from jupyter_condor.formatting import display
from jupyter_condor.kernels import kernelspecs, profiles
from python_environments import write
from ssh_lab import login_process
from support import Server, cli, eventually, script, serve

slow = pytest.mark.slow


def double(name):
    Path(f"{name}.twice").write_text(Path(name).read_text() * 2)
    return len(name)


def in_notebook(function):
    return type(function)(function.__code__, {"__name__": "__main__", "Path": Path})


def wait_for(pool, state):
    eventually(lambda: Login(pool.settings).status().state == state)


def test_a_map_an_executor_a_cell_and_a_notebook(laptop):
    sshd = laptop()
    sshd.link.delay = 0.05
    write(".", {"a.txt": "a", "sub/bc.txt": "b"})
    made = nbformat.v4.new_notebook(
        cells=[
            nbformat.v4.new_code_cell("n = 1"),
            nbformat.v4.new_code_cell("open('made', 'w').write(open('a.txt').read() * n)"),
        ]
    )
    made.cells[0].metadata.tags = ["parameters"]
    nbformat.write(made, "a.ipynb")
    with jc.Pool() as pool:
        notebook = pool.run_notebook("a.ipynb", {"n": 3}, output="../copy.ipynb", files=["a.txt"])
        run = pool.map(in_notebook(double), ["a.txt", "sub/bc.txt"], name="twice")
        with pool.executor() as executor:
            assert executor.submit(pow, 2, 5).result(60) == 32
        assert pool.run_cell("y = x + 1", {"x": 1}, ["y"]).results(timeout=60)[0]["values"] == {
            "y": 2
        }
        assert (run.results(timeout=60), Path("sub/bc.txt.twice").read_text()) == ([5, 10], "bb")
        notebook.wait(60)
        assert Path("made").read_text() == "aaa"
        assert nbformat.read("../copy.ipynb", 4).cells[-1].outputs[0].data["text/plain"] == "3"

        run.delete()
        assert pool.map(abs, [-7, -8], name="twice").results(timeout=60) == [7, 8]
        there = sshd.outside(pool.site.ssh.path_there(Path("../state/runs/twice")))
        assert there.is_dir()
        pool.delete_run("twice")
        eventually(lambda: not there.exists())


def test_work_goes_on_while_the_lid_is_closed_and_catches_up(laptop, site):
    sshd = laptop()
    pool = jc.Pool()
    jobs = pool.submit(
        {"executable": script("a.sh", "sleep 1; echo done >out"), "should_transfer_files": "YES"}
    )
    run = pool.map(
        lambda x: __import__("time").sleep(1) or -x,
        [1, 2],
        python=site.python,
        send_environment=False,
    )
    (first_agent,) = (each for each in sshd.processes() if "agent-" in each.cmdline()[2])
    sshd.link.cut(tell_server=False)
    wait_for(pool, "reconnecting")
    listing = pool.jobs()
    assert [each.code for each in listing.problems] == ["disconnected"]
    assert [row.stale for row in listing.infos()] == [True] * 3
    eventually(lambda: not site.tool("condor_q", "-af", "ProcId"))
    assert (run.status().state, Path("out").exists()) == ("active", False)

    sshd.link.restore()
    assert run.results(timeout=60) == [-1, -2]
    jobs.wait(60)
    assert Path("out").read_text() == "done\n"
    eventually(lambda: not first_agent.is_running())


def test_transfers_show_progress_and_resume_in_both_directions(laptop, monkeypatch):
    sshd, size, shown = laptop(), 24 << 20, set()
    bar = contextlib.nullcontext(lambda progress: shown.add(progress()[2]))
    monkeypatch.setattr(display, "progress_bar", lambda: bar)
    pool = jc.Pool()
    Path("in").write_bytes(data := os.urandom(size))
    keys = {
        "executable": script("a.sh", "cp in out"),
        "transfer_input_files": "in",
        "should_transfer_files": "YES",
    }
    before = list(sshd.link.sent)
    sshd.link.cut_after(up=size * 3 // 4)
    with ThreadPoolExecutor() as threads:
        submitted = threads.submit(pool.submit, keys)
        eventually(lambda: not sshd.link.is_up)
        sshd.link.cut_after(down=size * 3 // 4)
        sshd.link.restore()
        jobs = submitted.result(60)
    eventually(lambda: not sshd.link.is_up)
    assert not Path("out").exists()
    sshd.link.delay = 0.3
    sshd.link.restore()
    done, total = eventually(lambda: Login(pool.settings).status().download)
    assert (size / 2 < done < total, "Sending files to ap: 12 MB of 25 MB" in shown) == (True, True)
    jobs.wait(60)
    assert (Path("out").read_bytes() == data, sorted(os.listdir())) == (
        True,
        [".condor-output", "a.sh", "in", "out"],
    )
    assert (
        max(after - start for after, start in zip(sshd.link.sent, before, strict=True)) < 1.3 * size
    )


@pytest.mark.parametrize(
    "order", ['"$real" "$@"; touch "$mark"; sleep 600', 'touch "$mark"; sleep 4; "$real" "$@"']
)
def test_a_submit_that_is_cut_off_makes_one_cluster_or_none(laptop, site, order):
    sshd = laptop(new_home=True)
    names = f"real={site.release.folder}/bin/condor_submit mark={sshd.seen_home}/mark"
    write(sshd.home, {".bashrc": "PATH=~/bin:$PATH\n", "bin/x": ""})
    script(sshd.home / "bin/condor_submit", f"{names}\n{order}")
    pool, is_queued = jc.Pool(), order.startswith('"$real"')
    with ThreadPoolExecutor() as threads:
        submitted = threads.submit(pool.submit, {"executable": "/bin/true", "hold": True})
        eventually((sshd.home / "mark").exists)
        (tool,) = (each for each in sshd.processes() if each.name() == "condor_submit")
        sshd.link.cut(tell_server=False)
        sshd.link.restore()
        if is_queued:
            assert submitted.result(60).ids == pool.jobs().ids
        else:
            assert "Nothing was queued" in submitted.exception(60).message
    assert not tool.is_running() or tool.status() == psutil.STATUS_ZOMBIE
    assert len(pool.jobs()) == is_queued


def test_a_kernel_and_its_terminal_need_no_port_and_outlast_a_cut(laptop):
    sshd = laptop()
    Path("in.txt").write_text("sent")
    pool = jc.Pool()
    kernel = kernel_support.start(pool)
    try:
        assert kernel.run("x = open('in.txt').read(); open('out.txt', 'w').write(x)") == ""
        assert (
            eventually(lambda: Path("out.txt").exists() and Path("out.txt").read_text()) == "sent"
        )
        assert "node" in cli("shell", kernel.job.id, "-c", "hostname", input="").stdout
        ports = [
            c
            for p in sshd.processes()
            for c in p.net_connections()
            if c.status == psutil.CONN_LISTEN
        ]
        assert (ports, kernel.slot.record.fields.port) == ([], 0)
        sshd.link.cut(tell_server=False)
        wait_for(pool, "reconnecting")
        sshd.link.restore()
        assert kernel.run("print(x)") == "sent"
    finally:
        kernel.close()
    eventually(lambda: not [each for each in sshd.processes() if "ssh" in each.name()])
    assert pool.jobs().ids == []


@slow
def test_the_forward_does_not_keep_a_kernels_job_alive(laptop, monkeypatch):
    laptop()
    pool = jc.Pool()
    with contextlib.ExitStack() as undo:
        listing = kernel_support.start(pool, submit={"transfer_output_files": "out.txt"})
        undo.callback(listing.close)
        assert listing.run("open('out.txt', 'w').close()") == ""
        listing.shut_down()
        assert Path("out.txt").exists()
        # This agent connects and dies between two checks of its job.
        monkeypatch.setattr("jupyter_condor.kernels.slot._CHECK_SECONDS", 4)
        undo.callback((crashing := kernel_support.start(pool)).close)
        assert "KernelJobEnded" in crashing.run(
            "import os, time; os.kill(os.getppid(), 9); time.sleep(99)"
        )


@slow
def test_a_kernel_outlasts_a_restart_of_jupyter(laptop):
    laptop()
    kernelspecs.add("slot", profiles.make_profile(jc.Pool(), memory="512MB", image="none"))
    with Server("jupyter_server", Path.cwd()) as first:
        body = {"path": "a.ipynb", "type": "notebook", "kernel": {"name": "slot"}}
        kernel = first.request("api/sessions", "POST", body)[1]["kernel"]["id"]
        with kernel_support.Page(first, kernel) as page:
            assert page.run("x = 42; print(x)").strip().endswith("42")
    with Server("jupyter_server", Path.cwd(), like=first) as second:
        eventually(lambda: second.request(f"api/kernels/{kernel}")[0] == 200)
        with kernel_support.Page(second, kernel) as page:
            assert page.run("print(x)").strip().endswith("42")
        second.request(f"api/kernels/{kernel}", "DELETE")


@slow
def test_a_site_that_forbids_ssh_to_job_is_named_at_once(laptop):
    laptop(rules={"node_config": "ENABLE_SSH_TO_JOB = false"})
    kernel = kernel_support.start(jc.Pool())
    try:
        assert "only through condor_ssh_to_job" in kernel.run("1")
    finally:
        kernel.close()


@slow
def test_a_server_that_starts_offline_shows_the_last_state_as_stale(laptop):
    sshd = laptop()
    (job,) = jc.Pool().submit({"executable": "/bin/true", "hold": True}, name="waits")

    def batches(server):
        return [
            (each["name"], each["state"], each["stale"])
            for each in server.get("batches")["batches"]
        ]

    with serve(Path.cwd()) as server:
        assert batches(server) == [("waits", "held", False)]
        sshd.link.cut()
        eventually(lambda: batches(server) == [("waits", "held", True)])
    with serve(Path.cwd()) as server:
        assert batches(server) == [("waits", "held", True)]
        sshd.run(f"condor_rm {job.id.local}")
        sshd.link.restore()
        eventually(lambda: batches(server) == [("waits", "finished", False)])
        assert server.get("batches")["problems"] == []


@slow
@pytest.mark.parametrize("folder", ["~", "~/small"])
def test_a_login_node_whose_schedd_is_elsewhere(laptop, folder):
    laptop({"ssh_folder": folder}, login_node=True)
    pool, is_spooled = jc.Pool(), folder != "~"
    Path("a.txt").write_text("a")
    keys = {"executable": script("a.sh", "echo job"), "should_transfer_files": "YES"}
    (job,), run = pool.submit(keys), pool.map(in_notebook(double), ["a.txt"])
    assert ("SUBMIT_Iwd" in job.ad, job.wait(60).stdout()) == (is_spooled, "job\n")
    assert (run.results(timeout=60), Path("a.txt.twice").read_text()) == ([5], "aa")
    write(".", {"a.dag": "JOB A a.sub\n", "a.sub": "executable = /bin/true\nqueue\n"})
    if is_spooled:
        with pytest.raises(jc.InvalidSubmit, match="does not see"):
            pool.submit_dag("a.dag")


@slow
def test_a_large_layer_goes_to_the_sites_place(laptop, site, tmp_path):
    write(tmp_path, {"small.toml": 'version = 1\n[large_input]\nover = "10MB"\n'})
    place = {"large_input_folder": f"{site.access_point.seen_at}/home/{{user}}"}
    place |= {"large_input_url": "osdf:///{host}", "site": str(tmp_path / "small.toml")}
    sshd = laptop(place)
    (sshd.home / "nobody").mkdir()
    with pytest.warns(UserWarning, match="get it from osdf:///ap1"):
        (job,) = jc.Pool().map(abs, [1]).jobs
    published = [f"osdf:///ap1/{each.name}" for each in (sshd.home / "nobody").iterdir()]
    assert published
    assert set(published) <= set(job.ad["TransferInput"].split(","))


@slow
def test_after_a_shutdown_the_next_server_connects_again(laptop):
    laptop()
    pool = jc.Pool()
    login_process().terminate()
    wait_for(pool, "disconnected")
    with serve(Path.cwd()) as server:
        eventually(lambda: [each["state"] for each in server.get("schedds")["schedds"]] == ["fine"])
    jc.disconnect()
    with serve(Path.cwd()) as server:
        server.get("schedds")
        assert server.get("ssh")["state"] == "disconnected"
