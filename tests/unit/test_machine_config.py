"""Packages set CONDOR_CONFIG to a config that names no pool. That is not a site's config."""

import os
import pwd
from pathlib import Path
from types import SimpleNamespace

import pytest

import jupyter_condor as jc
from jupyter_condor.schedd import machine_config

SITE = "COLLECTOR_HOST = cm.example.org\n"


@pytest.fixture
def stub(tmp_path, monkeypatch):
    """An active environment with conda-forge's htcondor, on a machine with no other config."""
    prefix = tmp_path / "env"
    (prefix / "etc/condor/config.d").mkdir(parents=True)
    folders = "".join(f"{name}  = $(CONDA_RELEASE_DIR)/x\n" for name in ("BIN", "LIB", "LIBEXEC"))
    (file := prefix / "etc/condor/condor_config").write_text(
        f"## A comment.\n\nSYSTEM_CONFIG_FILE = {tmp_path}/system\n"
        "include ifexist : $(SYSTEM_CONFIG_FILE)\n"
        f"CONDA_RELEASE_DIR = {prefix}\n{folders}"
        f"LOCAL_CONFIG_DIR = $(LOCAL_CONFIG_DIR) {prefix}/etc/condor/config.d\n"
    )
    (tmp_path / "home/.condor").mkdir(parents=True)
    account = SimpleNamespace(pw_dir=str(tmp_path / "home"), pw_name="ada")
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: account)
    monkeypatch.setattr(machine_config, "_CONFIG_FILES", (str(tmp_path / "usual"),))
    monkeypatch.delenv("JUPYTER_CONDOR_POOL")
    monkeypatch.setenv("CONDOR_CONFIG", str(file))
    monkeypatch.setenv("CONDA_BACKUP_CONDOR_CONFIG", "empty")
    return file


def chosen():
    site = jc.Pool(start=False).site
    return "personal" if site.personal else site.config


def test_condas_stub_leaves_the_personal_pool_on(stub):
    assert chosen() == "personal"
    (stub.parent / "config.d/10-notes").write_text("# COLLECTOR_HOST = cm.example.org\n")
    assert chosen() == "personal"


def test_so_does_the_null_config_that_an_import_of_the_bindings_sets(stub, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", os.devnull)
    assert chosen() == "personal"
    monkeypatch.setenv("_condor_COLLECTOR_HOST", "cm.example.org")
    assert chosen() == os.devnull


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("env/etc/condor/condor_config", SITE),
        ("env/etc/condor/condor_config", "include : /site/config\n"),
        ("env/etc/condor/condor_config", "LOCAL_CONFIG_DIR = /site/config.d\n"),
        ("env/etc/condor/config.d/10-site", SITE),
        ("home/.condor/user_config", SITE),
        ("system", SITE),
    ],
)
def test_a_site_that_is_added_to_the_stub_is_used(stub, file, text):
    with open(file, "a") as config:
        config.write(text)
    assert chosen() == str(stub)


@pytest.mark.parametrize("text", [SITE, "", "BIN = /site/bin\n"])
def test_a_sites_own_file_in_a_conda_prefix_is_used(stub, text):
    stub.write_text(text)
    assert chosen() == str(stub)


@pytest.mark.parametrize("name", ["_CONDOR_CONDOR_HOST", "_condor_schedd_host"])
def test_a_pool_that_is_named_in_the_environment_is_used(stub, monkeypatch, name):
    monkeypatch.setenv("_CONDOR_TOOL_DEBUG", "D_ALWAYS")
    assert chosen() == "personal"
    monkeypatch.setenv(name, "cm.example.org")
    assert chosen() == str(stub)


def test_the_stub_does_not_hide_the_config_that_it_replaced(stub, monkeypatch):
    Path("usual").write_text(SITE)
    assert chosen() == os.path.abspath("usual")
    Path("earlier").write_text(SITE)
    monkeypatch.setenv("CONDA_BACKUP_CONDOR_CONFIG", "earlier")
    assert chosen() == os.path.abspath("earlier")
    Path("earlier").unlink()
    with pytest.raises(jc.BadConfig, match="CONDA_BACKUP_CONDOR_CONFIG names earlier"):
        chosen()
    monkeypatch.setenv("CONDA_BACKUP_CONDOR_CONFIG", str(stub))  # It was activated twice.
    assert chosen() == os.path.abspath("usual")
