import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import jupyter_condor as jc
from python_environments import all_but_a_kernel
from shared_pool import forget_known_jobs
from site_lab import SHAPES, SHARED_HUB, SiteLab
from site_rules import Rules
from ssh_lab import HOST, Sshd
from support import missing, need_root, write_settings

CLONE_NEWNS = 0x20000
SETTINGS = {
    "query_timeout": 4,
    "submit_timeout": 60,
    "refresh_interval": 2,
    "kernel_profiles": {"htcondor": {"memory": "512MB", "image": "none"}},
}
# A lost node's jobs start again when their lease ends.
LEASE = "JOB_DEFAULT_LEASE_DURATION = 30\n"
# The schedd's own records are the soak's evidence, so they are not on the disk that is filled.
RECORDS = "JOB_QUEUE_LOG = $(LOCAL_DIR)/job_queue.log\nHISTORY = $(LOCAL_DIR)/history\n"


@pytest.fixture
def own_mounts(programs):
    need_root()
    if ctypes.CDLL(None).unshare(CLONE_NEWNS):
        missing("mount namespaces")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


@contextlib.contextmanager
def small(disk, megabytes=400):
    """A file system that only this process and its children see, and that can be filled."""
    disk.mkdir(exist_ok=True)
    options = f"size={megabytes}m,mode=700"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "small", disk], check=True)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def small_disk(own_mounts, tmp_path):
    with small(tmp_path / ".disk") as disk:
        yield disk


@pytest.fixture
def small_site(own_mounts, monkeypatch, tmp_path):
    """Start a site, and make this process a hub or a laptop. Returns the site, sshd and disks."""

    def start(shape):
        lab = SiteLab(Path(undo.enter_context(tempfile.TemporaryDirectory())))
        is_hub, sshd = shape in SHAPES, None
        disks = {"user": lab.root / ("homes" if shape == SHARED_HUB else "hub")}
        disks["ap"] = lab.access_point.disk / ("spool" if is_hub else "home")
        for disk in disks.values():
            undo.enter_context(small(disk))
        lab.rules = Rules(access_point_config=LEASE + RECORDS * is_hub, user_config=LEASE)
        undo.enter_context(lab.running())
        for host in (lab.access_point, *lab.nodes):  # pytest keeps them if the test has failed.
            undo.callback(shutil.copytree, host.disk / "log", tmp_path / host.name)
        login = lab.login(shape) if is_hub else lab.laptop()
        home = login.folder.parent
        (temporary := home / "tmp").mkdir()
        monkeypatch.delenv("JUPYTER_CONDOR_POOL")
        for name, value in login.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(login.folder)
        forget_known_jobs(monkeypatch)
        settings = SETTINGS | {"exclude_packages": all_but_a_kernel()}
        settings["environment_cache"] = str(home / "layers")
        if not is_hub:
            sshd = undo.enter_context(Sshd(lab).running())
            settings |= {"ssh": HOST, "ssh_options": ["-F", str(sshd.client_config(home))]}
            undo.callback(jc.disconnect, HOST)
        write_settings(Path(os.environ["JUPYTER_CONFIG_DIR"]), **settings)
        for name in ("TMPDIR", "XDG_RUNTIME_DIR"):
            monkeypatch.setenv(name, str(temporary))
        monkeypatch.setattr(tempfile, "tempdir", str(temporary))
        return lab, sshd, disks

    with contextlib.ExitStack() as undo:
        yield start
