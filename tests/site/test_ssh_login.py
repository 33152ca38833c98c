"""One ssh login: its questions, its failures, and what it leaves on the access point."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

import jupyter_condor as jc
from jupyter_condor import asking
from jupyter_condor.access import login, login_status
from jupyter_condor.settings import load_settings
from python_environments import from_conda_forge, write
from ssh_lab import HOST, PASSWORD, login_process
from support import cli, eventually, missing, script, serve

slow = pytest.mark.slow


@pytest.fixture
def person(monkeypatch):
    """Someone at the terminal, who gives the answers in this list. It ends with what was asked."""
    answers, asked = [], []

    def answer(question):
        asked.append(question)
        return answers.pop(0)

    monkeypatch.setattr(asking, "is_possible", lambda in_scripts=False: bool(answers))
    monkeypatch.setattr(login, "_ask", answer)
    return answers, asked


def state():
    return login.Login(load_settings()).status().state


def listening(sshd):
    """The TCP and UDP ports of the processes that logins have started."""
    sockets = (each for process in sshd.processes() for each in process.net_connections("inet"))
    return [each for each in sockets if each.status == psutil.CONN_LISTEN]


def test_a_terminal_asks_once_for_every_process_and_no_file_has_the_password(laptop, site):
    import pexpect

    sshd = laptop({"ssh": ""}, second_factor=True, known=False)
    terminal = pexpect.spawn(sys.executable, ["-m", "jupyter_condor", "connect", HOST], timeout=60)
    terminal.expect(r"fingerprint is SHA256:.*\(yes/no.*\? ")
    terminal.sendline("yes")
    terminal.expect("Password: ")
    terminal.waitnoecho()
    terminal.sendline(PASSWORD)
    terminal.expect(f"You are connected to {HOST}.")
    assert PASSWORD.encode() not in terminal.before
    terminal.wait()

    assert "No jobs" in cli("jobs", process=True).stdout
    assert [each.name for each in jc.Pool().schedds()] == ["schedd@ap1.site.test"]
    assert (sshd.link.connections, sshd.password_tries) == (1, 1)
    files = (each for each in Path("..").rglob("*") if each.is_file())
    assert not [each for each in files if PASSWORD.encode() in each.read_bytes()]
    assert sshd.processes()
    assert not listening(sshd)
    assert (sshd.home / ".jupyter-condor").stat().st_mode & 0o777 == 0o700


def test_a_refused_login_is_not_repeated_without_a_person(laptop, person):
    sshd, (answers, asked) = laptop({"refresh_interval": 60}, second_factor=True), person
    with pytest.raises(jc.LoginFailed, match=r"needs an answer from you.*Password"):
        jc.Pool()
    assert sshd.password_tries == 0  # ssh would have tried an empty one.

    answers.append("wrong")
    with pytest.raises(jc.LoginFailed, match="refused the login"):
        jc.Pool()
    for _ in range(3):
        with pytest.raises(jc.LoginFailed, match="jupyter-condor connect"):
            jc.Pool()
    assert (sshd.link.connections, sshd.password_tries) == (2, 1)

    answers.append(PASSWORD)
    pool = jc.Pool()
    assert (asked[-1].secret, len(pool.jobs())) == (True, 0)
    sshd.link.cut()
    sshd.link.restore()
    eventually(lambda: state() == "failed")
    with pytest.raises(jc.Disconnected, match=r"was lost\. Nothing was queued"):
        pool.submit({"executable": "/bin/true"}, check=False)
    (problem,) = pool.jobs().problems
    assert (problem.code, "click Connect" in problem.hint) == ("disconnected", True)
    assert sshd.link.connections == 3


def test_no_password_is_tried_when_the_login_process_dies_during_a_question(laptop):
    sshd = laptop(second_factor=True)
    pending = login.Login(load_settings())
    pending.begin(may_ask=True)
    eventually(lambda: pending.status().question)
    (ssh,) = login_process().children()
    login_process().kill()
    eventually(lambda: not ssh.is_running() or ssh.status() == psutil.STATUS_ZOMBIE)
    assert sshd.password_tries == 0


def test_a_key_that_is_no_longer_accepted_ends_the_reconnecting(laptop):
    sshd = laptop()
    jc.Pool()
    (sshd.etc / "user_key.pub").write_text("")
    sshd.link.cut()
    sshd.link.restore()
    eventually(lambda: state() == "failed")
    with pytest.raises(jc.LoginFailed, match=r"refused the login.*publickey"):
        jc.Pool()
    assert sshd.link.connections == 2


@pytest.mark.parametrize("checking", ["ask", "no"])
def test_a_changed_host_key_is_refused(laptop, checking):
    sshd = laptop()
    with Path("../ssh_config").open("a") as config:
        config.write(f"    StrictHostKeyChecking {checking}\n    LogLevel QUIET\n")
    Path("../known_hosts").write_text(f"{HOST} {(sshd.etc / 'user_key.pub').read_text()}")
    with pytest.raises(jc.LoginFailed, match=r"host key of ap has changed.*known_hosts:1"):
        jc.connect()


def test_a_jump_host_and_a_forward_in_the_users_config(laptop):
    sshd = laptop()
    config = Path("../ssh_config")
    inner = (
        config.read_text()
        .replace(f"Host {HOST}", "Host inner")
        .replace(f"Port {sshd.link.port}", f"Port {sshd.port}")
    )
    config.write_text(
        f"{config.read_text()}{inner}    ProxyJump {HOST}\n    RemoteForward 0 localhost:1\n"
    )
    try:
        assert repr(pool := jc.Pool(ssh="inner")) == "<Pool inner>"
        assert len(pool.jobs()) == 0
        assert sshd.log.count("Accepted publickey") == 2
        daemons = psutil.Process(sshd.process.pid).children(recursive=True)
        assert not [
            c for p in daemons for c in p.net_connections() if c.status == psutil.CONN_LISTEN
        ]
    finally:
        jc.disconnect("inner")


def test_tcsh_a_banner_noisy_start_files_and_odd_names(laptop):
    tcsh = shutil.which("tcsh") or missing("tcsh")
    folder = """it's a "place" $x !y"""
    sshd = laptop(
        {"ssh_folder": f"~/{folder}"}, shell=tcsh, new_home=True, more="Banner /etc/passwd\n"
    )
    write(
        sshd.home,
        {".cshrc": "echo Welcome\nprintf 'no end of line'\nls /missing\n", f"{folder}/x": ""},
    )
    os.mkdir(work := "my 'odd' \"work\" $(x)")
    Path(work, "in $y.txt").write_text("text")
    keys = {
        "executable": "/bin/cat",
        "input": Path(work, "in $y.txt").absolute(),
        "should_transfer_files": "YES",
    }
    (job,) = jc.Pool().submit(keys, cwd=work).wait(60)
    assert job.stdout() == "text"
    assert (sshd.home / folder / ".jupyter-condor/programs").is_dir()


def test_disconnect_says_what_stays_ends_all_processes_and_can_clean(laptop):
    sshd = laptop(new_home=True)
    Path("big").write_bytes(bytes(3 << 20))
    keys = {"executable": script("a.sh", ""), "transfer_input_files": "big", "hold": True}
    jobs = jc.Pool().submit(keys)
    (finding,) = (each for each in jc.diagnose() if each.check == "ssh")
    kept = f"{sshd.seen_home}/.jupyter-condor holds"
    assert (finding.level, kept in finding.evidence) == ("ok", True)
    assert "still has 1 job" in cli("disconnect", "--clean", code=1).stderr

    said = cli("disconnect").stdout
    assert kept in said
    assert "4 MB of this machine's inputs" in said
    assert not sshd.processes()
    eventually(lambda: not os.path.exists(login_status.socket_of(HOST)))
    assert [each.level for each in jc.diagnose() if each.check == "ssh"] == ["problem"]
    with pytest.raises(jc.Disconnected, match="not connected to ap"):
        jobs[0].remove()

    sent = sshd.link.sent[0]
    cli("connect")
    assert sshd.link.sent[0] - sent < 20_000  # Our programs are sent only once.
    jobs.remove()
    assert "were deleted" in cli("disconnect", "--clean", "--forget").stdout
    assert not (sshd.home / ".jupyter-condor").exists()
    assert load_settings().ssh == ""


@pytest.mark.parametrize(
    ("megabytes", "when"), [(2, "programs cannot be stored"), (40, "Nothing more can be stored")]
)
def test_a_full_quota_is_explained(laptop, megabytes, when):
    laptop({"ssh_folder": "~/small"}, quota=megabytes)
    Path("big").write_bytes(bytes(40 << 20))
    with pytest.raises(jc.CondorError, match=f"{when}.*No space left.*\n.*ssh_folder"):
        jc.Pool().submit({"executable": "/bin/true", "transfer_input_files": "big"})
    if megabytes > 2:
        assert jc.Pool().jobs().ids == []
        assert jc.disconnect().kept.files < 1 << 20


def test_a_host_that_is_down_or_has_no_htcondor(laptop):
    sshd = laptop(new_home=True)
    sshd.link.cut()
    with pytest.raises(jc.Disconnected, match="ap cannot be reached"):
        jc.Pool()
    sshd.link.restore()
    write(sshd.home, {".bashrc": "PATH=/usr/bin:/bin\n"})
    if not Path("/usr/bin/condor_submit").exists():
        with pytest.raises(jc.BadConfig, match="no condor_submit"):
            jc.connect()
    write(sshd.home, {".bash_profile": f"echo hello\nPATH=$PATH:{sshd.lab.release.folder}/bin\n"})
    assert jc.connect().state == "connected"


@slow
def test_an_access_point_whose_python_is_too_old_gets_one(laptop):
    sshd = laptop(python=False)
    assert len(jc.Pool().schedds()) == 1
    assert [
        each.name.partition("-")[0] for each in sorted(sshd.home.glob(".jupyter-condor/programs/*"))
    ] == ["agent", "bindings", "python"]


@slow
def test_an_access_point_with_python_3_9_gets_bindings_for_that(laptop):
    sshd = laptop(python=False)
    from_conda_forge(sshd.home / "old", "python=3.9")
    write(sshd.home, {".bashrc": "PATH=~/old/bin:$PATH\n"})
    keys = {"executable": script("a.sh", "echo ran"), "should_transfer_files": "YES"}
    assert jc.Pool().submit(keys).wait(60)[0].stdout() == "ran\n"
    assert [each.name[:12] for each in sshd.home.glob(".jupyter-condor/programs/[bp]*")] == [
        "bindings-3.9"
    ]

    jc.disconnect()
    (sent,) = sshd.home.glob(".jupyter-condor/programs/bindings-*")
    for each in list(sent.iterdir()):
        each.rename(sshd.home / "old/lib/python3.9/site-packages" / each.name)
    sent.rmdir()
    assert (len(jc.Pool().history(1)), sent.exists()) == (1, False)  # Its own bindings are used.


@slow
def test_a_link_that_goes_silent_is_noticed_and_the_users_options_come_first(laptop):
    sshd, settings = laptop(), load_settings()
    settings.ssh_options += ["-oServerAliveInterval=1", "-oServerAliveCountMax=1"]
    pool = jc.Pool(settings=settings)
    sshd.link.go_silent()
    eventually(lambda: sshd.link.connections == 2, 30)
    eventually(lambda: not pool.jobs().problems if state() == "connected" else False)


@slow
def test_rest(laptop):
    laptop({"ssh": ""}, second_factor=True)
    with serve(Path.cwd()) as server:
        assert server.get("ssh")["host"] == ""
        assert server.api("ssh", "PUT", {"host": "-oProxyCommand=touch x"})[0] == 400
        assert server.api("ssh", "PUT", {"host": HOST})[0] == 202
        question = eventually(lambda: server.get("ssh")["question"])
        answer = {"question": question["id"], "answer": PASSWORD}
        assert server.api("ssh/answer", "POST", answer)[0] == 200
        assert server.api("ssh/answer", "POST", answer)[0] == 409
        eventually(lambda: server.get("ssh")["state"] == "connected")
        assert (server.get("status")["ssh"], load_settings().ssh) == (HOST, HOST)
        assert [each["name"] for each in server.get("schedds")["schedds"]] == [
            "schedd@ap1.site.test"
        ]
        assert server.api("ssh?forget=true", "DELETE")[1]["kept"]["programs"] > 0
        assert server.get("status")["ssh"] is None
    assert PASSWORD not in server.log.read_text()


@slow
def test_a_notebook_is_asked(laptop):
    from jupyter_client.manager import start_new_kernel

    laptop({"ssh": ""}, second_factor=True)
    (manager, client), asked = start_new_kernel(), []
    try:
        reply = client.execute_interactive(
            f"import jupyter_condor as jc; assert jc.Pool(ssh={HOST!r}).schedds()",
            allow_stdin=True,
            stdin_hook=lambda message: asked.append(message["content"]) or client.input(PASSWORD),
            timeout=60,
        )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert (reply["content"]["status"], [each["password"] for each in asked]) == ("ok", [True])
    assert login.Login(jc.Pool(ssh=HOST, start=False).settings).status().state == "connected"
