"""What another user of the same machine can reach. tests/pool has the daemons' own refusals."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import nbformat
import psutil
import pytest

import jupyter_condor as jc
import kernel_support
from jupyter_condor.credentials import copies
from jupyter_condor.kernels import records
from support import NEVER_STARTS, eventually, missing, need_root, serve

pytestmark = pytest.mark.slow

# It is told each path, so it needs to list no folder.
REACH = """
import json, os, socket, stat, sys

def reaches(path):
    try:
        if stat.S_ISSOCK(os.stat(path).st_mode):
            socket.socket(socket.AF_UNIX).connect(path)
            return True
    except OSError:
        return False
    return os.access(path, os.R_OK) or os.access(path, os.W_OK)

print(json.dumps(list(filter(reaches, json.load(sys.stdin)))))
"""
ASK = """
import http.client, json, sys

port, method, path, headers = json.load(sys.stdin)
connection = http.client.HTTPConnection("127.0.0.1", port)
connection.request(method, path, "{}" if method == "POST" else None, headers)
print(connection.getresponse().status)
"""
GREET = """
import json, socket, ssl, sys

port, hello = json.load(sys.stdin)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)) as connection:
    connection.sendall(json.dumps(hello).encode() + b"\\n")
    try:
        print(len(connection.recv(100)))
    except (ConnectionError, ssl.SSLError):
        print(0)
"""


def as_second_user(code, given):
    python = shutil.which("python3", path="/usr/bin:/bin") or missing("the system's python3")
    how = {"user": 1, "group": 1, "extra_groups": [], "cwd": "/", "env": {}}
    done = subprocess.run(
        [python, "-c", code], input=json.dumps(given), capture_output=True, text=True, **how
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def reached(*folders):
    paths = [str(path) for folder in folders for path in (folder, *Path(folder).rglob("*"))]
    assert len(paths) > len(folders)
    return as_second_user(REACH, paths)


def command_lines():
    """Every user can read these."""
    return " ".join(" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))


@pytest.fixture(scope="module")
def shared(programs):
    """A state folder that anyone can enter, as one is that held other things before ours."""
    need_root()
    with tempfile.TemporaryDirectory(dir="/tmp") as name, pytest.MonkeyPatch.context() as patch:
        folder, umask = Path(name), os.umask(0o022)
        folder.chmod(0o755)
        (folder / "state").mkdir()
        (folder / "state/control").touch()
        patch.setenv("JUPYTER_CONDOR_HOME", str(folder / "state"))
        patch.setenv("JUPYTER_RUNTIME_DIR", str(folder / "runtime"))
        own = jc.PersonalPool()
        try:
            own.start()
            yield folder
        finally:
            own.stop()
            os.umask(umask)


@pytest.fixture
def own_pool(shared, monkeypatch):
    monkeypatch.chdir(tempfile.mkdtemp(dir=shared))
    os.chmod(".", 0o755)
    pool = jc.Pool(personal=True)
    yield pool
    pool.jobs().remove()


def assert_state_is_closed(shared):
    state = shared / "state"
    assert reached(state) == [str(state), str(state / "control")]


def test_the_second_user_reaches_what_is_open(shared):
    folder = Path(tempfile.mkdtemp(dir=shared))
    (folder / "file").touch()
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX):
        (folder / "socket").chmod(0o666)
        assert reached(folder) == []
        folder.chmod(0o755)
        assert len(reached(folder)) == 3


def test_a_new_state_folder_is_closed(shared, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(shared / "new"))
    with pytest.raises(jc.NotFound):
        jc.Pool(personal=True, start=False).load("scan")
    assert reached(shared / "new") == []


def test_the_pool_and_a_runs_results(shared, own_pool):
    run = own_pool.map(str.upper, ["secret"], name="private")
    assert run.results(timeout=120) == ["SECRET"]
    assert any(b"SECRET" in path.read_bytes() for path in shared.glob("state/runs/*/*/*/0.0-1"))
    assert list(shared.glob("state/pool/tokens.d/*"))
    assert_state_is_closed(shared)


def test_a_notebooks_staged_files(own_pool):
    nbformat.write(nbformat.v4.new_notebook(), "a.ipynb")
    own_pool.run_notebook("a.ipynb", {"key": "secret"}, requirements="false")
    (staged,) = Path.cwd().glob(".condor-output/notebook-*")
    assert any("secret" in path.read_text() for path in staged.glob("*.ipynb"))
    assert reached(staged) == []
    assert str(Path.cwd() / "a.ipynb") in reached(Path.cwd())


def test_a_private_notebooks_executed_copy(own_pool):
    cells = [nbformat.v4.new_code_cell("print('sec' + 'ret')")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "a.ipynb")
    os.chmod("a.ipynb", 0o600)
    jobs = own_pool.run_notebook("a.ipynb")
    (copy,) = jobs.outputs
    assert str(copy) not in reached(Path.cwd())
    jobs.wait(120)
    assert "secret" in copy.read_text()
    assert str(copy) not in reached(Path.cwd())


def test_the_copies_of_a_ticket(shared, realm, own_pool):
    realm.kinit("-f")
    jc.Pool(personal=True).submit(NEVER_STARTS, forward_ticket=True)
    (copy,) = copies.stored()
    assert b"krbtgt" in copy.file("kerberos").read_bytes()
    assert_state_is_closed(shared)
    assert reached(Path.cwd()) == [str(each) for each in (Path.cwd(), *Path.cwd().rglob("*"))]
    assert not any(b"krbtgt" in p.read_bytes() for p in Path.cwd().rglob("*") if p.is_file())


def test_a_proxy_and_a_token_in_a_running_job_and_a_kernel(shared, grid, own_pool):
    grid.proxy(), grid.token()
    (job,) = own_pool.submit(grid.job("x509", "token"), credentials="x509,token")
    kernel = kernel_support.start(own_pool, credentials="x509,token")
    try:
        grid.wait_for("token", "ada")
        assert kernel.run(f"!{grid.use('x509')}") == "Ada"
        files = [path for path in shared.rglob("*") if path.is_file()]
        holders = [p for p in files if any(s.encode() in p.read_bytes() for s in grid.issued)]
        assert len(holders) >= 7  # Our copies, and those of both slots.
        assert {p.stat().st_mode & 0o777 for p in holders} == {0o600}
        assert as_second_user(REACH, list(map(str, holders))) == []
        variables = (str(each.info) for each in psutil.process_iter(["environ"]))
        public = " ".join([command_lines(), *variables, str(job.ad), str(kernel.job.ad)])
        assert not any(secret in public for secret in grid.issued)
    finally:
        kernel.close()
        grid.stop()


def test_a_kernel(shared, own_pool):
    kernel = kernel_support.start(own_pool)
    try:
        assert kernel.run("x = 42; print(x)") == "42"
        (record,) = records.stored()
        in_slot = kernel.run("import ipykernel; print(ipykernel.get_connection_file())")
        assert Path(record.sockets, "desk").is_socket()
        assert reached(record.sockets, Path(in_slot).parent) == []
        assert as_second_user(REACH, [os.path.abspath(kernel.manager.connection_file)]) == []
        assert_state_is_closed(shared)

        token = record.fields.identity.token
        for secret in (token, kernel.manager.session.key.decode()):
            assert secret not in command_lines()
        hello = {"received": 0, "instance": record.fields.instance}
        for guess in ({}, {"token": ""}, {"token": None}, {"token": token[:-1]}):
            assert as_second_user(GREET, [record.fields.port, hello | guess]) == 0
        assert kernel.run("print(x)") == "42"
        assert as_second_user(GREET, [record.fields.port, hello | {"token": token}]) > 0
    finally:
        kernel.close()


def test_the_server(shared, own_pool):
    with serve(Path.cwd()) as server:
        assert server.token not in command_lines()
        eventually(lambda: list(shared.glob("runtime/jpserver-*")))
        with_token = [path for path in shared.glob("runtime/*") if server.token in path.read_text()]
        assert with_token
        assert (
            as_second_user(REACH, [*map(str, with_token), f"/proc/{server.process.pid}/environ"])
            == []
        )

        def status(method, route, token):
            headers = {"Authorization": f"token {token}"} if token else {}
            return as_second_user(ASK, [server.port, method, f"/condor/api/v1/{route}", headers])

        routes = ["jobs", "runs", "credentials/kerberos", "metrics", "stream"]
        for method, route in [("POST", "jobs"), *(("GET", each) for each in routes)]:
            assert {status(method, route, token) for token in (None, "guess")} == {403}, route
        assert status("GET", "jobs", server.token) == 200
