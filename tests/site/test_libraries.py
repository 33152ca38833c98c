"""joblib and Dask on nodes that have neither the user's files nor their Python."""

import importlib.metadata
import os
import sys
from pathlib import Path

import joblib
import pytest
from distributed import Client

import jupyter_condor as jc
from jupyter_condor.schedd.access import NodesView
from python_environments import all_but, write
from site_lab import ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB
from support import eventually, missing

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Mismatched versions")]


def need_sshd():
    if not os.path.exists("/usr/sbin/sshd"):
        missing("sshd, which condor_ssh_to_job starts")


@pytest.fixture
def small(layers):
    """Settings that leave only Dask and joblib in the environment that is sent."""
    return {"exclude_packages": all_but("distributed", "joblib"), "environment_cache": str(layers)}


@pytest.fixture
def use_both(monkeypatch):
    def use(pool, scheduler_job=None, **options):
        """Returns the cluster, which has one worker."""
        write(".", {"my_reader.py": "def read(name):\n    return open(name).read()"})
        write(".", {"data/a.txt": "a", "data/b.txt": "b"})
        monkeypatch.syspath_prepend(Path.cwd())
        read = importlib.import_module("my_reader").read
        clusters.append(
            cluster := pool.dask(1, scheduler_job=scheduler_job, files=["data/"], **options)
        )
        with joblib.parallel_config(backend="condor", pool=pool, max_running=1, **options):
            calls = (joblib.delayed(read)(f"data/{name}.txt") for name in "ab")
            assert joblib.Parallel()(calls) == ["a", "b"]
        with Client(cluster) as client:
            assert client.submit(read, "data/b.txt").result(100) == "b"
            assert client.submit(bytes, 5 << 20).result(60) == bytes(5 << 20)
        return cluster

    clusters = []
    yield use
    sys.modules.pop("my_reader", None)
    for cluster in clusters:
        cluster.close()


def test_a_wrong_guess_at_the_nodes_is_corrected(at_site, small, use_both, site):
    pool = at_site(ON_ACCESS_POINT, settings=small)
    for path in (Path.cwd(), Path(sys.executable)):
        NodesView(pool.site).remember(path, True)
    use_both(pool).close()
    eventually(lambda: not pool.jobs(constraint="JupyterCondorDask isnt undefined"))


@pytest.mark.parametrize(("shape", "in_job"), [(SHARED_HUB, True), (SPOOLING_HUB, None)])
def test_on_a_hub_with_the_sites_rules(at_site, use_both, site, shape, in_job):
    if in_job:
        need_sshd()
    pool = at_site(shape, profile=True, default_time=600, needs_account=True)
    pool.remember(account="physics")
    cluster = use_both(pool, in_job, python=site.python, time="2h")
    (job,) = cluster.jobs
    assert (job.ad["MaxRuntime"], job.ad["AcctGroup"]) == (7200, "physics")
    in_jobs = pool.jobs(constraint='JobBatchName == "dask scheduler"')
    assert [job.ad["MaxRuntime"] for job in in_jobs] == [8 * 3600] * bool(in_job)
    cluster.close()
    eventually(lambda: not pool.jobs(constraint="JupyterCondorDask isnt undefined"))


def test_over_ssh_the_scheduler_is_a_job_that_ends_with_the_connection(laptop, use_both, site):
    sshd = laptop()
    pool = jc.Pool()
    with pytest.raises(jc.InvalidInput, match="cannot reach"):
        pool.dask(scheduler_job=False)
    cluster = use_both(pool, python=site.python, send_environment=False)

    def names():
        listed = site.tool(
            "condor_q", "-const", "JupyterCondorDask isnt undefined", "-af", "JobBatchName"
        )
        return sorted(listed.splitlines())

    assert names() == ["dask scheduler", "dask worker"]
    sshd.link.cut()
    eventually(lambda: not names())
    with pytest.raises(jc.CondorError, match=r"connection .* was lost"):
        cluster.wait_for_workers(2, timeout=60)


def test_a_site_that_forbids_ssh_to_job_is_named(at_site, site):
    pool = at_site(ON_ACCESS_POINT, node_config="ENABLE_SSH_TO_JOB = false")
    with pytest.raises(jc.NotAllowed, match="condor_ssh_to_job"):
        pool.dask(1, scheduler_job=True, python=site.python)
    eventually(lambda: not pool.jobs())
