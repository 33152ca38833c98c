"""A site of real HTCondor daemons that needs no root. `make site` runs this file.

It has an access point and two execute nodes, each with a disk of its own. The nodes see neither
the user's files nor their Python. The user's machine is the process that calls `login`.
"""

import contextlib
import dataclasses
import os
import secrets
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

import jupyter_condor as jc
from jupyter_condor.paths import write_private
from jupyter_condor.personal import programs
from site_hosts import (
    AS_USER,
    BARE,
    DOMAIN,
    USER,
    Host,
    base_config,
    isolated,
    provide_python,
    users_folders,
)
from site_rules import SIGN_IN_ADDRESS, Rules, write_history
from support import eventually, free_port

ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB = "access-point", "hub-shared", "hub-spooling"
SHAPES = (ON_ACCESS_POINT, SHARED_HUB, SPOOLING_HUB)
SCHEDD, SECOND_SCHEDD = f"schedd@ap1.{DOMAIN}", f"schedd@ap2.{DOMAIN}"
_NODE = """
DAEMON_LIST = MASTER STARTD
UID_DOMAIN = $(FULL_HOSTNAME)
NUM_CPUS = 4
MEMORY = 4096
# With no cgroup, a policy holds a job that uses more memory than it asked for.
MEMORY_EXCEEDED = (MemoryUsage > Memory) is true
use POLICY : WANT_HOLD_IF(MEMORY_EXCEEDED, 102, memory usage exceeded request_memory)
# A node has no signing key, so its startd cannot use a token to tell a starter of that hold.
STARTD.SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS, FS
STARTER.SEC_DAEMON_AUTHENTICATION_METHODS = FS
POLLING_INTERVAL = 2
PROCD_MAX_SNAPSHOT_INTERVAL = 2
"""
_STORER = """#!/bin/sh
printf 'Complete the authentication at:\\n    %s\\n' '{address}'
until [ -e "{home}/signed-in" ]; do sleep 0.1; done
echo '{{"access_token": "secret"}}' >"{home}/token"
"{release}/sbin/condor_store_cred" add-oauth -s "$1" -i "{home}/token" || exit
# The site has no credential monitor, which would make this file.
cp "{home}/token" "{stored}/$1.use"
"""
_WRAPPER = '#!/bin/sh\nexec "{}" "$@" -append MY.ViaWrapper=true\n'


class Login(NamedTuple):
    """A user's environment and working folder, and the file of the site's profile."""

    env: dict[str, str]
    folder: Path
    profile: Path


class SiteLab:
    def __init__(self, root):
        self.root, self.release, self.port = root, programs.find(), free_port()
        self.access_point, self.second_access_point, *self.nodes = (
            Host(root, name, self.release, self.port) for name in ("ap1", "ap2", "node1", "node2")
        )
        self.python, self._software = provide_python(root / "software")
        self.rules = Rules()
        self._sshd_template = next(self.release.folder.glob("**/*sshd_config_template"), "")
        # The access points see the homes, and not the hub.
        for name in ("local", "stage", "hub", "homes"):
            (root / name).mkdir()

    @contextlib.contextmanager
    def running(self):
        try:
            self._start()
            yield self
        finally:
            for host in (*self.nodes, self.second_access_point, self.access_point):
                host.stop()

    def _start(self):
        key = secrets.token_urlsafe(64)
        for host in (self.access_point, self.second_access_point):
            write_private(host.disk / "passwords.d/POOL", key)
        self._admin = self._client("ap1", self.access_point.disk, "")
        self.token, daemon_token = (
            self.tool("condor_token_create", "-identity", f"{name}@{DOMAIN}")
            for name in (USER, "condor")
        )
        write_private(self.access_point.disk / "tokens.d/user", self.token)  # DAGMan needs it.
        self._configure()
        self.access_point.start([self.root / "hub"], {})
        eventually(lambda: (self.access_point.disk / "log/.collector_address").exists())
        release = {self.release.folder: self.release.folder} if self._is_fetched() else {}
        for node in self.nodes:
            write_private(node.disk / "tokens.d/daemons", daemon_token)
            node.start(users_folders() | {self.root}, release | self._software)
        eventually(lambda: self._listed("-startd", self.nodes) and self._listed("-schedd"))

    def _is_fetched(self):
        return self.release.folder != Path("/usr")

    def _listed(self, kind, hosts=None):
        hosts = hosts or [self.access_point]
        for host in hosts:
            host.check_alive()
        listed = self.tool("condor_status", kind, "-af", "Machine", check=False)
        return all(f"{host.name}.{DOMAIN}" in listed for host in hosts)

    def tool(self, name, *words, check=True, input=None):
        """Run one of HTCondor's programs as the user on the access point, and return its output."""
        done = subprocess.run(
            [*AS_USER, self.release.folder / "bin" / name, *map(str, words)],
            env=BARE | {"CONDOR_CONFIG": str(self._admin)},
            cwd=self.root / "homes",
            capture_output=True,
            text=True,
            input=input,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def _client(self, name, folder, more):
        config = folder / "client_config"
        config.write_text(base_config(self.release, self.port, name, folder) + more)
        return config

    def _configure(self):
        """Returns the mark of the new config, or None if the access point's has not changed."""
        for node in self.nodes:
            text = f"{_NODE}SSH_TO_JOB_SSHD_CONFIG_TEMPLATE = {self._sshd_template}\n"
            node.configure(text + self.rules.for_nodes())  # Each job's starter reads it anew.
        text = f"DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD\n{self.rules.for_access_point()}"
        mark = str(abs(hash(text)))
        return mark if self.access_point.configure(f"{text}RULES_MARK = {mark}\n") else None

    def enforce(self, rules):
        """Switch these rules on, and all others off."""
        history = self.access_point.disk / "spool/large-history"
        if rules.history_records:
            write_history(history, self._real_record(), rules.history_records)
        before, self.rules = self.rules, rules
        if mark := self._configure():
            self.access_point.reconfigure()
            eventually(
                lambda: mark in self.tool("condor_config_val", "-schedd", "RULES_MARK", check=False)
            )
        if rules.sign_in:
            eventually(lambda: "CredD" in self.tool("condor_status", "-any", "-af", "MyType"))
            self.access_point.reconfigure()  # From HTCondor 25, a schedd advertises its credd.
            ready = 'CredDIpAddr isnt undefined || versionLT(split(CondorVersion)[1], "25.0.0")'
            eventually(
                lambda: self.tool("condor_status", "-schedd", "-const", ready, "-af", "Name")
            )
        if not rules.history_records:
            history.unlink(missing_ok=True)
        self._client("ap1", self.access_point.disk, f"HISTORY = {history}" * history.exists())
        if before.draining_schedd or before.foreign_schedd:
            self._stop_second_access_point()
        if rules.draining_schedd or rules.foreign_schedd:
            host = self.second_access_point
            host.configure(f"DAEMON_LIST = MASTER SCHEDD\n{rules.for_second_access_point()}")
            host.start([self.root / "hub"], {})
            eventually(lambda: self._listed("-schedd", [host]))

    def _stop_second_access_point(self):
        self.second_access_point.stop()
        query = f'MyType = "Query"\nTargetType = "Scheduler"\nName = "{SECOND_SCHEDD}"\n'
        query += f'Requirements = TARGET.Name == "{SECOND_SCHEDD}"\n'
        self.tool("../sbin/condor_advertise", "INVALIDATE_SCHEDD_ADS", input=query)
        eventually(
            lambda: SECOND_SCHEDD not in self.tool("condor_status", "-schedd", "-af", "Name")
        )

    def _real_record(self):
        self.enforce(Rules())
        text = "executable = /bin/true\nshould_transfer_files = YES\nqueue\n"
        job = self.tool("condor_submit", "-terse", "-", input=text).split()[0]
        return eventually(lambda: self.tool("condor_history", "-long", job).strip())

    def clear(self):
        """Empty the queue and the history. Job numbers go on from before."""
        for flags in ([], ["-forcex"]):
            self.tool("condor_rm", "-all", *flags, check=False)
            with contextlib.suppress(AssertionError):
                eventually(lambda: not self.tool("condor_q", "-all", "-af", "ProcId"), 10)
                break
        with contextlib.suppress(FileNotFoundError):
            os.truncate(self.access_point.disk / "spool/history", 0)

    def login(self, shape):
        """A new account of the user's, on the access point or on a hub that has only a token."""
        assert shape in SHAPES
        parent = self.root / ("hub" if shape == SPOOLING_HUB else "homes")
        home = Path(tempfile.mkdtemp(dir=parent))
        for name in ("work", "bin", ".condor/tokens.d", ".condor/log"):
            (home / name).mkdir(mode=0o700, parents=True)
        write_private(home / ".condor/tokens.d/user", self.token)
        own = f"SEC_TOKEN_DIRECTORY = {home}/.condor/tokens.d\n{self.rules.for_user()}"
        if self.rules.sign_in and not self.rules.no_storer:
            stored = self.access_point.disk / "credentials" / USER
            script = _STORER.format(
                address=SIGN_IN_ADDRESS, home=home, release=self.release.folder, stored=stored
            )
            write_private(home / "bin/storer", script, 0o700)
            own += f"SEC_CREDENTIAL_STORER = {home}/bin/storer\n"
        if shape == ON_ACCESS_POINT:
            own += f"SPOOL = {self.access_point.disk}/spool\n"
        config = self._client("ap1" if shape == ON_ACCESS_POINT else "hub", home / ".condor", own)
        if self.rules.wrapper:
            script = _WRAPPER.format(self.release.folder / "bin/condor_submit")
            write_private(home / "bin/condor_submit", script, 0o700)
        (profile := home / "test-site.toml").write_text(self.rules.profile())
        env = {"CONDOR_CONFIG": str(config), "JUPYTER_CONFIG_DIR": str(home / ".jupyter")}
        env |= {"JUPYTER_CONDOR_HOME": str(home / "state")}
        env |= {"PATH": f"{home}/bin:{self.release.folder}/bin:{os.environ['PATH']}"}
        return Login(env, home / "work", profile)

    def laptop(self):
        """A machine that has no token, no config and no tools, and that no other one sees."""
        home = Path(tempfile.mkdtemp(dir=self.root / "hub"))
        (home / "work").mkdir()
        (profile := home / "test-site.toml").write_text(self.rules.profile())
        env = {
            "JUPYTER_CONFIG_DIR": str(home / ".jupyter"),
            "JUPYTER_CONDOR_HOME": str(home / "state"),
        }
        return Login(env, home / "work", profile)

    def on_login_node(self, name, *command):
        """A command line for another of the user's machines, which has the same home."""
        return isolated(command, f"{name}.{DOMAIN}", ["/var/tmp"], {}, self.root / "stage")


def _with_a_flag_for_each_rule(command):
    for rule in reversed(dataclasses.fields(Rules)):
        flag = f"--{rule.name.replace('_', '-')}"
        command = click.option(flag, is_flag=rule.type is bool, default=rule.default)(command)
    return command


@click.command()
@click.option("--shape", type=click.Choice(SHAPES), default=SPOOLING_HUB, show_default=True)
@_with_a_flag_for_each_rule
def main(shape, **rules):
    """Run the test site until Ctrl-C. tests/site_rules.py describes the rules."""
    jc.PersonalPool().install()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as root, SiteLab(Path(root)).running() as lab:
        lab.enforce(Rules(**rules))
        login = lab.login(shape)
        lines = [f"export {name}={shlex.quote(value)}" for name, value in login.env.items()]
        lines += ["unset JUPYTER_CONDOR_POOL", f"cd {shlex.quote(str(login.folder))}"]
        (script := lab.root / "login.sh").write_text("\n".join([*lines, ""]))
        click.echo(f"The site is running. To log in, run this in another shell: . {script}")
        click.echo(f"To use its profile, then run: jupyter-condor site use {login.profile}")
        click.echo(f"Its nodes have a Python for maps and kernels: {lab.python}")
        click.echo("Press Ctrl-C to stop it.")
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()


if __name__ == "__main__":
    main()
