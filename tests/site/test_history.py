"""A site's history may be huge, or not kept at all."""

import pytest

import jupyter_condor as jc
from shared_pool import forget_known_jobs
from site_lab import ON_ACCESS_POINT, SPOOLING_HUB
from support import NEVER_STARTS, cli, eventually


def test_a_huge_history_is_searched_only_for_a_while(at_site, lab, monkeypatch):
    settings = {"query_timeout": 4, "history_records": 2000}
    pool = at_site(ON_ACCESS_POINT, history_records=120_000, settings=settings)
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
    eventually(lambda: not lab.access_point.processes("history"), 2)


def test_with_no_history_an_end_that_nobody_saw_is_unknown(at_site, lab):
    pool = at_site(SPOOLING_HUB, no_history=True, settings={"refresh_interval": 3600})
    ours, other = pool.submit(NEVER_STARTS | {"queue": 2})
    assert ours.remove().status == "removed"
    lab.tool("condor_rm", other.id.local)
    eventually(lambda: not lab.tool("condor_q", "-all", "-af", "ProcId"))
    info = other.refresh().info
    assert (info.status, info.done, info.exit_code, info.stale) == ("unknown", True, None, False)
    assert "history" in other.explain().summary
    assert pool.batches().problems == []
    assert "keeps no history" in cli("history").stderr
    with pytest.raises(jc.JobNotFound, match="keeps no history"):
        pool.job("999999.0")
