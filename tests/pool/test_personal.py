import contextlib
import ctypes
import json
import os
import platform
import re
import shutil
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import jupyter_condor as jc
from jupyter_condor.personal import programs as releases
from jupyter_condor.settings import CondorSettings
from support import NEVER_STARTS, Daemons, cli, eventually, gated, missing, need_root, script

ECHO = "executable = /bin/echo\narguments = hi\noutput = out\nqueue\n"


def statuses(daemons):
    return [row["status"] for row in json.loads(daemons.cli("jobs", "--json").stdout)["jobs"]]


def is_sleep(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.name() == "sleep"


def submit_gated(daemons):
    keys = gated("setsid sleep 600 &")
    daemons.cli(
        "submit", "-", input=f"executable = gated.sh\narguments = {keys['arguments'][0]}\nqueue"
    )
    eventually(lambda: any(map(is_sleep, daemons.processes())))


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_two_starts_at_once_give_one_pool_on_loopback_even_in_a_long_path_with_spaces(
    programs, tmp_path, request
):
    daemons = Daemons(tmp_path / ("a b" * 40) / ("c" * 100))
    request.addfinalizer(lambda: daemons.cli("pool", "stop"))
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda _: daemons.cli("pool", "start").stdout, range(2))
    assert first == second
    assert len(daemons.processes("master")) == 1
    addresses = {c.laddr.ip for process in daemons.processes() for c in process.net_connections()}
    assert addresses == {"127.0.0.1"}
    daemons.cli("submit", "-", "--wait", input=ECHO)
    assert Path("out").read_text() == "hi\n"


def test_stop_leaves_no_process_and_keeps_the_queue_even_after_a_killed_master(daemons):
    def stop(killed=()):
        before = daemons.processes()
        for role in killed:
            daemons.daemon(role).kill()
        daemons.cli("pool", "stop")
        assert alive(before) == []

    daemons.cli("pool", "start")
    submit_gated(daemons)
    stop()
    assert json.loads(daemons.cli("pool", "status", "--json", code=1).stdout)["running"] is False
    Path("gate").touch()
    daemons.cli("wait", "1.0", "--timeout", 60)

    Path("gate").unlink()
    eventually(lambda: not any(map(is_sleep, daemons.processes())))
    submit_gated(daemons)
    stop(killed=("master", "procd", "startd", "starter"))


def test_env_lets_htcondors_own_tools_in(pool):
    lines = cli("pool", "env").stdout
    done = subprocess.run(
        ["sh", "-ec", f"{lines}\ncondor_status -schedd -af Name"], capture_output=True
    )
    assert done.stdout == b"ap1@localhost\n"


def test_a_pool_that_cannot_start_says_why_and_leaves_nothing(programs, tmp_path):
    broken = Daemons(tmp_path, "this is no config")
    assert "personal_config" in broken.cli("pool", "start", code=1).stderr
    assert broken.processes() == []
    crashing = Daemons(tmp_path, "MACHINE_RESOURCE_INVENTORY_Pens = /nope")
    assert "/nope" in crashing.cli("pool", "start", code=1).stderr
    assert crashing.processes() == []


@pytest.mark.slow
def test_without_a_working_apptainer_the_demo_says_why(daemons, tmp_path):
    script("apptainer", "echo 'FATAL: no user namespaces' >&2; exit 255")
    daemons.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    printed = daemons.cli("demo").stdout
    assert re.search(r"^container: none .*no user namespaces", printed, re.MULTILINE)
    assert "6 * 7 = 42" in printed
    assert "This step is left out" in printed


def test_the_demo(containers, daemons, stock_site):
    daemons.env |= {"CONDOR_CONFIG": stock_site.config, "JUPYTER_CONDOR_POOL": ""}
    printed = daemons.cli("demo").stdout
    assert re.search(r"Moon +555\.\d m at 45 degrees", printed)  # v² / g, as there is no air.
    assert re.search(r"^job: ap1@localhost#2\.0\nlimits: 1 CPU, 512 MB", printed, re.MULTILINE)
    assert re.search(r"^container: (apptainer|singularity) .*host-image", printed, re.MULTILINE)
    assert re.search(
        r"^The node has no /.*/python\S*\. Its programs are: sh$", printed, re.MULTILINE
    )
    assert re.search(r"ran there in .*/\.jupyter-condor-env/bin/python, with psutil \d", printed)
    assert f"Squares: {[n * n for n in range(8)]}" in printed
    assert "`make lab`" in printed.splitlines()[-1]
    assert daemons.processes() == []


def forbid_namespaces():
    """Make unshare fail for this process and its children, as container runtimes do."""
    number = {"x86_64": 272, "aarch64": 97}[platform.machine()]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    assert (
        ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    )


@pytest.fixture(scope="module")
def other_user(programs):
    """Runs HTCondor's tools as another user, from a copy that this user can read."""
    need_root()
    tree = releases.find().folder / "tree"
    if not tree.is_dir():
        missing("HTCondor from Debian's packages, to copy for a second user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copytree(tree / "usr/lib", f"{folder}/tree/usr/lib", symlinks=True)

        def run(name, *words, methods, tokens="/nonexistent", text=""):
            program = f"{folder}/tree/usr/bin/{name}"
            Path(program).parent.mkdir(exist_ok=True)
            shutil.copy(tree / "usr/bin" / name, program)
            wrapper = (tree.parent / "bin" / name).read_text().replace(str(tree.parent), folder)
            env = {"CONDOR_CONFIG": "ONLY_ENV", "_CONDOR_SEC_TOKEN_DIRECTORY": tokens}
            env |= {"_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": methods, "_CONDOR_ARCH": "X86_64"}
            env |= {"_CONDOR_UID_DOMAIN": "localhost", "_CONDOR_FILESYSTEM_DOMAIN": "localhost"}
            env["_CONDOR_SCHEDD_ADDRESS_FILE"] = f"{folder}/.schedd_address"
            command = ["sh", "-c", wrapper, name, *words]
            how = {"user": 1, "group": 1, "extra_groups": [], "cwd": folder, "env": env}
            return subprocess.run(command, input=text, capture_output=True, text=True, **how)

        run.folder = Path(folder)
        yield run


@pytest.mark.parametrize("before_start", [None, forbid_namespaces], ids=["namespace", "account"])
def test_a_second_user_can_neither_query_nor_submit(daemons, other_user, before_start):
    daemons.cli("pool", "start", preexec_fn=before_start)
    if before_start:
        assert daemons.daemon("master").uids().real == 65534
    daemons.cli("submit", "-", "--wait", "--timeout", 60, input=ECHO)
    assert Path("out").read_text() == "hi\n"
    collector = (daemons.folder / "log/.collector_address").read_text().split()[0]
    schedd = (daemons.folder / "spool/.schedd_address").read_text().split()[0]
    Path(shutil.copy(daemons.folder / "spool/.schedd_address", other_user.folder)).chmod(0o644)
    attempts = [
        ("condor_status", "-pool", collector),
        ("condor_q", "-allusers"),
        ("condor_submit", "-addr", schedd, "-"),
    ]
    job = "executable = /bin/true\nhold = true\nqueue"
    for attempt in attempts:
        for methods in ("FS", "CLAIMTOBE", "ANONYMOUS", "IDTOKENS"):
            assert other_user(*attempt, methods=methods, text=job).returncode, (attempt, methods)
    assert statuses(daemons) == []

    # With the token the same commands work, so it was the pool that refused them.
    tokens = Path(tempfile.mkdtemp(dir=other_user.folder))
    shutil.copytree(daemons.folder / "tokens.d", tokens, dirs_exist_ok=True)
    for path in (tokens, *tokens.iterdir()):
        os.chown(path, 1, 1)
    for attempt in attempts:
        done = other_user(*attempt, methods="IDTOKENS", tokens=str(tokens), text=job)
        assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_wait_outlasts_a_restart_but_not_a_stop(daemons, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", daemons.env["JUPYTER_CONDOR_HOME"])
    jobs = jc.Pool().submit(gated())
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(jobs.wait, 120)
        eventually(lambda: jobs[0].status == "running")
        daemons.cli("pool", "stop")
        eventually(jobs.current_problems)
        Path("gate").touch()
        daemons.cli("pool", "start")
        assert waiting.result()[0].exit_code == 0
    jobs = jc.Pool(settings=CondorSettings(query_timeout=1.5)).submit(NEVER_STARTS)
    daemons.cli("pool", "stop")
    with pytest.raises(jc.NoPool, match="pool start"):
        jobs.wait(120)


@pytest.mark.slow
def test_a_claim_serves_the_next_job_and_ends_when_it_is_unused(programs, tmp_path, as_site):
    """The schedd would keep this claim. One that it has forgotten looks the same to the slot."""
    with Daemons(tmp_path, "UNUSED_CLAIM_SECONDS = 5\nNUM_CPUS = 1").running() as site:
        as_site(site.config)
        pool, log = jc.Pool(), site.folder / "log/StartLog"
        job = {"executable": "/bin/sleep", "arguments": "$(item)", "keep_claim_idle": 600}
        pool.submit(job, items=[8, 0]).wait(90)
        eventually(lambda: pool.slots()[0].free_cpus)
        assert log.read_text().count("claiming protocol successful") == 1
