"""A laptop at 100 ms from the test site, beside plain ssh over an open master connection.

It needs root, for a network namespace whose packets it delays. So TCP itself sees the distance.
"""

import argparse
import contextlib
import ctypes
import fcntl
import os
import queue
import shutil
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import jupyter_condor as jc
import kernel_support
from jupyter_condor.access.login import Login
from python_environments import all_but_a_kernel
from site_hosts import BARE
from site_lab import SiteLab
from ssh_lab import HOST, Sshd
from support import serve, write_settings

NEAR, FAR = "192.0.2.1", "192.0.2.2"
_NEW_NETWORK, _TUNSETIFF, _TUN_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1001


class DelayedNetwork:
    """A packet to FAR comes back from FAR, half a round trip later. `bytes` counts them all."""

    def __init__(self, sshd, round_trip):
        self.round_trip, self.bytes, self._held = round_trip, 0, queue.SimpleQueue()
        ready = threading.Event()
        threading.Thread(target=self._relay, args=(ready,), daemon=True).start()
        ready.wait()
        threading.Thread(target=self._deliver, daemon=True).start()
        threading.Thread(target=self._accept, args=(sshd,), daemon=True).start()

    def _relay(self, ready):
        assert ctypes.CDLL(None).unshare(_NEW_NETWORK) == 0
        self.namespace = f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net"
        self._device = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self._device, _TUNSETIFF, struct.pack("16sH", b"far", _TUN_WITHOUT_HEADER))
        subprocess.run(f"ip address add {NEAR} peer {FAR} dev far".split(), check=True)
        subprocess.run(
            ["ip", "link", "set", "far", "mtu", "9000", "txqueuelen", "9999", "up"], check=True
        )
        self._server = socket.create_server((NEAR, 22))
        ready.set()
        while packet := os.read(self._device, 1 << 16):
            if packet[0] >> 4 == 4:
                self.bytes += len(packet)
                swapped = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
                self._held.put((time.monotonic() + self.round_trip / 2, swapped))

    def _deliver(self):
        for due, packet in iter(self._held.get, None):
            if (left := due - time.monotonic()) > 0:
                time.sleep(left)
            os.write(self._device, packet)

    def _accept(self, sshd):
        while connection := self._server.accept()[0]:
            with connection:
                subprocess.Popen(
                    sshd.command("-i"),
                    stdin=connection,
                    stdout=connection,
                    stderr=subprocess.DEVNULL,
                    env=BARE,
                    cwd="/",
                )


def seconds(work, times=15, pause=0.3):
    found = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        found.append(time.perf_counter() - started)
        time.sleep(pause)
    return statistics.median(found)


def compare(what, ours, peer, name):
    print(
        f"{what}: {ours * 1000:,.0f} ms; {name}: {peer * 1000:,.0f} ms; {ours / peer:.2f}×",
        flush=True,
    )


@contextlib.contextmanager
def laptop(lab, round_trip):
    sshd, login = Sshd(lab), lab.laptop()
    network, home = DelayedNetwork(sshd, round_trip), login.folder.parent
    sshd.link = argparse.Namespace(port=22)
    config = sshd.client_config(home)
    config.write_text(config.read_text().replace("127.0.0.1", FAR))
    (home / "bin").mkdir()
    enter = f"nsenter --net={network.namespace}"
    (ssh := home / "bin/ssh").write_text(
        f'#!/bin/sh\nexec {enter} {shutil.which("ssh")} -F {config} "$@"\n'
    )
    ssh.chmod(0o755)
    os.environ.update(
        login.env, PATH=f"{home}/bin:{os.environ['PATH']}", JUPYTER_DATA_DIR=f"{home}/data"
    )
    os.environ.pop("JUPYTER_CONDOR_POOL", None)
    os.chdir(login.folder)
    write_settings(home / ".jupyter", ssh=HOST, exclude_packages=all_but_a_kernel())
    master = [f"-oControlPath={home}/master"]
    subprocess.run(["ssh", *master, "-MNf", HOST], check=True)
    try:
        yield jc.Pool(), network, sshd, master
    finally:
        jc.disconnect()
        subprocess.run(["ssh", *master, "-O", "exit", HOST], capture_output=True)


def submits_and_listings(pool, lab, sshd, master):
    def plain(command):
        subprocess.run(
            ["ssh", *master, HOST, command],
            check=True,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )

    for folder in (Path(), sshd.home):
        (folder / "run.sh").write_text("#!/bin/sh\n")
        (folder / "a.sub").write_text(
            "executable = run.sh\nshould_transfer_files = YES\nhold = true\nqueue\n"
        )
    peer = seconds(lambda: plain("condor_submit a.sub"))
    compare("A submit", seconds(lambda: pool.submit("a.sub")), peer, "ssh condor_submit")
    edited = seconds(
        lambda: (Path("run.sh").write_text(f"#!/bin/sh\n# {time.time()}"), pool.submit("a.sub"))
    )
    compare("A submit after an edit", edited, peer, "ssh condor_submit")
    compare(
        "A listing of 45 jobs",
        seconds(pool.jobs),
        seconds(lambda: plain("condor_q")),
        "ssh condor_q",
    )
    lab.clear()


def transfers(pool, lab, sshd, master):
    def scp(*names):
        subprocess.run(["scp", "-q", "-S", shutil.which("ssh"), *master, *names], check=True)

    def up():
        Path("big").write_bytes(os.urandom(200 << 20))
        keys = {"executable": "/bin/true", "transfer_input_files": "big", "hold": True}
        return seconds(lambda: pool.submit(keys), 1), seconds(lambda: scp("big", f"{HOST}:big"), 1)

    def down():
        Path("back").unlink(missing_ok=True)
        there = sshd.outside(pool.site.ssh.path_there(Path("back")))
        shutil.copy(sshd.home / "big", sshd.home / "copy")
        (sshd.home / "copy").replace(there)
        return seconds(pool.site.ssh.catch_up, 1), seconds(lambda: scp(f"{HOST}:big", "plain"), 1)

    for name, way in (("up", up), ("down", down)):
        ours, peer = map(statistics.median, zip(*(way() for _ in range(3)), strict=True))
        print(
            f"200 MB {name}: {200 / ours:.1f} MB/s; scp: {200 / peer:.1f} MB/s; {peer / ours:.2f}×",
            flush=True,
        )
    lab.clear()


def maps(pool):
    calls, stream = [], Login.stream
    Login.stream = lambda self, do, *more, **named: (
        calls.append(do) or stream(self, do, *more, **named)
    )
    pool.map(abs, [0]).results()
    for count in (50, 5000):
        runs = []
        for _ in range(3):
            calls.clear()
            runs.append((seconds(lambda: pool.map(abs, range(count)).results(), 1), len(calls)))  # noqa: B023
        taken, made = zip(*runs, strict=True)
        print(f"A map of {count:,}: {made} calls, {statistics.median(taken):.1f} s", flush=True)
    Login.stream = stream


def kernels(pool, network):
    kernel = kernel_support.start(pool)
    try:
        kernel.run("1")
        time.sleep(2)
        for how, pause in (("after a pause", 0.3), ("in a row", 0)):
            trips = seconds(lambda: kernel.run("1+1"), 25, pause) / network.round_trip
            print(f"A kernel's 1+1, {how}: {trips:.2f} round trips", flush=True)
    finally:
        kernel.close()


def idle_panel(pool, network):
    pool.submit(
        {
            "executable": "/bin/sleep",
            "arguments": "900",
            "should_transfer_files": "YES",
            "queue": 50,
        }
    )
    with serve(Path.cwd()) as server, server.stream():
        marks = []
        for minutes in (0.5, 3):
            end = time.monotonic() + 60 * minutes
            while time.monotonic() < end:
                for route in ("status", "ssh", "batches", "batches/blocked", "slots", "runs"):
                    server.get(route)
                time.sleep(2)
            marks.append(network.bytes)
    print(
        f"An idle panel: {(marks[1] - marks[0]) / 3000:.1f} kB a minute, both ways, with IP headers"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["submits", "transfers", "maps", "kernels", "idle"]
    )
    wanted = parser.parse_args().parts
    jc.PersonalPool().install()
    with (
        tempfile.TemporaryDirectory() as root,
        SiteLab(Path(root)).running() as lab,
        laptop(lab, 0.1) as (pool, network, sshd, master),
    ):
        parts = {
            "submits": lambda: submits_and_listings(pool, lab, sshd, master),
            "transfers": lambda: transfers(pool, lab, sshd, master),
            "maps": lambda: maps(pool),
            "kernels": lambda: kernels(pool, network),
            "idle": lambda: idle_panel(pool, network),
        }
        for name in wanted:
            parts[name]()


if __name__ == "__main__":
    main()
