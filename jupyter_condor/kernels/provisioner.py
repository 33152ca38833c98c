"""The kernel provisioner: Jupyter's kernel life cycle, mapped onto a job."""

from __future__ import annotations

import asyncio
import fnmatch
import functools
import signal
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import zmq
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.provisioning.provisioner_base import KernelProvisionerBase
from traitlets import Dict

from ..errors import CondorError
from ..settings import CondorSettings, load_settings
from . import records, saved_variables
from .channels import PORTS
from .ports import Ports
from .request_buffer import RequestBuffer

if TYPE_CHECKING:
    from ..jobs.job import Job
    from .mover import KernelMover
    from .report import SlotReport
    from .slot import KernelSlot


_DETACH_SECONDS = 5  # A hung schedd must not delay the server's exit for long.


class CondorProvisioner(KernelProvisionerBase):
    """A start returns once the job is queued. A restart keeps the slot."""

    profile = Dict(help="What the kernel asks of the pool; `kernel add` writes it.").tag(
        config=True
    )

    slot: KernelSlot | None = None
    _mover: KernelMover | None = None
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
        self._cancel_move("the kernel was restarted")
        session, spec = self.parent.session, self.kernel_spec  # type: ignore[union-attr]
        earlier = None if self.slot else self._adopt(settings)
        adopted = earlier is not None
        request = earlier or records.LaunchRequest(
            id=uuid.uuid4().hex,
            argv=cmd,
            env=self._forwarded_env(kwargs["env"], settings),
            key=session.key.decode(),
            signature_scheme=session.signature_scheme,
        )
        if not self.slot:
            self.slot = await asyncio.to_thread(self._submit, settings, cwd, request)
        elif self.slot.relay.end_reason and not adopted:
            await self._replace(self.slot, settings, cwd, request)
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
        self._offer_moves(self.slot, settings)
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

    def _offer_moves(self, slot: KernelSlot, settings: CondorSettings) -> None:
        from .mover import KernelMover

        if not slot.mover:
            on_move = functools.partial(setattr, self, "slot")
            self._mover = KernelMover(slot, settings, self._root, on_move)
        slot.variables.update_offer()

    def _cancel_move(self, why: str) -> None:
        if self._mover:
            self._mover.cancel(why)

    @property
    def _root(self) -> Path | None:
        root = getattr(getattr(self.parent, "parent", None), "root_dir", None)  # A server has one.
        return Path(root) if root else None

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
            is_ours = record.fields.id == self.kernel_id and not record.fields.is_spare
            if is_ours and record.fields.launch and record.claim():
                from .slot import KernelSlot

                self.slot = KernelSlot.adopt(record, settings)
                return record.fields.launch
        return None

    async def _replace(
        self, ended: KernelSlot, settings: CondorSettings, cwd: Path, request: records.LaunchRequest
    ) -> None:
        """If a restart raises, Jupyter shows "Restarting" forever. So cells get the error."""
        try:
            self.slot = await asyncio.to_thread(self._submit, settings, cwd, request)
        except CondorError as error:
            self.log.warning("Cannot restart kernel %s: %s", self.kernel_id, error.message)
            ended.explain_failed_restart(error)
        except OSError as error:
            hint = "Check that the folder exists, and that its disk has room."
            ended.explain_failed_restart(CondorError(f"{error}.", hint))

    def _submit(
        self, settings: CondorSettings, cwd: Path, request: records.LaunchRequest
    ) -> KernelSlot:
        # Jupyter loads every provisioner just to list kernels, so the rest waits until now.
        from .profiles import Profile
        from .slot import KernelSlot

        profile = Profile.from_dict(self.profile)
        if ended := self.slot:  # It keeps the size that it has grown or moved to.
            last = ended.profile
            memory = (ended.ending and ended.ending.more_memory) or last.memory
            profile = profile.resized(last.cpus, memory, last.gpus, last.time or 0)
        name = Path(self.kernel_spec.resource_dir).name
        id = str(self.kernel_id)
        slot = KernelSlot.submit(
            profile, settings, id, name, cwd, self.slot, self._root, launch=request
        )
        self.log.info("Kernel %s is job %s", id, slot.record.fields.job or "to be queued")
        return slot

    def detach(self) -> None:
        """Disconnect and leave the kernel running. A start with its id reconnects to it."""
        self._cancel_move("Jupyter has stopped")
        slot, self.slot, self._launched = self.slot, None, False
        if slot:
            slot.detach()
        if self._mover:
            self._mover.close(timeout=_DETACH_SECONDS)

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

    async def shutdown_requested(self, restart: bool = False) -> None:
        self._cancel_move(f"the kernel was {'restarted' if restart else 'shut down'}")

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
        self._cancel_move("the kernel was shut down")
        slot, self.slot = self.slot, None
        if slot:
            try:
                closing = asyncio.get_running_loop().run_in_executor(None, self._close, slot)
            except RuntimeError:  # nbclient cleans up at exit, when no thread can start.
                self._close(slot)
            else:
                await closing

    def _close(self, slot: KernelSlot) -> None:
        slot.close()
        if self._mover:
            self._mover.close()
        saved_variables.delete_orphans_of(slot.record.fields.id)
