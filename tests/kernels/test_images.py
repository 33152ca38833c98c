"""Images and packed environments that hold a Python with ipykernel, and nothing of ours."""

import contextlib
import hashlib
import http.server
import importlib.metadata
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import jupyter_condor as jc
from jupyter_condor.personal import apptainer
from support import Daemons, eventually, missing, noting_python

pytestmark = pytest.mark.slow
PROOF = "import importlib.util, sys; print(sys.prefix, importlib.util.find_spec('jupyter_condor'))"
UNNEEDED = ("test", "site-packages", "__pycache__", "config-*", "idlelib", "ensurepip", "tkinter")


def needed_by(name):
    found = importlib.metadata.distribution(name)
    yield found
    for wanted in map(Requirement, found.requires or ()):
        optional = wanted.marker and not wanted.marker.evaluate({"extra": ""})
        if not optional and wanted.name not in ("debugpy", "jedi"):
            yield from needed_by(wanted.name)


@pytest.fixture(scope="module")
def root(containers, tmp_path_factory):
    """A root file system, with its Python in /usr/local."""
    root = tmp_path_factory.mktemp("images") / "root"
    library = root / f"usr/local/lib/python{sysconfig.get_python_version()}"
    stdlib = sysconfig.get_path("stdlib")
    shutil.copytree(stdlib, library, ignore=shutil.ignore_patterns(*UNNEEDED))
    # Debian's Python would not look in site-packages.
    for file in {file for each in needed_by("ipykernel") for file in each.files}:
        if ".." not in file.parts and file.suffix != ".pyc":
            copy(file.locate(), library / file)
    programs = {sys.executable: "usr/local/bin/python3", "/bin/sh": "bin/sh"}
    for source, target in programs.items():
        copy(source, root / target)
    linked = [*programs, *library.glob("lib-dynload/*.so"), *library.glob("zmq/**/*.so")]
    listed = subprocess.run(["ldd", *linked], capture_output=True, text=True).stdout
    for path in set(re.findall(r"(/\S+) \(0x", listed)):
        if not path.startswith(str(root)):
            copy(path, root / ("lib/" + Path(path).name if "/ld-" not in path else path[1:]))
    return root


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def build(root, name, *flags):
    program, image = apptainer.find(), root.with_name(name)
    env = os.environ | {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    if not image.exists():
        subprocess.run([program, "-q", "build", *flags, image, root], env=env, check=True)
    return str(image)


@pytest.fixture
def fuse():
    os.access("/dev/fuse", os.R_OK | os.W_OK) or missing("/dev/fuse")


def test_a_sandbox_folder_with_its_own_python(root, start_kernel, home):
    kernel = start_kernel(image=build(root, "sandbox", "--sandbox"))
    assert kernel.run(PROOF) == "/usr/local None"
    assert kernel.slot.relay.report.image.rstrip("/").endswith("sandbox")
    assert kernel.run("import os; print(os.getcwd())") == os.getcwd()
    assert kernel.run("open(os.path.expanduser('~/kept'), 'w').close()") == ""
    assert (home / "kept").exists()
    assert "/execute/" in kernel.run("import site; print(site.getuserbase())")
    assert "/tmp/lost will be deleted" in kernel.run("open('/tmp/lost', 'w').close()")


def test_a_sif_file(root, fuse, start_kernel):
    image = build(root, "a.sif", "--mksquashfs-args=-noI -noD -noF")  # Compression is slow.
    assert start_kernel(image=image).run(PROOF) == "/usr/local None"


def test_a_packed_environment_is_sent_with_the_job(root, start_kernel):
    subprocess.run(["tar", "-cf", "env.tar", "-C", root / "usr/local", "."], check=True)
    output = start_kernel(python="env.tar").run(PROOF)
    assert re.fullmatch(r".*/execute/dir_.*/\.jupyter-condor-env None", output)


@contextlib.contextmanager
def registry(root):
    """The little of a Docker registry that a pull needs."""
    blobs = {}

    def stored(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        blobs[digest] = data
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": digest,
            "size": len(data),
        }

    layer = stored("layer.v1.tar", subprocess.check_output(["tar", "-c", "-C", root, "."]))
    machine = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    config = {"architecture": machine, "os": "linux", "config": {}}
    config["rootfs"] = {"type": "layers", "diff_ids": [layer["digest"]]}
    kind = "application/vnd.oci.image.manifest.v1+json"
    manifest = {"schemaVersion": 2, "mediaType": kind, "layers": [layer]}
    manifest["config"] = stored("config.v1+json", json.dumps(config).encode())
    digest = stored("manifest.v1+json", json.dumps(manifest).encode())["digest"]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2].replace("latest", digest)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Docker-Content-Digest", name)
            self.send_header("Content-Length", str(len(data := blobs.get(name, b""))))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"docker://localhost:{server.server_port}/python:latest"
        finally:
            server.shutdown()


def test_a_docker_address(root, fuse, start_kernel, htcondor_version):
    if htcondor_version >= (24,):
        pytest.skip("this starter drops APPTAINER_NOHTTPS, which the test's registry needs")
    with registry(root) as address:
        plain_http = {"environment": "APPTAINER_NOHTTPS=true"}
        assert start_kernel(image=address, submit=plain_http).run(PROOF) == "/usr/local None"


def test_a_sites_singularity_job(root, start_kernel, configure, tmp_path):
    policy = "SINGULARITY_JOB = !isUndefined(TARGET.Image)\nSINGULARITY_IMAGE_EXPR = TARGET.Image"
    configure(kernel_image_attribute="Image")
    with Daemons(tmp_path, policy).running() as site:
        theirs = jc.Pool(personal=False, config=site.config)
        kernel = start_kernel(on=theirs, image=build(root, "sandbox", "--sandbox"))
        assert kernel.run(PROOF) == "/usr/local None"
        assert not kernel.job.ad.get("WantContainer")
        kernel.shut_down()


def test_a_pool_that_ignores_the_image_is_refused(start_kernel, pool):
    kernel = start_kernel(python=noting_python(), submit={"+SingularityImage": '"/some/image"'})
    assert "ran the job without one" in kernel.run("open('ran', 'w')")
    eventually(lambda: len(pool.jobs()) == 0)
    assert not Path("ran").exists()
    assert not Path("starts").exists()
