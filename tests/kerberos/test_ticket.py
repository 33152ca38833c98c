import base64
import itertools
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import pytest

import jupyter_condor as jc
from jupyter_condor.credentials import tickets
from jupyter_condor.settings import CondorSettings, load_settings
from realm import PASSWORD, PATH
from support import ROOT, cli, eventually, missing, serve

CREDMON = ROOT / "daemons/credmon/credmon.py"
ADA, BOB = "ada@EXAMPLE.TEST", "bob@EXAMPLE.TEST"


def output_of(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(params=["FILE", "DIR", "KEYRING", "KCM"])
def cache(request, realm, monkeypatch):
    names = {"KEYRING": f"user:test-{realm.port}", "KCM": ""}
    name = f"{request.param}:{names.get(request.param, realm.folder / 'odd')}"
    monkeypatch.setenv("KRB5CCNAME", name)
    realm.env["KRB5CCNAME"] = name
    if request.param != "KCM":
        yield name
        realm.run("kdestroy", "-A", check=False)
        return
    kcm = shutil.which("kcm", path=PATH) or missing("heimdal-kcm")
    # Its socket's folder is built in, so it gets ours in that place.
    moved = f'mount --bind "{realm.folder}" /var/run && exec {kcm} --no-name-constraints'
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh", "-c", moved]) as daemon:
        try:
            eventually(lambda: list(realm.folder.glob(".heim_*")))
            yield name
        finally:
            daemon.kill()


def test_each_type_of_cache(realm, cache, use_ticket):
    assert jc.ticket().state == "none"
    assert cache in jc.ticket().summary
    realm.kinit("-f", "-l", "1h", "-r", "2d")
    assert output_of(use_ticket) == ADA
    found = jc.ticket()
    assert (found.principal, found.renew_until - found.starts) == (
        ADA,
        pytest.approx(172800, abs=5),
    )
    assert (3500 < found.time_left <= 3600, found.warning) == (True, None)
    assert {"forwardable", "renewable"} <= set(found.flags)

    Path("copy").write_bytes(tickets.for_jobs(load_settings())[1])
    assert b"HTTP" not in Path("copy").read_bytes()
    assert output_of(f"export KRB5CCNAME=FILE:copy; {use_ticket}") == ADA

    Path("produced").write_bytes(subprocess.check_output([sys.executable, CREDMON]))
    assert b"HTTP" not in Path("produced").read_bytes()
    assert output_of(f"export KRB5CCNAME=FILE:produced; {use_ticket}") == ADA

    eventually(lambda: time.time() > found.starts + 1.1)  # The KDC's clock lags by up to a tick.
    assert tickets.renew().expires > found.expires
    assert tickets.login("bob", PASSWORD).principal == output_of(use_ticket) == "bob@EXAMPLE.TEST"
    realm.run("kdestroy", "-p", ADA, check=False)  # A collection has kept it.
    assert (tickets.forget().state, output_of(use_ticket)) == ("none", "refused")


def principals():
    """Whose tickets MIT's own klist finds in the collection, with the primary one first."""
    return re.findall(r"(?m)^(\w+)@EXAMPLE.TEST ", output_of("klist -l"))


@pytest.mark.parametrize(
    ("cache", "way"),
    [
        *itertools.product(["DIR", "KEYRING", "KCM"], ["login", "setting", "store"]),
        ("DIR", "keytab"),  # This needs an expired ticket, which a keyring drops by itself.
    ],
    indirect=["cache"],
)
def test_a_collection_keeps_its_other_principals(realm, cache, way, monkeypatch):
    settings = CondorSettings()
    realm.kinit("-f", "-l", "1h")
    if way == "store":
        realm.kinit("-f", "-c", "FILE:bob", name="bob")
        found = tickets.store(Path("bob").read_bytes(), settings)
    elif way == "keytab":
        realm.kinit("-l", "1s")
        eventually(lambda: jc.ticket().state == "expired")
        settings = CondorSettings(kerberos_keytab=str(realm.keytab), kerberos_principal="bob")
        found = tickets.keep_fresh(settings)
    else:
        with monkeypatch.context() as patch:
            if way == "setting":
                patch.setenv("KRB5CCNAME", "FILE:another")
                settings = CondorSettings(kerberos_cache=cache)
            found = tickets.login("bob", PASSWORD, settings=settings)
    assert (found.principal, principals()) == (BOB, ["bob", "ada"])


@pytest.mark.parametrize("cache", ["DIR", "KEYRING", "KCM"], indirect=True)
def test_each_principal_has_one_cache_in_a_collection(realm, cache):
    realm.kinit("-f", "-l", "1h", "-c", "FILE:short")
    long = tickets.login("ada", PASSWORD)
    tickets.login("bob", PASSWORD)
    with pytest.raises(jc.NotAuthenticated):
        tickets.login("ada", "wrong")
    assert (tickets.renew().principal, principals()) == (BOB, ["bob", "ada"])
    assert tickets.store(Path("short").read_bytes(), load_settings()) == long
    assert principals() == ["ada", "bob"]
    tickets.login("bob", PASSWORD)
    assert principals() == ["bob", "ada"]
    forgotten = cli("ticket", "forget")
    assert (principals(), BOB in forgotten.stdout) == (["ada"], True)
    assert f"still holds a ticket of {ADA}" in forgotten.stderr


@pytest.mark.parametrize("cache", ["DIR", "KEYRING", "KCM"], indirect=True)
def test_a_named_member_of_a_collection_is_the_one_that_is_written(realm, cache):
    realm.kinit()
    member = re.search("Ticket cache: (.*)", output_of("klist"))[1]
    realm.kinit(name="bob")
    settings = CondorSettings(kerberos_cache=member)
    found = tickets.login("host/localhost", keytab=realm.keytab, settings=settings)
    assert (found.principal, jc.ticket().principal) == ("host/localhost@EXAMPLE.TEST", BOB)


def test_the_commands(realm, use_ticket):
    assert "No ticket" in cli("ticket", code=1).stdout
    assert "password or key is wrong" in cli("ticket", "login", "ada", input="no\n", code=1).stderr
    assert "not found" in cli("ticket", "login", "eve", input="no\n", code=1).stderr
    assert "password is empty" in cli("ticket", "login", "ada", input="\n", code=1).stderr
    realm.run("kadmin.local", "addprinc", "-pw", PASSWORD, "-pwexpire", "yesterday", "old")
    assert "kpasswd" in cli("ticket", "login", "old", input=f"{PASSWORD}\n", code=1).stderr
    assert "Cannot read the keytab" in cli("ticket", "login", "--keytab=no", code=1).stderr
    with pexpect.spawn(
        sys.executable, ["-m", "jupyter_condor", "ticket", "login", "ada"]
    ) as prompt:
        prompt.expect("Password for ada")
        prompt.sendline(PASSWORD)
        assert PASSWORD.encode() not in prompt.read()
    assert output_of(use_ticket) == ADA
    cli("ticket", "login", "bob", "--keytab", realm.keytab, "--lifetime=2h")
    assert "wrong" in cli("ticket", "login", "ada", input="no\n", code=1).stderr
    shown = json.loads(cli("ticket", "renew", "--json").stdout)
    assert (shown["principal"], shown["expires"] - shown["starts"]) == (
        "bob@EXAMPLE.TEST",
        pytest.approx(7200, abs=5),
    )
    cli("ticket", "forget")
    assert output_of(use_ticket) == "refused"


def test_a_configured_cache_is_used(realm, configure):
    realm.kinit("-c", "FILE:odd")
    assert realm.env["KRB5CCNAME"] in jc.ticket().summary
    configure(kerberos_cache=f"FILE:{Path('odd').absolute()}")
    assert jc.ticket().principal == ADA


def test_with_no_kerberos_and_with_no_extra(monkeypatch):
    assert jc.ticket().state == "no_kerberos"
    monkeypatch.setenv("KRB5CCNAME", "FILE:any")
    hidden = (
        "import sys; sys.modules['krb5'] = None; import jupyter_condor as jc; print(jc.ticket())"
    )
    assert "jupyter-condor[kerberos]" in output_of(f'"{sys.executable}" -c "{hidden}"')


def test_the_magic(realm):
    cells = f"%load_ext jupyter_condor\n%condor_ticket login ada --keytab {realm.keytab}"
    done = subprocess.run([sys.executable, "-m", "IPython", "-c", cells], capture_output=True)
    assert f"{ADA}: 10 h left, renewable for 7 d." in done.stdout.decode()


def test_rest(realm, use_ticket, tmp_path):
    route, password = "credentials/kerberos", {"principal": "ada", "password": PASSWORD}
    with serve(tmp_path, "--debug", "--ServerApp.allow_remote_access=True") as server:
        assert server.api(f"{route}/renew", "POST", {})[1]["code"] == "no_ticket"
        assert server.api(route, "PUT", password | {"password": "no"})[0] == 401
        assert server.api(route, "PUT", {"cache": "bm8="})[0] == 400
        status, refusal = server.api(route, "PUT", password, {"Host": "far.example.org"})
        assert (status, "plain HTTP" in refusal["message"]) == (403, True)
        assert server.api(route, "PUT", password)[1]["principal"] == output_of(use_ticket) == ADA
        content = base64.b64encode((realm.folder / "cache").read_bytes()).decode()
        assert server.api(route, "DELETE")[1]["state"] == "none"
        assert server.api(route, "PUT", {"cache": content})[1]["state"] == "valid"
        assert output_of(use_ticket) == ADA
    assert PASSWORD not in server.log.read_text()


def test_the_daemon_signs_in_with_a_keytab(realm, configure, tmp_path):
    configure(kerberos_keytab=str(realm.keytab), kerberos_principal="ada")
    with serve(tmp_path):
        assert eventually(lambda: jc.ticket().principal) == ADA


def test_the_producer_refuses_what_may_not_be_forwarded(realm):
    line = f'"{sys.executable}" "{CREDMON}" 2>&1'
    assert "no valid Kerberos ticket" in output_of(line)
    realm.kinit("-F")
    assert "not forwardable" in output_of(line)


def test_a_disk_that_takes_no_copy_of_the_ticket_is_named(realm):
    realm.kinit("-f")
    code = """
import resource, jupyter_condor as jc
from jupyter_condor.credentials import tickets
from jupyter_condor.settings import load_settings

resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
try:
    tickets.for_jobs(load_settings())
except jc.CondorError as error:
    print(error.message, error.hint)
"""
    output = subprocess.check_output([sys.executable, "-B", "-c", code], text=True)
    assert output.startswith("Cannot copy the ticket")
    assert "room" in output


@pytest.mark.parametrize("cache", ["DIR"], indirect=True)
def test_rest_and_the_magic_name_the_tickets_that_a_forget_keeps(realm, cache, tmp_path):
    realm.kinit()
    realm.kinit(name="bob")
    with serve(tmp_path) as server:
        (warning,) = server.api("credentials/kerberos", "DELETE")[1]["warnings"]
    assert f"still holds a ticket of {ADA}" in warning
    cells = "%load_ext jupyter_condor\n%condor_ticket forget"
    assert warning in subprocess.check_output(
        [sys.executable, "-m", "IPython", "-c", cells], text=True
    )
