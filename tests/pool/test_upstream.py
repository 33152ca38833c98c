"""Special cases of HTCondor that its manual or source describes."""

import time
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.units import release_of
from support import NEVER_STARTS, Daemons, eventually, script


@pytest.mark.slow
def test_dag_nodes_that_are_done_without_a_job(pool):
    Path("n.sub").write_text("executable = /bin/true\nqueue\n")
    skipped = "JOB B n.sub\nSCRIPT PRE B /bin/false\nPRE_SKIP B 1\n"
    Path("a.dag").write_text(f"JOB A n.sub NOOP\n{skipped}JOB C n.sub\nPARENT A B CHILD C\n")
    dag = pool.submit_dag("a.dag").wait(120)[0].dag()
    assert dag.counts == {"done": 3}
    assert pool.job(dag.nodes[2].job).ad["DAGNodeName"] == "C"  # Its job is known from an event.


def test_a_site_that_takes_one_queue_statement(pool, htcondor_version, monkeypatch):
    if htcondor_version < (24, 12):
        pytest.skip("this condor_submit has no SUBMIT_PREVENT_MULTI_QUEUE")
    strict = pool.site.env | {"_CONDOR_SUBMIT_PREVENT_MULTI_QUEUE": "true"}
    monkeypatch.setattr(type(pool.site), "env", strict)
    with pytest.raises(jc.InvalidSubmit) as caught:
        pool.submit("executable = /bin/true\nhold = true\nqueue\nqueue\n")
    assert ("`queue … from`" in caught.value.hint, len(pool.jobs())) == (True, 0)


def test_a_job_that_is_released_while_it_is_still_leaving_its_slot(pool):
    slow_to_stop = script(
        "slow-to-stop",
        "[ -e started ] && exit 0\ntrap 'sleep 3; exit 1' TERM\n"
        "touch started\nwhile :; do sleep 0.1; done",
    )
    job = pool.submit({"executable": slow_to_stop, "should_transfer_files": "NO"})[0]
    eventually(Path("started").exists)
    job.hold()
    job.release()
    assert job.wait(60).info.exit_code == 0


def test_jobs_that_cannot_start_hold_up_no_other(pool):
    pool.submit(NEVER_STARTS | {"queue": 30})
    assert pool.submit({"executable": "/bin/true"})[0].wait(60).info.exit_code == 0


def test_a_site_that_offers_only_the_first_jobs(htcondor_version, as_site, tmp_path):
    if htcondor_version < (25, 11):
        pytest.skip("this schedd has no MAX_CONCURRENT_UPLOADS_PER_USER")
    stock = "MAX_CONCURRENT_UPLOADS_PER_USER = $(MAX_CONCURRENT_UPLOADS)/5"
    with Daemons(tmp_path, stock).running() as site:
        as_site(site.config)
        pool = jc.Pool()
        pool.submit(NEVER_STARTS | {"queue": 20, "priority": 3})
        job = pool.submit({"executable": "/bin/true"})[0]
        eventually(lambda: "offers only your first 20" in job.explain().summary)
        with pytest.raises(TimeoutError):
            job.wait(5)
        job.fix()
        assert job.wait(60).info.exit_code == 0


def test_a_spooled_job_that_has_checkpointed_returns_its_files(pool):
    body = "if [ ! -e state ]; then echo kept > state; exit 85; fi; cat state > result"
    keys = {"executable": script("job.sh", body), "should_transfer_files": "YES"}
    keys |= {"checkpoint_exit_code": 85, "transfer_checkpoint_files": "state"}
    pool.submit(keys | {"output": "job.out"}, spool=True).wait(60)
    assert Path("result").read_text() == "kept\n"


def test_a_count_of_zero_makes_no_job(pool):
    with pytest.raises(jc.InvalidSubmit, match="makes no jobs"):
        pool.submit("executable = /bin/true\nhold = true\nqueue 0\n")
    assert len(pool.jobs()) == 0


def test_a_maps_results_arrive_while_its_job_runs(pool):
    gate = Path("gate").absolute()

    def second_waits(x):
        while x and not gate.exists():
            time.sleep(0.05)
        return x

    run = pool.map(second_waits, [0, 1], chunksize=2)
    assert next(run.as_completed(timeout=60)) == (0, 0)
    gate.touch()
    assert run.results() == [0, 1]


def test_the_pool_runs_the_release_under_test(pool, htcondor_version):
    assert release_of(pool.submit_watcher().schedd.version) == htcondor_version
