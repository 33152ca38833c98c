"""A kernel's job, from its submit until it is removed or left to the next Jupyter server."""

from __future__ import annotations

import atexit
import contextlib
import logging
import ssl
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from ..credentials import copies
from ..errors import CondorError, JobNotFound, NoPool, WrongState
from ..jobs.job import Job
from ..jobs.job_set import JobSet
from ..logs import dropped, tolerate
from ..model import JobInfo, Status
from ..settings import CondorSettings
from ..submit import forwarding
from ..submit.options import SubmitOptions
from ..threads import ThreadGroup
from ..waiting import wait_until
from . import (
    connection_setup,
    description,
    leftovers,
    reasons,
    records,
    saved_variables,
    ssh_forward,
    status,
)
from .control_socket import ControlSocket
from .credential_forwarder import CredentialForwarder
from .folder_sync import FolderSync
from .kernel_credentials import KernelCredentials
from .listener import Listener, new_identity
from .other_nodes import OtherNodes
from .profiles import Profile
from .relay import Relay
from .slot_variables import SlotVariables
from .submitter import KernelSubmitter

log = logging.getLogger(__name__)
_CHECK_SECONDS = 0.25
_EXPLAIN_AFTER = 2
_SSH_AFTER = 8
_LEAVE_SECONDS = 1


class Mover(Protocol):
    def handle(self, message: dict[str, Any]) -> None: ...

    def to_dict(self) -> dict[str, Any] | None: ...


class KernelSlot:
    """Follows the job, and tells the relay why it waits and when it has ended."""

    def __init__(
        self,
        record: records.Record,
        settings: CondorSettings,
        listener: Listener,
        noun: str = "kernel",
    ) -> None:
        self.record = record
        self.profile = Profile.from_dict(record.fields.profile)
        limit, cwd = self.profile.folder_bytes(settings) or 0, Path(record.fields.cwd)
        folder = FolderSync(cwd, self.profile.sent_files, limit, record.folder / "synced.json")
        self.relay = Relay(self.profile.objection_to, record.fields.grace, noun, folder)
        self.variables = SlotVariables(record, self.relay, settings.kernel_variables_limit)
        self.mover: Mover | None = None
        self.job: Job | None = None
        self._folder = folder
        self.ending: reasons.Ending | None = None
        self._settings = settings
        self._listener = listener
        self._info: JobInfo | None = None
        self._submitter: KernelSubmitter | None = None
        self._other_nodes: OtherNodes | None = None
        self._problem: str | None = None
        self._ssh = ssh_forward.SshForward(
            record.fields.ssh_ports, record.fields.host, listener, record.folder
        )
        self._control = self._open_control_socket()
        self._threads = ThreadGroup("kernel")
        self._remove_lock = threading.Lock()
        self._serving = self._removed = self._was_running = self._ran_again = False
        self._explain_at = time.monotonic() + _EXPLAIN_AFTER
        self._disconnected_since: float | None = None
        self._connections = 0
        self._forwarder = (
            CredentialForwarder(record, self.relay, settings) if record.fields.all_owners else None
        )
        self.relay.notice = _waiting_notice(record.fields.job)
        atexit.register(self._at_exit)

    @classmethod
    def submit(
        cls,
        profile: Profile,
        settings: CondorSettings,
        id: str,
        name: str,
        cwd: Path,
        replaces: KernelSlot | None = None,
        root: Path | None = None,
        noun: str = "kernel",
        spare_for: KernelSlot | None = None,
        launch: records.LaunchRequest | None = None,
    ) -> KernelSlot:
        """Queue a job. `root` is the Jupyter server's folder, and `noun` is "kernel" or "shell".

        `replaces` is a slot that has ended. It is closed only once the new job is queued, so after
        a failure it can still tell the notebook why. `spare_for` is a slot whose kernel is to move.
        `launch` is what `relay.launch` will get, so that the slot can start that kernel early.
        """
        if replaces:
            replaces._free_resources()
        pool = profile.open_pool(settings)
        profile, schedd = profile.bound_to(pool), pool.submit_watcher().schedd
        withdrawn_at = copies.withdrawn_at()
        given = KernelCredentials(schedd, profile, cwd)
        fields = records.Fields(
            id=id,
            name=name,
            cwd=str(cwd),
            created=time.time(),
            profile=profile.to_dict(),
            principal=given.principal,
            owners=given.other_owners,
            last_withdrawal=withdrawn_at,
            identity=new_identity(),
            grace=settings.kernel_grace,
            is_spare=spare_for is not None,
            # The steps below fill in the rest before the record is saved.
            host="",
            port=0,
            ssh_ports=[],
            job="",
            sockets="",
        )
        with contextlib.ExitStack() as undo:
            record = records.Record.create(fields)
            undo.callback(record.delete)
            listener = connection_setup.listen(record, pool, schedd.address())
            undo.callback(listener.close)
            early = launch if connection_setup.may_start_early(record, profile) else None
            secret = connection_setup.secret(record, profile, pool, noun == "kernel", early)
            description.write_files(record.folder, secret)
            trusted_nodes = forwarding.trust_clause(schedd) if given.principal else None
            label = "shell" if name == "shell" else f"kernel {name}"
            options = SubmitOptions(
                schedd=schedd.name,
                name=label,
                cwd=record.folder,
                append=given.job_keys,
                reboot_safe=False,
                check=False,
            )
            made = spare_for._folder.made_by_kernel if spare_for else []
            submitter = KernelSubmitter(pool, profile, record, options, root, trusted_nodes, made)
            if job := submitter.queue_at_once():
                undo.callback(job.remove)
            if replaces:
                replaces.close()
            # Clients keep their addresses from one slot to the next.
            previous = replaces.record.fields.sockets if replaces else None
            fields.job = str(job.id) if job else ""
            fields.sockets = connection_setup.socket_folder(previous)
            record.save_when_possible() if replaces else record.save()
            slot = cls(record, settings, listener, noun)
            undo.pop_all()
        slot.job, slot._submitter, slot._folder.inherited = job, submitter, made
        slot._other_nodes = OtherNodes(pool, submitter.queue)
        slot.relay.notes += submitter.warnings + given.warnings
        if slot._forwarder:
            slot._forwarder.sync()
        slot._threads.start(lambda: leftovers.sweep(settings, slot._threads.stopping))
        return slot

    @classmethod
    def adopt(cls, record: records.Record, settings: CondorSettings) -> KernelSlot:
        """Take over a claimed record. No daemon is asked, so open pages can reconnect at once."""
        fields = record.fields
        listener = Listener(fields.host, [fields.port], fields.identity, record.folder)
        record.delete_sockets()
        fields.sockets = connection_setup.socket_folder()
        record.save()
        return cls(record, settings, listener)

    def serve(self) -> None:
        """Accept the agent. Call `relay.launch` first, or the agent's buffered output is lost."""
        if not self._serving:
            self._serving = True
            self._listener.start(self._on_connect)
            self._threads.start(self._follow)
            if self._forwarder:
                self._forwarder.loop.start()

    def status(self) -> status.Row:
        row = status.describe(self.record, self.relay, self._info)
        has = self._forwarder.summaries if self._forwarder and not self.relay.end_reason else {}
        row |= {"ticket": has.get("kerberos"), "proxy": has.get("x509"), "token": has.get("token")}
        row |= {"problem": self._problem}
        if not self.mover:
            return row
        saved, has_ended = saved_variables.offered_to(self.record), bool(self.relay.end_reason)
        has_variables = self.variables.last and saved if has_ended else self.relay.is_ready
        can_move = bool(has_variables and self.relay.can_move and self.variables.limit)
        offer = saved and saved.to_dict()
        return row | {"can_move": can_move, "move": self.mover.to_dict(), "saved": offer}

    def inherit_files(self, old: KernelSlot) -> None:
        self._folder.inherited = old._folder.made_by_kernel

    def take_over(self, old: KernelSlot) -> None:
        """Become the kernel's slot, and make `old` the spare. Clients keep their addresses."""
        ours, theirs = self.record.fields, old.record.fields
        ours.sockets, theirs.sockets = theirs.sockets, ours.sockets
        try:
            control = self._open_control_socket()
        except OSError:
            ours.sockets, theirs.sockets = theirs.sockets, ours.sockets
            raise
        old.relay.hand_over(self.relay)
        control, self._control = self._control, control
        control.close()
        ours.kernelspec, ours.server = theirs.kernelspec, theirs.server
        ours.session, ours.is_spare, theirs.is_spare = theirs.session, False, True
        self.record.save_when_possible()
        old.record.save_when_possible()

    def _open_control_socket(self) -> ControlSocket:
        return ControlSocket(self.record.fields.sockets, self.relay, self.status, self._on_move)

    def _on_move(self, message: dict[str, Any]) -> None:
        if not self.mover:
            raise WrongState(
                f"Job {self.record.fields.job} has no kernel, so it has no variables.",
                "To list your kernels, run: jupyter-condor kernel status",
            )
        self.mover.handle(message)

    def explain_failed_restart(self, error: CondorError) -> None:
        """From now on each cell fails with this error, instead of the reason why the job ended."""
        self._problem = error.code
        self.relay.end_hint = f"{error.hint} Then restart the kernel.".strip()
        self.relay.end_reason = f"The kernel could not be restarted. {error.message}"

    def close(self) -> None:
        """End the job, and move its output files to the notebook's folder."""
        self.relay.wait_for_files(self._settings.submit_timeout)
        self._stop_serving(end_agent=True)
        try:
            self._remove_job()
            leftovers.finish(self.record)
        finally:
            self._ssh.close()
            self._control.close()  # Last, so that a terminal can learn that the job was stopped.
            self._threads.stop()

    def detach(self) -> None:
        """Leave the job running, for a later `adopt`."""
        self._stop_serving(end_agent=False)
        self._ssh.close()
        self._control.close()
        self.record.touch()
        self.record.release()
        self._threads.stop(timeout=1)  # A hung schedd must not delay the server's exit.

    def _free_resources(self) -> None:
        """Free the port and return the output files, because the next job may need both."""
        wait_until(lambda: self.variables.is_final, self._settings.submit_timeout)
        self._listener.close()
        self._remove_job()

    def _at_exit(self) -> None:
        """A server can exit without stopping its extensions, for example if its port is taken."""
        fields = self.record.fields
        self.detach() if fields.server and not fields.is_spare else self.close()

    def _stop_serving(self, end_agent: bool) -> None:
        atexit.unregister(self._at_exit)
        self._threads.stopping.set()
        if self._forwarder:
            self._forwarder.loop.stop()
        self._listener.close()
        self.variables.close()
        self.relay.close(end_agent)

    def _on_connect(self, connection: ssl.SSLSocket, hello: dict[str, Any]) -> None:
        instance = str(hello.get("instance"))
        if self.record.fields.instance is None:
            self.record.fields.instance = instance
            self.record.save_when_possible()
        # A second run of the job has the same token, but not the kernel's state.
        if instance != self.record.fields.instance:
            connection.close()
            self._ran_again = True
        elif "variables" in hello:
            self.variables.attach(connection, hello)
        elif "terminal" in hello:
            self._control.attach_terminal(connection, hello["terminal"])
        else:
            self.relay.attach_agent(connection, hello)

    def _pack_and_queue(self, submitter: KernelSubmitter) -> None:
        def show(step: str, done: float | None) -> None:
            if self._threads.stopping.is_set() or self.relay.end_reason:
                raise CondorError(f"The {self.relay.noun} was stopped.")
            self.record.touch()
            self.relay.notice = f"{step}{f': {done // 0.05 * 5:.0f}%' if done else ''}."

        try:
            submitter.build(show)
            with self._remove_lock:
                if not self._removed and not self._threads.stopping.is_set():
                    self._follow_instead(submitter.queue())
            self.relay.notes += submitter.warnings
        except CondorError as error:
            self._problem = error.code
            hint = f"{error.hint} {reasons.restart_hint(self.relay.noun)}".strip()
            self._end(reasons.Ending(error.message, hint))

    def _follow_instead(self, job: Job | None) -> None:
        """The caller holds `_remove_lock`."""
        self.job, self.record.fields.job, self._info = job, str(job.id) if job else "", None
        self.record.save_when_possible()
        self.relay.notice = _waiting_notice(self.record.fields.job)
        self._explain_at = time.monotonic() + _EXPLAIN_AFTER

    def _end(self, ending: reasons.Ending) -> None:
        if (others := self._other_nodes) and self.job and self.record.fields.instance is None:
            if self._move_to_another_node(others, self.job, ending):
                return
            ending = others.final(ending)
        self.ending = self.ending or ending
        self.relay.end(ending.reason, ending.hint)

    def _move_to_another_node(self, others: OtherNodes, old: Job, ending: reasons.Ending) -> bool:
        with self._remove_lock:
            if self._removed or not (new := others.retry(old, ending)):
                return False
            self._follow_instead(new)
        with tolerate(f"remove job {old.id}, which has failed to start"):
            old.remove()
        self.relay.notice = (
            f"It could not start on {', '.join(others.failures)}, so job {new.id} is waiting for "
            "another node."
        )
        return True

    def _remove_job(self) -> None:
        with self._remove_lock:
            self._removed |= not self.record.fields.job
            if self._removed:
                return
            try:
                job = self.job or leftovers.job_of(self.record, self._settings)
                healthy = self.relay.report and not self.ending
                if healthy and self.profile.files("transfer_output_files"):
                    self.relay.send_event("leave")
                    self._wait_for_output_files(job)
                self._ssh.close()  # Its sshd outlasts the job's signal, and would keep the slot.
                job.remove()
                self._removed = True
            except CondorError as error:
                # Once its relay is closed, the agent exits by itself.
                log.warning("Cannot remove the kernel's job %s: %s", self.record.fields.job, error)
            leftovers.bring_back(self.record)

    def _wait_for_output_files(self, job: Job) -> None:
        """The word to leave may still be in the ssh forward, which then keeps the job alive."""
        with tolerate("wait for a kernel's output files", TimeoutError):
            with contextlib.suppress(TimeoutError):
                JobSet.of(job).wait(_LEAVE_SECONDS, lambda jobs: None)
            self._ssh.close()
            JobSet.of(job).wait(self._settings.submit_timeout, lambda jobs: None)

    def _follow(self) -> None:
        while not self.relay.end_reason:
            self.record.touch()
            self.variables.update_offer()
            try:
                self._check_job()
            except (JobNotFound, NoPool) as error:
                self._end(
                    reasons.Ending(f"The {self.relay.noun}'s job no longer exists. {error.message}")
                )
            except (CondorError, OSError) as error:
                dropped(f"follow the job {self.record.fields.job}", error)
                self._threads.sleep(self._settings.query_timeout)
            if not self._threads.sleep(_CHECK_SECONDS):
                return
        while not self.variables.is_final and self._threads.sleep(0.02):
            self.record.touch()
        self._remove_job()
        self._ssh.close()
        while self._threads.sleep(1):
            self.record.touch()

    def _check_job(self) -> None:
        if (submitter := self._submitter) and not self.job:
            self._pack_and_queue(submitter)
            return
        job = self.job = self.job or leftovers.job_of(self.record, self._settings)
        reported, watcher = self.relay.report is not None, job.watcher
        info = self._info = job.info
        noun = self.relay.noun
        if submitter and self.relay.report and not self._was_running:
            submitter.learn_from(self.relay.report)
        if submitter and info.done and not reported and submitter.correct_guess(info.exit_code):
            with self._remove_lock:
                self._follow_instead(None)
            with tolerate(f"remove job {job.id}, whose node lacks its Python"):
                job.remove()
        elif ending := reasons.why_ended(job, info, noun):
            if not reported and info.exit_code == 1 and (ssh_log := self._ssh.log_tail):
                also = f"\nA connection through condor_ssh_to_job failed too: {ssh_log}"
                ending = replace(ending, reason=ending.reason + also)
            self._end(ending)
        elif self._ran_again or (info.status is Status.IDLE and self._was_running):
            self._end(reasons.why_vacated(job, noun, self._threads.stopping))
        # HTCondor would try a broken image again and again, and never hold the job.
        elif (error := watcher.errors_in_slot.get(job.id)) and not reported:
            self._end(reasons.cannot_start(job, error, noun))
        elif info.status is Status.RUNNING:
            self._was_running |= reported
            self.relay.notice = f"Job {job.id} is starting.{self._ssh.trouble}"
            self._maintain_ssh_forward(job)
        elif info.status is Status.IDLE and time.monotonic() > self._explain_at:
            self.relay.notice, can_start = reasons.why_waiting(job)
            if not can_start and self._other_nodes and (failed := self._other_nodes.failures):
                self._end(replace(list(failed.values())[-1], blames_node=False))
            self._explain_at = time.monotonic() + watcher.schedd.site.steady_interval

    def _maintain_ssh_forward(self, job: Job) -> None:
        # An agent can connect and die between two checks.
        seen, self._connections = self._connections, self.relay.connections
        if self._connections > seen or self.relay.connected or not self.record.fields.ssh_ports:
            self._ssh.note_connection()
            self._disconnected_since = None
            return
        self._disconnected_since = self._disconnected_since or time.monotonic()
        is_only_way = self._settings.kernel_transport == "ssh" or not self.record.fields.host
        delay = 0 if is_only_way else _SSH_AFTER
        if is_only_way and self._ssh.is_forbidden and self.relay.report is None:
            self._end(reasons.no_ssh_to_job(self._ssh.log_tail, self.relay.noun))
        elif time.monotonic() - self._disconnected_since >= delay:
            self._ssh.keep_open(job.watcher.schedd, job.id)


def _waiting_notice(job: str) -> str:
    return f"Job {job} is waiting for a slot." if job else "Packing your environment for the nodes."
