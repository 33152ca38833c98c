"""Pipelines on the personal pool."""

import os
import subprocess
import sys
from pathlib import Path

import cloudpickle
import nbformat
import pytest

import jupyter_condor as jc
from support import cli, eventually, script

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Importing it is slow.


def counted(name, function):
    """Each call leaves a file, so that a test can tell what has run."""

    def call(*arguments):
        os.makedirs("calls", exist_ok=True)
        Path("calls", f"{name}-{os.urandom(4).hex()}").touch()
        return function(*arguments)

    call.__name__ = name
    return call


def calls():
    """The number of calls of each function since this was last asked."""
    found = {}
    for path in Path("calls").glob("*"):
        name = path.name.partition("-")[0]
        found[name] = found.get(name, 0) + 1
        path.unlink()
    return found


def managers(pool):
    dags = "JobUniverse == 7"
    return {*pool.jobs(constraint=dags).ids, *pool.history(1000, constraint=dags).ids}


def invert(x):
    while os.path.exists("not yet"):
        __import__("time").sleep(0.05)
    return 12 // (x if not os.path.exists("mended") else x or 1)


def study(pool, inputs, second=lambda x: x + 1, **options):
    with pool.pipeline("study") as steps:
        first = steps.map(counted("invert", invert), inputs)
        second = steps.map(counted("add", second), first, **options)
        total = steps.call(counted("total", sum), second)
        some = steps.call(counted("some", sum), second, errors="skip")
    return steps, first, second, total, some


@pytest.mark.slow
def test_only_what_has_changed_or_failed_runs_again(pool):
    Path("not yet").touch()
    steps, first, second, total, some = study(pool, [1, 0, 3])
    assert [each.state for each in steps.status().steps[1:]] == ["waiting"] * 3
    assert "It waits for study/add." in total.status().notes
    before = managers(pool)
    assert study(pool, [1, 0, 3])[1].status().id == first.status().id
    assert managers(pool) == before
    Path("not yet").unlink()
    with pytest.raises(jc.TaskFailed, match=r"(?s)step study/add has failed.*ZeroDivisionError"):
        total.results()
    assert (some.results(), second.results(errors="skip")) == ([18], [13, 5])
    assert second.results(errors="return")[1].kind == "skipped"
    assert calls() == {"invert": 3, "add": 2, "some": 1}
    status = steps.status()
    assert [each.summary for each in status.steps] == ["1 failed", "1 skipped", "1 skipped", "done"]
    assert (status.state, status.steps[2].earlier) == ("failed", ["add"])
    assert pool.select(total.status().batches[0]).wait(60)[0].exit_code == 1
    assert "ZeroDivisionError" in cli("pipelines", "show", "study").stdout
    assert (second.input(2), second.rerun(2), calls()) == (4, 5, {"add": 1})

    Path("mended").touch()
    assert (total.retry().results(), some.results()) == ([31], [31])
    assert calls() == {"invert": 1, "add": 1, "total": 1, "some": 1}

    before = managers(pool)
    steps, first, second, total, some = study(pool, [1, 0, 3], request_memory="300MB")
    assert (total.results(), managers(pool), calls()) == ([31], before, {})

    old_total = total
    steps, first, second, total, some = study(pool, [6, 1, 0, 3, 1], lambda x: x + 2)
    with pytest.raises(jc.WrongState, match="replaced"):
        old_total.results()
    assert steps.wait().status().state == "finished", steps
    assert (first.results(), total.results()) == ([2, 12, 12, 4, 12], [52])
    assert calls() == {"invert": 2, "add": 5, "total": 1, "some": 1}

    with pool.pipeline("study") as steps:
        first = steps.map(counted("invert", invert), [3, 6])
    assert (first.results(), calls()) == ([4, 2], {})
    with pytest.warns(UserWarning, match="no longer a step"):
        assert pool.load("study/total").results() == [52]
    cli("pipelines", "delete", "study")
    assert (pool.runs(), pool.pipelines()) == ([], [])


CLIENT = """
import jupyter_condor as jc, os, pathlib

def square(path):
    pathlib.Path(path + ".squared").write_text(str(int(open(path).read()) ** 2))
    return path + ".squared"

with jc.Pool().pipeline("all kinds") as steps:
    squares = steps.map(square, ["a.txt", "b.txt"])
    job = {"executable": "join.sh", "arguments": "$(name) $(Process)"}
    job |= {"should_transfer_files": "YES"}
    job |= {"transfer_input_files": "$(name).txt.squared", "transfer_output_files": "$(name).out"}
    joined = steps.submit(job, [{"name": "a"}, {"name": "b"}], after=squares, name="join")
    read = lambda job, factor: open(job["files"][0]).read().strip() * factor
    texts = steps.map(read, joined, steps.call(len, squares), name="read")
    steps.notebook("report.ipynb", {"texts": texts, "title": "Squares"})
os._exit(0)
"""


@pytest.mark.slow
def test_all_kinds_of_steps_need_no_client_and_follow_their_files(pool):
    Path("a.txt").write_text("2")
    Path("b.txt").write_text("3")
    script("join.sh", "[ -s $1.txt.squared ] && echo $(cat $1.txt.squared)-$2 | tee $1.out")
    cells = ["texts, title = [], ''", "open('report.txt', 'w').write(f'{title}: {texts}')"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.cells[0].metadata.tags = ["parameters"]
    nbformat.write(notebook, "report.ipynb")
    subprocess.run([sys.executable, "-c", CLIENT], check=True)
    eventually(Path("report.out.ipynb").exists)
    assert Path("report.txt").read_text() == "Squares: ['4-04-0', '9-19-1']"
    steps = pool.pipeline("all kinds").wait()
    assert steps["report"].results() == ["report.out.ipynb"]
    assert Path(steps["join"].results()[1]["output"]).read_text() == "9-1\n"
    assert (steps["join"].input(1), len(steps["join"].jobs)) == ({"name": "b"}, 2)
    assert pool.select(steps["join"].status().batches[0]).wait(60)[0].exit_code == 0
    ids = [each.run.id for each in steps.status().steps]

    Path("a.txt").write_text("2")  # The same content is no change.
    nbformat.write(notebook, "report.ipynb")
    subprocess.run([sys.executable, "-c", CLIENT], check=True)
    assert [each.run.id for each in steps.status().steps] == ids

    Path("b.txt").write_text("5")
    subprocess.run([sys.executable, "-c", CLIENT], check=True)
    assert len(steps.wait()["square"].jobs) == 1
    assert Path("report.txt").read_text() == "Squares: ['4-04-0', '25-125-1']"


@pytest.mark.slow
def test_a_failed_job_of_a_description_stops_only_what_depends_on_it(pool):
    script("job.sh", '[ $1 != 1 -o -e "$2" ] || { echo no disk >&2; exit 3; }; echo $1')
    Path("jobs.sub").write_text(
        f"executable = job.sh\narguments = $(Process) {os.getcwd()}/ok\nqueue 3"
    )
    with pool.pipeline("jobs") as steps:
        jobs = steps.submit("jobs.sub")
        read = steps.map(lambda job: int(Path(job["output"]).read_text()), jobs)
        last = steps.submit({"executable": "$(item)"}, ["/bin/true"], after=read)
    assert read.results(errors="skip") == [0, 2]
    (group,) = jobs.failures()
    assert (group.kind, group.indices) == ("exit", [1])
    assert group.summary.endswith("(exit code 3). The last line of its stderr is: no disk")
    assert last.results(errors="return")[0].kind == "skipped"
    with pytest.raises(jc.WrongState, match="pipelines retry jobs"):
        pool.resume_dag(pool.job(last.status().batches[0] + ".0"))
    with pytest.raises(jc.WrongState, match="pipelines retry"):
        pool.rerun(last.status().batches[0])
    Path("ok").touch()
    cli("pipelines", "retry", "jobs")
    assert (len(last.results()), read.results(), len(jobs.jobs)) == (1, [0, 1, 2], 1)


def wait_for_gate(x):
    while x and not os.path.exists("gate"):
        __import__("time").sleep(0.05)
    return x


@pytest.mark.slow
def test_running_work_is_never_thrown_away_and_a_hold_or_a_cancel_ends_the_wait(pool):
    def block(last):
        with pool.pipeline("slow") as steps:
            first = steps.map(wait_for_gate, [0, 1], chunksize=1)
            return steps, first, steps.call(last, first, name="last")

    steps, first, last = block(sum)
    eventually(lambda: first.status().counts == {"completed": 1, "running": 1})
    for refused in (lambda: block(max), last.retry):
        with pytest.raises(jc.WrongState, match="slow/wait_for_gate is still running"):
            refused()
    first.jobs[1].hold("Too slow")
    with pytest.raises(jc.JobHeld, match="Too slow"):
        last.results(timeout=60)
    last.cancel()
    assert steps.status().state == "cancelled"
    assert last.results(errors="return")[0].kind == "cancelled"
    eventually(lambda: not pool.jobs())
    steps, first, last = block(list)
    pool.select(last.status().batches[0]).remove()
    assert last.results(errors="return")[0].kind == "removed"
    Path("gate").touch()
    assert (steps.retry()["last"].results(), len(first.jobs)) == ([[0, 1]], 1)


@pytest.mark.slow
def test_a_job_that_dagman_cannot_submit_has_the_reason(pool):
    with pool.pipeline("wrong") as steps:
        step = steps.submit({"executable": "/bin/true", "leave_in_queue": "1 +"})
    with pytest.raises(jc.TaskFailed, match=r"never queued.*Parse error"):
        step.results()


def test_mistakes_are_refused_and_nothing_is_queued(pool):
    other = pool.map(abs, [], name="wrong/abs")
    for error, message, add in [
        (jc.InvalidInput, "2 and 3 inputs", lambda s, m: s.map(pow, m, [1, 2, 3])),
        (jc.InvalidInput, "no list of inputs", lambda s, m: s.map(abs, s.call(list, m))),
        (jc.InvalidInput, "given directly", lambda s, m: s.call(len, [m])),
        (jc.InvalidInput, "given directly", lambda s, m: s.map(lambda x: m, [1])),
        (jc.InvalidInput, "no step of this block", lambda s, m: s.map(abs, other)),
        (jc.InvalidInput, "has a step 'first' already", lambda s, m: s.call(len, m, name="first")),
        (jc.InvalidInput, "cannot be the name", lambda s, m: s.call(len, m, name="a/b")),
        (jc.InvalidInput, "same for all steps", lambda s, m: s.call(len, m, cwd="/")),
        (jc.InvalidInput, "in `after`", lambda s, m: s.submit({"executable": "/bin/true"}, m)),
        (jc.InvalidInput, "takes no `files`", lambda s, m: s.submit({}, files=["a"])),
        (
            jc.InvalidSubmit,
            "cannot be known",
            lambda s, m: s.submit("executable = $(item)\nqueue from ls |"),
        ),
        (jc.InvalidSubmit, "spool=True", lambda s, m: s.call(len, m, spool=True)),
        (jc.InvalidInput, "nothing in", lambda s, m: s.call(len, m, files=["missing"])),
        (jc.WrongState, "not been submitted", lambda s, m: m.results()),
        (jc.WrongState, "no step of this pipeline", lambda s, m: s.map(abs, m)),
    ]:
        with pytest.raises(error, match=message), pool.pipeline("wrong") as steps:
            add(steps, steps.map(str, [1, 2], name="first"))
    with pytest.raises(jc.WrongState, match="inside its pipeline's block"):
        pool.pipeline("wrong").map(abs, [1])
    with pytest.raises(jc.NotFound, match="no pipeline called"):
        pool.pipeline("wrong").status()
    assert ([each.name for each in pool.runs()], pool.pipelines()) == (["wrong/abs"], [])
    assert not pool.jobs()


def test_a_named_map_with_more_inputs_runs_only_the_new_ones(pool):
    function, shared = counted("f", lambda pair: invert(pair[0])), list(range(5000))

    def run(*values):
        return pool.map(function, [(each, shared) for each in values], name="scan")

    assert run(3).results() == [4]
    assert (run(1, 3, 0, 3).results(errors="skip"), calls()) == ([12, 4, 4], {"f": 4})
    grown = run(0, 6, 3, 3, 1)
    assert "only 1 other input had to be submitted" in str(grown.wait())
    assert (grown.results(errors="skip"), calls()) == ([2, 4, 4, 12], {"f": 1})
    assert grown.failures()[0].indices == [0]
    assert (run(1, 3, 3, 6, 0).results(errors="skip"), calls()) == ([12, 4, 4, 2], {})
    with pytest.raises(jc.WrongState, match="give all the old ones too"):
        run(1, 3, 6, 0, 7)
    Path("mended").touch()
    assert (pool.load("scan").retry().results(), calls()) == ([12, 4, 4, 2, 12], {"f": 1})


def test_a_map_takes_no_more_inputs_while_that_would_lose_work(pool):
    run = pool.map(wait_for_gate, [1], name="slow")
    eventually(lambda: run.status().counts == {"running": 1})
    with pytest.raises(jc.WrongState, match="while its jobs are running"):
        pool.map(wait_for_gate, [1, 2], name="slow")
    run.cancel()
    Path("gate").touch()
    assert pool.map(wait_for_gate, [1, 2], name="slow").results() == [1, 2]
