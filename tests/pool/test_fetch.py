"""Getting HTCondor from a release tarball, served from loopback."""

import hashlib
import http.server
import io
import os
import platform
import tarfile
import threading
from pathlib import Path

import pytest

import jupyter_condor as jc
from jupyter_condor.paths import cache_folder
from jupyter_condor.personal import debian, tarball
from jupyter_condor.personal import programs as releases
from jupyter_condor.personal.progress import silent
from jupyter_condor.settings import CondorSettings
from support import cli, missing, script

UBUNTU = {"ID": "ubuntu", "VERSION_ID": "24.04"}
PLATFORM = f"{platform.machine()}_Ubuntu24-stripped.tar.gz"
TARBALL, CHECKSUMS = f"/25/current/condor-{PLATFORM}", "/25/current/sha256sum.txt"


@pytest.fixture(scope="module")
def archive(programs):
    release = releases.find()
    if os.environ.get("TEST_HTCONDOR"):
        pytest.skip("TEST_HTCONDOR leaves nothing to fetch")
    if not release.folder.is_relative_to(cache_folder()):
        missing("a machine with no HTCondor of its own")
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", dereference=True, compresslevel=1) as tar:
        for name in ("bin", "sbin", "libexec"):
            for path in (release.folder / name).iterdir():
                if path.exists():
                    tar.add(path, f"condor-25.0.9-1-stripped/{name}/{path.name}")
    return data.getvalue()


@pytest.fixture
def mirror(archive, tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if not (content := server.files.get(self.path)):
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: server.cut])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.cut = [], None
        listing = f"{hashlib.sha256(archive).hexdigest()}  condor-25.0.9-{PLATFORM}\n"
        server.files = {TARBALL: archive, CHECKSUMS: listing.encode()}
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.settings = CondorSettings(tarball_url=f"{server.url}/25/current")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
        monkeypatch.setenv("JUPYTER_CONDOR_HOME", str(tmp_path / "home"))
        monkeypatch.setattr(platform, "freedesktop_os_release", lambda: UBUNTU)
        yield server
        server.shutdown()


def test_it_is_fetched_once_and_runs_jobs(mirror):
    with pytest.raises(jc.NoPool, match="jupyter-condor pool start"):
        jc.Pool()
    steps = []
    for _ in range(2):
        releases.install(mirror.settings, None, lambda *step: steps.append(step))
    assert mirror.asked == [TARBALL, CHECKSUMS]
    assert ("Downloading HTCondor", 1.0) in steps
    try:
        assert (
            jc.Pool()
            .submit({"executable": "/bin/true", "should_transfer_files": "YES"})
            .wait(60)[0]
            .exit_code
            == 0
        )
    finally:
        jc.PersonalPool().stop()


def test_a_broken_or_interrupted_download_leaves_nothing_and_can_be_repeated(mirror):
    def interrupt(step, done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        releases.install(mirror.settings, None, interrupt)
    mirror.cut = 1000
    with pytest.raises(jc.CondorError, match=r"Cannot download.*1000 bytes read"):
        releases.install(mirror.settings, None, silent)
    assert [path.suffix for path in cache_folder().iterdir()] == [".lock"]
    mirror.cut = None
    assert releases.install(mirror.settings, None, silent).complete


@pytest.mark.parametrize("source", [None, TARBALL])
def test_a_tarball_with_a_wrong_checksum_is_not_installed(mirror, source):
    mirror.files[TARBALL] += b"\0"
    with pytest.raises(jc.CondorError, match="damaged or was changed"):
        releases.install(mirror.settings, source and mirror.url + source, silent)
    assert [path.suffix for path in cache_folder().iterdir()] == [".lock"]


def test_the_checksum_is_also_found_in_the_folder_of_the_release(mirror):
    mirror.files["/25/25.0.9/release/sha256sum.txt"] = mirror.files.pop(CHECKSUMS)
    assert releases.install(mirror.settings, None, silent).complete


def test_a_tarball_with_no_checksum_is_installed_only_if_the_user_names_it(mirror, caplog):
    del mirror.files[CHECKSUMS]
    with pytest.raises(jc.CondorError, match=f"--from {mirror.url}{TARBALL}"):
        releases.install(mirror.settings, None, silent)
    assert releases.install(mirror.settings, mirror.url + TARBALL, silent).complete
    assert "was not checked" in caplog.text


def test_a_mirror_is_asked_for_any_version_and_a_missing_tarball_is_explained(mirror, monkeypatch):
    old = {"ID": "ubuntu", "VERSION_ID": "20.04", "PRETTY_NAME": "Ubuntu 20.04"}
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: old)
    with pytest.raises(jc.NotFound, match=r"(?s)no tarball for Ubuntu 20\.04.*package manager"):
        releases.install(mirror.settings, None, silent)
    assert mirror.asked == [TARBALL.replace("Ubuntu24", "Ubuntu20")]


@pytest.mark.parametrize("architecture", ["x86_64", "x86_64_v2"])
def test_almalinux_for_older_processors_has_its_own_tarball(mirror, monkeypatch, architecture):
    alma = {"ID": "almalinux", "VERSION_ID": "10.0"}
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: alma)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    script("rpm", f"echo bash-5.2.26-6.el10.{architecture}")
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    with pytest.raises(jc.NotFound):
        releases.install(mirror.settings, None, silent)
    assert mirror.asked == [f"/25/current/condor-{architecture}_AlmaLinux10-stripped.tar.gz"]


def test_if_debians_packages_cannot_be_had_the_error_names_its_tarball(mirror, monkeypatch):
    bookworm = {"ID": "debian", "VERSION_ID": "12"}
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: bookworm)
    script("apt-get", "")  # It lists no mirror.
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    with pytest.raises(jc.CondorError) as caught:
        releases.install(mirror.settings, None, silent)
    assert f"--from {mirror.url}{TARBALL.replace('Ubuntu24', 'Debian12')}" in caught.value.hint


def test_a_named_tarball_or_folder_is_remembered(mirror, archive):
    Path("condor.tgz").write_bytes(archive)
    unpacked = releases.install(mirror.settings, "condor.tgz", silent)
    assert releases.find() == unpacked
    assert (
        releases.install(mirror.settings, Path("condor.tgz").absolute().as_uri(), silent)
        == unpacked
    )
    moved = unpacked.folder.rename(Path("release").absolute())
    assert releases.install(mirror.settings, "release", silent).folder == moved
    assert (releases.find().folder, mirror.asked) == (moved, [])


def test_the_machines_own_htcondor_comes_first(mirror, archive, monkeypatch):
    Path("condor.tgz").write_bytes(archive)
    Path("own").mkdir()
    tarball.unpack(Path("condor.tgz"), Path("own"), silent, "condor.tgz")
    monkeypatch.setenv("PATH", str(Path("own/sbin").absolute()))
    assert releases.install(mirror.settings, None, silent).folder == Path("own").absolute()
    assert mirror.asked == []


def test_a_source_that_is_not_a_release_is_refused(mirror):
    Path("notes.txt").write_text("no tarball")
    assert "Cannot unpack" in cli("pool", "install", "--from", "notes.txt", code=1).stderr
    assert "neither a tarball" in cli("pool", "install", "--from", ".", code=1).stderr


def test_debians_packages_must_be_signed(tmp_path, monkeypatch):
    if releases.os_release().get("ID") != "debian":
        missing("Debian")
    (tmp_path / "mirror/dists/trixie").mkdir(parents=True)
    (tmp_path / "mirror/dists/trixie/Release").write_text("Suite: trixie\nComponents: main\n")
    monkeypatch.setattr(debian, "_mirror", (tmp_path / "mirror").as_uri)
    with pytest.raises(jc.CondorError, match="not signed"):
        debian.fetch(tmp_path / "draft", tmp_path / "final", silent)
