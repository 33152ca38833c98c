"""A site's history may be huge, or not kept at all."""

import contextlib
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.live.monitor import Monitor
from shared_pool import forget_known_jobs
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from site_rules import write_history
from support import NEVER_STARTS, cli, eventually, serve

pytestmark = pytest.mark.slow


def test_a_huge_history_is_searched_only_for_a_while(at_site, site, monkeypatch):
    settings = {"query_timeout": 10, "history_records": 2000}
    pool = at_site(ON_ACCESS_POINT, history_records=60_000, settings=settings)
    job = pool.submit(NEVER_STARTS)[0]
    job.remove()
    forget_known_jobs(monkeypatch)
    pool = jc.Pool(settings=pool.settings)
    assert pool.job(job.id.local).status == "removed"
    with pytest.raises(jc.JobNotFound, match="history_records"):
        pool.job("999999.0")
    for listing in (pool.history(), pool.batches()):
        assert (len(listing), listing.problems) == (1, [])
        assert "history_records" in listing.warnings[0]
    eventually(lambda: not site.access_point.processes("history"), 2)


def test_a_job_that_the_user_submitted_is_found_far_back(at_site, site, monkeypatch):
    pool = at_site(ON_ACCESS_POINT, history_records=1, settings={"history_records": 1000})
    job = pool.submit(NEVER_STARTS, name="last night")[0]
    job.remove()
    history = site.access_point.disk / "spool/large-history"
    record = history.read_text().partition("***")[0]
    write_history(later := Path("later"), record, 8000, seconds=0)
    with history.open("a") as file:
        file.write(later.read_text())
    forget_known_jobs(monkeypatch)
    assert len(jc.Pool(settings=pool.settings).batches()) == 0
    with contextlib.closing(Monitor(jc.Pool(settings=pool.settings))) as panel:
        assert [batch.name for batch in eventually(panel.batches)] == ["last night"]
    forget_known_jobs(monkeypatch)
    assert jc.Pool(settings=pool.settings).job(job.id.local).status == "removed"


def test_with_no_history_an_end_that_nobody_saw_is_unknown(at_site, site):
    pool = at_site(SPOOLING_HUB, no_history=True, settings={"refresh_interval": 3600})
    ours, other = pool.submit(NEVER_STARTS | {"queue": 2})
    assert ours.remove().status == "removed"
    site.tool("condor_rm", other.id.local)
    eventually(lambda: not site.tool("condor_q", "-all", "-af", "ProcId"))
    info = other.refresh().info
    assert (info.status, info.done, info.exit_code, info.stale) == ("unknown", True, None, False)
    assert "history" in other.explain().summary
    assert pool.batches().problems == []
    assert "keeps no history" in cli("history").stderr
    with pytest.raises(jc.JobNotFound, match="keeps no history"):
        pool.job("999999.0")


def test_with_no_history_a_job_that_was_watched_keeps_its_page(at_site):
    at_site(ON_ACCESS_POINT, no_history=True)
    description = {"executable": "/bin/echo", "arguments": "kept", "output": "out"}
    with serve(Path.cwd()) as server:
        schedd, job = server.api("jobs", "POST", {"description": description})[1]["jobs"][0].split(
            "#"
        )
        route = f"schedds/{schedd}/jobs/{job}"
        eventually(lambda: server.get(route)["ad"] == {})
        assert (server.get(route)["status"], server.get(route)["exit_code"]) == ("completed", 0)
        events = [what for _, what, _ in server.get(f"{route}/timeline")["events"]]
        assert events == ["Submitted", "Started", "Ended"]
        assert server.get(f"{route}/output/stdout")["text"] == "kept\n"
        assert "not in the history" in server.get(f"{route}/files")["note"]
        assert "completed" in server.get(f"{route}/explanation")["summary"]
