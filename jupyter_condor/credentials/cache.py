"""A credential cache of any type, through the `krb5` package. Only this module imports it."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import krb5

from ..errors import CondorError, InvalidInput, NotAuthenticated, Unreachable
from ..logs import timed
from ..paths import state_folder, write_private
from .ticket import SIGN_IN, Ticket

_WRONG_SECRET = (-1765328360, -1765328353)  # Failed pre-authentication, and a failed decryption.
_CAUSES = {
    -1765328383: ("that account has expired", "Ask your site's admin to extend it."),
    -1765328378: ("that principal was not found", "Check its spelling, as in name@REALM."),
    -1765328366: ("that account is locked or disabled", "Ask your site's admin to unlock it."),
    -1765328361: (
        "the password has expired",
        "Change it with kpasswd in a terminal, or on your site's account page. Then sign in.",
    ),
    -1765328347: (
        "this machine's clock differs too much from the Kerberos server's",
        "Correct the clock, or ask this machine's admin to correct it.",
    ),
}
_NO_KDC = (-1765328228, -1765328230, -1765328164)
_CANNOT_WRITE = (-1765328191, -1765328188)  # KRB5_CC_IO and KRB5_FCC_INTERNAL.
_NO_SUCH_CACHE = -1765328243  # KRB5_CC_NOTFOUND.
_CHECK_CONFIG = "Check that kinit works in a terminal. If it does not, ask your site's admin."
_MAX_RENEWAL_SECONDS = 365 * 86400  # The KDC reduces it to its own limit.


class Cache:
    """The default cache, unless a name such as FILE:/path or KEYRING:persistent:1000 is given.

    A DIR, KEYRING or KCM name can be a collection, with a cache for each principal. We then read
    its primary cache. As with kinit, a sign-in keeps the others, and makes its own the primary.
    """

    def __init__(self, name: str | None = None) -> None:
        with _kerberos_call("read Kerberos's config"):
            self._context = krb5.init_context()
        self.name = name or os.fsdecode(krb5.cc_default_name(self._context))
        # Kerberos searches and extends only the collection that is the context's default.
        krb5.cc_set_default_name(self._context, os.fsencode(self.name))

    @property
    def default_realm(self) -> str | None:
        with contextlib.suppress(krb5.Krb5Error):
            return os.fsdecode(krb5.get_default_realm(self._context))
        return None

    def read(self) -> Ticket:
        return self._describe(self._granting_ticket())

    def read_all(self) -> list[Ticket]:
        """The ticket of each cache in the collection."""
        with _kerberos_call(f"list the caches of {self.name}"):
            kind = self._open().cache_type  # The list also has this process's MEMORY caches.
            caches = [each for each in krb5.cccol_iter(self._context) if each.cache_type == kind]
            found = map(self._granting_ticket, caches)
            return [self._describe(each) for each in found if each]

    def export(self) -> tuple[Ticket, bytes]:
        """The ticket-granting ticket alone, as the content of a FILE cache."""
        found = self._granting_ticket()
        with _kerberos_call("copy the ticket"):
            return self._describe(found), self._as_file(found) if found else b""

    def copy_from(self, other: Cache) -> None:
        """Take its ticket, unless we have a better one of that principal."""
        if found := other._granting_ticket():
            with _kerberos_call(f"write to {self.name}"), self._cache_for(found.client) as cache:
                new, old = self._describe(found), self._describe(self._granting_ticket(cache))
                usable = old.valid and "forwardable" in old.flags and old.principal == new.principal
                if not (usable and old.last_moment > new.last_moment):
                    self._replace(cache, found)

    def sign_in(
        self, principal: str, password: str | None, keytab: str | None, lifetime: int | None
    ) -> None:
        context = self._context
        with _kerberos_call("sign in", f" as {principal}", NotAuthenticated):
            client = krb5.parse_name_flags(context, principal.encode())
            options = krb5.get_init_creds_opt_alloc(context)
            krb5.get_init_creds_opt_set_forwardable(options, True)
            krb5.get_init_creds_opt_set_renew_life(options, _MAX_RENEWAL_SECONDS)
            if lifetime:
                krb5.get_init_creds_opt_set_tkt_life(options, lifetime)
            if keytab:
                keys = krb5.kt_resolve(context, b"FILE:" + os.fsencode(keytab))
                creds = krb5.get_init_creds_keytab(context, client, options, keys)
            else:
                creds = krb5.get_init_creds_password(
                    context, client, options, f"{password}".encode()
                )
            with self._cache_for(creds.client) as cache:
                self._replace(cache, creds)

    def renew(self) -> None:
        with _kerberos_call("renew the ticket", kind=NotAuthenticated, hint=SIGN_IN):
            cache = self._open()
            client = krb5.cc_get_principal(self._context, cache)
            self._replace(cache, krb5.get_renewed_creds(self._context, client, cache))

    def destroy(self) -> None:
        with _kerberos_call(f"destroy {self.name}"):
            krb5.cc_destroy(self._context, self._open())

    def _open(self) -> krb5.CCache:
        return krb5.cc_resolve(self._context, os.fsencode(self.name))

    @contextlib.contextmanager
    def _cache_for(self, client: krb5.Principal) -> Iterator[krb5.CCache]:
        """The cache for this principal's ticket. Once it is written, it becomes the primary."""
        context, primary = self._context, self._open()
        kind = primary.cache_type or b""
        # A collection's name resolves to the longer name of one of its caches.
        is_one_cache = kind + b":" + (primary.name or b"") == os.fsencode(self.name)
        if is_one_cache or not krb5.cc_support_switch(context, kind):
            yield primary
            return
        try:
            cache = krb5.cc_cache_match(context, client)
        except krb5.Krb5Error as error:
            if error.err_code != _NO_SUCH_CACHE:
                raise
            cache = krb5.cc_new_unique(context, kind) if self._is_in_use(primary) else primary
        yield cache
        krb5.cc_switch(context, cache)

    def _is_in_use(self, cache: krb5.CCache) -> bool:
        with contextlib.suppress(krb5.Krb5Error):
            krb5.cc_get_principal(self._context, cache)
            return True
        return False

    def _granting_ticket(self, cache: krb5.CCache | None = None) -> krb5.Creds | None:
        with contextlib.suppress(krb5.Krb5Error), timed(f"Kerberos: read {self.name}"):
            cache = self._open() if cache is None else cache
            client = krb5.cc_get_principal(self._context, cache)
            wanted = [b"krbtgt", client.realm]
            found = [each for each in cache if each.server.components == wanted]
            return max(found, key=lambda each: each.times.endtime, default=None)
        return None

    def _describe(self, found: krb5.Creds | None) -> Ticket:
        if not found:
            return Ticket("none", self.name)
        times, flags = found.times, found.ticket_flags
        return Ticket(
            state="valid" if times.endtime > time.time() else "expired",
            cache=self.name,
            principal=os.fsdecode(krb5.unparse_name_flags(self._context, found.client)),
            signed_in=times.authtime,
            starts=times.starttime or times.authtime,
            expires=times.endtime,
            renew_until=times.renew_till if krb5.TicketFlags.renewable in flags else None,
            flags=[str(flag.name) for flag in krb5.TicketFlags if flag in flags],
        )

    def _replace(self, cache: krb5.CCache, ticket: krb5.Creds) -> None:
        if cache.cache_type == b"FILE":  # In one step, so that no reader finds it empty.
            write_private(Path(os.fsdecode(cache.name or b"")).resolve(), self._as_file(ticket))
        else:
            self._store(cache, ticket)

    def _as_file(self, ticket: krb5.Creds) -> bytes:
        with tempfile.TemporaryDirectory(dir=state_folder("locks")) as folder:
            path = Path(folder, "cache")
            self._store(krb5.cc_resolve(self._context, b"FILE:" + bytes(path)), ticket)
            return path.read_bytes()

    def _store(self, cache: krb5.CCache, ticket: krb5.Creds) -> None:
        krb5.cc_initialize(self._context, cache, ticket.client)
        krb5.cc_store_cred(self._context, cache, ticket)


@contextlib.contextmanager
def _kerberos_call(
    action: str, detail: str = "", kind: type[CondorError] = CondorError, hint: str = _CHECK_CONFIG
) -> Iterator[None]:
    """Log a call, and turn its error into ours. `kind` and `hint` are for an unknown cause.

    `detail` is not logged, because a password is easily typed in place of the principal.
    """
    cannot = f"Cannot {action}{detail}"
    try:
        with timed(f"Kerberos: {action}"):
            yield
    except krb5.Krb5Error as error:
        code = error.err_code
        cause = str(error).removesuffix(f" {code}")
        if code in _WRONG_SECRET:
            kind, cause = NotAuthenticated, "the password or key is wrong"
            hint = "Check the principal's name, and give the right password or keytab."
        elif code in _CAUSES:
            kind, (cause, hint) = NotAuthenticated, _CAUSES[code]
        elif code in _NO_KDC:
            kind, hint = Unreachable, "Check the realm's name and your network connection."
        elif code in _CANNOT_WRITE:
            kind, hint = CondorError, "Check that the disk has room, for example with `df -h`."
        raise kind(f"{cannot}: {cause}.", hint) from error
    except OSError as error:
        hint = "Check that you can write to the cache's folder. `klist` shows where it is."
        raise CondorError(f"{cannot}: {error}.", hint) from error
    except ValueError:
        raise InvalidInput(
            f"{cannot}: the principal or the password is not valid text.",
            "Type them on the keyboard instead of pasting them.",
        ) from None  # The cause could hold a piece of the password.
