import contextlib
import functools
import importlib.util
import math
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import jupyter_condor as jc
import kernel_support
from grid import Grid
from jupyter_condor.personal.programs import Release, find, from_debian
from jupyter_condor.personal.progress import silent
from jupyter_condor.units import release_of
from realm import Realm
from shared_pool import SharedPool
from support import STOCK_TIMERS, Daemons, eventually, missing, write_settings

QUICK_GRID = """
GRIDMANAGER_CONTACT_SCHEDD_DELAY = 1
GRIDMANAGER_JOB_PROBE_INTERVAL = 2
C_GAHP_CONTACT_SCHEDD_DELAY = 1
"""
# Folders and files of tests.
LONGEST_FIRST = [
    "test_unattended",
    "test_api",
    "browser",
    "test_removal",
    "kerberos",
    "kernels",
    "test_limits",
    "test_pipelines",
    "test_steps",
    "test_examples",
]
LONGEST_FIRST += ["tasks", "server", "pool"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from the loaded modules, and those differ from worker to worker.
providers._get_local_constants = lambda: providers._local_constants
# A test run that was started in the background ignores Ctrl-C, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Start the long files first, so that no worker is left alone with one at the end."""

    def rank(item):
        names = (item.path.stem, item.path.parent.name)
        return next((LONGEST_FIRST.index(n) for n in names if n in LONGEST_FIRST), math.inf)

    items.sort(key=rank)


@contextlib.contextmanager
def new_folders():
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_CONDOR_HOME", f"{root}/state with spaces")
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
            patch.setenv(name, f"{root}/{name.lower()}")
        yield root


@pytest.fixture(scope="session", autouse=True)
def isolated():
    """No test sees the user's own state, config, pool or ticket. Fetched programs are shared."""
    with new_folders() as root, pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_CONDOR_POOL", "personal")
        patch.setenv("KRB5_CONFIG", f"{root}/no-kerberos")
        own = ("CONDOR_", "_CONDOR_", "KRB5CCNAME", "X509_", "BEARER_TOKEN")
        for name in [name for name in os.environ if name.upper().startswith(own)]:
            patch.delenv(name)
        if named := os.environ.get("TEST_HTCONDOR"):  # A release's folder, or a Debian suite.
            other = Release(Path(named).resolve()) if "/" in named else from_debian(named, silent)
            assert other.complete, f"TEST_HTCONDOR: {other.folder} has no daemons in sbin"
            patch.setenv("PATH", str(other.folder / "sbin"), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module", autouse=True)
def folders_of_this_file():
    """Each file gets new folders, because it is chance which files a worker ran before it."""
    with new_folders():
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def programs(isolated):
    try:
        jc.PersonalPool().install()
    except jc.CondorError as error:
        missing(f"HTCondor ({error.message})")


@pytest.fixture(scope="session")
def htcondor_version(programs):
    """The daemons', as in (23, 9, 6)."""
    return release_of(subprocess.check_output([find().folder / "bin/condor_version"], text=True))


@pytest.fixture(scope="session")
def shared_personal(programs):
    """One personal pool for all the files that this process runs."""
    with tempfile.TemporaryDirectory() as root:
        shared = SharedPool(Path(root, "state with spaces"))
        yield shared
        shared.stop()


@pytest.fixture(scope="module")
def personal(shared_personal, folders_of_this_file):
    """The running personal pool. No job, history, run, kernel or ticket of other files shows."""
    with shared_personal.borrowed() as own, pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_CONDOR_HOME", str(shared_personal.home))
        yield own


@pytest.fixture
def pool(personal):
    """The personal pool that a file's tests share, with an empty queue."""
    pool = jc.Pool(personal=True)
    yield pool
    pool.jobs().remove()


@pytest.fixture
def no_slot_in_use(pool):
    """An earlier test's slot can stay claimed for some seconds after its job has gone."""
    eventually(lambda: [slot.free_cpus == slot.cpus for slot in pool.slots()] == [True])


@pytest.fixture(params=["condor_submit", "bindings"])
def either_pool(request, pool, monkeypatch):
    """The pool as seen from a machine with HTCondor's tools, and from one without."""
    if request.param == "bindings":
        monkeypatch.setattr(pool.site, "tool", lambda name: None)
    return pool


@pytest.fixture(scope="module")
def containers(personal):
    if reason := personal.status().no_containers:
        missing(f"Apptainer ({reason})")


@pytest.fixture
def daemons(programs, tmp_path):
    """A pool that a test may start, stop and break."""
    own = Daemons(tmp_path)
    yield own
    own.cli("pool", "stop")


@pytest.fixture
def as_site(monkeypatch):
    """Make a pool this machine's own, as CONDOR_CONFIG does."""

    def use(config):
        monkeypatch.delenv("JUPYTER_CONDOR_POOL", raising=False)
        monkeypatch.setenv("CONDOR_CONFIG", str(config))

    return use


@pytest.fixture(scope="session")
def shared_sites(programs, tmp_path_factory):
    """`with shared_sites(config, schedds) as site` lends Daemons that all files share."""
    with contextlib.ExitStack() as undo:

        @functools.cache
        def find_site(config, schedds):
            site = Daemons(tmp_path_factory.mktemp("site"), config)
            shared = SharedPool(site.folder.parent, config, schedds)
            undo.callback(shared.stop)
            return site, shared

        @contextlib.contextmanager
        def borrow(config="", schedds=1):
            site, shared = find_site(config, schedds)
            with shared.borrowed():
                yield site

        yield borrow


@pytest.fixture(scope="module")
def stock_site(shared_sites):
    with shared_sites(STOCK_TIMERS) as site:
        yield site


@pytest.fixture(scope="module")
def two_schedds(shared_sites):
    with shared_sites(QUICK_GRID, schedds=2) as site:
        yield site


@pytest.fixture
def twin_pool(two_schedds, as_site):
    """A site's pool with two schedds, both with an empty queue."""
    as_site(two_schedds.config)
    pool = jc.Pool()
    yield pool
    pool.jobs().remove(force=True)


@pytest.fixture
def start_kernel(pool):
    with contextlib.ExitStack() as undo:

        def start(on=pool, **choices):
            kernel = kernel_support.start(on, **choices)
            undo.callback(kernel.close)
            return kernel

        yield start


@pytest.fixture(params=["none", "host"])
def image(request):
    if request.param == "host":
        request.getfixturevalue("containers")
    return request.param


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def use(**settings):
        folder = write_settings(tmp_path / ".settings", **settings)["JUPYTER_CONFIG_DIR"]
        monkeypatch.setenv("JUPYTER_CONFIG_DIR", folder)

    return use


@pytest.fixture
def realm(tmp_path, monkeypatch):
    """A running KDC. It is this process's Kerberos, and nobody has signed in yet."""
    importlib.util.find_spec("krb5") or missing("the kerberos extra")
    with Realm(tmp_path / ".realm").running() as realm:
        for name, value in realm.env.items():
            monkeypatch.setenv(name, value)
        yield realm


@pytest.fixture
def grid(tmp_path, monkeypatch):
    """This process is a user with a grid certificate, who has no proxy and no token yet."""
    with Grid(tmp_path / ".grid").running() as grid:
        for name, value in grid.env.items():
            monkeypatch.setenv(name, value)
        yield grid
