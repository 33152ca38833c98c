"""A slot must use the submit host's folder whenever it sees it, and never a look-alike."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from daemons.slot import shared_folder
from daemons.slot.shared_folder import is_shared
from jupyter_condor.environments.folder_identity import identify_folder
from support import ROOT

NFS = "nfs4 {0}:/export rw,vers=4.2,clientaddr=192.0.2.99,addr={1}"
MOUNTS = {
    "disk": "ext4 /dev/sda1 rw",
    "nfs": NFS.format("files", "192.0.2.1"),
    "nfs by another address": NFS.format("files-ib", "192.0.2.101"),
    "another nfs": NFS.format("other", "192.0.2.7"),
    "lustre": "lustre 192.0.2.5@o2ib:/scratch rw",
}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name in ("a.ipynb", "data.csv", os.fsdecode(b"\xff")):
        (folder / name).touch()
    return folder


def sent(identity):
    return json.loads(json.dumps(identity))


def replace_all_files(folder):
    for file in list(folder.iterdir()):
        file.unlink()
    before = folder.stat().st_ctime_ns
    while folder.stat().st_ctime_ns == before:  # The clock of a file system moves in steps.
        folder.touch()


def test_the_folder_itself_is_only_read_and_is_still_recognised_after_changes(folder):
    before = folder.stat().st_ctime_ns
    identity = sent(identify_folder(folder))
    assert is_shared(identity)
    assert folder.stat().st_ctime_ns == before
    replace_all_files(folder)
    folder.chmod(0o555)
    assert is_shared(identity)


def test_a_missing_folder_and_a_copy_at_the_same_path(folder):
    identity = sent(identify_folder(folder))
    original = folder.rename(folder.with_name("original"))
    assert not is_shared(identity)
    shutil.copytree(original, folder)
    assert not is_shared(identity)


def test_a_bind_mount_is_shared_but_another_disk_with_the_same_inodes_is_not(folder):
    code = """
import os, subprocess, sys
from daemons.slot.shared_folder import identify, is_shared
def mount(*words): subprocess.run(["mount", *words, sys.argv[1]], check=True)
def new_disk():
    mount("-t", "tmpfs", "none")
    open(sys.argv[1] + "/a.ipynb", "w").close()
    return identify(sys.argv[1])
real = identify(sys.argv[1])
mount("--bind", sys.argv[1])
print(is_shared(real))
first, second = new_disk(), new_disk()
print(is_shared(first | {"inode": second["inode"]}), is_shared(second))
"""
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", code, folder]
    assert subprocess.check_output(command, cwd=ROOT).split() == [b"True", b"False", b"True"]


def become(monkeypatch, folder, host, boot, mount):
    """Give this process the /proc of another machine, on which the folder is on that mount."""
    device, address = folder.stat().st_dev, "192.0.2.1" if host == "files" else "192.0.2.50"
    files = {
        "sys/kernel/random/boot_id": f"{host}-{boot}\n",
        "self/mountinfo": f"9 1 {os.major(device)}:{os.minor(device)} / /x rw - {MOUNTS[mount]}\n",
        "net/fib_trie": f"|-- 127.0.0.1\n /32 host LOCAL\n|-- {address}\n /32 host LOCAL\n",
    }
    monkeypatch.setattr(shared_folder, "_read_proc", files.get)
    monkeypatch.setattr(shared_folder, "_host_name", lambda: f"{host}.example.org")


@pytest.mark.parametrize(
    ("submit", "slot", "at_once", "after_all_files_changed"),
    [
        (("ap", 1, "disk"), ("ap", 2, "disk"), True, True),  # After a reboot.
        (("ap", 1, "disk"), ("node", 1, "disk"), False, False),  # Clones of one disk image.
        (("ap", 1, "nfs"), ("node", 1, "nfs"), True, True),
        (("files", 1, "disk"), ("node", 1, "nfs"), True, True),
        (("ap", 1, "nfs"), ("files", 1, "disk"), True, True),
        (("ap", 1, "lustre"), ("node", 1, "lustre"), True, True),
        (("ap", 1, "nfs"), ("node", 1, "nfs by another address"), True, False),
        (("ap", 1, "nfs"), ("node", 1, "another nfs"), None, False),
        (("ap", 1, "nfs"), ("node", 1, "disk"), None, False),
    ],
)
def test_two_machines_that_see_the_same_inode_number(
    folder, monkeypatch, submit, slot, at_once, after_all_files_changed
):
    become(monkeypatch, folder, *submit)
    identity = sent(shared_folder.identify(str(folder)))
    become(monkeypatch, folder, *slot)
    if at_once is not None:  # Otherwise it stands for another folder, with other change times.
        assert is_shared(identity) is at_once
    replace_all_files(folder)
    assert is_shared(identity) is after_all_files_changed


def test_the_description_of_the_last_release(folder):
    old = {"path": str(folder), "inode": folder.stat().st_ino, "names": ["a.ipynb"]}
    assert is_shared(old)
    assert not is_shared(old | {"inode": Path().stat().st_ino})
    assert identify_folder(folder).items() >= (old | {"names": []}).items()
