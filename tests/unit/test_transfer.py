"""Choosing the user's files, and taking files from a slot that is not trusted."""

import collections
import errno
import functools
import hashlib
import json
import math
import os
import time
import types
from pathlib import Path

import pytest

import jupyter_condor as jc
from daemons.slot.folder_copy import FolderCopy
from jupyter_condor.kernels.folder_sync import FolderSync
from jupyter_condor.kernels.profiles import Profile
from jupyter_condor.kernels.tunnel import Tunnel
from jupyter_condor.transfer import delivery, placing, selection, sync
from jupyter_condor.transfer.path_values import with_paths
from python_environments import write

ESCAPES = [
    "../secret",
    "/tmp/x",
    "a/../../secret",
    ".env",
    "a/.git/config",
    "to-git/config",
    "a\0",
    "",
]


@pytest.fixture
def work(tmp_path):
    write(tmp_path, {"secret": "outside", "work/.env": "hidden", "work/.git/config": "hidden"})
    write(tmp_path, {"work/data/a.csv": "a", "work/raw/b": "left out"})
    (tmp_path / "work/to-git").symlink_to(".git")
    return tmp_path / "work"


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_which_inputs_name_files(work):
    finder = selection.InputPaths(work)
    file, folder = str(work / "data/a.csv"), str(work / "data")
    for value in ("data/a.csv", "./data/a.csv", file, {"k": [(Path(file), 1)]}):
        assert finder.of(value) == [file], value
    assert finder.of(Path("data")) == finder.of("data/") == [folder]
    assert (
        finder.of(Path("../secret"))
        == finder.of(work.parent / "secret")
        == [f"{work.parent}/secret"]
    )
    labels = ["data", ".", "", "../secret", f"{work.parent}/secret", "data/\0", "data/" * 2000]
    assert finder.of([*labels, Path("."), Path(".."), Path("/etc/passwd"), Path("/tmp"), 7]) == []


def test_paths_are_replaced_in_copies_of_the_same_type():
    pair, same = collections.namedtuple("Pair", "a b"), [1, "b"]
    value = functools.partial(print, pair(Path("/a"), same), to={"k": "/a"})
    new = with_paths(value, lambda text: text.replace("/a", "/z"))
    assert (new.args, new.keywords) == ((pair(Path("/z"), same),), {"to": {"k": "/z"}})
    assert (new.args[0].b is same, value.keywords) == (True, {"to": {"k": "/a"}})


@pytest.mark.parametrize("given", [7, [""], [None], {"a": 1}, b"a", ["!"], ["a\0"]])
def test_wrong_files_are_refused(given):
    with pytest.raises(jc.InvalidInput, match="`files` cannot be"):
        Profile.of(files=given)


def test_too_many_files_are_refused(work, monkeypatch):
    monkeypatch.setattr(selection, "MAX_FILES", 1)
    with pytest.raises(jc.TooLarge, match="more than 1 files"):
        selection.Patterns(["data", "raw"], work).files()


@pytest.mark.parametrize(
    ("name", "labelled"),
    [
        ("a.png", "a.x.png"),
        ("a.tar.gz", "a.x.tar.gz"),
        ("fit_0.25.png", "fit_0.25.x.png"),
        ("a", "a.x"),
    ],
)
def test_a_label_keeps_the_suffix(name, labelled):
    assert placing.with_label(Path(name), "x").name == labelled


def returned(folder, path, content=b"theirs", digest=None):
    folder.mkdir(exist_ok=True)
    (folder / "0.a.file").write_bytes(content)
    digest = digest or hashlib.sha256(content).hexdigest()
    return folder / "part", [
        delivery.ReturnedFile(path, "0.a.file", len(content), digest, 0o4755, 0)
    ]


@pytest.mark.parametrize("path", [*ESCAPES, "data/a.csv/b"])
def test_a_job_can_name_no_path_outside_the_folder(work, path, tmp_path_factory):
    before, run = everything(work.parent), tmp_path_factory.mktemp("run")
    to = delivery.Destination(work, time.time() + 9, "input", run)
    assert len(delivery.deliver(*returned(run, path), to).refused) == 1
    assert (everything(work.parent), next(run.glob("*/input-0/*")).read_text()) == (
        before,
        "theirs",
    )


def test_a_delivery_that_was_killed_leaves_no_draft_once_it_is_repeated(work):
    to = delivery.Destination(work, time.time() + 9, "input", run := work.parent / "run")
    before, (listing, files) = set(everything(work)), returned(run, "new")
    if not (child := os.fork()):
        os.fsync = lambda handle: os._exit(0)
        try:
            delivery.deliver(listing, files, to)
        finally:
            os._exit(1)
    assert (os.waitpid(child, 0)[1], len(set(everything(work)) - before)) == (0, 1)
    delivery.deliver(listing, files, to)
    assert set(everything(work)) - before == {work / "new"}


def test_a_file_arrives_whole_or_not_at_all(work, monkeypatch):
    to = delivery.Destination(work, time.time() + 9, "input", run := work.parent / "run")
    assert (
        "damaged"
        in delivery.deliver(*returned(work.parent / "other", "data/a.csv", digest="0"), to).refused[
            0
        ]
    )
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):  # noqa: PT012
        patch.setattr(os, "fsync", lambda handle: exec("raise OSError(28, 'full')"))
        delivery.deliver(*(part := returned(run, "data/a.csv")), to)
    assert everything(work / "data") == {work / "data/a.csv": b"a"}
    assert delivery.deliver(*part, to) == delivery.deliver(*part, to)
    assert everything(work / "data") == {work / "data/a.csv": b"theirs"}
    assert not (work / "data/a.csv").stat().st_mode & 0o4000


def sent_by(folder):
    tunnel, sent = Tunnel(), []
    tunnel.send = lambda channel, frames: sent.append(json.loads(frames[0]))
    folder.look_again()
    folder.send_some(tunnel)
    return [each["path"] for each in sent if each["kind"] == "file"]


def give(folder, path, content=b"theirs", base=None):
    digest, id = hashlib.sha256(content).hexdigest(), "0" * 16
    folder.handle(sync.message("block", content, path=path, id=id, at=0))
    folder.handle(sync.message("file", path=path, id=id, base=base, digest=digest, mode=0o644))


@pytest.mark.parametrize("path", ESCAPES)
def test_a_kernel_can_neither_write_nor_get_a_file_outside_the_folder(work, path, tmp_path_factory):
    folder = FolderSync(work, ["!raw", "!to-git"], 1 << 20, tmp_path_factory.mktemp("state") / "a")
    before = everything(work.parent)
    assert sent_by(folder) == ["data/a.csv"]
    folder.handle(sync.message("folder", path=path))
    give(folder, path)
    folder.handle(sync.message("gone", path=path, base=None))
    assert set(sent_by(folder)) <= {"to-git_config.from-kernel"}
    assert {p: b for p, b in everything(work.parent).items() if "kernel" not in p.name} == before


def test_a_kernel_does_not_get_a_left_out_file_by_writing_it(work):
    folder = FolderSync(work, ["!raw", "!to-git"], 1 << 20, work.parent / "state")
    give(folder, "raw/b")
    assert (sent_by(folder), (work / "raw/b").read_text()) == (["data/a.csv"], "left out")


def test_an_edit_that_crosses_the_kernels_on_the_way_is_kept(work):
    folder = FolderSync(work, [], 1 << 20, work.parent / "state")
    sent_by(folder)
    (work / "data/a.csv").write_text("edited")
    sent_by(folder)
    give(folder, "data/a.csv", base=hashlib.sha256(b"a").hexdigest())
    assert sorted(everything(work / "data").values()) == [b"edited", b"theirs"]


def test_files_wait_on_a_machine_that_lacks_the_working_folder(tmp_path):
    to = delivery.Destination(tmp_path / "elsewhere", 0, "input", tmp_path)
    with pytest.raises(FileNotFoundError):
        delivery.deliver(*returned(tmp_path, "a"), to)
    assert os.listdir() == ["0.a.file"]


def test_files_that_met_a_full_disk_come_again(work, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    def run_a_cell():
        folder.look_again()
        folder.send_some(tunnel)
        for message in copy.written(lambda: math.inf):
            folder.handle(message)

    folder = FolderSync(work, ["!raw", "!to-git"], 1 << 20, work.parent / "state")
    copy = FolderCopy(work.parent / "slot", [], lambda path: None)
    tunnel = types.SimpleNamespace(full=False, all_confirmed=False)
    tunnel.send = lambda channel, frames: copy.receive(json.loads(frames[0]), frames[1])
    run_a_cell()
    for name in ("data/a.csv", "data/new.csv"):
        (copy.folder / name).write_text("theirs")
    with monkeypatch.context() as patch:
        patch.setattr(sync.Side, "_write", full)
        run_a_cell()
    assert everything(work / "data") == {work / "data/a.csv": b"a"}
    run_a_cell()
    assert list(everything(work / "data").values()) == [b"theirs", b"theirs"]
    assert list(copy.written(lambda: math.inf)) == []
