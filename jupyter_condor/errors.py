"""Every error that we raise says what happened and what to do next."""

from __future__ import annotations


class CondorError(Exception):
    """A failure with a stable `code`, a `message` and a `hint` at the next step."""

    code = "failed"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "hint": self.hint}

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: our frames would only bury the message."""
        return [f"{type(self).__name__}: {self}"]


class InvalidInput(CondorError, ValueError):
    """An id, constraint, size or other argument makes no sense."""

    code = "invalid_input"


class TooLarge(InvalidInput):
    """A request is past one of the stated limits."""

    code = "too_large"


class InvalidSubmit(InvalidInput):
    """The description was refused, and nothing was queued."""

    code = "invalid_submit"


class CheckFailed(InvalidSubmit):
    """The check before a submit found a mistake. `check=False` skips that check."""


class BadConfig(CondorError):
    """HTCondor's configuration, or ours, cannot be used."""

    code = "bad_config"


class NoPool(CondorError):
    """There is no pool to talk to yet."""

    code = "no_pool"


class Unreachable(CondorError):
    """A daemon is down or cannot be found."""

    code = "unreachable"


class NoAnswer(Unreachable):
    """A daemon did not answer before the deadline."""

    code = "timeout"


class NotAuthenticated(CondorError):
    """A daemon could not tell who we are."""

    code = "not_authenticated"


class NoTicket(NotAuthenticated):
    """A Kerberos ticket is needed, and there is no valid one."""

    code = "no_ticket"


class TicketExpired(NoTicket):
    """The Kerberos ticket has expired."""

    code = "ticket_expired"


class NotAllowed(CondorError):
    """A daemon knows who we are, and says no."""

    code = "not_allowed"


class NotFound(CondorError, LookupError):
    """A schedd, kernelspec or output file of that name does not exist."""

    code = "not_found"


class JobNotFound(NotFound):
    """Neither the queue nor the history has the job."""

    code = "job_not_found"


class AmbiguousJob(CondorError):
    """A bare id names jobs on several schedds."""

    code = "ambiguous_job"


class WrongState(CondorError):
    """The job's state does not allow what was asked."""

    code = "wrong_state"


class JobHeld(CondorError):
    """A job that was waited for is on hold."""

    code = "job_held"


class RemovalStuck(WrongState):
    """A job that was removed does not leave the queue."""

    code = "removal_stuck"


class TaskFailed(CondorError):
    """One input of a run has no result. `exception` is the function's own, if it could travel.

    `kind` is exception, signal, exit, unpicklable, environment, removed, lost, damaged or
    cancelled. With `wait=False` it can also be unfinished.
    """

    code = "task_failed"
    index = 0
    input: object = None
    kind = summary = traceback = ""
    exception: BaseException | None = None

    def __repr__(self) -> str:
        return f"<TaskFailed: input {self.index}: {self.summary}>"
