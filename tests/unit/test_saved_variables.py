"""Jupyter's end of a connection for variables, with this process in the kernel's role."""

import json
import os
import pickle
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import jupyter_condor as jc
from jupyter_condor.kernels import moving, saved_variables
from jupyter_condor.kernels.profiles import Profile
from jupyter_condor.kernels.variable_stream import Broken, Stream
from jupyter_condor.kernels.variable_transfer import VariableTransfer
from support import ROOT, cli


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(tmp_path / "state"))


def receive(records, is_last=True, names=("a", "b"), limit=1):
    """A kernel announces `names`, sends these records, and then loses its slot."""
    near, far = socket.socketpair()
    fields = SimpleNamespace(id="kernel", job="ap#1.0", server=None, session=None)
    with near, far:
        kernel, transfer = Stream(far), VariableTransfer(near, lambda: None)
        parts = [{"name": name, "size": 0, "continues": False} for name in names]
        kernel.write_json({"version": 1, "python": "3.12"})
        kernel.write_json({"parts": parts, "left_behind": [], "has_data": True})
        for each in records:
            kernel.write(each)
            kernel.end_record()
        kernel.write(b"half")
        far.shutdown(socket.SHUT_WR)
        transfer.wait_for_kernel()
        contents, record = transfer.ask_for_contents(limit, None), SimpleNamespace(fields=fields)
        record.folder = Path.cwd()
        return transfer.receive(record, contents, limit, is_last)


def test_whole_variables_outlast_a_cut_and_are_never_unpickled():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    (saved := receive([data := pickle.dumps(Trap())], names=["b", "c"])).keep()
    (row,) = json.loads(cli("kernel", "saved", "--json").stdout)["saved"]
    assert (row["names"], row["left_behind"][0]["name"]) == (["b"], "c")
    assert ((saved.folder / "pickles").read_bytes(), Path("unpickled").exists()) == (data, False)
    cli("kernel", "discard", row["id"])
    assert "no saved variables" in cli("kernel", "discard", "..", code=1).stderr
    assert not saved.folder.exists()


@pytest.mark.parametrize(
    ("choices", "words"),
    [({"is_last": False}, "was lost"), ({"limit": 0}, "more than"), ({"names": [1]}, "not valid")],
)
def test_a_transfer_that_fails_leaves_no_file(choices, words):
    with pytest.raises(Broken, match=words):
        receive([b"a"], **choices)
    assert not list(Path().rglob("pickles"))


def test_only_the_newest_sets_are_kept_and_only_for_a_week():
    sets = [receive([b"a", b"b"]) for _ in range(4)]
    for each in sets:
        each.keep()
    assert [row["id"] for row in saved_variables.stored()] == [each.id for each in sets[:0:-1]]
    (sets[1].folder / "saved.json").write_text('{"version": 2}')
    with pytest.raises(jc.BadConfig, match="newer jupyter-condor"):
        saved_variables.find(sets[1].id)
    for each in sets[1:3]:
        os.utime(each.folder / "pickles", (0, time.time() - 8 * 86400))
    saved_variables.delete_old()
    assert [each.folder.exists() for each in sets] == [False, False, False, True]


def test_pickling_fails_before_a_cgroup_would_kill_the_kernel():
    code = """
from daemons.slot.in_kernel.memory import limited_to
try:
    with limited_to(128): bytearray(8 << 20); print("small"); bytearray(200 << 20)
except MemoryError: print(len(bytearray(200 << 20)) >> 20)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"small\n200\n"


def test_a_new_size_wins_over_the_profiles_submit_keys():
    profile = Profile.of(time="8h", submit={"Request_Memory": "1GB", "request_cpus": "2"})
    asked = moving.checked_request({"memory": "4GB", "time": "none"}, force=False, strict=False)
    larger = profile.resized(None, asked["move"]["memory"], None, asked["move"]["time"])
    assert (larger.size, larger.submit) == ("1 CPU, 4 GB", {"request_cpus": "2"})
