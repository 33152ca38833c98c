"""What the soak does to the test site. Each fault lasts for its `with` block, and must bite."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil

import faults
import jupyter_condor as jc
from jupyter_condor.access.login import Login
from jupyter_condor.kernels import records
from jupyter_condor.personal import processes
from jupyter_condor.waiting import attempts
from ssh_lab import login_process
from support import children, eventually
from workload import say

_CLIENT = """
import sys, jupyter_condor as jc
jc.Pool().map(abs, [1], name=sys.argv[1], exclude_packages=sys.argv[2:])
"""


class SiteFaults:
    """`disks` has the small disks by their owner, and `sshd` is None on a hub."""

    def __init__(self, lab, sshd, disks, work, rng):
        self._lab, self._sshd, self._disks, self._work, self._rng = lab, sshd, disks, work, rng

    @contextlib.contextmanager
    def inject(self, fault, step):
        how, what = fault.split("-")
        if own := getattr(self, f"_{how}_{what}", None):
            injected = own(step)
        elif how == "fill":
            injected = self._fill(what)
        else:
            injected = {"kill": faults.killed, "pause": faults.paused}[how](self._find(what))
        with injected:
            yield
        if fault == "kill-server":
            self._work.server.process.wait()
            self._work.start_server()
        elif fault == "kill-login":
            jc.connect()
        eventually(lambda: not any(each.problem for each in self._work.pool.schedds()), 120)

    def _find(self, what):
        if what == "server":
            return [self._work.process]
        if what == "login":
            return [login_process()]
        if what == "agent":
            return [self.agent()]
        if what != "worker":
            return self._lab.access_point.processes(what)
        self._work.pool.jobs()
        if self._sshd:
            return children("bindings.worker", self.agent().pid)
        return children("bindings.worker") + children("bindings.worker", self._work.process.pid)

    def agent(self):
        found = []
        for each in self._sshd.processes():
            with contextlib.suppress(psutil.Error):
                found += [each] * ("/agent-" in "".join(each.cmdline()[2:3]))
        return min(found, key=psutil.Process.create_time)  # A later one is about to run a tool.

    @contextlib.contextmanager
    def _fill(self, whose):
        before = len(self._work.refusals)
        with faults.full(self._disks[whose], self._rng.choice((0, 40_000))):
            yield
        assert self._work.refusals[before:], "The full disk has stopped no submit."

    @contextlib.contextmanager
    def _kill_master(self, step):
        """With all its daemons, as in a crash of the access point."""
        self._lab.access_point.stop()
        yield
        self._lab.access_point.start_again()

    def _pause_tunnel(self, step):
        """Its end in the slot is the kernel's parent."""
        jobs = [p for node in self._lab.nodes for p in node.processes() if not processes.role(p)]
        found = []
        for each in jobs:
            with contextlib.suppress(psutil.Error):
                if any(
                    name.startswith("ipykernel") for c in each.children() for name in c.cmdline()
                ):
                    found.append(each)
        return faults.paused(found)

    def _cut_tunnel(self, step):
        if self._sshd:
            return faults.killed(
                [
                    p
                    for p in self._sshd.processes()
                    if processes.role(p) == "ssh_to_job" or p.name() == "ssh"
                ]
            )
        return faults.cut(self._work.process, {each.fields.port for each in records.stored()})

    @contextlib.contextmanager
    def _cut_link(self, step):
        """At once, as when a lid is closed, or in the middle of a transfer."""
        link, login = self._sshd.link, Login(self._work.pool.settings)
        before, way = link.connections, self._rng.choice(("now", "unnoticed", "up", "down"))
        if way in ("up", "down"):
            link.cut_after(**{way: self._rng.randrange(20_000, 100_000)})
        else:
            link.cut(tell_server=way == "now")
        say(f"    the cut is {way}")
        yield
        eventually(lambda: not link.is_up and login.status().state == "reconnecting")
        link.restore()
        eventually(lambda: login.status().state == "connected")
        assert link.connections > before

    @contextlib.contextmanager
    def _lose_node(self, step):
        """The one on which the map is running."""
        (name,) = self._work.calls()[label := f"early-{step}/0"]
        (node,) = (each for each in self._lab.nodes if each.name == name)
        node.stop()
        yield
        node.start_again()
        eventually(lambda: len(self._work.calls()[label]) > 1, 120)

    @contextlib.contextmanager
    def _kill_build(self, step):
        """Its packages differ from those of the other work, so the cache never has their layer."""
        self.kill_a_build(f"late-{step}", "nbclient")
        yield

    def kill_a_build(self, name, *left_out):
        cache = Path(jc.Pool().settings.environment_cache)

        def is_half_built():
            assert client.poll() is None, "The build has ended before it could be killed."
            with contextlib.suppress(FileNotFoundError):
                return any(p.stat().st_size for p in cache.glob(".draft-*/layer/layer.tar.zst"))

        with subprocess.Popen([sys.executable, "-c", _CLIENT, name, *left_out]) as client:
            try:
                for _ in attempts(120, shortest=0.01, longest=0.01):
                    if is_half_built():
                        break
            finally:
                client.kill()
        assert list(cache.glob(".draft-*")), "The kill has left no half-built layer."
