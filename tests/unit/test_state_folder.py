import os
import subprocess
import sys

import pytest

import jupyter_condor as jc
from jupyter_condor import paths
from jupyter_condor.settings import load_settings
from support import need_root, write_settings


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_it_is_closed_to_others(home):
    home.mkdir(0o755)
    folder = paths.state_folder("events")
    assert [path.stat().st_mode & 0o777 for path in (home, folder)] == [0o700, 0o700]


def test_a_shared_folder_is_refused_and_left_alone(home):
    home.mkdir()
    home.chmod(0o1777)
    with pytest.raises(jc.BadConfig, match="Other users can write"):
        paths.state_folder()
    assert home.stat().st_mode & 0o7777 == 0o1777


def test_another_users_folder_is_refused(home):
    need_root()
    home.mkdir(0o700)
    os.chown(home, 1, 1)
    with pytest.raises(jc.BadConfig, match="not a folder that you own"):
        paths.state_folder()


def test_bad_settings_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path))
    write_settings(tmp_path, query_timeout="soon")
    with pytest.raises(jc.BadConfig, match="query_timeout"):
        load_settings()
    (tmp_path / "jupyter_condor_config.json").write_text("{")
    with pytest.raises(jc.BadConfig, match=r"jupyter_condor_config\.json"):
        load_settings()


def test_a_scratch_folder_deletes_only_those_of_killed_processes(tmp_path):
    program = "import sys, pathlib; from jupyter_condor.paths import ScratchFolder\n"
    program += "own = ScratchFolder(pathlib.Path.cwd()); pathlib.Path(own.name, 'large').touch()\n"
    program += "print(own.name, flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as owner:
        theirs = owner.stdout.readline().strip()
        with paths.ScratchFolder(tmp_path):
            assert os.listdir(theirs) == ["large"]
        owner.kill()
    with paths.ScratchFolder(tmp_path):
        assert not os.path.exists(theirs)
    assert os.listdir(tmp_path) == []
