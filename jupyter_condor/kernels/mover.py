"""Moving a kernel to a new slot, and restoring saved variables, in the process that serves it.

The old kernel is given up only when the new one has its variables. Until then the new slot is a
spare, which no listing shows and no restarted server adopts.
"""

from __future__ import annotations

import contextlib
import logging
import secrets
import threading
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from ..errors import CondorError, NotFound, WrongState
from ..logs import tolerate
from ..settings import CondorSettings
from ..threads import ThreadGroup
from ..units import count_of
from ..waiting import attempts
from . import saved_variables
from .profiles import Profile
from .saved_variables import LeftBehind, Saved, as_dicts, listed, sentences
from .slot import KernelSlot
from .variable_transfer import Outcome

log = logging.getLogger(__name__)
_MOVE_AGAIN = "To try again, use Move in the HTCondor sidebar, or `jupyter-condor kernel move`."


class MoveRequest(msgspec.Struct, kw_only=True):
    """A size that is None stays as it is. A `time` of 0 is no limit."""

    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    time: int | None = None
    force: bool = False
    strict: bool = False
    free_first: bool = False


@dataclass(frozen=True)
class Progress:
    """`kind` is "move" or "restore". `state` is "waiting", "copying", or how it has ended."""

    id: str
    kind: str
    state: str
    summary: str
    job_id: str = ""
    restored: list[str] = field(default_factory=list)
    left_behind: list[dict[str, str]] = field(default_factory=list)
    error: dict[str, str] | None = None

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed", "cancelled")


class _Cancelled(Exception):
    pass


class KernelMover:
    """`root` is the Jupyter server's folder. `on_move` gets the slot that is now the kernel's."""

    def __init__(
        self,
        slot: KernelSlot,
        settings: CondorSettings,
        root: Path | None,
        on_move: Callable[[KernelSlot], None],
    ) -> None:
        self.slot, slot.mover = slot, self
        self._settings, self._root, self._on_move = settings, root, on_move
        self._progress: Progress | None = None
        self._cancelled = ""  # Why.
        self._has_switched = False
        self._lock = threading.Lock()
        self._threads = ThreadGroup("kernel-move")

    def to_dict(self) -> dict[str, Any] | None:
        return asdict(self._progress) if self._progress else None

    def handle(self, message: dict[str, Any]) -> None:
        """Begin what a request on the control socket asks for. Raises CondorError."""
        if "move" in message:
            request = msgspec.convert(message["move"], MoveRequest)
            self._check_movable()
            self._begin("move", "Its job is being submitted.", lambda: self._move(request))
        elif "restore" in message:
            saved = self._restorable(message["restore"])
            self._begin("restore", "It waits for the kernel.", lambda: self._restore(saved))
        elif not self._progress or self._progress.is_over:
            raise WrongState("This kernel is not moving, so there is nothing to cancel.")
        else:
            self.cancel("you asked for that")
            if self._has_switched:
                raise WrongState("This kernel is in its new slot already.")

    def cancel(self, why: str) -> None:
        """When this returns, the kernel's slot does not change any more."""
        with self._lock:
            self._cancelled = self._cancelled or why

    def close(self, timeout: float | None = None) -> None:
        """Call `cancel` first. This waits until the spare's job is removed."""
        self._threads.stop(timeout or self._settings.submit_timeout)

    def _check_movable(self) -> None:
        slot, relay = self.slot, self.slot.relay
        if not slot.variables.limit:
            raise WrongState(
                "Kernels cannot move, because the setting kernel_variables_limit is 0.",
                "Raise that setting, and start Jupyter again.",
            )
        if slot.variables.is_final and not self._last_saved(slot):
            raise WrongState("This kernel has ended with no saved variables.", relay.end_hint)
        if not relay.end_reason and not relay.is_ready:
            raise WrongState(
                "This kernel has not started, so it has no variables to move.",
                "Wait until it runs, or shut it down and choose another profile.",
            )
        self._check_language()

    def _check_language(self) -> None:
        if self.slot.relay.is_ready and not self.slot.relay.can_move:
            raise WrongState(
                "Only an IPython kernel can carry its variables to another slot, and only if this "
                "release of jupyter-condor has submitted its job.",
                "Save your data in files, then shut the kernel down and start another.",
            )

    def _restorable(self, id: str | None) -> Saved:
        record, relay = self.slot.record, self.slot.relay
        saved = saved_variables.find(id) if id else saved_variables.offered_to(record)
        if not saved:
            raise NotFound(
                "There are no saved variables for this kernel.",
                "To list those of other kernels, run: jupyter-condor kernel saved",
            )
        if relay.end_reason:
            raise WrongState(
                "This kernel has ended, so it cannot take variables.",
                "Restart it first. Or move it, which also restores them.",
            )
        self._check_language()
        return saved

    def _begin(self, kind: str, summary: str, work: Callable[[], None]) -> None:
        with self._lock:
            if self._progress and not self._progress.is_over:
                raise WrongState(
                    f"A {self._progress.kind} of this kernel is under way.",
                    "Wait for it, or cancel it with `jupyter-condor kernel move ID --cancel`.",
                )
            self._cancelled, self._has_switched = "", False
            self._progress = Progress(secrets.token_hex(8), kind, "waiting", summary)
        self._threads.start(lambda: self._run(kind, work))

    def _run(self, kind: str, work: Callable[[], None]) -> None:
        try:
            work()
        except _Cancelled:
            self._show("cancelled", f"The {kind} was cancelled, because {self._cancelled}.")
        except CondorError as error:
            self._fail(kind, error)
        except Exception as error:  # Whatever went wrong, the user must not wait for ever.
            log.exception("A kernel's %s failed.", kind)
            self._fail(kind, CondorError(f"{error!r}.", "Jupyter's log has the details."))

    def _fail(self, kind: str, error: CondorError) -> None:
        safe = kind == "move" and not self.slot.relay.end_reason
        message = f"The {kind} failed{', and the kernel stays where it is' * safe}. {error.message}"
        summary = f"{message} {error.hint}".strip()
        self.slot.relay.notes.append(summary)
        self._show("failed", summary, error=error.to_dict() | {"message": message})

    def _show(self, state: str, summary: str, **more: Any) -> None:
        self._progress = self._progress and replace(
            self._progress, state=state, summary=summary, **more
        )

    def _move(self, request: MoveRequest) -> None:
        old, fields = self.slot, self.slot.record.fields
        profile = old.profile.resized(request.cpus, request.memory, request.gpus, request.time)
        with contextlib.ExitStack() as undo:
            undo.callback(old.relay.resume)
            old.relay.move_hint = "It is moving to a new slot. Run cells again when it is there."
            new = self._start_spare(profile, undo)
            if request.free_first:
                self._free(old, new, request)
            self._wait_for_spare(old, new)
            saved = self._save(old, new, request)
            if saved is not old.variables.last:
                undo.callback(saved.delete)
            self._show("copying", f"The variables are being loaded in job {new.record.fields.job}.")
            new.inherit_files(old)
            outcome = new.variables.load(saved, lambda: self._check(new))
            if outcome.failed and not request.force and not old.variables.is_leaving:
                raise CondorError(
                    sentences("The new slot cannot load", outcome.failed)[0],
                    "Correct that, delete them with `del`, or force the move.",
                )
            with self._lock:
                self._check(new)
                self._switch(old, new)
            undo.pop_all()
        moved = f"The kernel has moved from job {fields.job} to job {new.record.fields.job}"
        moved += f" ({new.profile.size}), with {count_of(len(outcome.restored), 'variable')}."
        try:
            report = self._settle(saved, outcome, moved, old.relay.files_only_there)
        finally:
            new.relay.resume()
            with tolerate(f"clean up after the job {fields.job}", OSError):
                old.close()
        if (last := old.variables.last) and last is not saved:  # They were saved twice.
            last.delete()
        report()

    def _start_spare(self, profile: Profile, undo: contextlib.ExitStack) -> KernelSlot:
        old, fields = self.slot, self.slot.record.fields
        where = fields.id, fields.name, Path(fields.cwd)
        new = KernelSlot.submit(profile, self._settings, *where, root=self._root, spare_for=old)
        undo.callback(new.close)
        assert fields.launch, "a kernel that has run was launched"
        # The same key lets the clients go on. The id tells a later server which kernel this is.
        new.record.fields.launch = msgspec.structs.replace(fields.launch, id=uuid.uuid4().hex)
        new.relay.launch(None, new.record.fields.launch)
        new.serve()
        return new

    def _wait_for_spare(self, old: KernelSlot, new: KernelSlot) -> None:
        for _ in attempts(shortest=0.02, longest=0.25):
            self._check_both(old, new)
            if new.relay.is_ready:
                return
            self._show("waiting", new.relay.notice, job_id=new.record.fields.job)

    def _free(self, old: KernelSlot, new: KernelSlot, request: MoveRequest) -> None:
        """For a pool that has no room for both jobs."""
        if (saved := self._save(old, new, request)) is not old.variables.last:
            old.variables.is_wanted = False
            saved.keep()
            old.variables.last = saved
            old.relay.end_note = saved.summary
            old.relay.end("The kernel has given up its slot.")

    def _save(self, old: KernelSlot, new: KernelSlot, request: MoveRequest) -> Saved:
        """The variables of the idle kernel, or else those that it saved as it lost its slot."""

        def check() -> None:
            self._check_both(old, new)

        self._show("waiting", "It waits for the running cell. To move now, interrupt that cell.")
        for _ in attempts(shortest=0.02, longest=0.25):
            check()
            if old.variables.is_final and (last := self._last_saved(old)):
                return last
            if not old.variables.is_leaving and old.relay.pause_if_idle():
                self._show("copying", "The variables are being saved.")
                try:
                    saved = old.variables.save(check, request.force, request.strict)
                except CondorError:
                    if old.variables.is_leaving:
                        continue
                    raise
                old.relay.wait_for_files(self._settings.submit_timeout)
                return saved
        raise _Cancelled

    def _switch(self, old: KernelSlot, new: KernelSlot) -> None:
        """From here on, Jupyter's messages go to the new kernel."""
        new.mover = self
        new.take_over(old)
        old.variables.is_wanted, self.slot, self._has_switched = False, new, True
        self._on_move(new)

    def _restore(self, saved: Saved) -> None:
        slot = self.slot
        try:
            for _ in attempts(shortest=0.02, longest=0.25):
                self._check(slot)
                self._check_language()
                if slot.relay.pause_if_idle("The saved variables are being restored."):
                    break
            self._show("copying", "The variables are being loaded.", job_id=slot.record.fields.job)
            outcome = slot.variables.load(saved, lambda: self._check(slot))
            count = count_of(len(outcome.restored), "variable")
            self._settle(saved, outcome, f"Restored {count} of job {saved.fields.job}.")()
        finally:
            slot.relay.resume()

    def _settle(
        self, saved: Saved, outcome: Outcome, headline: str, files: tuple[list[str], int] = ([], 0)
    ) -> Callable[[], None]:
        """Keep only what was not loaded, and tell the next cell. The result reports the end."""
        lost: list[LeftBehind] = saved.fields.left_behind + outcome.failed
        said = [headline, *sentences("Left behind", lost)]
        said += ["A cell was cut short, and is not run again."] * saved.fields.cell_was_running
        said += [f"The new slot lacks these files: {listed(*files)}."] if files[0] else []
        saved.fields.pending, saved.fields.left_behind = [each.name for each in outcome.failed], []
        try:
            saved.keep() if outcome.failed else saved.delete()
        except (CondorError, OSError) as error:
            log.warning("Cannot keep the variables that were not loaded: %s", error)
        summary, slot = " ".join(said), self.slot
        slot.variables.update_offer(again=True)
        slot.relay.notes.append(summary)
        facts = {"restored": sorted(outcome.restored), "left_behind": as_dicts(lost)}
        return lambda: self._show("done", summary, job_id=slot.record.fields.job, **facts)

    def _last_saved(self, slot: KernelSlot) -> Saved | None:
        last = slot.variables.last
        return last if last and last.folder.exists() else None

    def _check_both(self, old: KernelSlot, new: KernelSlot) -> None:
        if old.relay.was_stopped:
            self._cancelled = self._cancelled or "the kernel was stopped"
        self._check(new)
        if old.variables.is_final and not self._last_saved(old):
            raise CondorError("The kernel has ended with no saved variables.", old.relay.end_hint)

    def _check(self, target: KernelSlot) -> None:
        if self._cancelled:
            raise _Cancelled
        if target.relay.end_reason:
            if target is self.slot:
                raise CondorError(target.relay.end_reason, target.relay.end_hint)
            raise CondorError(f"The new slot was lost. {target.relay.end_reason}", _MOVE_AGAIN)
        if (code := target.relay.exit_code) is not None and target is not self.slot:
            raise CondorError(f"The new kernel exited with code {code}.", _MOVE_AGAIN)
