"""Logging in to an access point and out again, and what we keep there."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from .access import storage
from .access.login import Login
from .access.login_status import CONNECTED, LoginStatus, checked_host
from .access.over_ssh import OverSsh
from .access.storage import Storage
from .errors import InvalidInput, WrongState
from .logs import tolerate
from .settings import CondorSettings, changed, load_settings, store
from .submitfile.quoting import classad_string
from .tracking.pool_connection import PoolConnection
from .units import count_of


@dataclass(frozen=True, repr=False)
class Disconnection:
    """What `disconnect` returns.

    Attributes:
        host: The access point.
        kept: What stays there, with its `folder` and sizes in bytes. None if it was not connected.
        notes: Sentences on what was done, and on what stays there.
    """

    host: str
    kept: Storage | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Its fields in the shape of the REST reply."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join(self.notes)


def connect(host: str | None = None, *, settings: CondorSettings | None = None) -> LoginStatus:
    """Log in to an access point, and make it the setting `ssh`.

    A password, a second factor or a new host key is asked for in the notebook or terminal. All your
    notebooks, kernels and commands share the login, until you call `disconnect`.

    Args:
        host: What you would give to ssh, such as "me@ap.example.org". Default: the setting `ssh`.
        settings: Settings to use in place of those in Jupyter's config folders.

    Returns:
        The state of the login.

    Raises:
        LoginFailed: The login was refused, or the host's key has changed.
        Disconnected: The host cannot be reached.
        BadConfig: The host has no HTCondor.

    Example:
        >>> jc.connect("me@ap.example.org")
    """
    status = Login(settings_for(host, settings)).connect()
    if host:
        remember(host)
    return status


def disconnect(
    host: str | None = None,
    *,
    clean: bool = False,
    forget: bool = False,
    settings: CondorSettings | None = None,
) -> Disconnection:
    """End the login, and all our processes on the access point. Jobs go on.

    Args:
        host: The access point. Default: the setting `ssh`.
        clean: Also delete what we keep there, once all results have come down.
        forget: Also unset the setting `ssh`, so that this machine's own pool is used again.
        settings: Settings to use in place of those in Jupyter's config folders.

    Returns:
        What was done, and what stays on the access point.

    Raises:
        WrongState: `clean` is true, and jobs still need the files.
        Disconnected: `clean` is true, and there is no connection.
    """
    chosen = settings_for(host, settings)
    pool = PoolConnection(settings=chosen, ssh=chosen.ssh, start=False)
    assert pool.site.ssh
    access, kept, notes = pool.site.ssh, None, []
    was_connected = access.login.status().state == CONNECTED
    if clean:
        access.login.ensure()
        was_connected = True
        _clean(pool, access)
        notes.append(f"Your files in {access.remote.folder} were deleted.")
    elif was_connected:
        with tolerate("measure what is kept on the access point"):
            notes.append((kept := storage.of(access)).summary)
    access.login.disconnect()
    first = "You are disconnected from {}." if was_connected else "You were not connected to {}."
    if forget and load_settings().ssh == chosen.ssh:
        store("ssh", "")
        notes.append("From now on, this machine's own pool is used.")
    return Disconnection(chosen.ssh, kept, [first.format(chosen.ssh), *notes])


def settings_for(host: str | None, settings: CondorSettings | None) -> CondorSettings:
    settings = settings or load_settings()
    if host is None and not settings.ssh:
        raise InvalidInput(
            "No access point has been named.",
            "Name it as you would for ssh: jupyter-condor connect me@ap.example.org",
        )
    return changed(settings, ssh=checked_host(settings.ssh if host is None else host))


def remember(host: str) -> None:
    if load_settings().ssh != host:
        store("ssh", host)


def _clean(pool: PoolConnection, access: OverSsh) -> None:
    start = classad_string(access.remote.mirror, "The folder")
    inside = f"substr(SUBMIT_Iwd ?: Iwd, 0, size({start})) == {start} && JobStatus != 3"
    schedds = (each.schedd for each in pool.watchers() if pool.concerns_user(each))
    if queued := sum(len(each.query(inside, ["ProcId"])) for each in schedds):
        raise WrongState(
            f"The queue still has {count_of(queued, 'job')} that need our files on {access.host}.",
            "Nothing was deleted. Wait until they have ended, or remove them.",
        )
    storage.delete(access)
