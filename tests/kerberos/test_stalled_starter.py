"""A shadow and its starter can call each other at once, and then both wait for a minute."""

import time
from pathlib import Path

import psutil
import pytest

from jupyter_condor.personal import processes
from support import eventually, script

_SHADOWS_TIMEOUT = 60


@pytest.mark.slow
def test_a_new_proxy_arrives_although_the_shadow_has_given_up(grid, pool):
    grid.proxy()
    tells = script("a.sh", 'echo "$$ $X509_USER_PROXY" >"$1.new"; mv "$1.new" "$1"; sleep 300')
    told = Path("told").absolute()
    (job,) = pool.submit({"executable": tells, "arguments": str(told)}, credentials="x509")
    eventually(told.exists)
    pid, in_slot = told.read_text().strip().split(" ", 1)
    starter = next(p for p in psutil.Process(int(pid)).parents() if "starter" in processes.role(p))
    time.sleep(1)  # A shadow overlooks a proxy that changes in the second of its own start.
    starter.suspend()
    try:
        grid.proxy(7200)
        pool.forward_credentials()
        time.sleep(_SHADOWS_TIMEOUT + 4)
    finally:
        starter.resume()
    eventually(lambda: Path(in_slot).read_bytes() == grid.proxy_file.read_bytes(), 15)
    assert job.refresh().info.starts == 1
