"""The three kinds of credential, by name."""

from __future__ import annotations

from ..settings import CondorSettings, load_settings
from .kerberos import Kerberos
from .protocol import Credential, CredentialStatus, Kind
from .proxies import Proxy
from .tokens import Token


def credentials(settings: CondorSettings) -> dict[Kind, Credential]:
    return {"kerberos": Kerberos(settings), "x509": Proxy(), "token": Token(settings)}


def credentials_status(settings: CondorSettings | None = None) -> list[CredentialStatus]:
    """Read your Kerberos ticket, X.509 proxy and bearer token. No server is asked.

    Args:
        settings: By default your settings are loaded.

    Returns:
        One row for each of the three, in that order. If you have none, its `state` is "none".

    Example:
        >>> ticket, proxy, token = jc.credentials_status()
        >>> proxy.vo, proxy.time_left
        ('cms', 41230)
    """
    return [each.status() for each in credentials(settings or load_settings()).values()]
