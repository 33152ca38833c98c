"""Reports and reruns at a site: from a hub, over ssh, and where no history is kept."""

import json
import shutil
from pathlib import Path

import pytest

import jupyter_condor as jc
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from support import NEVER_STARTS, cli, eventually, script

pytestmark = pytest.mark.slow
SWEEP = """executable = fit.sh
arguments = $(Process) $(item)
transfer_input_files = in.$(Process)
should_transfer_files = YES
output = out.$(Process)
error = err.$(Process)
log = log
queue in (a b)
"""


def write_sweep(folder=Path()):
    script(folder / "fit.sh", 'grep good "in.$1" || { echo "bad $2" >&2; exit 3; }')
    for name, text in {"in.0": "good 0\n", "in.1": "", "sweep.sub": SWEEP}.items():
        (folder / name).write_text(text)


def check_the_rerun(pool, batch, folder=Path()):
    (folder / "in.1").write_text("good 1\n")
    (again,) = pool.rerun(batch).wait(60)
    assert (again.exit_code, again.stdout(), again.info.arguments) == (0, "good 1\n", "1 b")
    assert [(folder / name).read_text() for name in ("out.0", "err.1")] == ["good 0\n", ""]
    assert [each.message for each in pool.report(batch).failures] == ["bad b"]
    assert (folder / "log").read_text().count("Job terminated.") == 3
    assert pool.rerun(batch).ids == [again.id]


def test_from_a_hub_results_that_wait_are_fetched_by_the_rerun_and_not_by_the_report(at_site):
    pool = at_site(SPOOLING_HUB)
    write_sweep()
    jobs = pool.submit("sweep.sub")
    eventually(lambda: jobs.counts() == {"completed": 2})
    assert "fetch" in jobs.report().notes[0]
    assert not Path("err.1").exists()
    jobs[0].wait(60)
    check_the_rerun(pool, jobs[0].id.cluster)


def test_over_ssh_from_here_and_from_the_access_point(laptop):
    there, pool = laptop().home / "sweep", jc.Pool()
    there.mkdir(exist_ok=True)
    write_sweep()
    write_sweep(there)
    ours = pool.submit("sweep.sub")
    by_hand = ["sh", "-c", "cd ~/sweep && condor_submit -terse sweep.sub"]
    theirs = pool.site.access.run(by_hand, {}, 60).stdout.decode().partition(".")[0]
    check_the_rerun(pool, ours.wait(60)[0].id.cluster)
    pool.select(theirs).wait(60)
    check_the_rerun(pool, theirs, there)
    shutil.rmtree(there)


def test_with_no_history_our_own_log_and_record_are_enough(at_site):
    pool = at_site(ON_ACCESS_POINT, no_history=True)
    write_sweep()
    batch = pool.submit("sweep.sub").wait(60)[0].id.cluster
    late = pool.submit(NEVER_STARTS | {"arguments": "$(item)", "max_idle": 1}, items=["a", "b"])
    eventually(lambda: len(pool.jobs()) == 1)
    late.remove()
    eventually(lambda: not pool.jobs())
    assert json.loads(cli("report", batch, "--json").stdout)["counts"] == {
        "completed": 1,
        "failed": 1,
    }
    cli("rerun", late[0].id.cluster, "max_idle=2")
    eventually(lambda: [job.info.arguments for job in pool.jobs()] == ["a", "b"])
    Path("in.1").write_text("good 1\n")
    cli("rerun", batch, "--wait")
    assert Path("out.1").read_text() == "good 1\n"
    assert Path(f".condor-output/batch-{batch}/err.1").read_text() == "bad b\n"
    assert json.loads(cli("rerun", batch, "--json").stdout)["submitted"] is False
    assert "keeps no history" in cli("rerun", "999999", code=1).stderr


def test_the_host_on_which_the_jobs_fail_is_named(at_site):
    pool = at_site(ON_ACCESS_POINT)
    keys = {"executable": script("a.sh", '[ "$(uname -n)" != node2.site.test ] || exit 127')}
    keys |= {"requirements": 'Machine == "$(item).site.test"'}
    report = pool.submit(keys, items=["node1", "node2"] * 2).wait(60).report()
    (group,) = report.failures
    assert (group.exit_code, group.host.name, group.host.failures) == (127, "node2.site.test", 2)
    assert str(group.host) in repr(report)
