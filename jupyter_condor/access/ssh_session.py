"""One run of the user's ssh program, from the login until our agent has started."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..diagnosis import ssh
from ..errors import BadConfig, CondorError, Disconnected
from ..paths import shipped
from ..threads import ThreadGroup
from ..units import release_of
from . import programs
from .multiplexer import Multiplexer

# They come after the user's own options, and ssh takes the first value of each.
_OPTIONS = {
    "ClearAllForwardings": "yes",
    "ControlMaster": "no",  # A master that exists is used. Others must not come to depend on ours.
    "RemoteCommand": "none",
    "PermitLocalCommand": "no",
    "NumberOfPasswordPrompts": "1",
    "ConnectTimeout": "20",
    "ServerAliveInterval": "15",
    "ServerAliveCountMax": "4",
    "LogLevel": "INFO",
}
PATIENCE_SECONDS = 120  # A second factor may be a tap on a phone.
_MAX_SAID_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Choices:
    """`folder` is the setting `ssh_folder`, and `env` that of the process that asked to connect."""

    options: list[str]
    folder: str
    env: dict[str, str]
    own_folders: dict[str, int]


class SshSession:
    """It ends if nothing happens until `deadline`. Its owner moves that while a person types."""

    def __init__(self, host: str, choices: Choices, askpass: str) -> None:
        self.deadline = time.monotonic() + PATIENCE_SECONDS
        self._host, self._choices = host, choices
        self._mark = f"jupyter-condor-{secrets.token_hex(8)}"
        self._said, self._is_logged_in = b"", False
        # Every login shell can read this. We type nothing until its start-up files are done.
        self._new_shell = shlex.quote(f"echo; echo {self._mark}; exec sh")
        command = ["ssh", *choices.options, *(f"-o{k}={v}" for k, v in _OPTIONS.items())]
        command += ["-T", "-x", "-a", "--", host, f"sh -c {self._new_shell}"]
        # Before OpenSSH 8.4, DISPLAY is what makes it use the program.
        asking = {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"}
        try:
            self._process = subprocess.Popen(
                command,
                env={"DISPLAY": "none"} | choices.env | asking,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise BadConfig(
                f"Cannot run ssh: {error.strerror}.", "Install OpenSSH's client."
            ) from error
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._input, self._output = self._process.stdin, self._process.stdout
        self._threads = ThreadGroup("ssh")
        self._threads.start(self._read_messages)
        self._threads.start(self._watch_deadline)

    @property
    def said(self) -> str:
        """The end of what ssh and the remote shell have printed."""
        return self._said.decode(errors="replace").replace("\r", "")

    def start_agent(self, laptop: str, report: Callable[[str], None]) -> Multiplexer:
        """Log in, and send what the access point lacks. `report` gets each step."""
        self._read_to_mark()
        if ssh.CHANGED_KEY.search(self.said):  # With StrictHostKeyChecking=no, ssh goes on.
            raise self._failure()
        self._is_logged_in = True
        facts = self._survey()
        platform, present = f"linux-{facts['machine']}", facts["programs"].split()
        if "python" not in facts:
            self._install(programs.python(platform), report)
            facts = self._survey()
        if "python" not in facts:
            raise BadConfig(
                f"{self._host} has no Python 3.9 or later, and the one that we sent does not run.",
                "Name a folder from which programs may run in the setting `ssh_folder`.",
            )
        needed = [programs.agent()]
        if release_of(facts.get("bindings", "0.0.0")) < (25, 0):
            needed.append(programs.bindings(platform, facts["version"]))
        for program in (each for each in needed if each.name not in present):
            self._install(program, report)
        agent, *bindings = (f"{facts['root']}/programs/{each.name}" for each in needed)
        words = [facts["python"], "-E", agent, facts["root"], laptop, "".join(bindings), self._mark]
        old = "-maxdepth 1 -name 'agent-*' -mtime +30 -exec rm -rf {} +"
        self._run(
            f'touch {shlex.quote(agent)}; find "$root/programs" {old}; cd; exec {shlex.join(words)}'
        )
        self.deadline = float("inf")
        return Multiplexer(self._output, self._input)

    def close(self, patience: float = 0) -> None:
        """With `patience`, the agent gets that long to end first."""
        if patience:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._input.close()
                self._process.wait(patience)
        self.kill()
        self._process.wait()
        self._threads.stop(1)

    def kill(self) -> None:
        """It is killed before its askpass, or it would try an empty password."""
        if self._process.returncode is None:
            for end in (os.kill, os.killpg):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    end(self._process.pid, signal.SIGKILL)

    def _survey(self) -> dict[str, str]:
        script = (
            f"parent={shlex.quote(self._choices.folder)}\n{shipped('access/survey.sh').read_text()}"
        )
        login_shell = f"command -v bash && exec bash -l -c {self._new_shell}"
        for first in ("", login_shell):  # Some sites put HTCondor on PATH only in /etc/profile.
            if first:
                self._run(first)
            if (facts := dict(re.findall(r"(?m)^jc:(\w+)=(.*)", self._run(script))))["submit"]:
                return facts
        raise BadConfig(
            f"{self._host} has no condor_submit on its PATH.",
            "Connect to a host from which you can submit jobs. If you load HTCondor by hand there, "
            "do that in your ~/.profile.",
        )

    def _install(self, program: programs.Program, report: Callable[[str], None]) -> None:
        report(f"Preparing {program.label} for the access point.")
        self.deadline = float("inf")
        archive = program.pack()
        # After a failure the shell must end, or it would read the rest of the archive as commands.
        self._run(
            f'target="$root"/programs/{program.name}; draft="$root"/programs/.draft-$$\n'
            f'mkdir "$draft" && echo {self._mark} && head -c {len(archive)} |\n'
            'tar -xzomf - -C "$draft" || { rm -rf "$draft"; exit 1; }\n'
            '[ -d "$target" ] && rm -rf "$draft" || mv "$draft" "$target"'
        )
        for at in range(0, len(archive), _BLOCK_BYTES):
            report(f"Sending {program.label}, which is done only once: {at / len(archive):.0%}.")
            self._type(archive[at : at + _BLOCK_BYTES])
        self._read_to_mark()

    def _run(self, script: str) -> str:
        """In braces, the shell has read all of it before it runs any."""
        self._type(os.fsencode(f"{{\n{script}\necho; echo {self._mark}\n}}\n"))
        return self._read_to_mark()

    def _type(self, data: bytes) -> None:
        self.deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            self._input.write(data)
            self._input.flush()
        except OSError as error:
            raise self._failure() from error

    def _read_to_mark(self) -> str:
        printed = b""
        while line := self._output.readline(_MAX_SAID_BYTES):
            if line.strip() == self._mark.encode():
                return os.fsdecode(printed)
            printed = (printed + line)[-_MAX_SAID_BYTES:]
        self._said = printed + self._said
        raise self._failure()

    def _failure(self) -> CondorError:
        self.close(patience=2)
        if self._is_logged_in and self._process.returncode == 255:  # That is ssh's own code.
            return Disconnected(f"The connection to {self._host} was lost.", "Connect again.")
        return ssh.explain(self._host, self.said, self._is_logged_in)

    def _read_messages(self) -> None:
        assert self._process.stderr
        with self._process.stderr as messages:
            while line := messages.readline(_MAX_SAID_BYTES):
                self._said = (self._said + line)[-_MAX_SAID_BYTES:]

    def _watch_deadline(self) -> None:
        while self._threads.sleep(1) and self._process.poll() is None:
            if time.monotonic() > self.deadline:
                self._said += f"\nNothing happened for {PATIENCE_SECONDS} s.\n".encode()
                self.kill()
