"""One `time` for all kinds of work, and what happens at the site's limit."""

import time
from pathlib import Path

import nbformat
import pytest

import jupyter_condor as jc
import kernel_support
from jupyter_condor.submit.form import SubmitForm
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from site_rules import TIME_REASON
from support import NEVER_STARTS, SLEEPER, cli, eventually, script

pytestmark = pytest.mark.slow


def test_time_becomes_the_sites_key_for_every_kind_of_work(at_site):
    pool = at_site(ON_ACCESS_POINT, profile=True, default_time=600)
    idle = {"time": "3h", "requirements": "false"}
    Path("a.sub").write_text("executable = /bin/true\nrequirements = false\n+MaxRuntime = 5\nqueue")
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]), "a.ipynb")
    pool.submit("a.sub", time="3h")
    pool.submit_form(SubmitForm(executable="true", cpus="99", time="3h"))
    pool.map(abs, [1], **idle)
    pool.run_cell("1", {}, **idle)
    pool.run_notebook("a.ipynb", **idle)
    cli("site", "use", "../test-site.toml")
    cli("submit", "a.sub", "--time", "3h")
    cli("submit", "a.ipynb", "--time", "3h", "--append", "requirements=false")
    assert [job.ad["MaxRuntime"] for job in pool.jobs()] == [10800] * 7
    assert pool.dry_run("a.sub", time="2h").jobs[0]["MaxRuntime"] == 7200
    (job := pool.jobs()[0]).edit(time="4h")
    assert job.ad["MaxRuntime"] == 14400


def test_more_time_than_the_site_allows_is_refused_before_anything_is_queued(at_site):
    pool = at_site(ON_ACCESS_POINT, profile=True, default_time=600, max_time=7200)
    for start in (
        lambda: pool.submit(NEVER_STARTS, time="3h", check=False),
        lambda: pool.submit(NEVER_STARTS | {"+MaxRuntime": 10800}),
        lambda: pool.map(abs, [1], time="3h", name="long"),
        lambda: kernel_support.start(pool, time="3h"),
    ):
        with pytest.raises(jc.InvalidInput, match=r"3 h.*at most 2 h"):
            start()
    assert (len(pool.jobs()), pool.runs()) == (0, [])


def test_where_the_site_has_no_key_htcondor_enforces_the_time(at_site):
    pool = at_site(ON_ACCESS_POINT)
    job = pool.submit(SLEEPER, time="1s")[0]
    assert job.ad["AllowedExecuteDuration"] == 1
    with pytest.raises(jc.JobHeld, match="Allow 2 s"):
        job.wait(60)


@pytest.mark.parametrize("shape", [ON_ACCESS_POINT, SPOOLING_HUB])
def test_a_job_that_the_site_removes_is_explained_and_run_again_with_more_time(at_site, shape):
    pool = at_site(shape, profile=True, default_time=1)
    Path("in put" if shape == ON_ACCESS_POINT else "input").write_text("sent\n")
    body = (
        '[ "$(grep MaxRuntime "$_CONDOR_JOB_AD")" ] || sleep 600\ncat in*; echo "$1 $X" | tee new'
    )
    keys = {"executable": script("slow.sh", body), "arguments": ["a 'b'"], "+NumEvents": '"x"'}
    keys |= {"environment": {"X": "$(y)"}, "transfer_input_files": list(Path().glob("in*"))}
    if shape == SPOOLING_HUB:  # The older syntax goes into other attributes.
        keys |= {"arguments": "a", "environment": "X='b' $(DOLLAR)(y)"}
    job = pool.submit(keys, name="slow")[0].wait(60)
    assert (job.status, TIME_REASON in job.info.detail) == ("removed", True)
    why = job.explain()
    assert (why.code, TIME_REASON in why.summary, why.fixes[0].name) == ("time", True, "more_time")
    assert job.fix().changed
    job.fix()  # A second click queues nothing more.
    (again,) = pool.select(
        *(f"{each.id}" for each in pool.batches() if each.cluster > job.id.cluster)
    )
    assert again.wait(60).stdout() == "sent\na 'b' $(y)\n"
    assert Path("new").exists()
    assert pool.report(again.id).usage[0].request is None  # The default has not become a number.
    assert (again.info.name, again.ad["NumEvents"], again.ad["MaxRuntime"] > 1) == (
        "slow",
        "x",
        True,
    )


def test_a_job_that_the_site_holds_is_released_with_more_time(at_site):
    holds = "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && MaxRuntime <= 600\n"
    holds += 'SYSTEM_PERIODIC_HOLD_REASON = "Job runtime longer than reserved"'
    pool = at_site(ON_ACCESS_POINT, True, default_time=60, max_time=900, access_point_config=holds)
    job = pool.submit(SLEEPER, time="10min")[0]
    eventually(lambda: job.status == "held")
    why = job.explain()
    assert (why.code, "longer than reserved" in why.summary) == ("time", True)
    job.fix()
    assert (job.ad["MaxRuntime"], job.info.stuck) == (900, False)


def test_an_input_that_the_site_ends_quotes_the_reason_and_is_retried_with_more_time(at_site, site):
    run = at_site(ON_ACCESS_POINT, default_time=1).map(time.sleep, [4], python=site.python)
    with pytest.raises(jc.TaskFailed, match=rf"(?s){TIME_REASON}.*retry\(time="):
        run.results(timeout=60)
    assert run.retry(**{"+MaxRuntime": 60}).results(timeout=60) == [None]


def test_a_kernel_shows_the_sites_limit_as_its_time_left(at_site, site):
    pool = at_site(ON_ACCESS_POINT, profile=True, default_time=1200)
    kernel = kernel_support.start(pool, python=site.python)
    try:
        assert 1000 < eventually(lambda: kernel.slot.status()["usage"])["time_left"] < 1200
    finally:
        kernel.close()


def test_a_kernel_that_the_site_ends_quotes_the_reason(at_site, site):
    kernel = kernel_support.start(at_site(SPOOLING_HUB, default_time=3), python=site.python)
    try:
        eventually(lambda: kernel.slot.status()["state"] == "ended")
        assert TIME_REASON in (failure := kernel.run("1"))
        assert "--time" in failure
    finally:
        kernel.close()


def test_a_notebook_and_a_forms_job_are_run_again_with_more_time_too(at_site, site):
    pool = at_site(SPOOLING_HUB, profile=True, default_time=1)
    waits = 'grep -q MaxRuntime "$_CONDOR_JOB_AD" || sleep 600'
    cell = nbformat.v4.new_code_cell(f"import os; os.system({waits!r}); print(6 * 7)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "a.ipynb")
    program = script("a.sh", f"{waits}\nmkdir plots; echo made > plots/a")
    notebook = pool.run_notebook("a.ipynb", python=site.python)
    for jobs in (notebook, pool.submit_form(SubmitForm(program, own_folders=True))):
        assert jobs.wait(60).fix()[0].changed
    assert [job.exit_code for job in pool.jobs().wait(60)] == [0, 0]
    assert nbformat.read(notebook.outputs[0], 4).cells[-1].outputs[0].text == "42\n"
    assert [path.read_text() for path in Path().glob("job-*/plots/a")] == ["made\n"]
