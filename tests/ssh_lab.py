"""A real sshd on the test site's access point, and a link to it that can be delayed and cut."""

import contextlib
import os
import queue
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from jupyter_condor.paths import write_private
from jupyter_condor.personal import processes
from site_hosts import AS_USER, BARE, DOMAIN, USER, base_config, isolated, users_folders
from support import eventually, free_port, missing

HOST = "ap"
PASSWORD = "correct horse 'battery'"
_SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {etc}/host_key
PidFile none
AuthorizedKeysFile {etc}/user_key.pub
StrictModes no
Subsystem sftp internal-sftp
SetEnv PATH={path} CONDOR_CONFIG={home}/.condor/config {marker}
"""
_SECOND_FACTOR = """
UsePAM yes
KbdInteractiveAuthentication yes
AuthenticationMethods publickey,keyboard-interactive
"""
_PAM = """
auth required pam_exec.so quiet expose_authtok {etc}/check
auth required pam_permit.so
account required pam_permit.so
session required pam_permit.so
"""
_CHECK = """#!/bin/sh
echo try >>{etc}/tries
[ "$(tr -d '\\0')" = "$(cat {etc}/password)" ]
"""
_CLIENT = """
Host {host}
    HostName 127.0.0.1
    Port {port}
    HostKeyAlias {host}
    User {user}
    IdentityFile {etc}/user_key
    IdentitiesOnly yes
    UserKnownHostsFile {known}
"""


class Link:
    """A TCP relay. `delay` is the round trip in seconds, and `sent` counts bytes up and down."""

    def __init__(self, target):
        self.delay, self.sent, self.connections = 0, [0, 0], 0
        self._target, self._is_up, self._limits = target, True, [None, None]
        self._sockets, self._silenced = [], set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self._servers = [self._server]
        threading.Thread(target=self._accept, args=(self._server,), daemon=True).start()

    def proxy_command(self, path):
        """For a client in a network namespace of its own, which can reach only a socket file."""
        self._servers.append(server := socket.create_server(str(path), family=socket.AF_UNIX))
        threading.Thread(target=self._accept, args=(server,), daemon=True).start()
        code = f"import socket as s; c = s.socket(s.AF_UNIX); c.connect({str(path)!r}); "
        code += "s.send_fds(s.socket(fileno=1), [b'0'], [c.fileno()])"
        return f"ProxyUseFdpass yes\nProxyCommand {shlex.join([sys.executable, '-c', code])}\n"

    def cut(self, tell_server=True):
        """Without `tell_server`, the access point hears no more, as when a lid is closed."""
        self._is_up, self._limits = False, [None, None]
        for client, server in self._sockets:
            if not tell_server:
                self._silenced.add(server)
            for each in {client, server} - self._silenced:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def go_silent(self):
        """The connections that are open pass on nothing more, and neither end is told."""
        self._silenced.update(each for pair in self._sockets for each in pair)

    def cut_after(self, up=None, down=None):
        """Cut it once so many more bytes have gone that way."""
        self._limits = [n and sent + n for n, sent in zip((up, down), self.sent, strict=True)]

    @property
    def is_up(self):
        return self._is_up

    def restore(self):
        self._is_up = True

    def close(self):
        self._silenced.clear()
        self.cut()
        for server in self._servers:
            server.shutdown(socket.SHUT_RDWR)
        for each in (*self._servers, *(each for pair in self._sockets for each in pair)):
            each.close()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                if not self._is_up:
                    client.close()
                    continue
                self.connections += 1
                server = socket.create_connection(("127.0.0.1", self._target))
                self._sockets.append((client, server))
                for way, (source, sink) in enumerate([(client, server), (server, client)]):
                    if sink.family != socket.AF_UNIX:
                        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    held = queue.SimpleQueue()
                    for work, words in ((self._read, (way, source)), (self._write, (sink,))):
                        threading.Thread(target=work, args=(*words, held), daemon=True).start()

    def _read(self, way, source, held):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.sent[way] += len(data)
                if (limit := self._limits[way]) and self.sent[way] >= limit:
                    self.cut()
                    break
                held.put((time.monotonic() + self.delay / 2, data))
        held.put((0, b""))

    def _write(self, sink, held):
        with contextlib.suppress(OSError):
            for due, data in iter(held.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                if sink not in self._silenced:
                    sink.sendall(data)
            if sink not in self._silenced:
                sink.shutdown(socket.SHUT_WR)


class Sshd:
    """Its logins see the access point's disk, but neither the laptop's files nor its Python.

    The user's home is `home` from outside, and `seen_home` there. With `quota`, it has only so
    many MB in ~/small. Without `python`, the system's does not run. With `login_node`, the schedd
    is on another machine, which does not see ~/small.
    """

    def __init__(
        self,
        lab,
        second_factor=False,
        shell="/bin/bash",
        quota=None,
        python=True,
        login_node=False,
        new_home=False,
        more="",
    ):
        self.lab, self.port, host = lab, free_port(), lab.access_point
        self._program = shutil.which("sshd", path=BARE["PATH"]) or missing("OpenSSH's sshd")
        self.etc = Path(tempfile.mkdtemp(prefix="sshd-", dir=host.disk))
        self.home = (
            self.etc / "home"
            if new_home or quota or login_node or not python
            else host.disk / "home"
        )
        self.seen_home, etc = self._seen(self.home), self._seen(self.etc)
        for name in ("host_key", "user_key"):
            self.new_key(name)
        self._write_home(login_node)
        path = f"{lab.release.folder}/bin:/usr/bin:/bin"
        marker = f"{processes.MARKER}={self.etc}"
        config = _SSHD.format(
            port=self.port, etc=etc, path=path, home=self.seen_home, marker=marker
        )
        (self.etc / "config").write_text(
            more + config + _SECOND_FACTOR * second_factor + "PasswordAuthentication no\n"
        )
        (self.etc / "passwd").write_text(
            f"{USER}:x:65534:65534::{self.seen_home}:{shell}\nsshd:x:100:100::/:/bin/false\n"
        )
        (self.etc / "pam").mkdir()
        (self.etc / "pam/sshd").write_text(_PAM.format(etc=etc))
        (self.etc / "password").write_text(PASSWORD)
        write_private(self.etc / "check", _CHECK.format(etc=etc), 0o700)
        self._mounts = [f"mount --bind {etc}/passwd /etc/passwd"]
        if quota := quota or 500 * login_node:
            self._mounts += [f"mount -t tmpfs -o size={quota}m quota {self.seen_home}/small"]
        self._mounted = {host.seen_at: host.disk, "/etc/pam.d": self.etc / "pam"}
        if not python:
            self._mounts += [f"mount --bind /bin/false {os.path.realpath('/usr/bin/python3')}"]

    def _seen(self, path):
        return self.lab.access_point.seen_at / path.relative_to(self.lab.access_point.disk)

    def outside(self, seen):
        """Where this process finds a file of the access point."""
        return self.lab.access_point.disk / Path(seen).relative_to(self.lab.access_point.seen_at)

    def run(self, command):
        """As the user would by hand, and not through the link."""
        words = [
            "-F",
            "none",
            "-p",
            str(self.port),
            "-i",
            self.etc / "user_key",
            "-oLogLevel=ERROR",
        ]
        words += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
        return subprocess.check_output(
            ["ssh", *words, f"{USER}@127.0.0.1", command], stdin=subprocess.DEVNULL
        )

    def _write_home(self, login_node):
        lab, own = self.lab, self.seen_home / ".condor"
        for name in (".condor/tokens.d", ".condor/log", ".condor/lock", "small"):
            (self.home / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(self.home / ".condor/tokens.d/user", lab.token)
        config = base_config(lab.release, lab.port, "login" if login_node else "ap1", own)
        config += f"SEC_TOKEN_DIRECTORY = {own}/tokens.d\n"
        config += "" if login_node else f"SPOOL = {lab.access_point.seen_at}/spool\n"
        (self.home / ".condor/config").write_text(config + lab.rules.for_user())

    def new_key(self, name):
        (self.etc / name).unlink(missing_ok=True)
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.etc / name], check=True
        )

    def command(self, *flags):
        release = self.lab.release.folder
        mounted = self._mounted | ({release: release} if release != Path("/usr") else {})
        hidden = (
            users_folders() | {self.lab.root} | set(filter(os.path.isdir, [Path("/etc/condor")]))
        )
        sshd = [*AS_USER, self._program, "-e", "-f", self._seen(self.etc) / "config", *flags]
        steps = ["sh", "-c", " && ".join([*self._mounts, 'exec "$@"']), "sh", *sshd]
        return isolated(steps, f"ap1.{DOMAIN}", hidden, mounted, self.lab.root / "stage")

    @contextlib.contextmanager
    def running(self):
        with (self.etc / "log").open("w") as log:
            self.process = subprocess.Popen(self.command("-D"), env=BARE, cwd="/", stderr=log)
        self.link = Link(self.port)
        try:
            eventually(lambda: "listening" in self.log or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
            yield self
        finally:
            self.link.close()
            left = [*psutil.Process(self.process.pid).children(recursive=True), *self.processes()]
            self.process.kill()
            self.process.wait()
            processes.end(left, signal.SIGKILL, 10)

    @property
    def log(self):
        return (self.etc / "log").read_text()

    @property
    def password_tries(self):
        return len((self.etc / "tries").read_text().split()) if (self.etc / "tries").exists() else 0

    def processes(self):
        """Those that logins have started."""
        return processes.of_pool(self.etc)

    def client_config(self, folder, known=True):
        """Write the user's ssh config, in which the access point is called `HOST`."""
        key = (self.etc / "host_key.pub").read_text()
        (folder / "known_hosts").write_text(f"{HOST} {key}" * known)
        text = _CLIENT.format(
            host=HOST, port=self.link.port, user=USER, etc=self.etc, known=folder / "known_hosts"
        )
        (folder / "ssh_config").write_text(text)
        return folder / "ssh_config"


def login_process():
    """The one that this test has started."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_ours = (
                process.environ().get("JUPYTER_CONDOR_HOME") == os.environ["JUPYTER_CONDOR_HOME"]
            )
            if is_ours and "jupyter_condor.access.login_process" in process.cmdline():
                return process
    raise AssertionError("There is no login process.")
