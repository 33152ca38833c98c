"""Reading a run changes no job and waits for no hung schedd. Maintenance is a step of its own."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.tasks.registry import RunRegistry
from jupyter_condor.tasks.store import Store
from support import eventually


def needs_memory(megabytes):
    """It stays until it is stopped, unless its job asks for `megabytes`."""
    ad = Path(os.environ["_CONDOR_MACHINE_AD"]).read_text()
    if (given := int(re.search(r"(?m)^Memory = (\d+)", ad)[1])) < megabytes:
        data = b"x" * (given << 20)
        time.sleep(600 * bool(data))
    return megabytes


def our_threads():
    return {each for each in threading.enumerate() if each.name.startswith("jupyter-condor-")}


def test_more_memory_needs_no_client_and_an_input_that_needs_too_much_fails_alone(pool):
    with jc.Pool() as closed:  # So the run has no thread of its own.
        options = {"request_memory": "128MB", "max_memory": "256MB", "max_running": 2}
        name = closed.map(needs_memory, [0, 129, 0, 0, 257, 0], **options).name
    eventually(lambda: len(pool.jobs()) == 0)
    found = pool.load(name).results("return")
    error = found.pop(4)
    assert (found, error.kind) == ([0, 129, 0, 0, 0], "memory")
    assert "more memory than the 256 MB" in error.message
    assert "run.retry(max_memory=…)" in error.hint
    assert pool.load(name).retry(request_memory="256MB", max_memory="1GB").results()[4] == 257


@pytest.mark.filterwarnings("ignore:.*128 MB")  # It comes if the other job still runs.
def test_a_job_that_is_held_for_memory_keeps_only_its_own_input_waiting(pool):
    run = pool.map(needs_memory, [129, *[0] * 20], request_memory="128MB", max_running=2)
    with pytest.raises(jc.JobHeld, match="asked for 128 MB of memory"):
        run.results()
    assert run.status().counts == {"completed": 20, "held": 1}
    assert run.retry(request_memory="256MB").results() == [129, *[0] * 20]


def test_a_status_leaves_spooled_results_on_the_schedd(pool):
    def left_alone():
        with jc.Pool() as closed:
            return closed.map(abs, [-1], spool=True)

    run, polled = left_alone(), left_alone()
    loaded = pool.load(polled.name)
    eventually(lambda: loaded.status().state == "finished")
    loaded.delete()
    eventually(lambda: "The results of 1 job are still on the schedd" in repr(run))
    assert [status.done for status in pool.runs()] == [0]
    assert run.jobs.refresh()[0].info.to_fetch
    assert run.results() == [1]


def test_a_runs_maintenance_thread_ends_with_its_owner(pool):
    before = our_threads()
    name = pool.map(abs, [1], spool=True, requirements="false").name
    for end in (lambda run: None, lambda run: pool.close() or run, lambda run: run.delete() or run):
        eventually(lambda: our_threads() <= before)
        run = pool.load(name)
        assert "jupyter-condor-maintenance" in [each.name for each in our_threads() - before]
        run = end(run)
    eventually(lambda: our_threads() <= before)


def test_a_hung_schedd_delays_only_its_own_runs(two_schedds, as_site, configure):
    as_site(two_schedds.config)
    configure(query_timeout=600)  # So that no call ends by its deadline.
    site = jc.Pool()
    ap1, ap2 = sorted(each.name for each in site.schedds())
    finished = site.map(abs, [-1], name="finished", schedd=ap2)
    other = site.map(abs, [-2], name="other", schedd=ap1, hold=True)
    site.map(abs, [-3], name="hung", schedd=ap2, hold=True)
    finished.wait()
    before, registry = our_threads(), RunRegistry(site)

    def listed():
        return {status.name: status for status in registry.statuses(timeout=0.2)}

    with ThreadPoolExecutor() as calls, two_schedds.paused("schedd", "AP2"):
        blocked = [
            calls.submit(site.map, abs, [-4], name="new", schedd=ap2, hold=True),
            calls.submit(registry.tracker("hung").retry, None, {"hold": False}),
        ]
        eventually(Store("new").exists)
        eventually(lambda: listed()["other"].state == "held")
        other.jobs.remove()
        eventually(lambda: listed()["other"].state == "cancelled")
        found = listed()
        assert not any(each.done() for each in blocked)
        assert (set(found), found["finished"].state) == ({"finished", "other", "hung"}, "finished")
        assert found["hung"].done == 0
        assert ap2 in " ".join(found["hung"].notes)
    assert blocked[0].result().status().total == 1
    assert blocked[1].exception() is None
    registry.close()
    for name in ("finished", "other", "hung", "new"):
        site.delete_run(name)
    eventually(lambda: our_threads() <= before)
