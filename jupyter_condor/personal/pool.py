"""Starting and stopping the personal pool."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shlex
import signal
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from ..bindings.client import Bindings, CallFailed
from ..errors import CondorError, InvalidInput, NoPool, WrongState
from ..logs import dropped
from ..paths import locked, state_folder, state_root, write_private
from ..records import RecordFormat
from ..settings import CondorSettings, load_settings
from ..waiting import attempts
from . import account, apptainer, commands, config, image, limits, processes, programs
from .progress import Progress, silent

_CONNECT = "To use a site's pool over ssh, run: jupyter-condor connect me@ap.example.org"
MAX_SCHEDDS = 32
_FOLDERS = ("log", "spool", "execute", "lock", "run", "passwords.d", "tokens.d", "bin")
_START_TIMEOUT = 90
_PID_FILE_TIMEOUT = 3


@dataclass(frozen=True)
class PersonalStatus:
    """The state of the personal pool. The last four fields describe its most recent start.

    Attributes:
        running: Whether its condor_master is running.
        pid: The process id of that condor_master, or None.
        folder: The folder with the pool's config, queue and logs.
        release: The folder with HTCondor's programs, or None if they are not installed.
        schedds: The names of its schedds.
        apptainer: The program that runs containers, or None.
        no_containers: The reason why `apptainer` is None.
        limits: How the memory of jobs is limited, in words.
    """

    running: bool
    pid: int | None
    folder: str
    release: str | None
    schedds: list[str]
    apptainer: str | None
    no_containers: str | None
    limits: str | None


@dataclass(frozen=True)
class _PoolRecord:
    schedds: int = 1
    apptainer: str | None = None
    no_containers: str | None = None
    limits: str | None = None
    fetch_failure: str | None = None


_RECORD = RecordFormat(_PoolRecord)


class PersonalPool:
    """A pool of real HTCondor daemons for one user. Its files are in the state folder.

    The daemons keep running after this process ends. To submit jobs, use `Pool(personal=True)`.

    Args:
        settings: Settings to use in place of those in Jupyter's config folders.

    Raises:
        BadConfig: The settings cannot be read.

    Example:
        >>> personal = jc.PersonalPool()
        >>> personal.start()
        >>> jc.Pool(personal=True).submit({"executable": "/bin/true"}).wait()
        >>> personal.stop()
    """

    def __init__(self, settings: CondorSettings | None = None) -> None:
        self.settings = settings or load_settings()
        self.folder = state_root() / "pool"
        self.config_file = self.folder / "condor_config"

    def install(self, source: str | None = None, progress: Progress = silent) -> str | None:
        """Download HTCondor and Apptainer, unless this machine has them already.

        Args:
            source: An HTCondor release to use from now on: its folder, its tarball, or the
                tarball's URL.
            progress: A function that is called with the name of each step, and with the
                fraction of it that is done (or None).

        Returns:
            None, or the reason why Apptainer could not be installed. The pool then works, but it
            cannot run containers.

        Raises:
            InvalidInput: `source` is not a release.
            CondorError: HTCondor could not be downloaded or stored, or its checksum is wrong.
        """
        if sys.platform != "linux":
            raise NoPool("The personal pool runs only on Linux.", _CONNECT)
        programs.install(self.settings, source, progress)
        try:
            apptainer.install(progress)
        except CondorError as error:
            dropped("set up Apptainer", error)
            self._update_record(fetch_failure=f"{error.message} {error.hint}")
            return f"{error.message} {error.hint}"
        self._update_record(fetch_failure=None)
        return None

    def start(
        self, schedds: int | None = None, *, fetch: bool = True, progress: Progress = silent
    ) -> bool:
        """Start the daemons, and wait until they accept jobs.

        Args:
            schedds: The number of schedds, from 1 to 32. By default it is the same as last time,
                or 1.
            fetch: Whether to download missing programs first.
            progress: As for `install`.

        Returns:
            True, or False if the pool was running already.

        Raises:
            InvalidInput: The number of schedds is out of range.
            WrongState: The pool is running with another number of schedds.
            NoPool: HTCondor is not installed, and `fetch` is false.
            BadConfig: The setting `personal_cgroup`, or the state folder, cannot be used.
            CondorError: A download failed or a daemon did not start. No daemon is left running.
        """
        if schedds is not None and not 1 <= schedds <= MAX_SCHEDDS:
            raise InvalidInput(f"A personal pool has 1 to {MAX_SCHEDDS} schedds, not {schedds}.")
        needs_apptainer = not apptainer.find() and not self._record().fetch_failure
        if fetch and not self._master() and (needs_apptainer or not programs.find()):
            self.install(progress=progress)
        with locked(state_folder("pool") / "start.lock"):
            last_count = self._record().schedds
            if self._master():
                if schedds not in (None, last_count):
                    raise WrongState(
                        f"The personal pool is running with {last_count} schedd(s), not {schedds}.",
                        "To change that number, first run: jupyter-condor pool stop",
                    )
                return False
            self._end_processes()
            try:
                self._launch(schedds or last_count, progress)
            except BaseException:
                self._end_processes()
                raise
        return True

    def stop(self) -> bool:
        """Stop every daemon and job.

        The queue is kept. Jobs that were running start from the beginning after the next `start`.

        Returns:
            True, or False if nothing was running.
        """
        if not self.folder.is_dir():
            return False
        with locked(state_folder("pool") / "start.lock"):
            return self._end_processes()

    @property
    def running(self) -> bool:
        """Whether the pool's condor_master is running."""
        return self._master() is not None

    def status(self) -> PersonalStatus:
        """Describe the pool, whether or not it is running. No daemon is asked.

        Returns:
            A PersonalStatus.

        Raises:
            BadConfig: The pool's stored record cannot be read.
        """
        master, release, record = self._master(), programs.find(), self._record()
        return PersonalStatus(
            running=master is not None,
            pid=master.pid if master else None,
            folder=str(self.folder),
            release=str(release.folder) if release else None,
            schedds=config.schedd_names(record.schedds),
            apptainer=record.apptainer,
            no_containers=record.no_containers,
            limits=record.limits,
        )

    def queue_log(self, schedd: str) -> Path:
        """Return the path of the file that changes whenever a schedd's queue changes.

        Args:
            schedd: The schedd's name, such as "ap1@localhost".
        """
        short = schedd.partition("@")[0]
        return self.folder / ("spool" if short == "ap1" else f"spool-{short}") / "job_queue.log"

    def env(self) -> dict[str, str]:
        """Return this process's environment, changed so that HTCondor's tools use this pool.

        Example:
            >>> subprocess.run(["condor_q"], env=jc.PersonalPool().env())
        """
        env = {name: value for name, value in os.environ.items() if not _is_site_variable(name)}
        return env | {"CONDOR_CONFIG": str(self.config_file)}

    def shell_lines(self) -> list[str]:
        """Return shell commands that put HTCondor's tools on PATH and make them use this pool.

        Raises:
            NoPool: The pool has never been started.
        """
        release = programs.find()
        if not release or not self.config_file.exists():
            raise NoPool("The personal pool is not set up.", "Start it: jupyter-condor pool start")
        tools = shlex.quote(f"{release.folder}/bin:{release.folder}/sbin")
        overrides = [shlex.quote(name) for name in os.environ if _is_site_variable(name)]
        return [
            f"export CONDOR_CONFIG={shlex.quote(str(self.config_file))}",
            f'export PATH={tools}:"$PATH"',
            *([f"unset {' '.join(overrides)}"] if overrides else []),
        ]

    def _record(self) -> _PoolRecord:
        return _RECORD.read(self.folder / "pool.json") or _PoolRecord()

    def _update_record(self, **fields: Any) -> None:
        _RECORD.write(state_folder("pool") / "pool.json", replace(self._record(), **fields))

    def _master(self) -> psutil.Process | None:
        try:
            return processes.daemon_with_id(
                self.folder, int((self.folder / "master.pid").read_text())
            )
        except (OSError, ValueError):
            return None

    def _launch(self, schedds: int, progress: Progress) -> None:
        release = programs.find()
        if not release:
            raise NoPool(
                "This machine has no HTCondor config, and the personal pool is not installed.",
                f"To install and start it, run: jupyter-condor pool start\n{_CONNECT}",
            )
        progress("Starting the personal pool", None)
        for name in _FOLDERS:
            state_folder("pool", name)
        for stale in self.folder.glob("log/.*_address"):
            stale.unlink()
        owner = account.choose()
        owner.chown(self.folder / "execute")  # HTCondor 25 offers no disk in another user's folder.
        runtime = self._prepare_containers(owner)
        memory_limits = limits.choose(self.settings.personal_cgroup, self.folder, release)
        text = config.render(
            self.folder, release, owner.name, schedds, runtime, memory_limits.config, self.settings
        )
        write_private(self.config_file, text)
        self._update_record(schedds=schedds, limits=memory_limits.summary)
        self._make_token(release, owner)
        log = self.folder / "log/MasterLog"
        if log.exists():
            log.replace(log.with_suffix(".old"))  # `_crash` must see only this start.
        master = release.folder / "sbin/condor_master"
        prefix = (*memory_limits.prefix, *owner.prefix)
        self._run(prefix, master, "-b", "-pidfile", str(self.folder / "master.pid"))
        self._wait_until_ready(schedds)

    def _prepare_containers(self, owner: account.Account) -> Path | None:
        """Return the program that the starter is to call, if Apptainer really runs here."""
        wrapper = self.folder / "bin/apptainer-for-jobs"
        try:
            if not (program := apptainer.find()):
                reason = self._record().fetch_failure
                raise CondorError(
                    reason or "Apptainer is not installed. Run: jupyter-condor pool install"
                )
            write_private(wrapper, image.wrapper_script(program), 0o700)
            test_command = [
                *owner.prefix,
                str(wrapper),
                "exec",
                "-C",
                str(image.build(wrapper)),
                "true",
            ]
            image.run(test_command, {image.BIND_VARIABLE: image.binds()})
        except CondorError as error:
            dropped("set up Apptainer", error)
            self._update_record(
                apptainer=None, no_containers=f"{error.message} {error.hint}".strip()
            )
            return None
        self._update_record(apptainer=str(program), no_containers=None)
        return wrapper

    def _make_token(self, release: programs.Release, owner: account.Account) -> None:
        key, token = self.folder / "passwords.d/POOL", self.folder / "tokens.d/owner"
        if not all(path.exists() for path in (key, token, token.with_name("jobs"))):
            # Some versions read a key only up to its first NUL.
            write_private(key, secrets.token_urlsafe(64))
            owner.chown(key)
            create = release.folder / "bin/condor_token_create"
            text = self._run(owner.prefix, create, "-identity", f"{owner.name}@localhost")
            # HTCondor reads only token files that the reader owns, and DAGMan may not run as we do.
            write_private(token.with_name("jobs"), text)
            write_private(token, text)
        owner.chown(key, token.with_name("jobs"))

    def _run(self, prefix: tuple[str, ...], program: Path, *arguments: str) -> str:
        inherited = ("PATH", "HOME", "LANG", "TZ", "CONDOR_CONFIG", "LD_LIBRARY_PATH")
        session = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")  # For systemd-run.
        env = {name: value for name, value in self.env().items() if name in inherited + session}
        path = f"{program.parent.parent / 'bin'}:{env.get('PATH', os.defpath)}"
        done = commands.run(
            [*prefix, program, *arguments],
            program.name,
            env={**env, "PATH": path, processes.MARKER: str(self.folder)},
            cwd=self.folder,
            start_new_session=True,
        )
        if done.returncode:
            raise self._failure(f"{program.name} failed: {done.stderr.strip()}")
        return done.stdout

    def _wait_until_ready(self, schedds: int) -> None:
        started = time.monotonic()
        with contextlib.closing(Bindings(self.env())) as bindings:
            for _ in attempts(_START_TIMEOUT):
                if self._ready(bindings, schedds):
                    return
                if time.monotonic() - started > _PID_FILE_TIMEOUT and not self._master():
                    raise self._failure("condor_master stopped.")
                if crash := self._crash():
                    raise self._failure(crash)
        raise self._failure(f"Its daemons were not ready after {_START_TIMEOUT} s.")

    def _ready(self, bindings: Bindings, schedds: int) -> bool:
        if not (self.folder / "log/.collector_address").exists():
            return False
        for kind, wanted in (("Schedd", schedds), ("Startd", 1), ("Negotiator", 1)):
            ads: list[object] = []
            try:
                question = {"kind": kind, "constraint": "true", "projection": ["Name"]}
                bindings.call("advertised", 10, ads.extend, "", None, collector=None, **question)
            except CallFailed as failed:
                dropped("ask the new collector", failed)
                return False
            if len(ads) < wanted:
                return False
        return True

    def _crash(self) -> str | None:
        """If the master has seen a daemon die, return its report and the daemon's last error."""
        logs = {
            path.name: path.read_text(errors="replace") for path in self.folder.glob("log/*Log")
        }
        if not (
            exit_line := re.search(
                r"The \w+ \(pid \d+\) (exited|died).*", logs.get("MasterLog", "")
            )
        ):
            return None
        errors = re.findall(r'^(.{17}) .*ERROR "(.*)" at line', "".join(logs.values()), re.M)
        return f"{exit_line[0]}. {max(errors)[1] if errors else ''}"

    def _failure(self, what: str) -> CondorError:
        return CondorError(
            f"The personal pool did not start. {what}",
            f"Check the setting personal_config, and the logs in {self.folder / 'log'}.",
        )

    def _end_processes(self) -> bool:
        everything = processes.of_pool(self.folder)
        if master := self._master():
            # The startd stops first. Otherwise the schedd would keep its jobs as running, and
            # after the next start wait until each job's lease has ended.
            master.suspend()
            startds = [each for each in everything if processes.role(each) == "startd"]
            processes.end(startds, signal.SIGQUIT, 10)
            processes.wait([each for each in everything if processes.role(each) == "shadow"], 5)
            processes.end([master], signal.SIGQUIT, 10)
        processes.end(everything | processes.of_pool(self.folder), signal.SIGKILL, 10)
        (self.folder / "master.pid").unlink(missing_ok=True)
        return bool(everything)


def _is_site_variable(name: str) -> bool:
    """Whether an environment variable overrides HTCondor's config."""
    return name.upper().startswith(("_CONDOR_", "CONDOR_IDS", "CONDOR_INHERIT", "CONDOR_PRIVATE"))
