import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import jupyter_condor as jc
from jupyter_condor.credentials import copies, tickets
from jupyter_condor.kernels import request_buffer
from jupyter_condor.personal import image as host_image
from jupyter_condor.submit import delivery
from realm import PASSWORD
from support import NEVER_STARTS, Daemons, cli, eventually, script, serve, tool, two_hosts

ADA = "ada@EXAMPLE.TEST"
TRANSFER = {"should_transfer_files": "YES"}


@pytest.fixture
def quick(configure):
    configure(ticket_interval=1, after_ticket_command=["sh", "-c", 'echo >> "$REFRESHES"'])


def user_of(realm, use_ticket, image="none"):
    """A job that uses its ticket all the time, and notes each answer in the file `uses`."""
    here = Path.cwd()
    loop = f'until [ -e "{here}/gate" ]; do {use_ticket} >> "{here}/uses"; sleep 0.2; done'
    variables = {"KRB5_CONFIG": realm.env["KRB5_CONFIG"], "REFRESHES": here / "refreshes"}
    keys = {"executable": script("job.sh", f'{loop}\nstat -c %a "${{KRB5CCNAME#FILE:}}"')}
    if image == "host":
        variables[host_image.BIND_VARIABLE] = host_image.binds([here])
        keys |= {"universe": "container", "container_image": f"{host_image.location()}/"}
        keys |= {"transfer_container": False}
    Path("uses").touch()
    return keys | TRANSFER | {"environment": variables}


def uses():
    return Path("uses").read_text().split()


def next_use():
    count = len(uses())
    return eventually(lambda: uses()[count + 1 :])[-1]


def test_a_job_uses_its_ticket_which_shows_nowhere_else(quick, realm, use_ticket, pool, image):
    import krb5

    realm.kinit("-f")
    context = krb5.init_context()
    (secret,) = [
        c.keyblock.data for c in krb5.cc_default(context) if b"krbtgt/" in c.server.name[:7]
    ]
    (job,) = jc.Pool().submit(user_of(realm, use_ticket, image), forward_ticket=True)
    assert (next_use(), job.info.name) == (ADA, "job.sh")
    seen = [str(p.info).encode() for p in psutil.process_iter(["cmdline", "environ"])]
    seen.append(tool(pool, "condor_q", "-long").stdout.encode())
    cli("ticket", "forget")
    eventually(lambda: next_use() == "refused")
    tickets.login("bob", PASSWORD)
    assert copies.stored()[0].file("kerberos").read_bytes() == b""
    realm.kinit("-f")
    cli("ticket", "forward")
    eventually(lambda: next_use() == ADA)
    Path("gate").touch()
    assert job.wait(60).stdout() == "600\n"
    assert Path("refreshes").read_text().count("\n") >= 2
    assert copies.stored() == []
    eventually(lambda: not list(pool.site.personal.folder.glob("execute/dir_*")))
    for root in (Path(os.environ["JUPYTER_CONDOR_HOME"]), Path.cwd()):
        files = [path for path in root.rglob("*") if path.is_file() and ".realm" not in path.parts]
        seen += [path.read_bytes() for path in files]
    forms = (secret, secret.hex().encode(), b"krbtgt")
    assert not any(form in text for form in forms for text in seen)


def test_arguments_signals_exit_codes_and_folders_are_the_jobs_own(realm, either_pool):
    realm.kinit("-f")
    words = ["a b", "", "'\"$(x)", "*"]
    shows = script("it's mine.sh", 'printf "[%s]" "$@" "$PWD"; klist -s && exit 9')
    keys = {"executable": Path(shows), "arguments": words}
    dies = {"executable": "/bin/sh", "arguments": ["-c", "kill -USR1 $$"]}
    waits = script(
        "waits.sh", 'trap \'touch "$1/told"; exit\' TERM; touch "$1/up"; sleep 600 & wait'
    )
    here, far, killed, stopped = (
        either_pool.submit(each, forward_ticket=True)[0]
        for each in (
            keys,
            keys | TRANSFER,
            dies | {"transfer_executable": False},
            {"executable": waits, "arguments": [Path.cwd()]},
        )
    )
    shown = "".join(f"[{word}]" for word in words)
    assert (here.wait(60).exit_code, here.stdout()) == (9, f"{shown}[{Path.cwd()}]")
    assert far.wait(60).stdout().startswith(f"{shown}[{either_pool.site.personal.folder}/execute")
    assert killed.wait(60).info.exit_signal == signal.SIGUSR1
    eventually(Path("up").exists)
    stopped.remove()
    eventually(Path("told").exists)


@pytest.mark.parametrize("keys", [{}, TRANSFER])
def test_a_results_folder_gets_the_jobs_files_and_not_its_ticket(realm, pool, keys):
    realm.kinit("-f")
    keys = keys | {"executable": script("job.sh", "mkdir sub; klist > sub/seen")}
    before = set(Path().iterdir())
    pool.submit(keys, forward_ticket=True, results_folder=".").wait(60)
    assert ADA in Path("sub/seen").read_text()
    assert set(Path().iterdir()) - before == {Path("sub"), Path(".condor-output")}


def test_a_submit_file_with_several_queue_statements(realm, pool):
    realm.kinit("-f")
    for name in "ab":
        script(f"{name}.sh", f"klist -s && echo {name} $(cat in*)")
        Path(f"in-{name}").write_text(name.upper())
    Path("my.sub").write_text(
        "should_transfer_files = YES\noutput = out$(Process)\nrequirements = Cpus > 0\n"
        "executable = a.sh\ntransfer_input_files = in-a\nqueue 2\n"
        "transfer_input_files = in-b\nqueue\n"
    )
    each = "executable = $(x).sh\noutput = $(x).out\nqueue x in a, b\n"
    listed = pool.submit(each, forward_ticket=True)
    late = pool.submit(
        {"executable": "a.sh", "max_materialize": 1, "queue": 2}, forward_ticket=True
    )
    with pytest.raises(jc.InvalidSubmit, match="late materialization"):
        pool.submit(f"max_idle = 1\n{each}", forward_ticket=True)
    cli("submit", "my.sub", "--forward-ticket", "--wait", "--timeout=60")
    assert [Path(f"out{n}").read_text() for n in range(3)] == ["a A\n", "a A\n", "a B\n"]
    listed.wait(60)
    assert Path("a.out").read_text() + Path("b.out").read_text() == "a AB\nb AB\n"
    assert [job.stdout() for job in late.wait(90)] == ["a AB\n"] * 2


def test_refusals_queue_nothing(realm, pool, start_kernel):
    true = {"executable": "/bin/true"}
    with pytest.raises(jc.NoTicket, match=r"(?s)No ticket.*kinit"):
        pool.submit(true, forward_ticket=True)
    with pytest.raises(jc.NoTicket):
        start_kernel(forward_ticket=True)
    realm.kinit("-F")
    with pytest.raises(jc.NotAllowed, match="not forwardable"):
        pool.submit(true, forward_ticket=True)
    realm.kinit("-f", "-l", "2s")
    eventually(lambda: not jc.ticket().valid)
    with pytest.raises(jc.TicketExpired):
        pool.submit(true, forward_ticket=True)
    realm.kinit("-f")
    for keys in ({"universe": "local"}, {"+Requirements": "true"}, {"executable": "missing"}):
        with pytest.raises(jc.InvalidSubmit):
            pool.submit(true | keys, forward_ticket=True)
    assert (len(pool.jobs()), copies.stored()) == (0, [])


def test_it_goes_only_to_trusted_domains(realm, pool, configure, start_kernel, monkeypatch):
    monkeypatch.setattr(request_buffer, "_PLACEHOLDER_AFTER", 0)
    realm.kinit("-f")
    configure(forward_ticket=True, trusted_domains=["example.org", "*.host"])
    keys = {"executable": "/bin/true", "requirements": "Cpus > 0 || true"}
    for job in (jc.Pool().submit(keys)[0], start_kernel().job):
        why = job.explain()
        assert (why.code, "UidDomain" in why.summary) == ("never", True)
    assert jc.Pool().submit(keys, forward_ticket=False)[0].wait(60).exit_code == 0
    pool.jobs().remove()
    cli("jobs")
    assert copies.stored() == []


@pytest.mark.slow
def test_new_tickets_keep_a_job_going_for_three_lifetimes(quick, realm, use_ticket, pool, tmp_path):
    """They cannot be renewed, so each one must come from the submit host."""
    with serve(tmp_path) as server:
        server.get("status")
        realm.kinit("-f", "-l", "10s")
        began = time.time()
        (job,) = jc.Pool().submit(user_of(realm, use_ticket), forward_ticket=True)
        while time.time() < began + 31:
            realm.kinit("-f", "-l", "10s")
            time.sleep(2)
        assert (next_use(), set(uses())) == (ADA, {ADA})
        job.remove()
        eventually(lambda: not copies.stored())


@pytest.mark.slow
def test_a_job_renews_by_itself_while_the_submit_host_is_away(quick, realm, use_ticket, daemons):
    with daemons.running():
        realm.kinit("-f", "-l", "12s", "-r", "1h")
        pool = jc.Pool(personal=False, config=daemons.config)
        pool.submit(user_of(realm, use_ticket), forward_ticket=True)
        next_use()
        with daemons.paused("schedd"), daemons.paused("shadow"):
            time.sleep(37)
            assert (next_use(), set(uses())) == (ADA, {ADA})
        pool.jobs().remove()
        eventually(lambda: not len(pool.jobs()))
        copies.stored()[0].delete()


def test_a_kernel_and_its_terminal_have_the_ticket(quick, realm, use_ticket, start_kernel, image):
    realm.kinit("-f")
    variables = {"environment": shlex.quote(f"REFRESHES={Path('refreshes').absolute()}")}
    kernel = start_kernel(image=image, forward_ticket=True, submit=variables)
    assert kernel.run(f"!{use_ticket}") == ADA
    assert Path("refreshes").exists()
    assert cli("shell", kernel.job.id, "-c", use_ticket, input="").stdout.strip() == ADA
    assert ADA in cli("kernel", "status").stdout
    assert not any(b"krbtgt" in f.read_bytes() for f in kernel.slot.record.folder.iterdir())
    cli("ticket", "forget")
    eventually(lambda: kernel.run(f"!{use_ticket}") == "refused")
    assert start_kernel(image=image).run("!echo $KRB5CCNAME.") == "."


@pytest.mark.slow
def test_a_kernel_that_outlasts_the_renew_limit(quick, realm, use_ticket, start_kernel, tmp_path):
    def works():
        return kernel.run(f"!{use_ticket}") == ADA

    with serve(tmp_path) as server:
        realm.kinit("-f", "-l", "12s", "-r", "30s")
        kernel, limit = start_kernel(forward_ticket=True), jc.ticket().renew_until
        while time.time() < limit - 4:
            assert works()
            time.sleep(0.5)
        assert "cannot be renewed" in server.get("credentials/kerberos")["warning"]
        assert "cannot be renewed" in kernel.slot.status()["ticket"]
        eventually(lambda: not works())
        eventually(lambda: "expired at" in kernel.slot.status()["ticket"])
        assert server.log.read_text().count("cannot be renewed") == 1
        server.api("credentials/kerberos", "PUT", {"principal": "ada", "password": PASSWORD})
        eventually(works)


def test_the_debug_log_has_each_kerberos_call_and_no_secret(realm, pool, start_kernel, caplog):
    import krb5

    caplog.set_level(logging.DEBUG, "jupyter_condor")
    with pytest.raises(jc.NotAuthenticated):
        tickets.login(PASSWORD, PASSWORD)  # It was typed in the principal's place.
    tickets.login("ada", PASSWORD)
    tickets.renew()
    pool.submit(NEVER_STARTS, forward_ticket=True)
    kernel = start_kernel(forward_ticket=True)
    assert ADA in kernel.run("!klist")
    fields = kernel.slot.record.fields
    kernel.close()
    for call in ("sign in: failed", "sign in: ok", "renew the ticket: ok", "copy the ticket: ok"):
        assert re.search(rf"Kerberos: {call}.* in \d+ ms", caplog.text)
    (key,) = (creds.keyblock.data for creds in krb5.cc_default(krb5.init_context()))
    secrets = [PASSWORD, fields.identity.token, fields.identity.key.split("\n")[1]]
    secrets += [fields.launch.key, key.hex(), repr(key)[2:-1], "krbtgt", b"krbtgt".hex()]
    assert [secret for secret in secrets if secret in caplog.text] == []


def test_other_credentials_pass_through(realm, pool):
    realm.kinit("-f")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ada -keyout key -out cert"
    subprocess.run(f"{make} && cat cert key > proxy && chmod 600 proxy", shell=True, check=True)
    (job,) = pool.submit(NEVER_STARTS | {"x509userproxy": "proxy"}, forward_ticket=True)
    assert job.ad["x509userproxy"] == os.path.abspath("proxy")
    with pytest.raises(jc.InvalidSubmit, match="credd"):  # HTCondor looks for one to ask.
        pool.submit(NEVER_STARTS | {"use_oauth_services": "box"}, forward_ticket=True)


def test_a_remote_schedd_gets_one_ticket_and_the_submit_says_so(realm, programs, tmp_path):
    realm.kinit("-f")
    script("a.sh", "klist -s && echo has one > result")
    with two_hosts() as (there, here):
        site = Daemons(tmp_path, "NETWORK_INTERFACE = 192.0.2.1\nCOLLECTOR_HOST = 192.0.2.1:9618")
        Path("client").write_text(
            f"COLLECTOR_HOST = 192.0.2.1\nSEC_TOKEN_DIRECTORY = {site.folder}/tokens.d\n"
        )
        ours, state = [sys.executable, "-m", "jupyter_condor"], tmp_path / "state"
        env = {"CONDOR_CONFIG": "client", "JUPYTER_CONDOR_POOL": "", "JUPYTER_CONDOR_HOME": state}

        def far(*words, input=""):
            options = {"env": os.environ | env, "capture_output": True, "text": True}
            return subprocess.run([*here, *ours, *words], input=input, **options).stderr

        submit = ("submit", "-", "--forward-ticket")
        try:
            subprocess.run([*there, *ours, "pool", "start"], env=os.environ | site.env, check=True)
            output = far(*submit, "--wait", "--timeout=60", input="executable = a.sh\nqueue")
            assert "no later ticket can reach these jobs" in output
            assert Path("result").read_text() == "has one\n"
            assert [*tmp_path.glob("*-ticket"), *state.rglob("*-ticket")] == []
            far(*submit, input="executable = a.sh\nrequirements = false\nqueue")
            assert "on another machine keep their ticket" in far("ticket", "forget")
        finally:
            site.cli("pool", "stop")


@pytest.mark.slow
def test_the_ticket_is_kept_for_a_step_that_is_not_queued_yet(realm, use_ticket, pool):
    realm.kinit("-f")
    with jc.Pool().pipeline("ticket") as steps:
        step = steps.map(subprocess.getoutput, steps.map(str, [use_ticket]), forward_ticket=True)
    delivery.delete_unused_copies(pool.watchers()[0].schedd)
    assert step.results() == [ADA]
    steps.delete()


@pytest.mark.parametrize("sent", [None, pytest.param(True, marks=pytest.mark.slow)])
def test_a_map_uses_the_ticket(realm, use_ticket, pool, sent):
    realm.kinit("-f")
    small = {"send_environment": sent, "exclude_packages": ["*"], "spool": sent}
    run = jc.Pool().map(subprocess.getoutput, [use_ticket] * 2, forward_ticket=True, **small)
    assert run.results() == [ADA, ADA]
    run.jobs.wait()
    run.delete()
