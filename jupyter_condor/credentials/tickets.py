"""Read, get, renew and destroy your Kerberos ticket. Each change also reaches your jobs' copies."""

from __future__ import annotations

import contextlib
import getpass
import importlib.util
import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import CondorError, InvalidInput, NotAllowed, NotAuthenticated, WrongState
from ..logs import tolerate
from ..paths import locked, state_folder
from ..settings import CondorSettings, load_settings
from ..units import parse_duration
from . import afs, copies, mounts
from .ticket import SIGN_IN, Ticket, exported

if TYPE_CHECKING:
    from .cache import Cache


def ticket(settings: CondorSettings | None = None) -> Ticket:
    """Read your Kerberos ticket. The Kerberos server is not contacted.

    Args:
        settings: They name the cache (`kerberos_cache`). By default your settings are loaded.

    Returns:
        Its principal, time left, renew limit and flags. If there is none, `state` says why.

    Raises:
        CondorError: Kerberos's configuration cannot be read.

    Example:
        >>> if not jc.ticket().valid:
        ...     print(jc.ticket().hint)
    """
    settings = settings or load_settings()
    return _unavailable(settings) or _cache(settings).read()


def login(
    principal: str | None = None,
    password: str | None = None,
    *,
    keytab: str | os.PathLike[str] | None = None,
    lifetime: str | int | None = None,
    settings: CondorSettings | None = None,
) -> Ticket:
    """Get a forwardable, renewable ticket, as kinit does.

    Jobs and kernels that had a ticket of the same principal get the new one. In a collection of
    caches, the tickets of other principals are kept. Where aklog is installed, it is run.

    Args:
        principal: Whom to sign in as. By default it is the setting `kerberos_principal`, or the
            principal of the current ticket, or your user name.
        password: With no password and no keytab, you are asked for the password.
        keytab: The path of a keytab to use instead of a password.
        lifetime: Seconds, or a text such as "8h". By default Kerberos chooses it.
        settings: By default your settings are loaded.

    Returns:
        The new ticket.

    Raises:
        InvalidInput: The password is empty, or the keytab cannot be read.
        NotAuthenticated: The Kerberos server refused the principal, password or keytab.
        Unreachable: No Kerberos server answers.
        WrongState: Kerberos is not set up here, or the `kerberos` extra is not installed.

    Example:
        >>> tickets.login("ada@EXAMPLE.ORG", keytab="~/ada.keytab")
    """
    settings = settings or load_settings()
    cache, seconds = _cache(settings), parse_duration(lifetime) if lifetime else None
    name = principal or settings.kerberos_principal or cache.read().principal or getpass.getuser()
    keys = os.path.abspath(os.path.expanduser(keytab)) if keytab else None
    if keys and not os.access(keys, os.R_OK):
        raise InvalidInput(f"Cannot read the keytab {keys}.", "Check its name and permissions.")
    if not keys and password is None:
        password = getpass.getpass(f"Password for {name}: ")
    if not (keys or password):
        raise InvalidInput("The password is empty.", f"Type the Kerberos password of {name}.")
    if "\0" in f"{name}{password}":
        raise InvalidInput(
            "The principal or the password has a null character, which Kerberos does not allow.",
            "Type them on the keyboard instead of pasting them.",
        )
    with _changing(cache):
        cache.sign_in(name, password, keys, seconds)
    copies.announce_change()
    return _with_afs_token(cache, is_new=True)


def renew(settings: CondorSettings | None = None) -> Ticket:
    """Renew your ticket now. No password is needed.

    Args:
        settings: By default your settings are loaded.

    Returns:
        The renewed ticket.

    Raises:
        NoTicket: There is no ticket, or it has expired (TicketExpired).
        WrongState: The ticket is not renewable.
        Unreachable: No Kerberos server answers.
    """
    cache = _cache(settings or load_settings())
    with _changing(cache):
        if not (found := cache.read()).valid:
            raise found.error()
        if not found.renew_until:
            raise WrongState(f"The ticket of {found.principal} is not renewable.", SIGN_IN)
        cache.renew()
    return _with_afs_token(cache, is_new=True)


def forget(settings: CondorSettings | None = None) -> Ticket:
    """Destroy your ticket. Kernels lose theirs at once, and jobs within one `ticket_interval`.

    In a collection of caches, the tickets of other principals are kept, as with kdestroy.

    Args:
        settings: By default your settings are loaded.

    Returns:
        The state of the cache afterwards.

    Raises:
        CondorError: The cache cannot be destroyed, or Kerberos is not set up here.
    """
    cache = _cache(settings or load_settings())
    with _changing(cache):
        if cache.read().principal:
            cache.destroy()
        copies.withdraw()
    return cache.read()


def kept_ticket_notes(settings: CondorSettings | None = None) -> list[str]:
    """Name the valid tickets that a collection of caches still holds after a `forget`.

    Args:
        settings: By default your settings are loaded.

    Returns:
        One sentence and its next step for each ticket.
    """
    cache, kept = _cache(settings or load_settings()), []
    with tolerate("list the other tickets"):
        kept = cache.read_all()
    return [
        f"{cache.name} still holds a ticket of {found.principal}. To destroy that too, run: "
        + shlex.join(["env", f"KRB5CCNAME={cache.name}", "kdestroy", "-p", f"{found.principal}"])
        for found in kept
        if found.valid
    ]


def store(content: bytes, settings: CondorSettings) -> Ticket:
    """Put a ticket from elsewhere into your cache.

    Yours is kept if it is of the same principal, is forwardable and can be renewed for longer.

    Args:
        content: The bytes of a credential cache of the type FILE.
        settings: They name your cache.

    Returns:
        The ticket that is in your cache afterwards.

    Raises:
        InvalidInput: `content` holds no valid ticket.
    """
    cache = _cache(settings)
    with tempfile.NamedTemporaryFile(dir=state_folder("locks")) as file, _changing(cache):
        Path(file.name).write_bytes(content)
        given = type(cache)(f"FILE:{file.name}")
        if not given.read().valid:
            raise InvalidInput(
                "The data is not a Kerberos cache with a valid ticket.",
                "Create one with `kinit -f -c FILE:name`, and send that file.",
            )
        cache.copy_from(given)
    copies.announce_change()
    return _with_afs_token(cache, is_new=True)


def for_jobs(settings: CondorSettings) -> tuple[Ticket, bytes]:
    """Export your ticket-granting ticket for a job or kernel.

    Args:
        settings: They name your cache.

    Returns:
        The ticket, and the bytes of a FILE cache that holds only it. Those bytes are a secret.

    Raises:
        NoTicket: There is no ticket, or it has expired (TicketExpired).
        NotAllowed: The ticket is not forwardable.
    """
    found, content = _cache(settings).export()
    if not found.valid:
        raise found.error()
    if "forwardable" not in found.flags:
        raise NotAllowed(
            f"The ticket of {found.principal} is not forwardable, so it cannot be given to jobs.",
            "Get a forwardable ticket with `kinit -f` or `jupyter-condor ticket login`.",
        )
    return found, content


def needed(settings: CondorSettings, folder: Path) -> bool:
    """Whether something is known to need a ticket.

    Args:
        settings: With `forward_ticket` set, every submit needs one.
        folder: The folder that you work in. It needs one if it is on Kerberos NFS or AFS.

    Returns:
        True in those cases, and also while there are jobs that were given a ticket.
    """
    is_default = "kerberos" in settings.forwarded_by_default
    return bool(is_default or copies.exist("kerberos") or mounts.needs_ticket(folder))


def keep_fresh(settings: CondorSettings) -> Ticket:
    """Renew your ticket if half of its lifetime is over, and update the copies for jobs.

    Where aklog is installed, it is run once for each new ticket, also for one from kinit.

    Args:
        settings: With `kerberos_keytab` set, it signs in again when no renewal is possible.

    Returns:
        The ticket afterwards. It need not be valid.

    Raises:
        NotAuthenticated: The Kerberos server refused the renewal or the keytab.
        Unreachable: No Kerberos server answers.
    """
    if unavailable := _unavailable(settings):
        return unavailable
    cache = _cache(settings)
    with _changing(cache):
        found = cache.read()
        last_renewal = not found.valid or found.last_moment - (found.starts or 0) <= found.lifetime
        if settings.kerberos_keytab and last_renewal and found.time_left <= found.lifetime / 2:
            name = settings.kerberos_principal or found.principal or getpass.getuser()
            cache.sign_in(name, None, os.path.expanduser(settings.kerberos_keytab), None)
        elif found.due_for_renewal:
            cache.renew()
    return _with_afs_token(cache, is_new=False)


def blame(error: CondorError, settings: CondorSettings) -> CondorError:
    """Find out whether a missing or expired ticket caused an error of HTCondor's.

    HTCondor reports both in the same words, so this reads the cache.

    Args:
        error: Any error from a call to a daemon.
        settings: They name your cache.

    Returns:
        A NoTicket or TicketExpired if that is the cause, and otherwise `error` itself.
    """
    if isinstance(error, NotAuthenticated) and "KERBEROS" in error.methods:
        with tolerate("read the Kerberos ticket"):
            found, only_method = ticket(settings), len(error.methods) == 1
            if found.state == "expired" or (found.state == "none" and only_method):
                rest = error.summary if only_method else error.message
                return type(found.error())(f"{found.summary} {rest}", found.hint)
    return error


def _unavailable(settings: CondorSettings) -> Ticket | None:
    configs = os.environ.get("KRB5_CONFIG", "/etc/krb5.conf").split(":")
    named = settings.kerberos_cache or os.environ.get("KRB5CCNAME")
    if not named and not any(map(os.path.exists, configs)):
        return Ticket("no_kerberos")
    return None if importlib.util.find_spec("krb5") else Ticket("no_extra")


def _cache(settings: CondorSettings) -> Cache:
    if unavailable := _unavailable(settings):
        raise unavailable.error()
    from .cache import Cache

    return Cache(settings.kerberos_cache)


def _with_afs_token(cache: Cache, *, is_new: bool) -> Ticket:
    found = cache.read()
    afs.refresh_token(found, cache.default_realm, is_new=is_new)
    return found


@contextlib.contextmanager
def _changing(cache: Cache) -> Iterator[None]:
    """Update the copies afterwards. The lock stops a slow renewal from undoing a new sign-in."""
    with locked(state_folder("locks") / "ticket"):
        try:
            yield
        finally:
            if copies.exist("kerberos"):
                found, content = cache.export()
                if found.valid and "forwardable" in found.flags:
                    copies.refresh(exported(found, content))
