"""Laptops that have nothing of the site's: no route, no file, no HTCondor, and no Linux."""

import os
import sys
from pathlib import Path

import pytest

from python_environments import run, write
from site_hosts import isolated

pytestmark = pytest.mark.slow
WORK = """
import sys, jupyter_condor as jc, kernel_support
pool = jc.Pool()
keys = {"executable": "/bin/echo", "arguments": "job", "should_transfer_files": "YES"}
(job,) = pool.submit(keys)
def look(n):
    import os, sys, zmq
    return n, zmq.__version__, sys.version_info[:2], os.path.exists(sys.prefix + "/base")
kernel = kernel_support.start(pool)
print(pool.map(look, [1]).results(timeout=100), job.wait(60).stdout(), kernel.run("print(6 * 7)"))
kernel.shut_down()
assert (report := jc.diagnose()).sound, report
jc.disconnect()
assert not any(map(sys.modules.get, ["htcondor2", "classad2"]))
"""
# This Python, with what macOS lacks taken away. The copy of this file that is sent does nothing.
LIKE_A_MAC = """
import os, platform, sys
if "LIKE_A_MAC" in os.environ:
    del os.sched_getaffinity, os.confstr, os.memfd_create, os.pipe2, os.O_PATH, os.O_TMPFILE
    platform.libc_ver = lambda: ("", "")
    sys.modules["htcondor2"] = sys.modules["classad2"] = None
"""


def expected(is_as_installed):
    import zmq

    return f"{[(1, zmq.__version__, sys.version_info[:2], is_as_installed)]} job\n 42\n"


def script():
    tests = str(Path(__file__).parent.parent)
    return [sys.executable, "-c", f"import sys; sys.path.append({tests!r})\n{WORK}"]


def test_with_no_network_and_none_of_the_sites_files(laptop, site):
    sshd = laptop()
    config = Path("../ssh_config")
    key = Path("../key")
    key.write_bytes((sshd.etc / "user_key").read_bytes())
    key.chmod(0o600)
    text = config.read_text().replace(str(sshd.etc / "user_key"), str(key.resolve()))
    config.write_text(text + sshd.link.proxy_command(Path("../link").resolve()))
    hidden = [site.root / "disks", *[site.release.folder] * (site.release.folder != Path("/usr"))]
    alone = isolated(["unshare", "--net", *script()], "laptop", hidden, {}, site.root / "stage")
    assert run(*alone) == expected(sys.prefix != sys.base_prefix)


def test_on_another_platform_the_environment_is_built_for_the_nodes(laptop, tmp_path):
    laptop({"environment_cache": str(tmp_path / "layers")}, new_home=True)
    write(tmp_path, {"first/sitecustomize.py": LIKE_A_MAC, "bin/ldd": "#!/bin/sh\ntouch $0.used"})
    (tmp_path / "bin/ldd").chmod(0o755)
    env = {"PYTHONPATH": f"{tmp_path}/first", "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert run(*script(), env=os.environ | env | {"LIKE_A_MAC": "1"}) == expected(False)
    assert not (tmp_path / "bin/ldd.used").exists()
