"""Finding, reading and making proxies and tokens, and explaining the holds that they cause."""

import json
import logging
import os
import stat
import sys
import time
from pathlib import Path

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jupyter_condor as jc
from grid import ADA, ISSUER, PASS_PHRASE
from jupyter_condor.credentials import certificates, copies, proxies, renewal, tokens
from jupyter_condor.paths import state_folder
from jupyter_condor.settings import CondorSettings
from jupyter_condor.submit import credential_choice
from support import cli, need_root


def proxy():
    return jc.credentials_status()[1]


def token(**settings):
    return jc.credentials_status(CondorSettings(**settings))[2]


def test_a_proxy_shows_its_owner_and_time_left(grid):
    assert (proxy().state, proxy().time_left) == ("none", 0)
    grid.proxy(7200)
    found = proxy()
    assert (found.subject, found.vo, found.issuer) == (ADA, None, "/DC=test/CN=Authority")
    assert (7100 < found.time_left <= 7200, found.warning) == (True, None)
    grid.proxy(20)  # It began a minute ago.
    assert "expires in less than" in proxy().warning
    grid.proxy(-5)
    assert (proxy().state, "expired at" in proxy().summary) == ("expired", True)


def test_a_proxy_is_made_with_a_vo_and_a_role(grid, caplog):
    grid.need_voms()
    caplog.set_level(logging.DEBUG)
    asked = ("credentials", "proxy", "--voms=cms:/cms/Role=production", "--lifetime=3h")
    shown = cli(*asked, input=f"{PASS_PHRASE}\n").stdout
    assert (f"{ADA} (cms)" in shown, "/cms/Role=production" in shown) == (True, True)
    assert 7100 < proxy().time_left <= 7200  # The VO gives its roles for two hours only.
    assert stat.S_IMODE(grid.proxy_file.stat().st_mode) == 0o600

    before = grid.proxy_file.read_bytes()
    with pytest.raises(jc.NotAuthenticated, match="pass phrase does not open"):
        proxies.create(pass_phrase="not this one")
    with pytest.raises(jc.NotAuthenticated, match="atlas"):
        proxies.create("atlas", PASS_PHRASE)
    for vo, phrase in (("-out", PASS_PHRASE), ("cms x", PASS_PHRASE), ("cms", "a\nb")):
        with pytest.raises(jc.InvalidInput):
            proxies.create(vo, phrase)
    assert grid.proxy_file.read_bytes() == before

    assert proxies.create(pass_phrase=PASS_PHRASE).scopes[0] == "/cms/Role=production"
    assert proxies.create("", PASS_PHRASE).vo is None
    assert not list(grid.folder.glob(".proxy-*"))
    assert PASS_PHRASE not in caplog.text


def test_without_the_grid_tools(grid, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(jc.WrongState, match="not installed"):
        proxies.create("cms", PASS_PHRASE)


def test_files_that_are_no_credential(grid):
    grid.proxy()
    whole = grid.proxy_file.read_bytes()
    locked = (grid.folder / "usercert.pem").read_bytes() + (
        grid.folder / "userkey.pem"
    ).read_bytes()
    for content in (b"", b"\xff\xfe", whole[:500], whole[:-200], locked, whole * 1000):
        grid.proxy_file.write_bytes(content)
        assert proxy().state == "unreadable", content[-30:]
    for content in (b"two words", b"\xff", grid.new_token()[:60].encode()):
        grid.token_file.write_bytes(content)
        assert token().state == "unreadable"
        assert content.decode("latin-1") not in token().summary
    grid.token_file.unlink()
    os.mkfifo(grid.token_file)
    assert "not a plain file" in token().summary


def test_another_users_file_is_not_used(grid):
    need_root()
    grid.proxy(), grid.token()
    for path in (grid.proxy_file, grid.token_file):
        os.chown(path, 1, 1)
    assert all("another user" in each.summary for each in (proxy(), token()))


@given(st.binary(max_size=200))
def test_any_bytes_are_refused_with_a_reason(noise):
    with pytest.raises(ValueError, match="no whole certificate"):
        certificates.read(b"-----BEGIN CERTIFICATE-----\n%b\n-----END CERTIFICATE-----\n" % noise)


def test_the_order_in_which_tokens_are_looked_for(grid, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(Path.cwd()))
    Path(f"bt_u{os.geteuid()}").write_text(grid.new_token(3600, "runtime"))
    assert token().subject == "runtime"
    grid.token_file.write_text(" \n")
    assert token().subject == "runtime"
    grid.token(3600, "file")
    assert token().subject == "file"
    monkeypatch.setenv("BEARER_TOKEN", f" {grid.new_token(600, 'variable')}\n")
    found = token()
    assert (found.subject, found.issuer, found.source) == ("variable", ISSUER, "BEARER_TOKEN")
    assert (found.scopes, 590 < found.time_left <= 600) == (
        ["storage.read:/", "compute.read"],
        True,
    )
    shown = cli("credentials").stdout + cli("credentials", "--json").stdout
    assert not any(each in shown for each in grid.issued)
    assert [
        row["kind"] for row in json.loads(cli("credentials", "--json").stdout)["credentials"]
    ] == ["kerberos", "x509", "token"]
    monkeypatch.setenv("BEARER_TOKEN", "opaque-123=")
    assert (token().valid, token().time_left) == (True, None)


@pytest.mark.parametrize("claim", [None, "soon", -1, 1e300, [1], {"a": "\x1b[2J"}])
def test_claims_of_any_type_can_be_shown(grid, claim):
    payload = json.dumps(dict.fromkeys(["exp", "iat", "iss", "sub", "scope"], claim)).encode()
    grid.token_file.write_text(jwt.api_jws.encode(payload, "k" * 32))
    assert (token().valid, "\x1b" in repr(token())) == (True, False)


def test_a_command_renews_the_token_when_half_its_life_is_over(grid, monkeypatch):
    settings = CondorSettings(token_command=grid.token_command(3600))
    assert tokens.Token(settings).keep_fresh().valid
    assert stat.S_IMODE(grid.token_file.stat().st_mode) == 0o600
    tokens.Token(settings).keep_fresh()
    assert len(grid.issued) == 1
    later = time.time() + 1801
    monkeypatch.setattr(time, "time", lambda: later)
    tokens.Token(settings).keep_fresh()
    assert grid.token_file.read_text().split() == grid.issued[1:]


def test_a_token_command_that_stores_or_fails(grid, monkeypatch):
    def renew(code):
        return tokens.renew(CondorSettings(token_command=[sys.executable, "-c", code]))

    with pytest.raises(jc.NotAuthenticated, match="gave no valid token"):
        renew("print('Done')")
    Path("new").write_text(grid.new_token())
    assert renew(f"import os; os.rename('new', {str(grid.token_file)!r}); print('Done')").valid
    with pytest.raises(jc.NotAuthenticated, match="exit code 1") as caught:
        renew("exit('sec' + 'ret')")
    assert ("secret" in str(caught.value), token().valid) == (False, True)
    monkeypatch.setenv("BEARER_TOKEN", grid.new_token())
    with pytest.raises(jc.WrongState, match="hides every token file"):
        renew("")


@pytest.mark.parametrize(
    ("credentials", "ticket", "expected"),
    [
        (None, None, {}),
        ("x509, token", None, {"x509": True, "token": True}),
        ([], True, {"kerberos": True, "x509": False, "token": False}),
        ("none,token", None, {"kerberos": False, "x509": False, "token": True}),
        (None, False, {"kerberos": False}),
    ],
)
def test_the_choice_of_credentials(credentials, ticket, expected):
    assert credential_choice.keys_for(credentials, ticket) == credential_choice.keys_of(expected)


@pytest.mark.parametrize("wrong", ["proxy", True, [["x509"]], {"x509": 1}])
def test_a_wrong_choice_lists_the_right_ones(wrong):
    with pytest.raises(jc.InvalidInput, match="kerberos, x509 and token"):
        credential_choice.keys_for(wrong)


def test_a_new_proxy_is_offered_to_the_shadows_a_second_time(grid):
    def age_after_a_turn():
        for path in copy.folder.iterdir():
            os.utime(path, (0, time.time() - 1000))
        renewal.renew(CondorSettings(), "x509")
        return round(time.time() - copy.file("x509").stat().st_mtime, -3)

    grid.proxy()
    first = proxies.Proxy().export()
    copy = copies.CredentialCopy(state_folder("tickets", "ap", "tag"))
    copy.write(copies.CopyRecord({"x509": first.owner}, 0), [first])
    assert age_after_a_turn() == 1000
    grid.proxy(7200)
    assert [age_after_a_turn() for _ in range(3)] == [0, 0, 1000]
    copy.delete()
