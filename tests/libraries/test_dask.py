import contextlib
import os
import socket
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import CancelledError

import psutil
import pytest
from distributed import Client, get_worker

import jupyter_condor as jc
from jupyter_condor.paths import state_root
from support import eventually, free_port, missing, script, tool

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_workers_run_in_slots_with_tls_and_follow_scale_and_adapt(pool, realm):
    realm.kinit("-f")
    options = {"request_memory": "640MB", "worker_options": {"resources": {"licence": 1}}}
    with pool.dask(2, forward_ticket=True, **options) as cluster, Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        assert cluster.observed == {job.id.local for job in pool.jobs()} == cluster.plan
        for worker in cluster.scheduler_info["workers"].values():
            assert (worker["nthreads"], worker["memory_limit"]) == (1, 640 << 20)

        def look():
            return os.getcwd(), os.path.getsize(os.environ["KRB5CCNAME"].removeprefix("FILE:")) > 0

        assert client.submit(look, resources={"licence": 1}).result(60) == (os.getcwd(), True)
        check_that_it_is_private(pool, cluster)

        names = sorted(cluster.plan)
        kept = [client.scatter(name, workers=[name]) for name in names]
        cluster.scale(1)
        assert client.gather(kept) == names
        assert len(cluster.jobs) == 1
        del kept
        (evicted,) = cluster.jobs
        evicted.edit(requirements="false")  # Otherwise it could start again at once.
        assert tool(pool, "condor_vacate_job", "-fast", evicted.id.local).returncode == 0
        eventually(lambda: cluster.observed and evicted.id.local not in cluster.plan)
        cluster.adapt(maximum=1, interval="50ms", wait_count=2)
        eventually(lambda: not pool.jobs())
        assert client.submit(pow, 2, 5).result(60) == 32
    eventually(lambda: not pool.jobs())
    assert list((state_root() / "dask").iterdir()) == []
    with pytest.raises(jc.WrongState, match="closed"):
        cluster.scale(1)


def check_that_it_is_private(pool, cluster):
    secret = cluster.security.tls_worker_key.splitlines()[3]
    seen = [str(each.info) for each in psutil.process_iter(["cmdline", "environ"])]
    assert secret not in "".join([*seen, tool(pool, "condor_q", "-long").stdout])
    files = [each for each in (state_root() / "dask").rglob("*") if each.is_file()]
    assert [f.stat().st_mode & 0o777 for f in files if secret.encode() in f.read_bytes()] == [0o600]
    stranger = ssl.create_default_context(cadata=cluster.security.tls_ca_file)
    stranger.check_hostname = False
    for address in (cluster.scheduler_address, *cluster.scheduler_info["workers"]):
        host, port = address.removeprefix("tls://").split(":")
        assert host == "127.0.0.1"
        connection = stranger.wrap_socket(socket.create_connection((host, port)))
        with connection, contextlib.suppress(ssl.SSLError, ConnectionError):
            assert connection.recv(1) == b""  # Dask greets whoever has the key.
    port = cluster.scheduler_info["services"]["dashboard"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/json/identity.json"
        )


@pytest.mark.slow
def test_a_worker_hands_its_results_to_a_successor_before_its_time_is_over(pool):
    with pool.dask(1, time="20s") as cluster, Client(cluster) as client:
        (first,) = cluster.jobs
        client.wait_for_workers(1, timeout=60)
        data = client.scatter("It cannot be computed again.")
        assert first.wait(60).exit_code == 0
        assert data.result(60) == "It cannot be computed again."
        assert client.submit(lambda: get_worker().name).result(60) != first.id.local


def test_a_node_that_cannot_reach_the_scheduler_ends_every_wait(pool, caplog):
    if subprocess.run(["unshare", "--user", "--net", "true"]).returncode:
        missing("user namespaces")
    offline = script("offline", f'exec unshare --user --net "{sys.executable}" "$@"')
    with pool.dask(1, python=f"./{offline}") as cluster, Client(cluster) as client:
        future = client.submit(abs, -1)
        with pytest.raises(jc.Unreachable, match=r"cannot reach the scheduler at tls.*\n.*ler_job"):
            client.wait_for_workers(1, timeout=60)
        with pytest.raises(CancelledError, match="cannot reach the scheduler"):
            future.result(60)
        assert caplog.text.count("cannot reach the scheduler") == 1
        assert len(cluster.jobs) == 0


@pytest.mark.slow
def test_a_worker_that_the_scheduler_cannot_reach_is_named(pool):
    behind_nat = {"contact_address": f"tls://127.0.0.1:{free_port()}"}
    with pool.dask(1, worker_options=behind_nat) as cluster:
        with pytest.raises(jc.Unreachable, match="scheduler cannot reach the Dask worker"):
            cluster.wait_for_workers(1, timeout=60)
        eventually(lambda: not pool.jobs())


@pytest.mark.slow
def test_running_and_idle_jobs_leave_when_the_client_is_killed(pool):
    code = """import jupyter_condor as jc
cluster = jc.Pool().dask(2, requirements="ProcId == 0")
cluster.wait_for_workers(1)
print(flush=True)
input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as client:
        try:
            assert client.stdout.readline()
            assert pool.jobs().counts() == {"running": 1, "idle": 1}
        finally:
            client.kill()
    eventually(lambda: not pool.jobs() and not any((state_root() / "dask").iterdir()))


def test_bad_input_is_refused_and_leaves_nothing(pool, monkeypatch):
    for options, message in [
        ({"workers": -1}, "whole number"),
        ({"workers": 10**9}, "at most"),
        ({"cores": 4}, "request_cpus"),
        ({"n_workers": 4}, "`workers`"),
        ({"memory": "2GB"}, "request_memory"),
        ({"time": "soon"}, "soon"),
        ({"files": ["absent.csv"]}, "absent.csv"),
        ({"worker_options": {"nthread": 2}}, "Did you mean `nthreads`"),
        ({"worker_options": {"security": None}}, "security"),
        ({"worker_options": {"resources": {1, 2}}}, "cannot be sent"),
        ({"scheduler_job": "yes"}, "scheduler_job"),
        ({"scheduler_job": True, "dashboard": True}, "no dashboard"),
        ({"workers": 1, "requirements": "(("}, "(?i)requirements"),
    ]:
        with pytest.raises(jc.InvalidInput, match=message):
            pool.dask(**options)
    with pool.dask() as cluster:
        with pytest.raises(jc.InvalidInput, match="maximum_jobs"):
            cluster.adapt(maximum_jobs=4)
        with pytest.raises(TimeoutError, match="0 of 1"):
            cluster.wait_for_workers(1, "10ms")
    assert (len(pool.jobs()), list(state_root().glob("dask/*"))) == (0, [])
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(jc.CondorError, match=r"jupyter-condor\[dask\]"):
        pool.dask()
