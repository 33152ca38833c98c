"""Which files a submit sends over ssh, and how its absolute paths are changed."""

import os
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.access import copying, uploads
from jupyter_condor.submit.uploading import Collector
from jupyter_condor.submitfile.description import describe
from python_environments import write

FILES = [
    "run.sh",
    "a.dat",
    "b.dat",
    "in_0",
    "in_1",
    "in_2",
    "n007",
    "d/x",
    "d/deep/y",
    "r0/x",
    "r1/x",
    "a b",
    "list",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    write(tmp_path / "work", dict.fromkeys(FILES, "") | {"list": "a.dat\n"})
    write(tmp_path, {"far/z": "", "shared/s": ""})
    monkeypatch.chdir(tmp_path / "work")


def collect(source, items=None):
    collector = Collector(
        uploads.Upload("/M", [os.path.abspath("../shared")]), ("/usr/", "/dev/"), Path.cwd()
    )
    text = (
        source if isinstance(source, dict) else f"{source}\n".replace("@", str(Path.cwd().parent))
    )
    statements = collector.rewritten(describe(text, items, Path.cwd()).statements, [])
    sent = [
        os.path.relpath(e.path) for e in collector.upload.entries.values() if e.kind == copying.FILE
    ]
    last = {each.key: each.text.replace(str(Path.cwd().parent), "@") for each in statements}
    return sorted(sent), last, collector.upload


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("executable = run.sh\ninput = in_$(Process)\nqueue 2", ["in_0", "in_1", "run.sh"]),
        ("input = in_$(Step)\nqueue 1 in (p q r)", ["in_0"]),
        ("input = in_$(ItemIndex)\nqueue in (p q)", ["in_0", "in_1"]),
        ("input = in_$(Cluster)\nqueue", ["in_0", "in_1", "in_2"]),
        ("n = 7\ninput = n$INT(n,%03d)\nqueue", ["n007"]),
        ("transfer_input_files = d, a b, osdf:///x, absent\nqueue", ["a b", "d/deep/y", "d/x"]),
        (
            "executable = run.sh\ninitialdir = r$(Process)\ninput = x\nqueue 2",
            ["r0/x", "r1/x", "run.sh"],
        ),
        ("input = $Fn(f).dat\nqueue f in (some/a.txt)", ["a.dat"]),
        ("input = $(f)\nqueue f from list", ["a.dat", "list"]),
        ("input = $(f)\nqueue f matching files *.dat", ["a.dat", "b.dat"]),
        ("input = $(f)/x\nqueue f matching dirs r?", ["r0/x", "r1/x"]),
        ("input = $(f)\nqueue f from ls a.* |", ["a.dat"]),
        ("input = $(nothing:b.dat)\nqueue", ["b.dat"]),
        ("if version >= 9\ninput = a.dat\nelse\ninput = b.dat\nendif\nqueue", ["a.dat", "b.dat"]),
        ("executable = /usr/bin/env\narguments = sh run.sh *\nqueue", ["run.sh"]),
        ("should_transfer_files = YES\narguments = run.sh\nqueue", []),
        ("input = $ENV(ANY)\ntransfer_input_files = @/shared/s, /not/here\nqueue", []),
        ("initialdir = /on/the/access/point\ninput = a.dat\nqueue", []),
        ("executable = @/far/z\ntransfer_executable = false\nqueue", []),
    ],
)
def test_the_files_that_are_sent(text, sent):
    assert collect(text)[0] == sent


def test_only_the_paths_of_this_machine_get_the_mirror():
    sent, last, upload = collect(
        "far = @/far\nexecutable = $(far)/z\n"
        "transfer_input_files = a.dat, $(f), /not/here, @/shared/s\n"
        "output = $(executable).out\nerror = /dev/null\narguments = @/far/z\nlog = /not/here/log\n"
        'transfer_output_remaps = "a = @/far/a; b = b"\nqueue f in (@/work/b.dat)'
    )
    assert sent == ["../far/z", "a.dat", "b.dat"]
    assert [
        last[key]
        for key in ("executable", "transfer_input_files", "output", "transfer_output_remaps")
    ] == [
        "executable = /M@/far/z",
        "transfer_input_files = a.dat, /M$(f), /not/here, @/shared/s",
        "output = /M@/far/z.out",
        'transfer_output_remaps = "a = /M@/far/a; b = b"',
    ]
    assert (last["arguments"], last["log"]) == ("arguments = @/far/z", "log = /not/here/log")
    assert sorted(map(os.path.basename, upload.destinations)) == ["far", "work"]


def test_a_later_queue_statement_does_not_get_the_mirror_twice():
    _, last, _ = collect(
        "transfer_input_files = @/far/z\nqueue\n"
        "transfer_input_files = $(transfer_input_files), a.dat\nqueue"
    )
    assert last["transfer_input_files"] == "transfer_input_files = /M@/far/z, a.dat"
    assert collect("queue f matching @/far/*")[1]["queue"] == "queue f matching /M@/far/*"


def test_items_with_odd_characters():
    write(".", {"a $(b) #c": ""})
    assert collect({"input": "$(f)"}, [{"f": "a $(b) #c"}, {"f": "a b"}])[0] == ["a $(b) #c", "a b"]


@pytest.mark.parametrize(
    "text", ["input = $(f)\nqueue f in (a.dat @/far/z)", "queue input in (@/far/z)"]
)
def test_what_cannot_be_changed_is_refused(text):
    with pytest.raises(jc.InvalidSubmit, match=r"`input` cannot be sent.*\n.*relative paths"):
        collect(text)


def test_links_stay_links_and_a_loop_ends():
    Path("d/loop").symlink_to("..")
    Path("d/s").symlink_to("../../shared/s")
    os.mkdir("../far/in")
    Path("link").symlink_to("../far/in")
    sent, _, upload = collect("transfer_input_files = link/../z\nqueue")
    assert (sent, upload.entries[os.path.abspath("link")].target) == (
        ["../far/z"],
        f"/M{os.path.realpath('link')}",
    )
    assert collect("transfer_input_files = d\nqueue")[2].entries[
        os.path.abspath("d/s")
    ].target == os.path.realpath("d/s")


def test_too_many_files_are_refused(monkeypatch):
    monkeypatch.setattr(uploads, "MAX_FILES", 10)
    with pytest.raises(jc.TooLarge, match="more than 10 files"):
        collect("transfer_input_files = .\nqueue")
