import subprocess
import tempfile
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.settings import CondorSettings
from shared_pool import forget_known_jobs
from site_hosts import AS_ROOT, AS_USER
from site_lab import SiteLab
from site_rules import Rules
from support import missing


@pytest.fixture(scope="session")
def site(programs):
    if subprocess.run([*AS_ROOT, *AS_USER, "true"]).returncode:
        missing("user namespaces")
    with tempfile.TemporaryDirectory() as root, SiteLab(Path(root)).running() as site:
        yield site


@pytest.fixture
def at_site(site, monkeypatch):
    """Switch rules on, make this process the user's machine, and return a Pool.

    With `profile=True` the Pool is told of the rules. The profile's file is `../test-site.toml`.
    """

    def login(shape, profile=False, settings=None, **rules):
        site.enforce(Rules(**rules))
        login = site.login(shape)
        monkeypatch.delenv("JUPYTER_CONDOR_POOL", raising=False)
        for name, value in login.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(login.folder)
        forget_known_jobs(monkeypatch)
        chosen = CondorSettings(**{"refresh_interval": 1} | (settings or {}))
        return jc.Pool(site=login.profile if profile else None, settings=chosen)

    yield login
    for host in (site.access_point, *site.nodes):
        print(host.ends_of_logs())  # pytest shows it if the test has failed.
    site.clear()
