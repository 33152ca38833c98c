"""What all kinds of credential have in common."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol, get_args

from ..errors import NoCredential
from ..units import format_duration

Kind = Literal["kerberos", "x509", "token"]
KINDS: tuple[Kind, ...] = get_args(Kind)
NAMES = {"kerberos": "Kerberos ticket", "x509": "X.509 proxy", "token": "bearer token"}
NOUNS = {"kerberos": "ticket", "x509": "proxy", "token": "token"}  # Also in the names of files.
_MAX_WARNING_SECONDS = 86400


@dataclass(frozen=True)
class CredentialStatus:
    """A credential at the moment when it was read. `jc.credentials_status()` returns these.

    It holds no secret, so it is safe to print. All times are seconds since 1970.

    Attributes:
        kind: "kerberos", "x509" or "token".
        state: "valid", "expired", "none" or "unreadable".
        summary: One line on whose it is and how long it lasts, or on why there is none.
        source: The cache, file or environment variable that was read.
        subject: A ticket's principal, a proxy's distinguished name, or a token's subject.
        issuer: Who issued a token, or the certificate of a proxy.
        vo: A proxy's virtual organization.
        scopes: A token's scopes, or a proxy's groups and roles.
        expires: When it expires. None if that is not known.
        warning: Set if you must soon get a new one. The text does not change as time passes.
        hint: How to get a new one.

    Example:
        >>> [each.summary for each in jc.credentials_status() if each.valid]
        ['/DC=org/DC=example/CN=Ada (cms): 11 h left.']
    """

    kind: Kind
    state: Literal["valid", "expired", "none", "unreadable"]
    summary: str
    source: str | None = None
    subject: str | None = None
    issuer: str | None = None
    vo: str | None = None
    scopes: list[str] = field(default_factory=list)
    expires: int | None = None
    warning: str | None = None
    hint: str = ""

    @property
    def name(self) -> str:
        """The kind in words, such as "X.509 proxy"."""
        return NAMES[self.kind]

    @property
    def valid(self) -> bool:
        """Whether there was one that had not expired."""
        return self.state == "valid"

    @property
    def time_left(self) -> int | None:
        """The seconds until it expires. It is 0 if it is not valid, and None if it does not say."""
        if self.valid and self.expires is None:
            return None
        return max(round((self.expires or 0) - time.time()), 0)

    def to_dict(self) -> dict[str, Any]:
        """Its attributes as JSON data, as the REST API returns them."""
        return asdict(self) | {"name": self.name, "time_left": self.time_left}

    def __repr__(self) -> str:
        label = "Groups and roles" if self.kind == "x509" else "Scopes"
        lines = [
            self.scopes and f"{label}: {' '.join(self.scopes)}",
            self.valid and f"It is stored in {self.source}.",
            self.warning,
            not self.valid and self.hint,
        ]
        return "\n  ".join([f"{self.name}: {self.summary}", *(each for each in lines if each)])


class Credential(Protocol):
    """One kind of credential, wherever the user's tools keep it."""

    def status(self) -> CredentialStatus:
        """Find and describe it. No server is asked."""

    def keep_fresh(self) -> CredentialStatus:
        """Renew it if that is due and needs no person, and update the jobs' copies."""

    def export(self) -> Exported:
        """It, for a job or kernel. Raises NotAuthenticated if there is no valid one."""


@dataclass(frozen=True)
class Exported:
    """`content` is a secret. A slot renews a ticket by itself every `renew_every` seconds."""

    status: CredentialStatus
    content: bytes = field(repr=False)
    renew_every: int | None = None

    @classmethod
    def if_valid(cls, status: CredentialStatus, content: bytes) -> Exported:
        if not status.valid:
            raise NoCredential(f"The jobs need your {status.name}. {status.summary}", status.hint)
        return cls(status, content)

    @property
    def owner(self) -> str:
        """A job only ever gets credentials of the owner that it began with."""
        status = self.status
        place = status.issuer if status.kind == "token" else status.vo
        return (status.subject or "an unnamed user") + (f" ({place})" if place else "")


def time_left_text(expires: float) -> str:
    if expires > time.time():
        return f"{format_duration(expires - time.time())} left"
    return time.strftime("expired at %Y-%m-%d %H:%M", time.localtime(expires))


def expiry_warning(kind: Kind, starts: float, expires: float) -> str | None:
    """It is given in the last third of a short life, and on the last day of a long one."""
    notice = min((expires - starts) / 3, _MAX_WARNING_SECONDS)
    if not 0 < expires - time.time() <= notice:
        return None
    return (
        f"Your {NAMES[kind]} expires in less than {format_duration(notice)}. Get a new one, "
        "which running jobs then get too."
    )
