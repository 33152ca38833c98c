"""Helpers for tests on real daemons."""

import contextlib
import functools
import itertools
import json
import logging
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import warnings
from pathlib import Path

import jsonschema
import psutil
import pytest
import websocket
import yaml
from click.testing import CliRunner

from jupyter_condor.cli.main import main
from jupyter_condor.personal import processes
from jupyter_condor.waiting import attempts
from shared_pool import forget_known_jobs

ROOT = Path(__file__).parent.parent
_OWN_PROCESS = {"demo", "serve", "shell", "watch"}
SLEEPER = {"executable": "/bin/sleep", "arguments": ["600"]}
NEVER_STARTS = {"executable": "/bin/true", "requirements": "false"}
LOGS_QUERIES = "SCHEDD_DEBUG = D_COMMAND\nMAX_SCHEDD_LOG = 1000000000"
STOCK_TIMERS = """
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_MIN_INTERVAL = 5
NEGOTIATOR_CYCLE_DELAY = 20
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
SCHEDD_INTERVAL_TIMESLICE = 0.05
UPDATE_INTERVAL = 300
STARTER_UPDATE_INTERVAL = 300
STARTER_INITIAL_UPDATE_INTERVAL = 8
SHADOW_QUEUE_UPDATE_INTERVAL = 900
SUBMIT_ATTRS =
USE_SHARED_PORT = true
SHARED_PORT_PORT = 0
"""


def missing(part):
    """In CI a missing part is a failure. Elsewhere its tests are skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"missing: {part}")


def need_root():
    if os.getuid() != 0:
        missing("root, to act as a second user")


def eventually(probe, timeout=60):
    """Return the probe's first true result."""
    for _ in attempts(timeout, longest=0.25, backoff=0.05):
        if result := probe():
            return result
    raise AssertionError(f"still false after {timeout} s")


def cli(*words, env=None, code=0, process=False, **options):
    """Run a command, check its exit code, and return what `subprocess.run` would.

    It runs in this process, unless it needs one of its own: with `process=True`, with any option
    of `subprocess.run` but `input` and `encoding`, from another thread, or if it handles signals.
    """
    words, env = [*map(str, words)], env or {}
    process |= bool(options.keys() - {"input", "encoding"})
    process |= threading.current_thread() is not threading.main_thread()
    if process or _OWN_PROCESS.intersection(words[:1]):
        command = [sys.executable, "-m", "jupyter_condor", *words]
        done = subprocess.run(
            command, env=os.environ | env, capture_output=True, text=True, **options
        )
    else:
        done = _call_main(words, env, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def _call_main(words, env, input="", encoding="utf-8"):
    log = logging.getLogger("jupyter_condor")
    level, code = log.level, 0
    with (
        pytest.MonkeyPatch.context() as patch,
        CliRunner().isolation(input.encode(encoding), env) as (stdout, stderr, _),
    ):
        patch.setattr(sys, "argv", ["jupyter-condor", *words])
        forget_known_jobs(patch)
        patch.setattr(log, "handlers", [*log.handlers])  # --verbose changes these.
        patch.setattr(log, "propagate", log.propagate)
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
        finally:
            log.setLevel(level)
        sys.stdout.flush()
        sys.stderr.flush()
        printed = [stream.getvalue().decode(encoding) for stream in (stdout, stderr)]
    return subprocess.CompletedProcess(words, code, *printed)


def script(name, body):
    path = Path(name)
    path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
    path.chmod(0o755)
    return str(path)


def noting_python(note="echo $$"):
    """A Python that first adds the output of `note` to the file `starts`, if it is a kernel."""
    noted = f'case "$*" in *ipykernel_launcher*) {note} >>"{Path.cwd()}/starts";; esac'
    program = script("noting-python", f'{noted}\nexec "{sys.executable}" "$@"')
    return f"./{program}"


def gated(body=""):
    """A job that runs `body`, then goes on until the file `gate` exists."""
    waits = f'{body}\nwhile [ ! -e "$1" ]; do sleep 0.1; done\necho done'
    return {"executable": script("gated.sh", waits), "arguments": [Path("gate").absolute()]}


def write_settings(folder, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "jupyter_condor_config.json").write_text(json.dumps({"CondorSettings": settings}))
    return {"JUPYTER_CONFIG_DIR": str(folder)}


class Daemons:
    """A pool of its own, apart from the one that most tests share."""

    def __init__(self, folder, config=""):
        self.folder = folder / "home/pool"
        self.env = {"JUPYTER_CONDOR_HOME": str(folder / "home")}
        self.env |= write_settings(folder / "settings", personal_config=config)
        self.config = str(self.folder / "condor_config")

    def cli(self, *words, **options):
        return cli(*words, env=self.env, **options)

    @contextlib.contextmanager
    def running(self, *flags):
        try:
            self.cli("pool", "start", *flags)
            yield self
        finally:
            self.cli("pool", "stop")

    def processes(self, role=None):
        return [p for p in processes.of_pool(self.folder) if role in (None, processes.role(p))]

    def daemon(self, role, local_name=None):
        """The daemon itself, not a child that it forked to answer a query."""
        for process in self.processes(role):
            with contextlib.suppress(psutil.NoSuchProcess):
                words = process.cmdline()
                name = words[words.index("-local-name") + 1] if "-local-name" in words else None
                if words and name == local_name and processes.role(process.parent()) != role:
                    return process
        return None

    @contextlib.contextmanager
    def paused(self, role, local_name=None):
        process = self.daemon(role, local_name)
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)


def children(word, parent=None):
    """The children of this process, or of `parent`, that have `word` in their command line."""
    found, parent = psutil.process_iter(["ppid", "cmdline"]), parent or os.getpid()
    return [p for p in found if p.info["ppid"] == parent and word in str(p.info["cmdline"])]


def tool(pool, name, *words, **options):
    """Run one of HTCondor's own programs."""
    command = [pool.site.tool(name), *map(str, words)]
    return subprocess.run(command, env=pool.site.env, capture_output=True, text=True, **options)


def free_port():
    """A port below those that the system hands out, so that no daemon takes it meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(10_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Server:
    """A real Jupyter server process on loopback."""

    def __init__(
        self, module, folder, *flags, env=None, base="/", python=sys.executable, like=None
    ):
        self.token, self.folder, self.port = secrets.token_hex(8), folder, free_port()
        if like:
            self.token, self.port = like.token, like.port
        self.url = f"http://127.0.0.1:{self.port}{base}"
        self.log = folder / f".server-{self.port}.log"
        command = [python, "-m", *module.split(), f"--port={self.port}", "--allow-root"]
        command += ["--no-browser", f"--ServerApp.base_url={base}", "--ServerApp.port_retries=0"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *flags],
                cwd=folder,
                env={
                    **os.environ,
                    "JUPYTER_TOKEN": self.token,
                    "PYTHONFAULTHANDLER": "1",
                    **(env or {}),
                },
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        try:
            eventually(self._listening)
        except BaseException:
            self.process.kill()
            raise
        return self

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __exit__(self, failure=None, *details):
        if failure:
            print(self.log.read_text()[-5000:])
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # It prints where each thread is.
            self.process.wait(10)
            log_end = self.log.read_text().rpartition("received signal 15")[2]
            # A request for files that the stop cuts off leaves an anyio thread that never ends.
            # Our own threads are daemons, or an executor's, which another frame would wait for.
            assert re.search(r"Current thread.*\n.* in _shutdown\n", log_end), log_end
            assert "/anyio/" in log_end, log_end
            warnings.warn(
                f"Jupyter stopped, and a thread of its own kept it alive:\n{log_end}", stacklevel=1
            )
        finally:
            self.process.kill()

    def request(self, path, method="GET", body=None, headers=None, token=True):
        """The status and the body, decoded if it is JSON."""
        data = (
            body
            if body is None or isinstance(body, bytes)
            else json.dumps(body, default=str).encode()
        )
        sent = {"Authorization": f"token {self.token}"} if token else {}
        request = urllib.request.Request(
            self.url + path, data, sent | (headers or {}), method=method
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        self.headers = response.headers
        with response:
            text = response.read().decode()
        is_json = "json" in response.headers.get("Content-Type", "") and text
        return response.status, json.loads(text) if is_json else text

    def api(self, route, method="GET", *arguments, **options):
        """Like `request`, and checks the reply against openapi.yaml."""
        status, body = self.request(f"condor/api/v1/{route}", method, *arguments, **options)
        check_against_spec(f"/{route.partition('?')[0]}", method, status, body)
        return status, body

    def get(self, route):
        status, body = self.api(route)
        assert status == 200, body
        return body

    @contextlib.contextmanager
    def stream(self, **options):
        url = f"{self.url.replace('http', 'ws', 1)}condor/api/v1/stream"
        options.setdefault("header", {"Authorization": f"token {self.token}"})
        connection = websocket.create_connection(url, timeout=60, **options)
        try:
            yield (json.loads(connection.recv()) for _ in itertools.count())
        finally:
            connection.close()


@functools.cache
def spec():
    return yaml.safe_load((ROOT / "jupyter_condor/server/openapi.yaml").read_text())


def check_against_spec(path, method, status, body):
    (item,) = (
        v for k, v in spec()["paths"].items() if re.fullmatch(re.sub("{.*?}", "[^/]+", k), path)
    )
    responses = item.get(method.lower(), item.get("get", item.get("post")))["responses"]
    response = responses[str(status)] if status < 400 else responses["default"]
    if "$ref" in response:
        response = spec()["components"]["responses"][response["$ref"].rpartition("/")[2]]
    if described := response.get("content", {}).get("application/json"):
        jsonschema.validate(body, described["schema"] | {"components": spec()["components"]})


def serve(folder, *flags, **options):
    return Server("jupyter_condor serve", folder, *flags, **options)


def chromium():
    """The headless shell is preferred, because it loads a page with a third less CPU time."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    return next(filter(None, map(shutil.which, names)), None) or missing("chromium")


def shoot(page, name):
    """Keep a picture, if SCREENSHOTS names a folder."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def queries(site):
    """How often its schedd was queried, by its own log. The pool needs LOGS_QUERIES."""
    log = (site.folder / "log/SchedLog").read_text()
    return len(re.findall(r"Calling HandleReq .*QUERY_JOB_ADS", log))


@contextlib.contextmanager
def two_hosts():
    """Two command prefixes. Each runs a command in one of two linked network namespaces."""
    need_root()
    ip = shutil.which("ip", path="/usr/sbin:/usr/bin") or missing("iproute2")
    with contextlib.ExitStack() as undo:
        holders = [subprocess.Popen(["unshare", "--net", "sleep", "600"]) for _ in range(2)]
        for holder in holders:
            undo.callback(holder.wait)
            undo.callback(holder.kill)
            eventually(
                lambda h=holder: (
                    os.readlink(f"/proc/{h.pid}/ns/net") != os.readlink("/proc/self/ns/net")
                )
            )
        hosts = [["nsenter", f"--net=/proc/{holder.pid}/ns/net"] for holder in holders]
        subprocess.run(
            [*hosts[0], ip, *f"link add wire type veth peer wire netns {holders[1].pid}".split()],
            check=True,
        )
        for number, host in enumerate(hosts, 1):
            steps = f"link set lo up\naddr add 192.0.2.{number}/24 dev wire\nlink set wire up\n"
            subprocess.run([*host, ip, "-batch", "-"], input=steps, text=True, check=True)
        yield hosts
