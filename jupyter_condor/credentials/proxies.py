"""Your X.509 proxy: found where the grid tools look, and made with voms-proxy-init."""

from __future__ import annotations

import getpass
import math
import os
import re
import shutil
import subprocess
import tempfile
import time

from ..errors import CondorError, InvalidInput, NotAuthenticated, Unreachable, WrongState
from ..formatting.tables import printable
from ..units import parse_duration
from . import copies, secret_files
from .protocol import CredentialStatus, Exported, expiry_warning, time_left_text

PROGRAM = "voms-proxy-init"
MAKE_ONE = (
    "Make a proxy with voms-proxy-init, `jupyter-condor credentials proxy` or the HTCondor sidebar."
)
_VO = re.compile(r"\w[\w.-]{0,99}(:/[\w./=-]{1,200})?", re.ASCII)
_TIMEOUT = 60


class Proxy:
    """The Credential in the file `path`, or by default in the one that the grid tools use."""

    def __init__(self, path: str | None = None) -> None:
        default = os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}"
        self.path = os.path.abspath(path or default)

    def status(self) -> CredentialStatus:
        return self._read()[0]

    def keep_fresh(self) -> CredentialStatus:
        """Only a person can make a new proxy, so this passes on the one that is there."""
        status, content = self._read()
        if status.valid:
            copies.refresh(Exported(status, content))
        return status

    def export(self) -> Exported:
        return Exported.if_valid(*self._read())

    def _read(self) -> tuple[CredentialStatus, bytes]:
        path = self.path
        try:
            if (content := secret_files.read(path)) is None:
                summary = f"There is no proxy in {path}."
                return CredentialStatus("x509", "none", summary, path, hint=MAKE_ONE), b""
            from . import certificates

            chain = certificates.read(content)
        except ValueError as error:
            summary = f"{path} cannot be used as a proxy, because {error}."
            hint = f"{MAKE_ONE} X509_USER_PROXY chooses another file."
            return CredentialStatus("x509", "unreadable", summary, path, hint=hint), b""
        # Storage refuses a proxy whose roles have expired, although its certificates have not.
        expires = min(chain.expires, chain.vo_expires or chain.expires)
        whose = printable(f"{chain.subject} ({chain.vo or 'no VO'})")
        return CredentialStatus(
            "x509",
            "valid" if expires > time.time() else "expired",
            f"{whose}: {time_left_text(expires)}.",
            path,
            subject=chain.subject,
            issuer=chain.issuer or None,
            vo=chain.vo,
            scopes=list(map(printable, chain.roles)),
            expires=expires,
            warning=expiry_warning("x509", chain.starts, expires),
            hint=MAKE_ONE,
        ), content


def create(
    vo: str | None = None, pass_phrase: str | None = None, *, lifetime: str | int | None = None
) -> CredentialStatus:
    """Make a new proxy from your grid certificate, with voms-proxy-init.

    Jobs and kernels that had a proxy of the same subject and VO get the new one. If it fails, the
    old proxy is kept.

    Args:
        vo: A VO such as "cms", or one with a role, such as "cms:/cms/Role=production". By default
            it is the VO and role of your last proxy. "" makes a proxy with no VO.
        pass_phrase: That of your certificate's key. By default you are asked for it.
        lifetime: Seconds, or a text such as "72h". The default is 12 hours.

    Returns:
        The new proxy.

    Raises:
        InvalidInput: The VO or the pass phrase has a character that cannot be used.
        NotAuthenticated: The pass phrase is wrong, or voms-proxy-init failed for another reason.
        Unreachable: The VO's server did not answer in a minute.
        WrongState: voms-proxy-init is not installed.

    Example:
        >>> proxies.create("cms", lifetime="72h")
    """
    proxy = Proxy()
    command = _command(last_vo(proxy.status()) if vo is None else vo.strip(), lifetime)
    if pass_phrase is None:
        pass_phrase = getpass.getpass("Pass phrase of your grid certificate: ")
    if re.search("[\0\r\n\ud800-\udfff]", pass_phrase) or len(pass_phrase) > 1000:
        raise InvalidInput(
            "The pass phrase has a line break or an invalid character, or is too long.",
            "Type it on the keyboard instead of pasting it.",
        )
    target = os.path.realpath(proxy.path)
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(target), prefix=".proxy-") as folder:
            _run(command, draft := os.path.join(folder, "proxy"), pass_phrase)
            os.replace(draft, target)
    except OSError as error:
        raise CondorError(
            f"Cannot write the proxy to {proxy.path}: {error.strerror}.",
            "Correct that, or set X509_USER_PROXY to another file.",
        ) from error
    status = proxy.keep_fresh()
    copies.announce_change()
    return status


def last_vo(status: CredentialStatus) -> str:
    """What to ask voms-proxy-init for, to get the same first role again."""
    role = re.sub(r"/(Role|Capability)=NULL", "", status.scopes[0]) if status.scopes else ""
    return f"{status.vo}:{role}" if role.count("/") > 1 else status.vo or ""


def _command(vo: str, lifetime: str | int | None) -> list[str]:
    if vo and not _VO.fullmatch(vo):
        raise InvalidInput(
            f"{vo!r:.80} is not the name of a VO.",
            "Give a name such as cms, or a name and a role, such as cms:/cms/Role=production.",
        )
    hours, minutes = divmod(math.ceil(parse_duration(lifetime or "12h") / 60), 60)
    if not (program := shutil.which(PROGRAM)):
        raise WrongState(
            f"{PROGRAM} is not installed on this machine.",
            "Install the package voms-clients, or voms from conda-forge. Or make the proxy on "
            "another machine, and set X509_USER_PROXY to a copy of it.",
        )
    # Left to give up by itself, it deletes the temporary proxy with which it asks the server.
    server = ["-voms", vo, "-timeout", str(_TIMEOUT // 3)] if vo else []
    return [program, "-pwstdin", "-rfc", "-valid", f"{hours}:{minutes:02}", *server]


def _run(command: list[str], draft: str, pass_phrase: str) -> None:
    try:
        done = subprocess.run(
            [*command, "-out", draft],
            input=f"{pass_phrase}\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT,
            start_new_session=True,  # It must not ask on the server's terminal.
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(
            f"{PROGRAM} did not finish in {_TIMEOUT} s.",
            "Check that this machine can reach your VO's server.",
        ) from None
    # It exits with 1 after a mere warning, such as that the server has shortened the lifetime.
    made = Proxy(draft).status()
    if not made.valid or ("-voms" in command and not made.vo):
        said = " ".join(printable(each) for each in (done.stderr or done.stdout).split())[-500:]
        if re.search("pass ?(phrase|word)|decrypt", said, re.IGNORECASE):
            raise NotAuthenticated(
                "The pass phrase does not open the key of your grid certificate.", "Type it again."
            )
        raise NotAuthenticated(
            f"{PROGRAM} made no proxy. It said: {said}",
            "It needs your certificate and key in ~/.globus, and your VO in its vomses file.",
        )
