"""A kernel outlives its slot: on request, and when it is evicted."""

import json
import stat
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.kernels import moving, reasons, records, saved_variables, status
from jupyter_condor.paths import state_root
from kernel_server import jupyter, open_notebook
from kernel_support import Page
from support import cli, eventually, tool

WORK = """
import dataclasses, enum, os, random, sys, threading, xml.dom.minidom, ipywidgets
open("runs", "a").write("x")
sys.path.append(os.path.abspath("lib")); import helper
os.environ["CUT"] = "7"
Kind = enum.Enum("Kind", "A B")
@dataclasses.dataclass
class Point:
    x: int
    def scaled(self): return self.x * scale
def uses_lock(): return lock
scale, point, kind, tool = 2, Point(4), Kind.B, helper.Tool()
rows = []; table = {"rows": rows}
lock, numbers, log = threading.Lock(), (n for n in range(3)), open("runs")
slider = ipywidgets.IntSlider()
open(os.environ["_CONDOR_SCRATCH_DIR"] + "/draft.txt", "w").close()
random.seed(1); random.random()
"""
CHECKS = """
scale = 3; rows.append(1)
print(point.scaled(), isinstance(point, Point), kind is Kind.B, table, type(tool).__module__)
print(os.environ["CUT"], xml.dom.minidom.__name__, random.random(), callable(uses_lock))
"""
UNLOADABLE = """
class Fragile:
    def __reduce__(self): return open, ("needed",)
fragile, x = Fragile(), 1
"""
AT_WORK = """
import threading, time
x, lock = 0, threading.Lock()
try:
    x = 1; print(flush=True); time.sleep(600)
finally:
    open("went-on", "w")
"""


@pytest.fixture(autouse=True)
def an_eviction_is_named_at_once(monkeypatch):
    monkeypatch.setattr(reasons, "_HOLD_TIMEOUT", 0)


def move_of(kernel):
    return kernel.slot.status()["move"]


def evict(kernel, pool):
    """Returns the cell's error."""
    request = kernel.client.execute(AT_WORK)
    kernel.next_message("stream")
    tool(pool, "condor_vacate_job", kernel.job.id.local)
    return kernel.reply_to(request)["evalue"]


def test_a_move_keeps_the_variables_and_names_the_rest(start_kernel, pool):
    Path("lib").mkdir()
    Path("lib/helper.py").write_text("class Tool: pass")
    kernel = start_kernel()
    kernel.run(WORK)
    first, id = kernel.job.id, kernel.manager.kernel_id
    running = kernel.client.execute("late = input()")
    kernel.client.get_stdin_msg(timeout=60)
    cli("kernel", "move", first.local, "--memory", "640MB", "--no-wait")
    eventually(lambda: "running cell" in move_of(kernel)["summary"])
    assert [row["job_id"] for row in status.running()] == [str(first)]
    assert "under way" in cli("kernel", "move", id, code=1).stderr
    kernel.client.input("typed")
    assert kernel.reply_to(running)["status"] == "ok"
    eventually(lambda: move_of(kernel)["state"] != "waiting")
    said = kernel.run("print(late)")  # It is sent during the move, and runs in the new slot.
    done = moving.wait_for(id)
    assert said == f"[HTCondor: {done['summary']}]\ntyped"
    assert {each["name"] for each in done["left_behind"]} == {"lock", "numbers", "log", "slider"}
    assert "draft.txt" in done["summary"]
    assert kernel.run(CHECKS).splitlines() == [
        "12 True True {'rows': [1]} helper",
        "7 xml.dom.minidom 0.8474337369372327 True",
    ]
    stale = kernel.client.session.msg("execute_request", {"code": "scale", "silent": False})
    stale["header"]["subshell_id"] = "of the old kernel"  # As JupyterLab sends for widgets.
    kernel.client.shell_channel.send(stale)
    assert kernel.reply_to(stale["msg_id"])["status"] == "ok"
    assert Path("runs").read_text() == "x"
    assert pool.jobs().ids == [kernel.job.id] != [first]
    assert (kernel.slot.status()["slot"]["memory"], len(records.stored())) == (640, 1)
    assert not list(state_root().rglob("pickles"))
    kernel.restart()
    assert kernel.run("print('point' in dir())") == "False"


def test_a_move_that_fails_loses_nothing(start_kernel, pool, configure):
    configure(kernel_variables_limit=1)
    kernel = start_kernel()
    first, id = kernel.job.id, kernel.manager.kernel_id
    kernel.run(f"{UNLOADABLE}big = bytes(2 << 20)")
    with pytest.raises(jc.InvalidInput, match="not a size"):
        moving.move(id, memory="lots")
    moving.move(id, cpus=9999, wait=False)
    eventually(lambda: len(pool.jobs()) == 2)
    assert kernel.run("print(x)") == "1"
    cli("kernel", "move", id, "--cancel")
    with pytest.raises(jc.CondorError, match="cancelled"):
        moving.wait_for(id)
    with pytest.raises(jc.TooLarge, match=r"big \(over the limit of 1 MB"):
        moving.move(id)
    assert kernel.run("print(len(big) >> 20); del big").endswith("\n2")
    kernel.run("numbers = (n for n in [])")
    assert "numbers (TypeError" in cli("kernel", "move", id, "--strict", code=1).stderr
    kernel.run("del numbers")
    assert "fragile (FileNotFoundError" in cli("kernel", "move", id, code=1).stderr
    assert kernel.run("print(type(fragile).__name__)").endswith("\nFragile")
    assert (pool.jobs().ids, len(records.stored()), saved_variables.stored()) == ([first], 1, [])

    done = json.loads(cli("kernel", "move", id, "--force", "--free-first", "--json").stdout)
    assert (done["restored"], done["left_behind"][0]["name"]) == (["Fragile", "x"], "fragile")
    Path("needed").write_text("there")
    assert moving.restore(id)["restored"] == ["fragile"]
    assert kernel.run("print(x, fragile.read())").endswith("\n1 there")
    assert saved_variables.stored() == []


def test_an_evicted_kernel_saves_its_variables_and_a_restart_offers_them(start_kernel, pool):
    kernel = start_kernel(image=None)  # In a container, if this machine can run one.
    id = kernel.manager.kernel_id
    kernel.run("y = 'old'")
    said = evict(kernel, pool)
    for words in ("was evicted", "in the middle of a cell: threading, time, x, y.", "saved: lock"):
        assert words in said
    (folder,) = state_root().glob("variables/*")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {folder.name: 0o700, "saved.json": 0o600, "pickles": 0o600}
    assert "Restart it first" in cli("kernel", "restore", id, code=1).stderr
    kernel.restart()
    said = kernel.run("y = 'new'; print('x' in dir())")
    assert said.endswith(f"jupyter-condor kernel restore {id[:8]}]\nFalse")

    whole = (folder / "pickles").read_bytes()
    (folder / "pickles").write_bytes(whole.replace(b"old", b"odd"))
    assert "is damaged" in cli("kernel", "restore", id, code=1).stderr
    (folder / "pickles").write_bytes(whole)
    assert "y (this kernel has set that name since)" in cli("kernel", "restore", id).stdout
    assert kernel.run("print(x, y)").endswith("\n1 new")
    assert ": y." in cli("kernel", "saved").stdout
    kernel.close()
    assert (Path("went-on").exists(), folder.exists()) == (False, False)


@pytest.mark.slow
def test_a_move_goes_on_when_the_old_slot_is_lost_first(start_kernel, pool):
    kernel = start_kernel()
    id = kernel.manager.kernel_id
    request = kernel.client.execute(AT_WORK)
    kernel.next_message("stream")
    moving.move(id, wait=False)
    tool(pool, "condor_hold", kernel.job.id.local)
    assert kernel.reply_to(request)["ename"] == "KernelJobEnded"
    assert "cut short" in moving.wait_for(id)["summary"]
    assert kernel.run("print(x)").endswith("\n1")
    cli("kernel", "stop", id)
    eventually(lambda: not pool.jobs())
    assert saved_variables.stored() == []
    with pytest.raises(jc.WrongState, match="no saved variables"):
        moving.move(id)


@pytest.mark.slow
def test_moves_and_saved_variables_outlast_the_server(pool):
    def row():
        (only,) = server.get("kernels")["kernels"]
        return only

    cli("kernel", "add", "slot", "--image", "none", "--memory", "512MB")
    with jupyter() as server:
        _, kernel = open_notebook(server, "slot")
        route = f"kernels/{kernel}"
        with Page(server, kernel) as page:
            page.run("x = 42")
            assert server.api(f"{route}/move", "POST", {"cpus": 0})[0] == 400
            assert server.api(f"{route}/move", "DELETE")[0] == 409
            assert server.api(f"{route}/restore", "POST", {})[0] == 404
            assert server.api(f"{route}/move", "POST", {"time": "3h"})[0] == 202
            eventually(lambda: row()["move"]["state"] == "done")
            assert page.run("x += 1; print(x)").endswith("43\n")
        server.api(f"{route}/move", "POST", {"cpus": 9999})
        eventually(lambda: row()["move"]["job_id"])
        server.process.kill()
        server.process.wait()
    with jupyter() as server:
        eventually(lambda: row()["can_move"] and len(records.stored()) == 1)
        assert (row()["notebook"], row()["request"]["time"]) == ("a.ipynb", 3 * 3600)
        tool(pool, "condor_rm", row()["job_id"].partition("#")[2])
        assert eventually(lambda: row()["state"] == "ended" and row()["saved"])["names"] == ["x"]
    with jupyter() as server:
        _, kernel = open_notebook(server, "slot")
        assert [row()["saved"]] == server.get("saved-variables")["saved"]
        assert server.api(f"kernels/{kernel}/restore", "POST", {})[0] == 202
        eventually(lambda: row()["move"]["state"] == "done")
        with Page(server, kernel) as page:
            assert page.run("print(x)").endswith("43\n")
        server.api(f"kernels/{kernel}", "DELETE")
    assert (saved_variables.stored(), records.stored()) == ([], [])
