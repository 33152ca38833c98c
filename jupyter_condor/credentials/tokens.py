"""Your bearer token: found by the WLCG's discovery rules, and renewed by a command of yours."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CondorError, NotAuthenticated, WrongState
from ..formatting.tables import printable
from ..paths import locked, state_folder, write_private
from ..settings import CondorSettings, load_settings
from . import copies, secret_files
from .protocol import CredentialStatus, Exported, expiry_warning, time_left_text

VARIABLE = "BEARER_TOKEN"
_GET_ONE = (
    "Get a token with your site's tool, such as htgettoken or oidc-token. To have it renewed for "
    "you, set token_command."
)
_USE_A_FILE = (
    f"The variable {VARIABLE} hides every token file, and cannot be renewed. Unset it, and keep "
    "the token in the file that BEARER_TOKEN_FILE names."
)
_SYNTAX = re.compile(rb"[\w.~+/-]+=*")  # RFC 6750.
_JWT = re.compile(rb"eyJ[\w-]+\.[\w-]+\.[\w-]*")
_TIMEOUT = 30
_LATEST = 1 << 35  # A later time cannot be shown as a date.


class _Found(NamedTuple):
    status: CredentialStatus
    content: bytes = b""
    is_due: bool = True  # For a renewal.


class Token:
    """The Credential that the discovery rules find."""

    def __init__(self, settings: CondorSettings) -> None:
        self._command = list(settings.token_command)

    def status(self) -> CredentialStatus:
        return self._find().status

    def keep_fresh(self) -> CredentialStatus:
        found = self._find()
        try:
            if self.can_renew and found.is_due:
                found = self.renew(only_if_due=True)
        finally:  # The user may have got a token in another way.
            if found.status.valid:
                copies.refresh(Exported(found.status, found.content))
        return found.status

    def export(self) -> Exported:
        found = self._find()
        if self.can_renew and not found.status.valid:
            found = self.renew(only_if_due=True)
        return Exported.if_valid(found.status, found.content)

    @property
    def can_renew(self) -> bool:
        return bool(self._command) and not os.environ.get(VARIABLE, "").strip()

    def renew(self, only_if_due: bool = False) -> _Found:
        """The command either stores the token where it is looked for, or prints it."""
        with locked(state_folder("locks") / "token"):
            if only_if_due and not (found := self._find()).is_due:
                return found  # Another of our processes has just done it.
            if _JWT.fullmatch(printed := self._run().strip()):
                _store(printed)
            found = self._find()
        if not found.status.valid:
            raise NotAuthenticated(
                f"{self._command[0]} gave no valid token. {found.status.summary}",
                "Run your token_command in a terminal. It must print the token, or store it there.",
            )
        return found

    def _run(self) -> bytes:
        try:
            done = subprocess.run(
                self._command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                start_new_session=True,  # It must not ask on the server's terminal.
                check=False,
            )
        except subprocess.TimeoutExpired:
            cause = f"did not finish in {_TIMEOUT} s"
        except OSError as error:
            cause = f"could not be started ({error.strerror})"
        else:
            if not done.returncode:
                return done.stdout
            cause = f"ended with exit code {done.returncode}"  # What it prints may be a secret.
        raise NotAuthenticated(
            f"The token could not be renewed, because {self._command[0]} {cause}.",
            "Run your token_command in a terminal, where it can ask you to sign in.",
        )

    def _find(self) -> _Found:
        """An empty place is passed over, but one with a damaged token ends the search."""
        for source in (VARIABLE, *_files()):
            try:
                if source == VARIABLE:
                    content = os.environb.get(VARIABLE.encode())
                else:
                    content = secret_files.read(source)
                if content := (content or b"").strip():
                    return self._describe(source, content)
            except ValueError as error:
                summary = f"{source} cannot be used as a token, because {error}."
                hint = _USE_A_FILE if source == VARIABLE else _GET_ONE
                return _Found(CredentialStatus("token", "unreadable", summary, source, hint=hint))
        summary = f"There is no token in {VARIABLE} or in {' or '.join(_files())}."
        return _Found(CredentialStatus("token", "none", summary, hint=_GET_ONE))

    def _describe(self, source: str, content: bytes) -> _Found:
        if not _SYNTAX.fullmatch(content):
            raise ValueError("it has characters that a token cannot have")
        claims = _claims(content)
        expires, starts = _time(claims.get("exp")), _time(claims.get("iat", claims.get("nbf")))
        issuer, subject = (printable(str(claims.get(n) or ""))[:300] for n in ("iss", "sub"))
        scopes = claims.get("scope") or claims.get("scp") or ""
        listed = map(str, scopes) if isinstance(scopes, list) else str(scopes).split()
        whose = f"{subject or 'A token'} from {issuer or 'an unknown issuer'}"
        left = "it does not say when it expires" if expires is None else time_left_text(expires)
        starts = starts or (expires or 0) - 3600
        is_watched = expires is not None and not self.can_renew
        status = CredentialStatus(
            "token",
            "valid" if expires is None or expires > time.time() else "expired",
            f"{whose}: {left}.",
            source,
            subject=subject or None,
            issuer=issuer or None,
            scopes=list(map(printable, listed)),
            expires=expires,
            warning=expiry_warning("token", starts, expires or 0) if is_watched else None,
            hint=_USE_A_FILE if source == VARIABLE else _GET_ONE,
        )
        is_due = expires is not None and time.time() >= min((starts + expires) / 2, expires)
        return _Found(status, content + b"\n", is_due)


def renew(settings: CondorSettings | None = None) -> CredentialStatus:
    """Get a new token now, with the setting `token_command`. Jobs and kernels get it too.

    Args:
        settings: By default your settings are loaded.

    Returns:
        The new token.

    Raises:
        NotAuthenticated: The command failed, or gave no valid token.
        WrongState: There is no `token_command`, or the token is in the variable BEARER_TOKEN.
    """
    settings = settings or load_settings()
    if not (token := Token(settings)).can_renew:
        hint = _USE_A_FILE if settings.token_command else _GET_ONE
        raise WrongState("The token cannot be renewed from here.", hint)
    token.renew()
    status = token.keep_fresh()
    copies.announce_change()
    return status


def _files() -> Iterator[str]:
    if named := os.environ.get("BEARER_TOKEN_FILE"):
        yield os.path.abspath(named)
    for folder in filter(None, (os.environ.get("XDG_RUNTIME_DIR"), "/tmp")):
        yield os.path.join(folder, f"bt_u{os.geteuid()}")


def _store(token: bytes) -> None:
    try:
        write_private(path := Path(os.path.realpath(next(_files()))), token + b"\n")
    except OSError as error:
        raise CondorError(
            f"Cannot write the new token to {path}: {error.strerror}.",
            "Correct that, or set BEARER_TOKEN_FILE to another file.",
        ) from error


def _claims(token: bytes) -> dict[str, Any]:
    """They are only shown, so the signature is left to the servers. Some tokens have none."""
    if not token.startswith(b"eyJ"):
        return {}
    import jwt

    try:
        return dict(jwt.decode(token, options={"verify_signature": False}))
    except (jwt.InvalidTokenError, RecursionError) as error:
        raise ValueError("it is damaged or cut short") from error


def _time(claim: object) -> int | None:
    return int(claim) if isinstance(claim, int | float) and 0 <= claim < _LATEST else None
