"""The kernel provisioner: Jupyter's kernel life cycle, mapped onto a job."""

from __future__ import annotations

import asyncio
import fnmatch
import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.provisioning.provisioner_base import KernelProvisionerBase
from traitlets import Dict

from ..settings import CondorSettings, load_settings
from .lobby import PORTS, Lobby

if TYPE_CHECKING:
    from ..queue.job import Job
    from .report import SlotReport
    from .slot import KernelSlot

_SHORT_PATH = 60


class CondorProvisioner(KernelProvisionerBase):
    """A start returns once the job is queued. A restart keeps the slot."""

    profile = Dict(help="What the kernel asks of the pool; `kernel add` writes it.").tag(
        config=True
    )

    _slot: KernelSlot | None = None
    _sockets: Path | None = None
    _launched = False

    @property
    def job(self) -> Job | None:
        return self._slot.job if self._slot else None

    @property
    def report(self) -> SlotReport | None:
        """What is in force in the slot, once its agent has dialled back."""
        return self._slot.relay.report if self._slot else None

    @property
    def has_process(self) -> bool:
        return self._launched

    async def pre_launch(self, **kwargs: Any) -> dict[str, Any]:
        command = [*self.kernel_spec.argv, *kwargs.pop("extra_arguments", [])]
        return await super().pre_launch(cmd=command, **kwargs)

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        settings = load_settings(self.config)
        cwd = Path(kwargs.get("cwd") or ".").absolute()
        if self._slot and self._slot.relay.end_reason:
            await self._close_slot()
        if not self._slot:
            self._slot = await asyncio.to_thread(self._submit, settings, cwd)
            self.log.info("Kernel %s is job %s", self.kernel_id, self._slot.job.id)
        self._sockets = self._sockets or _socket_folder()
        prefix, session = str(self._sockets / "k"), self.parent.session  # type: ignore[union-attr]
        scheme, language = session.signature_scheme, self.kernel_spec.language
        order = {
            "argv": cmd,
            "cwd": str(cwd),
            "env": self._forwarded(kwargs["env"], settings),
            "key": session.key.decode(),
            "signature_scheme": scheme,
        }
        opened = self._slot.relay.launch(
            lambda: Lobby(prefix, session.key, scheme, language), order
        )
        await asyncio.wrap_future(opened)
        self._launched = True
        info: dict[str, Any] = {f"{name}_port": port for name, port in PORTS.items()}
        info |= {"transport": "ipc", "ip": prefix, "key": session.key, "signature_scheme": scheme}
        self.connection_info = cast(KernelConnectionInfo, info)
        return self.connection_info

    def _submit(self, settings: CondorSettings, cwd: Path) -> KernelSlot:
        # Jupyter loads every provisioner just to list kernels, so the rest waits until now.
        from .profiles import Profile
        from .slot import KernelSlot

        profile = Profile.from_dict(self.profile)
        name = f"kernel {Path(self.kernel_spec.resource_dir).name}"
        return KernelSlot(profile.open_pool(settings), profile, str(self.kernel_id), name, cwd)

    def _forwarded(self, env: dict[str, str], settings: CondorSettings) -> dict[str, str]:
        """The server's environment holds secrets and paths that are not the slot's business."""
        return {
            name: value
            for name, value in env.items()
            if name in self.kernel_spec.env
            or any(fnmatch.fnmatchcase(name, pattern) for pattern in settings.kernel_env_keep)
        }

    async def poll(self) -> int | None:
        return self._slot.relay.exit_code if self._slot else 0

    async def wait(self) -> int | None:
        while (code := await self.poll()) is None:
            await asyncio.sleep(0.02)
        self._launched = False
        return code

    async def send_signal(self, signum: int) -> None:
        if self._slot:
            await asyncio.wrap_future(self._slot.relay.send_signal(signum))

    async def kill(self, restart: bool = False) -> None:
        await self.send_signal(signal.SIGKILL)

    async def terminate(self, restart: bool = False) -> None:
        await self.send_signal(signal.SIGTERM)

    async def cleanup(self, restart: bool = False) -> None:
        # Only here can `restart` be trusted: the restarter calls kill(restart=False).
        if not restart:
            await self._close_slot()
            if self._sockets:
                shutil.rmtree(self._sockets, ignore_errors=True)
            self._sockets, self._launched = None, False

    async def _close_slot(self) -> None:
        slot, self._slot = self._slot, None
        if slot:
            try:
                closing = asyncio.get_running_loop().run_in_executor(None, slot.close)
            except RuntimeError:  # nbclient cleans up at exit, when no thread can start.
                slot.close()
            else:
                await closing


def _socket_folder() -> Path:
    """A private folder whose path leaves room for a socket's name."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = len(os.fsencode(runtime)) < _SHORT_PATH and os.access(runtime, os.W_OK)
    return Path(tempfile.mkdtemp(prefix="jupyter-condor-", dir=runtime if usable else "/tmp"))
