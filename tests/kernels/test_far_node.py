"""An execute node in namespaces of its own: no way in, and none of the notebook's files."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from jupyter_core.utils import ensure_event_loop

import jupyter_condor as jc
from jupyter_condor.kernels import slot
from jupyter_condor.personal import account, processes
from jupyter_condor.personal.programs import find as find_release
from jupyter_condor.schedd.access import NodesView
from support import Daemons, cli, eventually, missing, two_hosts

pytestmark = pytest.mark.slow
CENTRAL = """
NETWORK_INTERFACE = 192.0.2.1
COLLECTOR_HOST = 192.0.2.1:9618
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
START = false
"""
NODE = """
LOCAL_DIR = {folder}
DAEMON_LIST = MASTER STARTD
NETWORK_INTERFACE = 192.0.2.2
NETWORK_HOSTNAME = node
FILESYSTEM_DOMAIN = node
CCB_ADDRESS = $(COLLECTOR_HOST)
START = true
SINGULARITY =
JupyterCondorWatchdog = false
SSH_TO_JOB_SSHD_CONFIG_TEMPLATE = {template}
"""
FIREWALL = """
table inet node {
  chain in { type filter hook input priority 0; iifname wire tcp flags & (syn | ack) == syn drop; }
  chain out { type filter hook output priority 0; oifname wire tcp dport 9700-9709 reject; }
}
"""


@contextlib.contextmanager
def this_thread_on(host):
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as home, open(host[1].partition("=")[2]) as there:
        assert setns(there.fileno(), 0) == 0
        # The loop's worker threads would stay where they were started.
        ensure_event_loop().set_default_executor(ThreadPoolExecutor())
        try:
            yield
        finally:
            setns(home.fileno(), 0)
            ensure_event_loop().set_default_executor(ThreadPoolExecutor())


@pytest.fixture(scope="module")
def far(programs, tmp_path_factory):
    """The central pool, the words that run a command beside it, and the folder of notebooks."""
    nft = shutil.which("nft", path="/usr/sbin:/usr/bin") or missing("nftables")
    home, node = tmp_path_factory.mktemp("submit"), tmp_path_factory.mktemp("node")
    site = Daemons(home, CENTRAL)
    with two_hosts() as (here, there), contextlib.ExitStack() as undo:
        with this_thread_on(here):
            undo.enter_context(site.running())
        subprocess.run([*there, nft, "-f", "-"], input=FIREWALL, text=True, check=True)
        master = start_node(site, node, there, hidden=home)
        undo.callback(stop_node, master)
        yield site, here, home


def start_node(site, folder, host, hidden):
    for name in ("log", "spool", "execute", "lock", "run"):
        (folder / name).mkdir()
    for name in ("tokens.d", "passwords.d"):
        shutil.copytree(site.folder / name, folder / name)
    release = find_release().folder
    template = next(release.glob("**/condor_ssh_to_job_sshd_config_template"))
    config = Path(site.config).read_text() + NODE.format(folder=folder, template=template)
    (folder / "config").write_text(config)
    # The notebook's path exists there too, but as another folder.
    hide = 'mount -t tmpfs none "$0" && mkdir "$0/notebooks" && exec "$@"'
    master = [*account.choose().prefix, release / "sbin/condor_master", "-f"]
    env = {"PATH": "/usr/bin:/bin", "CONDOR_CONFIG": str(folder / "config")}
    return subprocess.Popen(
        [*host, "unshare", "--mount", "sh", "-c", hide, hidden, *master], env=env
    )


def ssh_runs():
    family = psutil.Process().children(recursive=True)
    return any(p.info["name"] == "ssh" and p in family for p in psutil.process_iter(["name"]))


def stop_node(master):
    family = psutil.Process(master.pid).children(recursive=True)
    master.kill()
    master.wait()
    processes.end(family, signal.SIGKILL, 10)


@pytest.fixture
def pool(far, as_site, monkeypatch):
    """The far one, in place of the personal pool. Its node does have this Python."""
    site, here, home = far
    as_site(site.config)
    shutil.rmtree(home / "notebooks", ignore_errors=True)
    (home / "notebooks").mkdir()
    monkeypatch.chdir(home / "notebooks")
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(home / "state"))
    with this_thread_on(here):
        NodesView((pool := jc.Pool()).site).remember(Path(sys.executable), True)
        yield pool


def test_two_kernels_with_input_and_output_files(pool, start_kernel):
    Path("input").write_text("far")
    Path("private").touch()
    files = {"transfer_input_files": "input", "transfer_output_files": "out, never-made"}
    first, second = start_kernel(submit=files), start_kernel()
    assert (
        second.run(f"import os; print(os.path.exists({os.path.abspath('private')!r}))") == "False"
    )
    assert first.slot.record.fields.host == "192.0.2.1"
    write = "import os; os.mkdir('out'); open('out/a', 'w').write(open('input').read().upper())"
    assert first.run(write) == ""
    assert (first.slot.status()["slot"]["shared"], Path("out").exists()) == (False, False)
    output = first.run("open('unlisted', 'w').close()")
    assert "/unlisted will be deleted" in output
    assert "transfer_output_files" in output
    assert "scratch folder" in cli("shell", first.job.id, input="exit\n").stdout
    first.shut_down()
    assert Path("out/a").read_text() == "FAR"
    assert pool.jobs().ids == [second.job.id]
    second.shut_down()


def test_a_node_that_cannot_connect_gets_an_ssh_forward(start_kernel, configure, monkeypatch):
    shutil.which("sshd", path="/usr/sbin") or missing("sshd")
    configure(kernel_ports="9700-9709")
    monkeypatch.setattr(slot, "_SSH_AFTER", 1)
    kernel = start_kernel(submit={"transfer_output_files": "out"})
    kernel.run("open('out', 'w').close()")
    assert "jupyter-condor.pyz" in kernel.run(
        "import os; print(open(f'/proc/{os.getppid()}/cmdline').read())"
    )
    assert "far" in cli("shell", kernel.job.id, "-c", "echo far", input="").stdout
    kernel.shut_down()
    assert Path("out").exists()
    eventually(lambda: not ssh_runs())


def test_with_no_way_back_the_notebook_says_so(start_kernel, configure):
    configure(kernel_ports="9700-9709", kernel_transport="dial", kernel_grace=2)
    assert "could not reach Jupyter at 192.0.2.1:970" in start_kernel().run("1")
