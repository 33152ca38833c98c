import contextlib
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
from ssh_lab import HOST, Sshd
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


@pytest.fixture
def laptop(site, layers, monkeypatch):
    """Make this process a laptop whose setting `ssh` names the access point. Returns its sshd."""

    def set_up(settings=None, rules=None, known=True, **choices):
        site.enforce(Rules(**rules or {}))
        sshd, login = stack.enter_context(Sshd(site, **choices).running()), site.laptop()
        for name in ("JUPYTER_CONDOR_POOL", "CONDOR_CONFIG"):
            monkeypatch.delenv(name, raising=False)
        for name, value in login.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(login.folder)
        forget_known_jobs(monkeypatch)
        options = ["-F", str(sshd.client_config(login.folder.parent, known))]
        chosen = {"ssh": HOST, "ssh_options": options, "refresh_interval": 1}
        chosen |= {"exclude_packages": all_but_a_kernel(), "environment_cache": str(layers)}
        write_settings(Path(os.environ["JUPYTER_CONFIG_DIR"]), **chosen | (settings or {}))
        stack.callback(
            lambda: print(
                sshd.log, *map(Path.read_text, login.folder.parent.glob("state/ssh/*/log"))
            )
        )
        stack.callback(jc.disconnect, HOST)
        return sshd

    with contextlib.ExitStack() as stack:
        yield set_up
    for host in (site.access_point, *site.nodes):
        print(host.ends_of_logs())
    site.clear()
