"""The state of the user's Kerberos ticket, as values and as sentences."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..errors import CondorError, NoTicket, TicketExpired, WrongState
from ..units import format_duration
from .protocol import CredentialStatus, Exported

SIGN_IN = "Sign in with kinit, `jupyter-condor ticket login` or the HTCondor sidebar."
_INSTALL = (
    "Install jupyter-condor's `kerberos` extra. It needs a C compiler and Kerberos's headers "
    "(libkrb5-dev or krb5-devel): pip install 'jupyter-condor[kerberos]'"
)
_MAX_WARNING_SECONDS = 86400


@dataclass(frozen=True)
class Ticket:
    """Your Kerberos ticket at the moment when it was read. `jc.ticket()` returns one.

    It holds no key, so it is safe to print. All times are seconds since 1970.

    Attributes:
        state: "valid", "expired", "none" (the cache has no ticket), "no_kerberos" (this machine
            is not set up for Kerberos) or "no_extra" (our `kerberos` extra is not installed).
        cache: The name of the credential cache that was read.
        principal: Whose ticket it is, such as "ada@EXAMPLE.ORG".
        signed_in: When the password or keytab was last used.
        starts: When the ticket was issued or last renewed.
        expires: When it expires unless it is renewed.
        renew_until: Until when it can be renewed. None if it is not renewable.
        flags: Its Kerberos flags, such as "forwardable" and "renewable".

    Example:
        >>> jc.ticket().summary
        'ada@EXAMPLE.ORG: 10 h left, renewable for 7 d.'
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
        """Whether there was a ticket that had not expired."""
        return self.state == "valid"

    @property
    def time_left(self) -> int:
        """The seconds from now until it expires. It is 0 with no valid ticket."""
        return max(round((self.expires or 0) - time.time()), 0)

    @property
    def last_moment(self) -> int:
        """When it expires even if it is always renewed. It is 0 with no ticket."""
        return max(self.expires or 0, self.renew_until or 0)

    @property
    def lifetime(self) -> int:
        """The seconds from `starts` to `expires`."""
        return (self.expires or 0) - (self.starts or 0)

    @property
    def due_for_renewal(self) -> bool:
        """Whether half of its lifetime is over, and a renewal would extend it."""
        renewable = self.valid and self.last_moment > (self.expires or 0)
        return renewable and self.time_left <= self.lifetime / 2

    @property
    def warning(self) -> str | None:
        """A warning if you must soon sign in again, and else None.

        The text does not change as time passes, so that a viewer can show it only once.
        """
        notice = min((self.last_moment - (self.signed_in or 0)) / 3, _MAX_WARNING_SECONDS)
        if not self.valid or self.last_moment - time.time() > notice:
            return None
        return (
            f"The Kerberos ticket of {self.principal} expires in less than "
            f"{format_duration(notice)} and cannot be renewed after that. Sign in again. "
            "Running jobs then get the new ticket."
        )

    @property
    def summary(self) -> str:
        """One line with the principal and the time left, or the reason why there is no ticket."""
        if self.valid:
            limit = format_duration(self.last_moment - time.time())
            renewable = f"renewable for {limit}" if self.renew_until else "not renewable"
            return f"{self.principal}: {format_duration(self.time_left)} left, {renewable}."
        ended = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.expires))
        return {
            "expired": f"The ticket of {self.principal} in {self.cache} expired at {ended}.",
            "none": f"No ticket was found in the Kerberos cache {self.cache}.",
            "no_extra": "This machine has Kerberos, but jupyter-condor cannot read tickets yet.",
            "no_kerberos": "This machine is not set up for Kerberos: it has no krb5.conf.",
        }[self.state]

    @property
    def forwarding(self) -> str:
        """Whether jobs and kernels can get it, as a sentence. It is empty with no valid ticket."""
        if not self.valid:
            return ""
        if "forwardable" in self.flags:
            return "It can be forwarded to jobs and kernels."
        return "It cannot be forwarded to jobs or kernels. Sign in again to get one that can."

    @property
    def hint(self) -> str:
        """What to do to get a valid ticket. It is empty if this one is valid."""
        return {
            "expired": SIGN_IN,
            "none": f"{SIGN_IN} If your ticket is in another cache, set kerberos_cache.",
            "no_extra": _INSTALL,
            "no_kerberos": "Ask your site for its krb5.conf, and set KRB5_CONFIG to that file.",
        }.get(self.state, "")

    def error(self) -> CondorError:
        """The error to raise because it is not valid: TicketExpired, NoTicket or WrongState."""
        kinds = {"expired": TicketExpired, "none": NoTicket}
        return kinds.get(self.state, WrongState)(self.summary, self.hint)

    def to_dict(self) -> dict[str, Any]:
        """Its attributes and sentences as JSON data, as the REST API returns them."""
        derived = ("time_left", "warning", "summary", "forwarding", "hint")
        return asdict(self) | {name: getattr(self, name) for name in derived}

    def __repr__(self) -> str:
        location = f"It is stored in {self.cache}." if self.valid else ""
        lines = (self.summary, self.forwarding, location, self.warning, self.hint)
        return "\n".join(filter(None, lines))


def status_of(ticket: Ticket) -> CredentialStatus:
    return CredentialStatus(
        "kerberos",
        "valid" if ticket.valid else "expired" if ticket.state == "expired" else "none",
        ticket.summary,
        ticket.cache,
        subject=ticket.principal,
        expires=ticket.expires,
        warning=ticket.warning,
        hint=ticket.hint or SIGN_IN,
    )


def exported(ticket: Ticket, content: bytes) -> Exported:
    return Exported(status_of(ticket), content, renew_every=max(ticket.lifetime // 3, 1))
