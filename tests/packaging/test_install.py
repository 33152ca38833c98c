"""A wheel, an sdist and a git address, each in a clean environment with no node or compiler."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from installing import IN_CONTAINER, NEWEST_PYTHON, bare_environment, checkout, newest_python, run
from jupyter_condor.paths import cache_folder
from lab import Lab
from support import NEVER_STARTS, ROOT, eventually, free_port, serve, shoot

UV_PIP = (sys.executable, "-m", "uv", "pip")
WITH_EXTRAS = "jupyter-condor[lab,pool]"
PYTHON_WORK = """
import importlib.metadata, platform, jupyter_condor as jc

pool = jc.Pool()
assert pool.map(lambda x: x * x, range(9)).results(timeout=120)[-1] == 64
assert pool.run_cell("b = a + 1", {"a": 1}, ["b"]).results(timeout=120)[0]["values"] == {"b": 2}
assert pool.run_notebook("a.ipynb").wait(120)[0].exit_code == 0
print(platform.python_version(), importlib.metadata.version("htcondor"))
"""


def write_notebook(name, source, kernel):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel}
    nbformat.write(notebook, name)


class Install:
    def __init__(self, folder, python=sys.executable):
        self.bin, self.env = folder / "venv/bin", bare_environment(folder / "bin")
        self._python = self.bin / "python"
        run(python, "-m", "venv", "--without-pip", folder / "venv")

    def python(self, *words):
        return run(self._python, *words, env=self.env)

    def add(self, package, *more):
        """pip builds and installs our package. uv adds what that requires, in much less time."""
        pip = (sys.executable, "-m", "pip", "--python", self._python)
        run(*pip, "install", "--no-deps", package, env=self.env)
        self.add_dependencies("jupyter-condor", *more)

    def add_dependencies(self, *requirements):
        run(*UV_PIP, "install", "--python", self._python, *requirements, env=self.env)

    def drop_slow_import(self):
        """jsonschema takes seconds to import this optional package. The wheel's test keeps it."""
        run(*UV_PIP, "uninstall", "--python", self._python, "rfc3987-syntax", env=self.env)

    def check(self):
        """Returns the versions of its Python and its bindings."""
        assert IN_CONTAINER.search(run(self.bin / "jupyter-condor", "demo", env=self.env))
        write_notebook("a.ipynb", "print(1)", "python3")
        print(printed := self.python("-c", PYTHON_WORK))
        return printed.split()[-2:]


def check_panel(page, pool):
    pool.submit(NEVER_STARTS, name=(name := Path.cwd().name))
    Lab.open_sidebar(page).get_by_role("button", name=name).click()
    expect(page.locator(".jc-page:visible")).to_contain_text("idle")


def check_lab(install, page, pool):
    with Lab(Path.cwd(), python=install.bin / "python", env=install.env) as lab:
        lab.open(page)
        check_panel(page, pool)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder with an sdist, and the wheel that was made of it."""
    folder = tmp_path_factory.mktemp("built")
    # The checkout's front end is up to date. The install from git shows that it can be built.
    build = (sys.executable, "-m", "build", "--installer=uv")
    run(*build, "--outdir", folder, ROOT, env=bare_environment(folder / "bin"))
    return folder


def test_a_wheel_with_the_oldest_bindings(built, tmp_path, page, pool):
    (wheel,) = built.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert all(name.startswith("jupyter_condor") for name in archive.namelist())
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (oldest,) = re.findall(r"htcondor>=([\d.]+)", str(needs))
    install = Install(tmp_path)
    install.add(wheel, f"htcondor=={oldest}")
    assert not list(tmp_path.glob("venv/lib/*/site-packages/jupyterlab"))
    with serve(tmp_path, python=install.bin / "python") as server:
        assert server.get("status")["headless"]
        assert server.get("openapi.yaml").startswith("openapi")
    install.add_dependencies(WITH_EXTRAS)
    assert install.check()[1] == oldest
    check_lab(install, page, pool)


def test_an_sdist_on_the_newest_python(built, tmp_path, page, pool):
    (sdist,) = built.glob("*.tar.gz")
    install = Install(tmp_path, newest_python(tmp_path / "python"))
    install.add(sdist, WITH_EXTRAS)
    install.drop_slow_import()
    assert install.check()[0].startswith(NEWEST_PYTHON)
    check_lab(install, page, pool)


def test_a_git_address_under_jupyterhub(tmp_path, page, pool):
    install = Install(tmp_path)
    install.add(f"git+{checkout(tmp_path / 'source').as_uri()}", WITH_EXTRAS, "jupyterhub")
    shutil.rmtree(tmp_path / "source")
    install.drop_slow_import()
    install.check()

    write_notebook("slot.ipynb", "import os; print('in', os.environ['_CONDOR_SLOT'])", "htcondor")
    port, password = free_port(), secrets.token_hex(16)
    Path("hub.json").write_text(json.dumps(hub_config(install, port, password)))
    command = [install.bin / "jupyterhub", "--config=hub.json"]
    with (log := Path("hub.log")).open("w") as file:
        hub = psutil.Popen(command, env=install.env, stdout=file, stderr=subprocess.STDOUT)
    try:
        eventually(lambda: "JupyterHub is now running" in log.read_text() or hub.poll())
        assert hub.poll() is None, log.read_text()
        page.goto(f"http://127.0.0.1:{port}/hub/user-redirect/lab/tree/slot.ipynb")
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        expect(Lab.run_all(page).first).to_contain_text("in slot1")
        check_panel(page, pool)
        shoot(page, "hub")
        page.context.clear_cookies()
        stranger = page.request.get(f"http://127.0.0.1:{port}/user/ada/condor/api/v1/jobs")
        assert stranger.status == 403
    finally:
        family = [hub, *hub.children(recursive=True)]
        hub.terminate()
        for process in psutil.wait_procs(family, 30)[1]:
            process.kill()


def hub_config(install, port, password):
    """The hub's own proxy is the only one that gets node."""
    ours = Path(sys.executable).parent
    with_node = os.environ | {"PATH": f"{ours}:{os.environ['PATH']}"}
    run(
        ours / "npm",
        "install",
        "--no-audit",
        "--prefix=proxy",
        "configurable-http-proxy",
        env=with_node,
    )
    proxy = Path("proxy/node_modules/.bin/configurable-http-proxy").absolute()
    return {
        "JupyterHub": {
            "bind_url": f"http://127.0.0.1:{port}",
            "hub_bind_url": f"http://127.0.0.1:{free_port()}",
            "authenticator_class": "shared-password",
            "spawner_class": "simple",
        },
        "Authenticator": {"allowed_users": ["ada"]},
        "SharedPasswordAuthenticator": {"user_password": password},
        "ConfigurableHTTPProxy": {
            "command": [str(ours / "node"), str(proxy)],
            "api_url": f"http://127.0.0.1:{free_port()}",
        },
        "SimpleLocalProcessSpawner": {"home_dir_template": os.getcwd()},
        "Spawner": {
            "cmd": [str(install.bin / "jupyterhub-singleuser"), "--allow-root"],
            "args": ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"],
            "env_keep": [name for name in install.env if name.startswith(("JUPYTER", "PATH"))],
            "environment": {"XDG_CACHE_HOME": str(cache_folder().parent)},
        },
    }
