"""A kernel's job, from its submit until it is removed."""

from __future__ import annotations

import atexit
import contextlib
import logging
import shutil
import socket
import tempfile
import threading
from pathlib import Path

from ..errors import CondorError
from ..model import JobInfo, Status
from ..paths import state_folder
from ..queue.job import Job
from ..queue.pool import Pool
from ..queue.site import host_of
from . import description
from .listener import Listener
from .profiles import Profile
from .relay import Relay

log = logging.getLogger(__name__)
_NO_PYTHON = 78  # The exit code of launch.sh and the agent for this.
_WAYS_TO_A_PYTHON = (
    "Use an image that has Python with ipykernel, or give --python a path that the slots share."
)


class KernelSlot:
    """Submits the job, follows it, and tells the relay when and why it has ended."""

    job: Job

    def __init__(self, pool: Pool, profile: Profile, kernel_id: str, name: str, cwd: Path) -> None:
        self._closing = threading.Event()
        self._release_lock = threading.Lock()
        with contextlib.ExitStack() as undo:
            self._folder = Path(tempfile.mkdtemp(dir=state_folder("kernels")))
            undo.callback(shutil.rmtree, self._folder, ignore_errors=True)
            schedd = pool.submit_watcher().schedd
            host = pool.settings.kernel_address or _address_facing(schedd.address())
            listener = Listener(host, self._folder)
            undo.callback(listener.close)
            grace = pool.settings.kernel_grace
            self.relay = Relay(profile.image is not None, grace)
            undo.callback(self.relay.close)
            listener.start(self.relay.admit)
            description.write_files(self._folder, {**listener.secret, "grace": grace})
            keys = description.submit_keys(pool, profile, kernel_id, cwd)
            self.job = pool.submit(keys, schedd=schedd.name, name=name, cwd=self._folder)[0]
            self._undo = undo.pop_all()
        self._watcher = pool.directory.watcher(schedd.name)
        self._released = self._was_running = False
        atexit.register(self.close)
        threading.Thread(target=self._follow, daemon=True, name="jupyter-condor-slot").start()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._release()
        self._undo.close()

    def _release(self) -> None:
        with self._release_lock:
            if not self._released:
                try:
                    self.job.remove()
                    self._released = True
                except CondorError as error:
                    # Once its relay is closed, the agent leaves by itself.
                    log.warning("Cannot remove the kernel's job %s: %s", self.job.id, error.message)

    def _follow(self) -> None:
        while not self.relay.end_reason:
            connected = self.relay.report is not None
            if connected:
                (self._folder / description.SECRET).unlink(missing_ok=True)
            info = self.job.info
            if reason := self._why_over(info):
                self.relay.end(reason)
                break
            self._was_running = connected and (self._was_running or info.status is Status.RUNNING)
            waiting = "is waiting for a slot" if info.status is Status.IDLE else "is starting"
            self.relay.notice = (
                f"Job {info.id} {waiting}. This cell runs as soon as the kernel is up."
            )
            if self._closing.wait(0.25):
                return
        self._release()

    def _why_over(self, info: JobInfo) -> str | None:
        job = f"The kernel's job {info.id}"
        if info.stuck:
            return f"{job} was held: {info.hold_reason}"
        if info.status is Status.REMOVED:
            return f"{job} was removed."
        if info.status is Status.COMPLETED:
            return (
                f"{job} ended ({info.detail or 'no exit code'}). {self._last_words(info)}".strip()
            )
        if info.status is Status.IDLE and self._was_running:
            return f"{job} was evicted from its slot."
        # HTCondor would try a broken image again and again, and never hold the job.
        if (said := self._watcher.errors_in_slot.get(info.id)) and not self.relay.report:
            return f"{job} cannot start. {said}"
        return None

    def _last_words(self, info: JobInfo) -> str:
        try:
            said = self.job.read("stderr", -2000).text.strip()
        except CondorError:
            return ""
        return f"{said} {_WAYS_TO_A_PYTHON}" if info.exit_code == _NO_PYTHON else said


def _address_facing(daemon_address: str) -> str:
    """Our own address on the way to a daemon. Connecting a UDP socket sends nothing."""
    host = host_of(daemon_address)
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
    ) as probe:
        try:
            probe.connect((host, 9618))
        except OSError as error:
            raise CondorError(
                f"This machine has no route to the pool at {host}: {error.strerror}.",
                "Set CondorSettings.kernel_address to the address that slots can reach.",
            ) from None
        return str(probe.getsockname()[0])
