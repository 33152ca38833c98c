"""aklog on the Jupyter host. AFS needs a kernel module, so a script stands in for that program."""

import os
import time
from pathlib import Path

import pytest

from jupyter_condor.credentials import tickets
from jupyter_condor.settings import CondorSettings
from realm import PASSWORD
from support import cli, eventually, script


@pytest.fixture
def aklog(realm, tmp_path, monkeypatch):
    """Like the real one, it asks the KDC for a service ticket. It returns whose those were."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    script(
        "bin/aklog",
        f"""cd '{tmp_path}'
        [ ! -e failure ] || {{ echo 'aklog: no way' >&2; exit "$(cat failure)"; }}
        kvno -q host/localhost || exit 4
        klist | sed -n 's/Default principal: \\(.*\\)@.*/\\1/p' >> tokens""",
    )
    Path("tokens").touch()
    return lambda: Path("tokens").read_text().split()


def test_each_new_ticket_gives_a_token(realm, aklog):
    settings = CondorSettings(kerberos_cache=f"FILE:{Path('odd').absolute()}")
    tickets.login("ada", PASSWORD, settings=settings)
    assert aklog() == ["ada"]
    tickets.renew(settings)
    assert aklog() == ["ada", "ada"]
    realm.kinit("-f", name="bob")
    tickets.store((realm.folder / "cache").read_bytes(), settings)
    assert aklog() == ["ada", "ada", "bob"]
    tickets.keep_fresh(settings)
    tickets.forget(settings)
    tickets.keep_fresh(settings)
    assert aklog() == ["ada", "ada", "bob"]


def test_upkeep_gets_a_token_after_a_kinit_and_after_its_own_renewal(realm, aklog):
    """A token belongs to one login's processes, so another login's aklog would not reach us."""
    realm.kinit("-l", "6s", "-r", "1h")
    first = tickets.keep_fresh(CondorSettings())
    assert aklog() == ["ada"]
    eventually(lambda: tickets.keep_fresh(CondorSettings()).expires > first.expires)
    assert aklog() == ["ada", "ada"]


def test_a_failure_is_reported_once_and_the_next_upkeep_tries_again(aklog, caplog):
    Path("failure").write_text("5")
    assert tickets.login("ada", PASSWORD).valid
    tickets.keep_fresh(CondorSettings())
    assert (caplog.text.count("aklog: no way"), aklog()) == (1, [])
    Path("failure").unlink()
    tickets.keep_fresh(CondorSettings())
    assert aklog() == ["ada"]


@pytest.mark.parametrize(("code", "warns"), [("4", True), ("3", False)])
def test_the_command_warns_unless_the_machine_has_no_afs_cell(aklog, code, warns):
    Path("failure").write_text(code)
    done = cli("ticket", "login", "ada", input=f"{PASSWORD}\n", process=True)
    assert ("aklog: no way" in done.stderr) == warns


def test_a_ticket_of_another_realm_does_not_replace_the_token(realm, aklog):
    config = realm.folder / "krb5.conf"
    tickets.login("ada", PASSWORD)
    config.write_text(config.read_text().replace("realm = EXAMPLE", "realm = HOME"))
    os.utime(config, (0, time.time() + 1))
    assert tickets.login("bob@EXAMPLE.TEST", PASSWORD).valid
    assert aklog() == ["ada"]
