"""The machines of the test site. Each is a condor_master in mount and user namespaces."""

import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from jupyter_condor.paths import shipped
from jupyter_condor.personal import processes

DOMAIN = "site.test"
USER = "nobody"
# HTCondor refuses jobs that root owns, and only root can mount. So there are two user namespaces.
AS_ROOT = ["unshare", "--user", "--map-root-user", "--mount", "--uts"]
AS_USER = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
_SECRET_FOLDERS = ("passwords.d", "tokens.d", "credentials")
BARE = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}


def base_config(release, port, name, folder):
    """What every machine has. It has the short timers of the personal pool, and only tokens."""
    return f"""\
RELEASE_DIR = {release.folder}
LIBEXEC = {release.libexec}
LOCAL_DIR = {folder}
POOL_USER = {USER}
{shipped("condor/personal.conf").read_text()}
NETWORK_HOSTNAME = {name}.{DOMAIN}
COLLECTOR_HOST = 127.0.0.1:{port}
UID_DOMAIN = {DOMAIN}
TRUST_DOMAIN = {DOMAIN}
FILESYSTEM_DOMAIN = $(FULL_HOSTNAME)
SCHEDD_NAME = schedd@$(FULL_HOSTNAME)
FILETRANSFER_PLUGINS =
ENABLE_URL_TRANSFERS = false
SINGULARITY =
JAVA =
BASE_CGROUP =
# A daemon would take a collector on its own address for a child of its own master.
SEC_USE_FAMILY_SESSION = {name == "ap1"}
"""


def isolated(command, hostname, hidden, mounted, stage):
    """`command` on a machine where `hidden` are empty, and `mounted` maps targets to sources.

    The sources are first mounted in the folder `stage`, because they may be in a hidden folder.
    """
    steps = [["hostname", hostname], ["cd", stage]]
    for n, source in enumerate(mounted.values()):
        steps += [["mkdir", "-p", n], ["mount", "--rbind", source, n]]
    steps += [["mount", "-t", "tmpfs", "hidden", folder] for folder in sorted(hidden, reverse=True)]
    for n, target in enumerate(mounted):
        steps += [["mkdir", "-p", target], ["mount", "--no-canonicalize", "--rbind", n, target]]
    lines = ["set -e", *(shlex.join(map(str, step)) for step in steps), 'cd "$OLDPWD"', 'exec "$@"']
    return [*AS_ROOT, "sh", "-c", "\n".join(lines), "sh", *map(str, command)]


class Host:
    """It sees its own disk at `seen_at`. From outside, that disk is at `disk`."""

    def __init__(self, root, name, release, port):
        self.name, self.release, self._port = name, release, port
        self.disk, self.seen_at = root / "disks" / name, root / "local"
        self._master, self._stage = None, root / "stage"
        for folder in ("etc", "log", "spool", "execute", "lock", "run", *_SECRET_FOLDERS):
            (self.disk / folder).mkdir(mode=0o700, parents=True)

    def configure(self, text):
        """Returns whether that changed anything."""
        whole = base_config(self.release, self._port, self.name, self.seen_at) + text
        file = self.disk / "etc/condor_config"
        changed = not file.exists() or file.read_text() != whole
        file.with_suffix(".new").write_text(whole)
        file.with_suffix(".new").replace(file)
        return changed

    def start(self, hidden, mounted):
        self._view = hidden, mounted
        # HTCondor looks for its config in /usr/local/etc too, so no variable has to name it.
        own = {self.seen_at: self.disk, "/usr/local/etc": self.disk / "etc"}
        hidden = [*hidden, *filter(os.path.isdir, [Path("/etc/condor")])]
        master = [*AS_USER, self.release.folder / "sbin/condor_master", "-f"]
        with (self.disk / "log/start").open("w") as log:
            self._master = subprocess.Popen(
                isolated(master, f"{self.name}.{DOMAIN}", hidden, mounted | own, self._stage),
                env=BARE | {processes.MARKER: str(self.disk)},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start_again(self):
        self.start(*self._view)

    @property
    def started(self):
        return self._master is not None

    def reconfigure(self):
        self._master.send_signal(signal.SIGHUP)

    def check_alive(self):
        assert self._master.poll() is None, (self.disk / "log/start").read_text()

    def processes(self, role=None):
        return [p for p in processes.of_pool(self.disk) if role in (None, processes.role(p))]

    def daemon(self, role):
        (found,) = (p for p in self.processes(role) if p.ppid() == self._master.pid)
        return found

    def ends_of_logs(self):
        logs = [*self.disk.glob("log/S[ch]*Log"), *self.disk.glob("log/Start*Log*")]
        ends = {log: log.read_text(errors="replace").splitlines()[-15:] for log in logs}
        return "\n".join(f"{self.name} {log.name}: {line}" for log in ends for line in ends[log])

    def stop(self):
        if self._master:
            self._master.send_signal(signal.SIGSTOP)  # It would start its daemons again.
            while found := self.processes():
                processes.end(found, signal.SIGKILL, 10)
            self._master.wait()
            self._master = None


def users_folders():
    """What a node lacks: the user's home, this checkout, its Python and all temporary files."""
    found = {Path.home(), Path(__file__).parent.parent, Path(sys.prefix), Path(sys.base_prefix)}
    found |= {Path("/tmp"), Path("/var/tmp")}
    # A system's Python cannot be hidden, but it has none of the user's packages.
    return {each.resolve() for each in found if each.is_dir()} - {Path("/"), Path("/usr")}


def provide_python(folder):
    """A Python that the site offers on its nodes, as in CVMFS. Returns it, and what to mount."""
    program = folder / "bin/python"
    program.parent.mkdir(parents=True)
    inside = Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve())
    program.write_text(
        f'#!/bin/sh\nexport PYTHONHOME="{folder}/base" PYTHONPATH="{folder}/packages"\n'
        f'LD_LIBRARY_PATH="{folder}/base/lib" exec "{folder}/base/{inside}" "$@"\n'
    )
    program.chmod(0o755)
    parts = {folder / "base": sys.base_prefix, folder / "packages": sysconfig.get_path("purelib")}
    return str(program), {folder: folder} | parts
