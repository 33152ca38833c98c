import fcntl
import json
import os
import shutil
import threading

import pytest

import jupyter_condor as jc
from jupyter_condor.kernels import records
from jupyter_condor.kernels.profiles import Profile
from support import ROOT


@pytest.fixture
def file(tmp_path, monkeypatch):
    """The record of a kernel that the last release started."""
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(tmp_path))
    folder = shutil.copytree(ROOT / "tests/stored/1/kernels/a", tmp_path / "kernels/a")
    (folder / "owner.lock").touch()
    return folder / "record.json"


def test_a_saved_record_has_the_same_fields_and_shows_no_secret(file):
    before = json.loads(file.read_text()) | {"cwd": os.fsdecode(b"/not/utf-8/\xff")}
    file.write_text(json.dumps(before))
    (record,) = records.stored()
    assert record.claim()
    record.fields.server = "/root/folder"
    record.save()
    record.release()
    assert json.loads(file.read_text()) == before | {"server": "/root/folder", "version": 2}
    assert "(secret)" not in repr(record.fields)


@pytest.mark.parametrize("change", [{"version": 99}, {"port": "high"}, {"order": {"id": "a"}}])
def test_an_unreadable_record_is_skipped_and_kept(file, change):
    file.write_text(text := json.dumps(json.loads(file.read_text()) | change))
    assert (records.stored(), file.read_text()) == ([], text)


def test_one_owner_at_a_time(file):
    (first,), (second,), lock = records.stored(), records.stored(), file.with_name("owner.lock")
    os.utime(lock, (0, 0))
    with lock.open("r+b") as released_version:
        fcntl.flock(released_version, fcntl.LOCK_EX)
        assert not first.claim()
    assert (first.claim(), second.claim(), first.expired) == (True, False, True)
    second.fields.port = 1
    second.save()
    assert records.stored()[0].fields.port == 39311
    (other := threading.Thread(target=first.release)).start()
    other.join()
    assert second.claim()
    second.delete()
    assert (first.claim(), file.parent.exists()) == (False, False)


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ({"cpus": "many"}, "cpus"),
        ({"cpu": 4}, "'cpu' is not a field"),
        ({"memory": 10**30}, "out of range"),
        ({"version": 2, "new": 1}, "newer jupyter-condor"),
        ([], "not a JSON object"),
    ],
)
def test_a_broken_profile_is_named(stored, words):
    with pytest.raises(jc.BadConfig, match=words):
        Profile.from_dict(stored)
