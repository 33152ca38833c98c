import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.settings import CondorSettings
from python_environments import all_but_a_kernel
from shared_pool import forget_known_jobs
from site_hosts import AS_ROOT, AS_USER
from site_lab import SiteLab
from site_rules import Rules
from support import missing, write_settings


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


@pytest.fixture(scope="session")
def layers(tmp_path_factory):
    return tmp_path_factory.mktemp("layers")


@pytest.fixture
def bare(at_site, layers):
    """Like `at_site`, with this Python cut down to a kernel's packages. They are packed once."""

    def login(shape, profile=False, settings=None, **rules):
        small = {"exclude_packages": all_but_a_kernel(), "environment_cache": str(layers)}
        pool = at_site(shape, profile, small | (settings or {}), **rules)
        write_settings(Path(os.environ["JUPYTER_CONFIG_DIR"]), **small | (settings or {}))
        return pool

    return login
