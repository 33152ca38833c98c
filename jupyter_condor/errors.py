"""Every error that we raise says what happened and what to do next."""

from __future__ import annotations

import logging
import traceback


class CondorError(Exception):
    """The base class of all our errors.

    Attributes:
        code: A word for the kind of error. It stays the same in later releases.
        message: What happened. Its wording may change.
        hint: The next step to take. It may be empty.
    """

    code = "failed"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message

    def to_dict(self) -> dict[str, str]:
        """The error in the shape of a REST reply."""
        return {"code": self.code, "message": self.message, "hint": self.hint}

    def _render_traceback_(self) -> list[str]:
        """What IPython shows. Frames would bury the message, so only a debug log has them."""
        if logging.getLogger("jupyter_condor").isEnabledFor(logging.DEBUG):
            return traceback.format_exception(type(self), self, self.__traceback__)
        return [f"{type(self).__name__}: {self}"]


class InvalidInput(CondorError, ValueError):
    """An id, constraint, size or other argument is not valid."""

    code = "invalid_input"


class TooLarge(InvalidInput):
    """A request is past one of the stated limits."""

    code = "too_large"


class InvalidSubmit(InvalidInput):
    """The description was refused, and nothing was queued."""

    code = "invalid_submit"


class CheckFailed(InvalidSubmit):
    """The check before a submit found a mistake. `check=False` skips that check."""


class MissingKey(InvalidSubmit):
    """The site requires a submit key, and the jobs do not set it. `Pool.remember` stores one.

    Attributes:
        key: The submit key.
    """

    code = "missing_key"
    key = ""

    def to_dict(self) -> dict[str, str]:
        """The error in the shape of a REST reply."""
        return super().to_dict() | {"key": self.key}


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


class Disconnected(Unreachable):
    """There is no ssh connection to the access point."""

    code = "disconnected"


class LoginFailed(CondorError):
    """ssh could not log in, or refused the host's key. It is not tried again unasked."""

    code = "login_failed"


class NotAuthenticated(CondorError):
    """A daemon could not tell who you are."""

    code = "not_authenticated"
    methods: tuple[str, ...] = ()  # The authentication methods that were tried.
    summary = ""  # The message without the cause of each method's failure.


class NoCredential(NotAuthenticated):
    """An X.509 proxy or a bearer token is needed, and there is no valid one."""

    code = "no_credential"


class NoTicket(NotAuthenticated):
    """A Kerberos ticket is needed, and there is no valid one."""

    code = "no_ticket"


class TicketExpired(NoTicket):
    """The Kerberos ticket has expired."""

    code = "ticket_expired"


class NotAllowed(CondorError):
    """The daemon knows who you are, but refuses the request."""

    code = "not_allowed"


class NotFound(CondorError, LookupError):
    """A schedd, kernelspec or output file of that name does not exist."""

    code = "not_found"


class JobNotFound(NotFound):
    """Neither the queue nor the history has the job."""

    code = "job_not_found"


class AmbiguousJob(CondorError):
    """An id with no schedd in it fits jobs on several schedds."""

    code = "ambiguous_job"


class WrongState(CondorError):
    """The state of the job or run does not allow what was asked."""

    code = "wrong_state"


class JobHeld(CondorError):
    """A job that was waited for is on hold."""

    code = "job_held"


class RemovalStuck(WrongState):
    """A job that was removed does not leave the queue."""

    code = "removal_stuck"


class TaskFailed(CondorError):
    """One input of a run has no result.

    Attributes:
        index: The position of the input.
        input: The input itself.
        kind: One of exception, signal, exit, unpicklable, environment, removed, time, timeout,
            memory, lost, damaged and cancelled. With `wait=False` it can also be unfinished. In a
            pipeline it is skipped if an earlier step has failed.
        summary: One line on the cause.
        traceback: The traceback from the job, as text.
        exception: The function's own exception, if it could be pickled.
    """

    code = "task_failed"
    index = 0
    input: object = None
    kind = summary = traceback = ""
    exception: BaseException | None = None

    def __repr__(self) -> str:
        return f"<TaskFailed: input {self.index}: {self.summary}>"
