"""The files of submit files and DAGs, between a laptop and the access point."""

import os
from pathlib import Path

import pytest

import jupyter_condor as jc
from python_environments import write
from site_rules import TIME_REASON
from support import eventually, script

slow = pytest.mark.slow
MOVED = "should_transfer_files = YES\n"


def texts(pattern):
    return {str(path): path.read_text() for path in Path().glob(pattern) if path.is_file()}


def test_inputs_go_up_once_and_outputs_come_to_their_places(laptop):
    sshd = laptop()
    write(
        ".",
        {
            "data/0.txt": "zero ",
            "data/1.txt": "one ",
            "data/2.txt": "not needed",
            "out/old": "",
            "logs/x": "",
        },
    )
    write(".", {"maps/a": "", "maps/gone": "", "../far/away.txt": "far "})
    write(sshd.home, {"there.txt": "there"})
    Path("big").write_bytes(os.urandom(2 << 20))
    script("run.sh", 'cat "$1.txt" away.txt there.txt >result; ls maps; echo made >plain-$1')
    Path("a.sub").write_text(
        f"{MOVED}executable = run.sh\narguments = $(Process)\nfar = {Path('../far').resolve()}\n"
        f"transfer_input_files = data/$(Process).txt, maps, big, $(far)/away.txt, "
        f"{sshd.seen_home}/there.txt\n"
        'transfer_output_remaps = "result = $(far)/result-$(Process)"\n'
        "output = out/$(Process).out\nlog = logs/all.log\nqueue 2\n"
    )
    pool = jc.Pool()
    jobs = pool.submit("a.sub").wait(60)
    assert texts("../far/result-*") == {
        "../far/result-0": "zero far there",
        "../far/result-1": "one far there",
    }
    assert texts("plain-*") == {"plain-0": "made\n", "plain-1": "made\n"}
    assert (Path("out/1.out").read_text(), jobs[0].stdout()) == ("a\ngone\n", "a\ngone\n")
    assert "plain-0" in [file.path.name for file in jobs[0].files().files]
    assert jobs[0].info.command == os.path.abspath("run.sh")
    eventually(lambda: Path("logs/all.log").read_text().count("Job terminated.") == 2)
    assert not list(sshd.home.rglob(f"{Path.cwd().parent.name}/work/data/2.txt"))

    os.remove("maps/gone")
    Path("data/0.txt").write_text("new ")
    os.utime("big")
    sent = sshd.link.sent[0]
    pool.submit("a.sub").wait(60)
    assert sshd.link.sent[0] - sent < 100_000
    assert (Path("../far/result-0").read_text(), Path("out/0.out").read_text()) == (
        "new far there",
        "a\n",
    )

    assert [ad["Cmd"] for ad in pool.dry_run("a.sub").jobs] == [os.path.abspath("run.sh")] * 2
    with pytest.raises(jc.CheckFailed, match="/nowhere/x does not exist"):
        pool.submit({"executable": "run.sh", "transfer_input_files": "/nowhere/x"})


def test_a_link_that_was_changed_costs_a_queued_job_no_file_and_an_old_log_is_kept(laptop):
    laptop()
    write(".", {"v1/x": "one", "v2/x": "two", "log": "from another machine\n"})
    keys = {"executable": script("a.sh", "cat x"), "should_transfer_files": "YES", "log": "log"}
    pool = jc.Pool()
    (waiting,) = pool.submit(keys | {"transfer_input_files": "v1/x", "requirements": "false"})
    for version in ("v1", "v2"):
        Path("data").unlink(missing_ok=True)
        Path("data").symlink_to(version)
        (job,) = pool.submit(keys | {"transfer_input_files": "data/"})
    waiting.edit(requirements="true")
    assert (waiting.wait(60).stdout(), job.wait(60).stdout()) == ("one", "two")
    assert Path("log").read_text().startswith("from another machine\n000 ")


def test_output_while_it_runs_and_an_explanation_with_its_fix(laptop):
    laptop()
    pool = jc.Pool()
    keys = {"executable": script("a.sh", "echo begun; sleep 600"), "should_transfer_files": "YES"}
    (running,) = pool.submit(keys)
    (held,) = pool.submit(keys | {"transfer_input_files": "late.txt", "skip_filechecks": True})
    (idle,) = pool.submit(keys | {"request_memory": "900GB"}, check=False)
    eventually(lambda: running.stdout() == "begun\n")
    assert running.info.since == pytest.approx(running.ad["EnteredCurrentStatus"], abs=2)
    eventually(lambda: held.info.stuck)
    assert f" {os.path.abspath('late.txt')}" in held.info.hold_reason
    assert "memory" in idle.explain().summary
    assert idle.fix().changed
    eventually(lambda: idle.status == "running")

    Path("late.txt").write_text("here now")
    held.release()
    eventually(lambda: held.stdout() == "begun\n")


def test_jobs_that_were_submitted_on_the_access_point_can_be_read(laptop, site):
    sshd = laptop()
    pool, folder = jc.Pool(), sshd.seen_home / "native"
    write(
        sshd.home / "native",
        {
            "a.sub": f"{MOVED}executable = /bin/echo\narguments = native\n"
            "output = out\nlog = log\nqueue\n",
            "a.dag": "JOB A a.sub\n",
        },
    )
    sshd.run(f"cd {folder} && condor_submit_dag a.dag")
    (manager,) = (each for each in pool.jobs() if each.info.command.endswith("condor_dagman"))
    manager.wait(60)
    (node,) = manager.dag().nodes
    job = pool.job(node.job)
    assert (node.state, job.stdout()) == ("done", "native\n")
    assert f"are in {folder} on ap" in job.files().note
    assert len(job.timeline().events) > 2


def test_a_dag_with_scripts_subfolders_and_absolute_paths_fails_and_resumes(laptop):
    laptop().link.delay = 0.05
    here = Path.cwd()
    write(".", {"first.txt": "1", "sub/extra.txt": "3"})
    script("step.sh", 'out=$1; shift; cat "$@" >"$out"')
    script("gate.sh", "test -e open")
    step = f"{MOVED}executable = {here}/step.sh\narguments = $(out) $(names)\n"
    step += "transfer_input_files = $(files)\n"
    variables = 'VARS A out="a" names="first.txt" files="first.txt"\n'
    write(".", {"step.sub": f"{step}queue\n", "more.dag": variables})
    Path("all.dag").write_text(
        f"JOB A step.sub\nINCLUDE more.dag\nSUBMIT-DESCRIPTION inline {{\n{step}}}\n"
        f'JOB B inline DIR sub\nVARS B out="b" names="a extra.txt" files="{here}/a, extra.txt"\n'
        "SCRIPT PRE B ../gate.sh open\nPARENT A CHILD B\n"
    )
    pool = jc.Pool()
    (manager,) = pool.submit_dag("all.dag").wait(90)
    dag = manager.dag()
    assert ([n.state for n in dag.nodes], dag.rescue, dag.folder) == (
        ["done", "failed"],
        "all.dag.rescue001",
        str(here),
    )
    assert (Path("a").read_text(), Path("all.dag.lock").exists()) == ("1", False)

    Path("sub/open").touch()
    (again,) = pool.resume_dag(manager).wait(90)
    assert (again.dag().counts, Path("sub/b").read_text()) == ({"done": 2}, "13")


def test_a_job_cannot_write_where_no_submit_has_named_and_a_newer_file_is_kept(laptop, monkeypatch):
    sshd = laptop()
    monkeypatch.setenv("HOME", str(Path.cwd()))
    pool = jc.Pool()
    pool.submit({"executable": "/bin/true", "hold": True})
    mirror = sshd.outside(pool.site.ssh.path_there(Path.cwd()))
    jc.disconnect()
    write(
        mirror,
        {".bashrc": "bad", "../beside": "bad", "notes.txt": "the job's", "new/deep/fine": "fine"},
    )
    os.utime(mirror / "notes.txt", (1e9, 1e9))
    Path("notes.txt").write_text("mine")
    jc.connect()
    (_, warning) = (each for each in jc.diagnose() if each.check == "ssh")
    assert "/beside" in warning.summary
    assert "/.bashrc" in warning.summary
    assert not any(map(os.path.exists, [".bashrc", "../beside"]))
    assert texts("n*") | texts("new/deep/*") == {
        "notes.txt": "mine",
        "notes.from-the-job.txt": "the job's",
        "new/deep/fine": "fine",
    }


@slow
def test_spooling_a_results_folder_and_more_time_after_the_sites_limit(laptop):
    laptop({"site": "../test-site.toml"}, rules={"default_time": 600})
    pool = jc.Pool()
    keys = {
        "executable": script("a.sh", "mkdir d; echo $1 >d/x; echo $1; sleep $1"),
        "arguments": "$(n)",
    }
    spooled = pool.submit(keys | {"log": "log"}, [{"n": 0}, {"n": 0}], spool=True)
    apart = pool.submit(keys, [{"n": 0}], results_folder="results")
    (late,) = pool.submit(keys | {"should_transfer_files": "YES"}, [{"n": 4}], time=1).wait(60)
    assert TIME_REASON in late.explain().summary + late.info.remove_reason
    assert late.fix().changed
    assert [each.stdout() for each in spooled.wait(60)] == ["0\n", "0\n"]
    assert Path("log").read_text().count("Job terminated.") == 2
    apart.wait(60)
    assert Path("results/d/x").read_text() == "0\n"
    assert [
        each.stdout()
        for each in pool.select(max(pool.history(10).ids + pool.jobs().ids).local).wait(60)
    ] == ["4\n"]
