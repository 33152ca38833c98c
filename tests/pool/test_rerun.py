"""Submitting the failed jobs of a batch again, and the report that leads there."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.schedd import history_file
from jupyter_condor.submit import steps
from jupyter_condor.submit.form import SubmitForm
from support import NEVER_STARTS, cli, eventually, script, serve, tool

# It prints its arguments, and fails unless its first one is even or is named by a file.
PICKY = """for each; do printf '[%s]' "$each"; done
[ $(($1 % 2)) = 0 ] || [ -e "ok-$1" ] || { echo "cannot read $1" >&2; exit 3; }"""


def arguments(jobs):
    return [info.arguments for info in jobs.refresh().infos()]


def removed(jobs):
    jobs.remove()
    return jobs


def test_failed_jobs_run_again_with_their_items_and_keep_their_output(pool):
    keys = {"executable": script("picky.sh", PICKY), "arguments": "$(Process) $(title)"}
    keys |= {"output": "out.$(Process)", "error": "err.$(Process)", "log": "log"}
    titles = ["a", "b, 'c' $(d)", "e", " f\\"]
    jobs = pool.submit(keys, items=[{"title": each} for each in titles], name="fits").wait(60)
    batch = f"{jobs[0].id.schedd}#{jobs[0].id.cluster}"
    report = jobs.report()
    assert (report.counts, report.to_rerun) == ({"completed": 2, "failed": 2}, 2)
    assert [(g.cause, g.message, g.jobs) for g in report.failures] == [
        ("exit code 3", f"cannot read {n}", [jobs[n].id]) for n in (1, 3)
    ]

    with pytest.raises(jc.CheckFailed, match="nowhere"):
        jobs.rerun(transfer_input_files="nowhere")
    Path("ok-1").touch()
    again = jobs.rerun(arguments="$(arguments) $(title)-$INT(Process,%02d)", priority=4).wait(60)
    assert [job.exit_code for job in again] == [0, 3]
    assert Path("out.1").read_text() == f"[1][{titles[1]}][{titles[1]}-01]"
    assert (again[1].stdout(), again[1].info.name) == ("[3][ f\\][ f\\-03]", "fits")
    assert (jobs[1].stdout(), jobs[1].stderr()) == (f"[1][{titles[1]}]", "cannot read 1\n")
    assert Path("log").read_text().count("Job terminated.") == 6
    assert len(again.warnings) == 1
    assert jobs.report().failures == report.failures
    assert (jobs.report().to_rerun, again.report().rerun_of) == (0, batch)

    assert jobs.rerun().ids == again.ids
    with pytest.raises(jc.WrongState, match=f"rerun .*#{again[0].id.cluster}"):
        jobs.rerun(priority=5)
    Path("ok-3").touch()
    (last,) = again.rerun(title="new").wait(60)
    assert (last.stdout(), last.ad["JobPrio"]) == ("[3][new][new-03]", 4)
    assert last.ad["JupyterCondorRerunOf"] == again[1].id.local
    with pytest.raises(jc.WrongState, match="1 completed"):
        pool.rerun(last.id)


def test_every_kind_of_queue_statement_gives_the_same_jobs_again(either_pool, htcondor_version):
    for name in ("b.in", "a.in", "B.in"):
        Path(name).touch()
    Path("rows").write_text("x, y z\n# not, a comment\nu,v\n")
    start = "executable = /bin/true\nrequirements = false\nN = 3\n"
    start += "arguments = $(Process) $(Step) $(Row) $(item) $(p) $(q)\n"
    queues = ["queue $(N)", "queue 2 in (r s)", "queue matching files *.in", "queue p,q from rows"]
    if either_pool.site.tool("condor_submit"):
        queues.append("queue in [1:] (r s t u)")
        queues += ["queue 2\np = later\nqueue q in (r s)"] * (htcondor_version < (24,))
    for queue in queues:
        jobs = either_pool.submit(f"{start}{queue}\n", check=False)
        expected = arguments(jobs)[1:]
        Path("A.in").touch()
        again = removed(jobs[1:]).rerun()
        assert arguments(again) == expected, queue
        assert set(again.warnings) <= set(jobs.warnings), queue
        assert arguments(removed(again[1:]).rerun()) == expected[1:], queue


def test_a_batch_from_condor_submit_is_rerun_once_by_commands_that_race(pool, monkeypatch):
    script("picky.sh", PICKY)
    text = """executable = picky.sh\narguments = "$(Process) '$(item)' $ENV(SEED)"\n"""
    text += 'output = out.$(Process)\nerror = err.$(Process)\npriority = 2\n+Note = "n$(Step)"\n'
    text += "request_disk = 100MB\n"
    environment = pool.site.env | {"SEED": "7"}
    command = [pool.site.tool("condor_submit"), "-terse", "-"]
    text += "queue item from (\na\nb, c\nd\ne  f\n)\n"
    queued = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
    batch = queued.stdout.partition(".")[0]
    eventually(lambda: len(pool.history(constraint=f"ClusterId == {batch}")) == 4)

    shown = json.loads(cli("report", batch, "--json").stdout)
    assert (shown["counts"], len(shown["failures"])) == ({"completed": 2, "failed": 2}, 2)
    with monkeypatch.context() as elsewhere:  # Only the schedd can read its history there.
        elsewhere.setattr(history_file, "paths", lambda schedd: [])
        assert pool.report(batch).to_dict() == shown
    assert "$(Process)" in cli("rerun", batch, "arguments=$(item)", code=1).stderr

    for name in ("ok-1", "ok-3"):
        Path(name).touch()
    words = ["rerun", batch, "arguments=$(arguments) more", "priority=$(Process)", "--json"]
    command = [sys.executable, "-m", "jupyter_condor", *words]
    racing = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (json.loads(each.communicate()[0]) for each in racing)
    assert (first["jobs"], first["submitted"] + second["submitted"]) == (second["jobs"], 1)
    again = pool.select(*first["jobs"]).wait(60)
    assert [job.stdout() for job in again] == ["[1][b, c][7][more]", "[3][e  f][7][more]"]
    assert [(job.ad["JobPrio"], job.ad["Note"]) for job in again] == [(1, "n0"), (3, "n0")]
    assert again[0].info.request_memory >= 128  # And not the little that the first job used.
    assert Path(f".condor-output/batch-{batch}/err.3").read_text() == "cannot read 3\n"

    # Another machine has none of our files, and learns of the rerun from the schedd.
    next((jc.PersonalPool().folder.parent / "reruns").glob(f"*/{batch}.json")).unlink()
    assert pool.rerun(batch).ids == again.ids


def test_jobs_that_were_removed_before_they_were_made(pool):
    keys = NEVER_STARTS | {"arguments": "$(Process) $(item)", "max_idle": 2}
    jobs = pool.submit(keys, items=list("abcde"))
    eventually(lambda: len(pool.jobs()) == 2)
    assert jobs.report().counts == {"idle": 5}
    batch = removed(jobs)[0].id.cluster
    assert [group.count for group in pool.report(batch).failures] == [3, 2]
    cli("rerun", batch, "max_idle=9")
    expected = ["0 a", "1 b", "2 c", "3 d", "4 e"]
    eventually(lambda: arguments(pool.jobs("idle")) == expected)
    pool.jobs().remove()

    text = "executable = /bin/true\nrequirements = false\nmax_idle = 2\nqueue 5\n"
    batch = tool(pool, "condor_submit", "-terse", "-", input=text).stdout.partition(".")[0]
    eventually(lambda: len(pool.jobs("idle")) == 2)
    again = removed(pool.select(batch)).rerun()
    assert (len(again), "2 to 4" in again.warnings[0]) == (2, True)
    assert pool.rerun(batch).ids == again.ids


def test_what_was_changed_in_the_queue_or_inherited_stays(pool, monkeypatch):
    keys = NEVER_STARTS | {"request_memory": "200MB", "queue": 2}
    jobs = pool.submit(keys)
    jobs[1].edit(request_memory="300MB")
    assert [job.ad["RequestMemory"] for job in removed(jobs).rerun()] == [200, 300]
    monkeypatch.setenv("SEED", "first")
    jobs = pool.submit(NEVER_STARTS | {"getenv": "SEED"})
    monkeypatch.setenv("SEED", "second")
    assert "SEED=first" in removed(jobs).rerun()[0].ad["Environment"]


def test_a_rerun_that_is_interrupted_once_its_jobs_are_queued_is_not_repeated(pool, monkeypatch):
    jobs, send = removed(pool.submit(NEVER_STARTS | {"queue": 2})), steps.prepare_and_send

    def interrupted(*given):
        send(*given)
        raise KeyboardInterrupt

    monkeypatch.setattr(steps, "prepare_and_send", interrupted)
    with pytest.raises(KeyboardInterrupt):
        jobs.rerun()
    assert jobs.report().to_rerun == 0
    assert jobs.rerun().ids == pool.jobs("idle").ids


def test_our_own_jobs_are_refused_with_their_next_step(pool):
    run = pool.map(abs, [1], requirements="false")
    Path("node.sub").write_text("executable = /bin/true\nrequirements = false\nqueue\n")
    Path("a.dag").write_text("JOB A node.sub\n")
    dag = pool.submit_dag("a.dag")
    node = eventually(lambda: pool.jobs(constraint="DAGManJobId isnt undefined"))
    for jobs, step in ((run.jobs, "runs retry"), (node, "DAG's file"), (dag, "its file")):
        with pytest.raises(jc.WrongState, match=step):
            removed(jobs).rerun()
    with pytest.raises(jc.InvalidInput, match="one batch"):
        pool.select(dag[0].id, node[0].id).report()
    with pytest.raises(jc.JobNotFound):
        pool.rerun("999999")
    with pytest.raises(jc.JobNotFound):
        pool.report(f"{dag[0].id.cluster}.7")


def test_a_better_request_is_used_only_once_it_is_chosen_and_never_silently(pool):
    program = script("small.sh", '[ "$1" != 2 ]')
    text = f"executable = {program}\narguments = $(Process)\nshould_transfer_files = YES\n"
    Path("a.sub").write_text(f"{text}request_disk = 1500MB\nqueue 3\n")
    jobs = pool.submit("a.sub").wait(60)
    schedd, batch = jobs[0].id.schedd, jobs[0].id.cluster
    disk = jobs.report().usage[1]
    assert (disk.request, disk.measured, disk.better) == (1500, 3, "128MB")

    def next_request(*words):
        shown = pool.dry_run(*words)
        return int(shown.jobs[0]["RequestDisk"]) // 1024, len(shown.warnings)

    assert next_request("a.sub") == (1500, 0)
    route = f"schedds/{schedd}/batches/{batch}"
    with serve(Path.cwd()) as server:
        assert server.get(f"{route}/report") == json.loads(cli("report", batch, "--json").stdout)
        assert server.api(f"{route}/requests", "PUT")[1] == {"chosen": {"request_disk": "128MB"}}
        assert server.api(f"{route}/rerun", "POST", {"changes": {"a b": 1}})[0] == 400
        status, first = server.api(f"{route}/rerun", "POST", {})
        assert (status, "128MB" in first["warnings"][0]) == (201, True)
        status, second = server.api(f"{route}/rerun", "POST")
        assert (status, second["jobs"]) == (200, first["jobs"])
    assert pool.job(first["jobs"][0]).ad["RequestDisk"] == 128 * 1024
    assert next_request("a.sub") == (128, 1)
    assert next_request(f"{text}request_disk = 2GB\nqueue\n") == (2048, 0)
    assert "128MB" in pool.check_form(SubmitForm(program, disk="1500MB"))[0].message
    cli("report", batch, "--forget")
    assert next_request("a.sub") == (1500, 0)

    # Only the ads tell which script the interpreter ran.
    text = f"executable = /bin/sh\ntransfer_input_files = {program}\nshould_transfer_files = YES\n"
    text += (
        f"arguments = {program} $(item) $(Process)\nrequest_disk = 1500MB\nqueue in (1 1 1 2 2)\n"
    )
    batch = tool(pool, "condor_submit", "-terse", "-", input=text).stdout.partition(".")[0]
    jobs = pool.select(batch).wait(60)
    assert jobs[:3].report().better_requests == {}
    assert jobs.report().use_better_requests() == {"request_disk": "128MB"}
    assert [job.ad["RequestDisk"] for job in jobs.rerun()] == [128 * 1024] * 2
    assert next_request(text) == (128, 1)
    assert next_request(text.replace(f"= {program} ", "= other.sh ")) == (1500, 0)
