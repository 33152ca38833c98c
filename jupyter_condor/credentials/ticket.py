"""What is known of the user's ticket, in figures and in words."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..errors import CondorError, NoTicket, TicketExpired, WrongState
from ..units import format_duration

SIGN_IN = "Sign in with kinit, `jupyter-condor ticket login` or the HTCondor sidebar."
_INSTALL = (
    "Install jupyter-condor's `kerberos` extra. It needs a C compiler and Kerberos's headers "
    "(libkrb5-dev or krb5-devel): pip install 'jupyter-condor[kerberos]'"
)
_LONGEST_WARNING = 86400


@dataclass(frozen=True)
class Ticket:
    """Times are Unix seconds. `cache` is the one that was looked at.

    The state `no_kerberos` is for a machine without it, and `no_extra` for one where our
    `kerberos` extra is not installed.
    """

    state: Literal["valid", "expired", "none", "no_extra", "no_kerberos"]
    cache: str | None = None
    principal: str | None = None
    signed_in: int | None = None
    starts: int | None = None
    expires: int | None = None
    renew_until: int | None = None
    flags: list[str] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return self.state == "valid"

    @property
    def time_left(self) -> int:
        return max(round((self.expires or 0) - time.time()), 0)

    @property
    def last_moment(self) -> int:
        """When it ends, however often it is renewed."""
        return max(self.expires or 0, self.renew_until or 0)

    @property
    def lifetime(self) -> int:
        return (self.expires or 0) - (self.starts or 0)

    @property
    def due_for_renewal(self) -> bool:
        renewable = self.valid and self.last_moment > (self.expires or 0)
        return renewable and self.time_left <= self.lifetime / 2

    @property
    def warning(self) -> str | None:
        """Its words stay the same for as long as it stands, so that it is shown once."""
        notice = min((self.last_moment - (self.signed_in or 0)) / 3, _LONGEST_WARNING)
        if not self.valid or self.last_moment - time.time() > notice:
            return None
        return (
            f"The Kerberos ticket of {self.principal} ends for good in less than "
            f"{format_duration(notice)}. Sign in again, and running jobs get the new one."
        )

    @property
    def summary(self) -> str:
        if self.valid:
            limit = format_duration(self.last_moment - time.time())
            renewable = f"renewable for {limit}" if self.renew_until else "not renewable"
            return f"{self.principal}: {format_duration(self.time_left)} left, {renewable}."
        ended = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.expires))
        return {
            "expired": f"The ticket of {self.principal} in {self.cache} expired at {ended}.",
            "none": f"No ticket: the Kerberos cache {self.cache} holds none.",
            "no_extra": "This machine has Kerberos, but jupyter-condor cannot read tickets yet.",
            "no_kerberos": "This machine is not set up for Kerberos: it has no krb5.conf.",
        }[self.state]

    @property
    def forwarding(self) -> str:
        """What its flags mean for jobs and kernels."""
        if not self.valid:
            return ""
        if "forwardable" in self.flags:
            return "It can be forwarded to jobs and kernels."
        return "It cannot be forwarded to jobs or kernels. Sign in again to get one that can."

    @property
    def hint(self) -> str:
        return {
            "expired": SIGN_IN,
            "none": f"{SIGN_IN} If your ticket is in another cache, set kerberos_cache.",
            "no_extra": _INSTALL,
            "no_kerberos": "Ask your site for one, and name it in KRB5_CONFIG.",
        }.get(self.state, "")

    def error(self) -> CondorError:
        """For what needs a valid ticket, when this is not one."""
        kinds = {"expired": TicketExpired, "none": NoTicket}
        return kinds.get(self.state, WrongState)(self.summary, self.hint)

    def to_dict(self) -> dict[str, Any]:
        derived = ("time_left", "warning", "summary", "forwarding", "hint")
        return asdict(self) | {name: getattr(self, name) for name in derived}

    def __repr__(self) -> str:
        kept = f"It is kept in {self.cache}." if self.valid else ""
        lines = (self.summary, self.forwarding, kept, self.warning, self.hint)
        return "\n".join(filter(None, lines))
