import pytest

from jupyter_condor.paths import cache_folder


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Kernels and terminals use the home folder, and must not use that of whoever runs tests."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_folder().parent))
    monkeypatch.setenv("HOME", str(folder))
    return folder
