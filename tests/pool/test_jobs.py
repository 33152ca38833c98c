import json
from pathlib import Path

import pytest

import jupyter_condor as jc
from support import NEVER_STARTS, SLEEPER, cli, eventually, gated, script, tool


def test_each_change_of_a_jobs_life_is_seen(pool):
    job = pool.submit(gated())[0]
    eventually(lambda: job.status == "running")
    assert job.hold('out of "time"').changed
    assert (job.status, job.info.hold_reason[:13]) == ("held", 'out of "time"')
    with pytest.raises(jc.JobHeld, match='out of "time"'):
        job.wait(60)
    job.release()
    eventually(lambda: job.status == "running")
    job.edit(requirements="false")
    tool(pool, "condor_vacate_job", "-fast", job.id.local, check=True)
    eventually(lambda: job.status == "idle")
    job.edit(requirements="true")
    Path("gate").touch()
    job.wait(60)
    assert (job.status, job.exit_code, job.info.host) == ("completed", 0, "localhost")
    assert len(pool.jobs()) == 0


def test_a_finished_job_is_whole_in_a_new_process(pool):
    job = pool.submit({"executable": script("a.sh", "echo out; echo err >&2; exit 3")})[0].wait(60)
    row = json.loads(cli("history", "--limit", 1, "--json").stdout)["jobs"][0]
    assert (row["id"], row["status"], row["exit_code"]) == (str(job.id), "completed", 3)
    assert cli("logs", job.id).stdout == "out\n"
    assert cli("logs", job.id.local, "--stderr").stdout == "err\n"


def test_a_job_that_a_signal_killed_has_no_exit_code(pool):
    info = pool.submit({"executable": script("a.sh", "kill -SEGV $$")})[0].wait(60).info
    assert (info.exit_code, info.exit_signal, info.failed) == (None, 11, True)


def test_wait_outlasts_a_retry(pool):
    mark = Path("ran").absolute()
    fails_once = script("a.sh", f'[ -e "{mark}" ] || {{ touch "{mark}"; exit 1; }}')
    assert pool.submit({"executable": fails_once, "max_retries": 2})[0].wait(60).exit_code == 0


def test_wait_ends_on_a_hold_with_its_reason(pool):
    jobs = pool.submit(
        check=False,
        description={
            "executable": "/bin/true",
            "should_transfer_files": "YES",
            "transfer_input_files": "nope.dat",
        },
    )
    with pytest.raises(jc.JobHeld, match=r"nope\.dat"):
        jobs.wait(60)


def test_wait_times_out(pool):
    with pytest.raises(TimeoutError, match="1 idle"):
        pool.submit(NEVER_STARTS).wait(0.2)


@pytest.mark.parametrize(
    "how",
    [{}, {"should_transfer_files": "YES"}, {"should_transfer_files": "YES", "output": "out"}],
    ids=["shared", "scratch", "own-file"],
)
def test_output_while_a_job_runs(pool, how):
    Path("out").write_text("from an earlier job")
    job = pool.submit(gated("echo begun") | how | {"hold": True})[0]
    assert job.stdout() == ""
    job.release()
    assert eventually(job.stdout) == "begun\n"
    Path("gate").touch()
    assert job.wait(60).stdout() == "begun\ndone\n"
    assert (job.read(offset=2, limit=3).data, job.read(offset=-5).data) == (b"gun", b"done\n")


def test_output_that_is_written_just_before_the_exit_is_whole(either_pool):
    keys = {"executable": script("count.sh", "seq 10000; seq 10000 >&2"), "queue": 2}
    ways = [{}, {"should_transfer_files": "YES"}, {"should_transfer_files": "NO"}]
    batches = [either_pool.submit(keys | way) for way in ways]
    batches.append(either_pool.submit(keys, spool=True))
    expected = "".join(f"{n}\n" for n in range(1, 10_001))
    for job in (job for batch in batches for job in batch.wait(60)):
        assert (len(job.stdout()), len(job.stderr())) == (48_894, 48_894)
        assert job.stdout() == job.stderr() == expected


def test_following_output_that_is_more_than_the_slot_gives_loses_and_repeats_nothing(pool):
    job = pool.submit(gated("seq 700000") | {"should_transfer_files": "YES"})[0]
    eventually(lambda: job.read().tail_only)
    pieces = job.follow()
    first = next(pieces)
    assert "last 4 MB" in first.note
    Path("gate").touch()
    lines = b"".join(chunk.data for chunk in (first, *pieces)).split()
    assert lines == [b"%d" % n for n in range(1, 700_001)] + [b"done"]


def test_output_that_was_not_kept_says_so(pool):
    with pytest.raises(jc.NotFound, match="output = "):
        pool.submit("executable = /bin/true\nqueue").wait(60)[0].stdout()


def test_listing_filters(pool):
    idle = pool.submit(NEVER_STARTS | {"queue": 2})
    held = pool.submit(NEVER_STARTS | {"hold": True, "+Colour": '"red"'})
    assert pool.jobs().ids == idle.ids + held.ids
    assert pool.jobs(all_users=True).counts() == {"idle": 2, "held": 1}
    assert pool.jobs("held").ids == pool.jobs(constraint='Colour == "red"').ids == held.ids
    assert pool.select(idle.ids[0].cluster).ids == idle.ids
    assert pool.job(f"ap1#{held.ids[0].local}") == held[0]


@pytest.mark.parametrize("constraint", ["false) || (true", "Owner ==", "true //", "a\nb"])
def test_a_bad_constraint_is_refused(pool, constraint):
    with pytest.raises(jc.InvalidInput, match="The constraint"):
        pool.jobs(constraint=constraint)


def test_unknown_names(pool):
    with pytest.raises(jc.JobNotFound, match=r"99999\.0"):
        pool.job("99999.0")
    with pytest.raises(jc.NotFound, match="ap1@localhost"):
        pool.job("elsewhere#1.0")
    with pytest.raises(jc.InvalidInput, match="idle, running"):
        pool.jobs("sleepy")


def test_an_ad_is_plain_data(pool):
    ad = pool.submit(NEVER_STARTS | {"+Nothing": "undefined", "+Names": ["a", 1]})[0].ad
    assert json.loads(json.dumps(ad)) == ad
    assert (ad["Nothing"], ad["Names"], type(ad["RequestMemory"])) == (None, ["a", 1], int)
    assert "false" in ad["Requirements"]


def test_edits_change_the_real_request(pool):
    jobs = pool.submit(NEVER_STARTS | {"queue": 3, "request_memory": "64MB"})
    jobs[0].edit(request_memory="1GB", request_disk="2GB")
    jobs[2:].edit(RequestMemory=512, name='a "b"')
    assert [job.info.request_memory for job in jobs] == [1024, 64, 512]
    assert (jobs[0].ad["RequestDisk"], jobs[2].info.name) == (2 << 20, 'a "b"')
    for bad in ({"request_memroy": "1GB"}, {"request_memory": "lots"}, {"rank": "(("}, {}):
        with pytest.raises(jc.InvalidInput):
            jobs.edit(**bad)


def test_actions_report_what_happened(pool):
    jobs = pool.submit(SLEEPER | {"queue": 2})
    with pytest.raises(jc.WrongState, match="cannot be released"):
        jobs.release()
    jobs[0].hold()
    assert [outcome.changed for outcome in jobs.release()] == [True, False]
    assert [outcome.message for outcome in jobs.remove()] == [
        f"Job {j} is removed." for j in jobs.ids
    ]
    assert jobs.wait(5).counts() == {"removed": 2}
    assert "already left" in jobs[0].remove().message
    with pytest.raises(jc.WrongState, match="cannot be edited"):
        jobs.edit(priority=1)


def test_removal_reaches_jobs_that_are_not_yet_materialized(pool):
    jobs = pool.submit(NEVER_STARTS | {"max_materialize": 2, "queue": 20})
    eventually(lambda: len(pool.jobs()) == 2)
    assert jobs.counts() == {"idle": 20}
    jobs.remove()
    assert jobs.wait(60).counts() == {"removed": 20}
    assert len(pool.jobs()) == 0


def test_slots(pool, no_slot_in_use):
    (slot,) = pool.slots()
    assert slot.cpus >= 8
    pool.submit(SLEEPER | {"request_cpus": slot.cpus})
    eventually(lambda: pool.slots()[0].free_cpus == 0)


def test_a_lost_event_is_corrected_by_the_next_query(pool):
    job = pool.submit(NEVER_STARTS)[0]
    with open(job.ad["DAGManNodesLog"], "a") as log:
        log.write(f"001 ({job.id.local}.0) 2026-01-05 10:00:01 Job executing on host: <x>\n...\n")
    watcher = pool.submit_watcher()
    watcher.read_events([job.id.cluster])
    assert watcher.row(job.id).status == "running"
    eventually(lambda: job.status == "idle")
