"""What can be done with the user's ticket. Each change also reaches the copies for jobs."""

from __future__ import annotations

import contextlib
import getpass
import importlib.util
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import CondorError, InvalidInput, NotAllowed, NotAuthenticated, WrongState
from ..paths import locked, state_folder
from ..settings import CondorSettings, load_settings
from ..units import parse_duration
from . import copies, mounts
from .ticket import SIGN_IN, Ticket

if TYPE_CHECKING:
    from .cache import Cache


def ticket(settings: CondorSettings | None = None) -> Ticket:
    """Your Kerberos ticket: its principal, time left, renew limit and flags."""
    settings = settings or load_settings()
    return _lack(settings) or _cache(settings).read()


def login(
    principal: str | None = None,
    password: str | None = None,
    *,
    keytab: str | os.PathLike[str] | None = None,
    lifetime: str | int | None = None,
    settings: CondorSettings | None = None,
) -> Ticket:
    """Get a forwardable, renewable ticket. With no password or keytab, it prompts for one."""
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
            "The principal or the password has a character that Kerberos cannot take.",
            "Type them in place of pasting them.",
        )
    with _changing(cache):
        cache.sign_in(name, password, keys, seconds)
    copies.announce_change()
    return cache.read()


def renew(settings: CondorSettings | None = None) -> Ticket:
    cache = _cache(settings or load_settings())
    with _changing(cache):
        if not (found := cache.read()).valid:
            raise found.error()
        if not found.renew_until:
            raise WrongState(f"The ticket of {found.principal} is not renewable.", SIGN_IN)
        cache.renew()
    return cache.read()


def forget(settings: CondorSettings | None = None) -> Ticket:
    """Destroy the ticket. Kernels lose theirs at once, and jobs within a `ticket_interval`."""
    cache = _cache(settings or load_settings())
    with _changing(cache):
        if cache.read().principal:
            cache.destroy()
        copies.withdraw()
    return cache.read()


def store(content: bytes, settings: CondorSettings) -> Ticket:
    """Make the ticket in a FILE cache's content the user's, unless theirs lasts longer."""
    cache = _cache(settings)
    with tempfile.NamedTemporaryFile(dir=state_folder("locks")) as file, _changing(cache):
        Path(file.name).write_bytes(content)
        given = type(cache)(f"FILE:{file.name}")
        new, old = given.read(), cache.read()
        if not new.valid:
            raise InvalidInput("That is not a cache with a valid ticket.", "Send a FILE cache.")
        better = old.valid and "forwardable" in old.flags and old.last_moment > new.last_moment
        if not (better and old.principal == new.principal):
            cache.take_from(given)
    copies.announce_change()
    return cache.read()


def for_jobs(settings: CondorSettings) -> tuple[Ticket, bytes]:
    """The ticket-granting ticket as a FILE cache, if it may be forwarded."""
    found, content = _cache(settings).export()
    if not found.valid:
        raise found.error()
    if "forwardable" not in found.flags:
        raise NotAllowed(
            f"The ticket of {found.principal} is not forwardable, so jobs may not have it.",
            "Get one that is: kinit -f, or `jupyter-condor ticket login`.",
        )
    return found, content


def needed(settings: CondorSettings, folder: Path) -> bool:
    """Whether something is known to depend on a ticket: jobs, or the folder that one works in."""
    return bool(settings.forward_ticket or copies.stored() or mounts.needs_ticket(folder))


def keep_fresh(settings: CondorSettings) -> Ticket:
    """Renew it if that is due, or sign in anew with the keytab of the settings."""
    if lack := _lack(settings):
        return lack
    cache = _cache(settings)
    with _changing(cache):
        found = cache.read()
        ending = not found.valid or found.last_moment - (found.starts or 0) <= found.lifetime
        if settings.kerberos_keytab and ending and found.time_left <= found.lifetime / 2:
            name = settings.kerberos_principal or found.principal or getpass.getuser()
            cache.sign_in(name, None, os.path.expanduser(settings.kerberos_keytab), None)
        elif found.due_for_renewal:
            cache.renew()
    return cache.read()


def blame(error: CondorError, settings: CondorSettings) -> CondorError:
    """HTCondor's words are the same for a missing ticket and an expired one. The cache can tell."""
    if isinstance(error, NotAuthenticated) and "KERBEROS" in error.message:
        with contextlib.suppress(CondorError):
            found = ticket(settings)
            alone = "Tried: KERBEROS." in error.message
            if found.state == "expired" or (found.state == "none" and alone):
                rest = error.message.partition(" KERBEROS failed")[0] if alone else error.message
                return type(found.error())(f"{found.summary} {rest}", found.hint)
    return error


def _lack(settings: CondorSettings) -> Ticket | None:
    configs = os.environ.get("KRB5_CONFIG", "/etc/krb5.conf").split(":")
    named = settings.kerberos_cache or os.environ.get("KRB5CCNAME")
    if not named and not any(map(os.path.exists, configs)):
        return Ticket("no_kerberos")
    return None if importlib.util.find_spec("krb5") else Ticket("no_extra")


def _cache(settings: CondorSettings) -> Cache:
    if lack := _lack(settings):
        raise lack.error()
    from .cache import Cache

    return Cache(settings.kerberos_cache)


@contextlib.contextmanager
def _changing(cache: Cache) -> Iterator[None]:
    """The lock keeps a slow renewal from undoing a new sign-in."""
    with locked(state_folder("locks") / "ticket"):
        try:
            yield
        finally:
            if copies.stored():
                copies.refresh(*cache.export())
