"""A kernel finds and keeps what a local one would, and says which files it cannot keep."""

import base64
import contextlib
import functools
import http.server
import os
import ssl
import subprocess
import threading
import zipfile
from pathlib import Path

import psutil
import pytest

import jupyter_condor as jc
from jupyter_condor.personal import package_config
from kernel_server import jupyter, open_notebook
from kernel_support import Page
from support import cli, tool

PASSWORD = "mirror-password"
WRITES = """
import tempfile
from pathlib import Path
Path("~/home.txt").expanduser().write_text("home")
Path("../results/fit.txt").write_text("fit")
tempfile.mkstemp()
print(Path("../data/data.csv").read_text())
"""


def test_the_servers_root_and_the_home_are_the_real_ones(pool, home, image):
    said = cli("kernel", "add", "slot", "--image", image, "--time=500").stderr
    assert "it means 500 seconds" in said
    for name in ("notebooks", "data", "results"):
        Path(name).mkdir()
    Path("data/data.csv").write_text("1,2")
    with jupyter() as server:
        _, kernel = open_notebook(server, "slot", "notebooks/a.ipynb")
        with Page(server, kernel) as page:
            assert page.run(WRITES) == "1,2\n"
            assert (home / "home.txt").read_text() == "home"
            assert Path("results/fit.txt").read_text() == "fit"

            said = page.run('!touch "$_CONDOR_SCRATCH_DIR/lost.txt"')
            assert "/lost.txt will be deleted when" in said
            assert f"write it in the notebook's folder, {Path.cwd()}/notebooks." in said
            assert page.run("pass") == ""
            if image == "host":
                beside = Path.cwd().with_name("beside.txt")
                for path in (beside, "/tmp/a.txt", "/var/tmp/a.txt", "/a.txt", "/home/a.txt"):
                    said = page.run(f"!touch '{path}'")
                    assert f"{path} will be deleted" in said or "Read-only" in said, path
        server.api(f"kernels/{kernel}", "DELETE")


@contextlib.contextmanager
def mirror(folder):
    """An index of one package, with a password and a certificate authority of its own."""
    (folder / "demo").mkdir()
    with zipfile.ZipFile(folder / "demo/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", "")
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("demo-1.dist-info/RECORD", "")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mirror"
    make += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca.pem"
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key")
    signed_in = f"Basic {base64.b64encode(f'ada:{PASSWORD}'.encode()).decode()}"

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            super().do_GET() if self.headers["Authorization"] == signed_in else self.send_error(403)

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"https://ada:{PASSWORD}@127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def test_pip_uses_this_machines_mirror_and_its_password_shows_nowhere(
    containers, pool, start_kernel, monkeypatch, tmp_path_factory
):
    served, config = tmp_path_factory.mktemp("a mirror"), tmp_path_factory.mktemp("etc") / "pip"
    with mirror(served) as url:
        # The empty values keep pip from whatever else this machine's own config names.
        others = "extra-index-url =\nfind-links =\nconstraint =\ndisable-pip-version-check = 1"
        config.write_text(f"[global]\ncert = {served}/ca.pem\n{others}\n")
        for name in package_config.variables():
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
        monkeypatch.setenv("PIP_INDEX_URL", url)
        kernel = start_kernel(image="host")
        said = kernel.run("%pip install --retries 0 --target here demo")
    assert Path("here/demo.py").exists(), said
    assert "will be deleted" not in said
    seen = [tool(pool, "condor_q", "-long").stdout.encode()]
    seen += [str(p.info).encode() for p in psutil.process_iter(["cmdline"])]
    for path in Path(os.environ["JUPYTER_CONDOR_HOME"]).rglob("*"):
        with contextlib.suppress(OSError):
            seen += [path.read_bytes()] if path.is_file() and path.stat().st_mode & 0o044 else []
    assert not any(PASSWORD.encode() in each for each in seen)


def test_a_profile_may_choose_another_home(start_kernel):
    kernel = start_kernel(submit={"environment": f"HOME={Path.cwd()}"})
    assert kernel.run("!echo ~") == str(Path.cwd())


def test_a_folder_that_is_no_image_is_refused(start_kernel, pool):
    Path("data").mkdir()
    with pytest.raises(jc.InvalidInput, match="data is not a container image"):
        start_kernel(image="data")
    assert len(pool.jobs()) == 0
