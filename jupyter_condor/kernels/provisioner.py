"""The kernel provisioner: Jupyter's kernel life cycle, mapped onto a job."""

from __future__ import annotations

import asyncio
import fnmatch
import signal
import uuid
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import zmq
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.provisioning.provisioner_base import KernelProvisionerBase
from traitlets import Dict

from ..errors import CondorError
from ..settings import CondorSettings, load_settings
from . import records
from .messages import PORTS
from .ports import Ports
from .request_buffer import RequestBuffer

if TYPE_CHECKING:
    from ..jobs.job import Job
    from .report import SlotReport
    from .slot import KernelSlot


class CondorProvisioner(KernelProvisionerBase):
    """A start returns once the job is queued. A restart keeps the slot."""

    profile = Dict(help="What the kernel asks of the pool; `kernel add` writes it.").tag(
        config=True
    )

    slot: KernelSlot | None = None
    _more_memory: int | None = None
    _launched = False

    @property
    def job(self) -> Job | None:
        return self.slot.job if self.slot else None

    @property
    def report(self) -> SlotReport | None:
        """The limits and the container of the slot, once its agent has connected."""
        return self.slot.relay.report if self.slot else None

    @property
    def has_process(self) -> bool:
        return self._launched

    async def pre_launch(self, **kwargs: Any) -> dict[str, Any]:
        command = [*self.kernel_spec.argv, *kwargs.pop("extra_arguments", [])]
        return await super().pre_launch(cmd=command, **kwargs)

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        settings = load_settings(self.config)
        cwd = Path(kwargs.get("cwd") or ".").absolute()
        if self.slot and self.slot.relay.end_reason:
            await self._replace(self.slot, settings, cwd)
        session, spec = self.parent.session, self.kernel_spec  # type: ignore[union-attr]
        request = None if self.slot else self._adopt(settings)
        adopted = request is not None
        if not self.slot:
            self.slot = await asyncio.to_thread(self._submit, settings, cwd)
        request = request or records.LaunchRequest(
            id=uuid.uuid4().hex,
            argv=cmd,
            env=self._forwarded_env(kwargs["env"], settings),
            key=session.key.decode(),
            signature_scheme=session.signature_scheme,
        )
        record = self.slot.record
        record.fields.launch, record.fields.kernelspec = request, spec.to_dict()
        record.save_when_possible()
        session.key, session.signature_scheme = request.key.encode(), request.signature_scheme
        prefix, debugger = (
            f"{self.slot.record.fields.sockets}/k",
            bool(spec.metadata.get("debugger")),
        )
        public_key, secret_key = self._curve_keys()
        opened = self.slot.relay.launch(
            lambda: RequestBuffer(
                Ports(prefix, adopted, secret_key), session, spec.language, debugger
            ),
            request,
        )
        self.slot.serve()
        await asyncio.wrap_future(opened)
        self._launched = True
        info: dict[str, Any] = {f"{name}_port": port for name, port in PORTS.items()}
        info |= {"transport": "ipc", "ip": prefix, "key": session.key}
        info["signature_scheme"] = session.signature_scheme
        if public_key and secret_key:
            info |= {"curve_publickey": public_key.decode(), "curve_secretkey": secret_key.decode()}
        self.connection_info = cast(KernelConnectionInfo, info)
        return self.connection_info

    def _curve_keys(self) -> tuple[bytes | None, bytes | None]:
        """The keys for Jupyter's `transport_encryption`, which came with jupyter_client 8.9.

        They protect the sockets on this machine and never go to the slot, whose tunnel has TLS.
        """
        manager: Any = self.parent
        if getattr(manager, "curve_secretkey", None):  # Clients stay connected over a restart.
            return manager.curve_publickey, manager.curve_secretkey
        if getattr(manager, "transport_encryption", "disabled") == "disabled":
            return None, None
        return zmq.curve_keypair()

    def _adopt(self, settings: CondorSettings) -> records.LaunchRequest | None:
        """If an earlier server left this kernel running, take it over and return its request."""
        for record in records.stored():
            if record.fields.id == self.kernel_id and record.fields.launch and record.claim():
                from .slot import KernelSlot

                self.slot = KernelSlot.adopt(record, settings)
                return record.fields.launch
        return None

    async def _replace(self, ended: KernelSlot, settings: CondorSettings, cwd: Path) -> None:
        """If a restart raises, Jupyter shows "Restarting" forever. So cells get the error."""
        self._more_memory = (ended.ending and ended.ending.more_memory) or ended.profile.memory
        try:
            self.slot = await asyncio.to_thread(self._submit, settings, cwd)
        except CondorError as error:
            self.log.warning("Cannot restart kernel %s: %s", self.kernel_id, error.message)
            ended.explain_failed_restart(error)
        except OSError as error:
            hint = "Check that the folder exists, and that its disk has room."
            ended.explain_failed_restart(CondorError(f"{error}.", hint))

    def _submit(self, settings: CondorSettings, cwd: Path) -> KernelSlot:
        # Jupyter loads every provisioner just to list kernels, so the rest waits until now.
        from .profiles import Profile
        from .slot import KernelSlot

        profile = Profile.from_dict(self.profile)
        profile = replace(profile, memory=self._more_memory or profile.memory)
        name = Path(self.kernel_spec.resource_dir).name
        root = getattr(getattr(self.parent, "parent", None), "root_dir", None)  # A server has one.
        id = str(self.kernel_id)
        slot = KernelSlot.submit(profile, settings, id, name, cwd, self.slot, root and Path(root))
        self.log.info("Kernel %s is job %s", id, slot.record.fields.job or "to be queued")
        return slot

    def detach(self) -> None:
        """Disconnect and leave the kernel running. A start with its id reconnects to it."""
        slot, self.slot, self._launched = self.slot, None, False
        if slot:
            slot.detach()

    def _forwarded_env(self, env: dict[str, str], settings: CondorSettings) -> dict[str, str]:
        """The variables for the slot. The server's others can hold secrets and local paths."""
        return {
            name: value
            for name, value in env.items()
            if name in self.kernel_spec.env
            or any(fnmatch.fnmatchcase(name, pattern) for pattern in settings.kernel_env_keep)
        }

    async def poll(self) -> int | None:
        return self.slot.relay.exit_code if self.slot else 0

    async def wait(self) -> int | None:
        while (code := await self.poll()) is None:
            await asyncio.sleep(0.005)
        self._launched = False
        return code

    async def send_signal(self, signum: int) -> None:
        if self.slot:
            await asyncio.wrap_future(self.slot.relay.send_signal(signum))

    async def kill(self, restart: bool = False) -> None:
        await self.send_signal(signal.SIGKILL)

    async def terminate(self, restart: bool = False) -> None:
        await self.send_signal(signal.SIGTERM)

    async def cleanup(self, restart: bool = False) -> None:
        # Only here can `restart` be trusted: the restarter calls kill(restart=False).
        if not restart:
            await self._close_slot()
            self._launched = False

    async def _close_slot(self) -> None:
        slot, self.slot = self.slot, None
        if slot:
            try:
                closing = asyncio.get_running_loop().run_in_executor(None, slot.close)
            except RuntimeError:  # nbclient cleans up at exit, when no thread can start.
                slot.close()
            else:
                await closing
