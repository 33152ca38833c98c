"""The port that one kernel's agent dials back to."""

from __future__ import annotations

import contextlib
import datetime
import hmac
import secrets
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ..errors import CondorError
from ..paths import write_private
from . import tunnel

_MOST_STRANGERS = 16
_GREETING_SECONDS = 10


class Listener:
    """Admits one agent, by its token, as often as it dials. Nobody else gets past the greeting."""

    def __init__(self, host: str, folder: Path) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, 0), family=family)
        except OSError as error:
            raise CondorError(
                f"Cannot listen on {host} for the kernel's slot: {error}.",
                "Set CondorSettings.kernel_address to an address of this machine.",
            ) from None
        self._token = secrets.token_urlsafe(32)
        self._instance: object = None
        self._places = threading.Semaphore(_MOST_STRANGERS)
        self._context, certificate = _tls_context(folder)
        port = self._socket.getsockname()[1]
        self.secret = {"host": host, "port": port, "token": self._token, "certificate": certificate}

    def start(self, admit: Callable[[ssl.SSLSocket, int], None]) -> None:
        """`admit` gets each genuine connection, and how many messages its agent has had."""
        threading.Thread(target=self._accept, args=(admit,), daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # Closing alone would not end accept().
        self._socket.close()

    def _accept(self, admit: Callable[[ssl.SSLSocket, int], None]) -> None:
        with contextlib.suppress(OSError):
            while True:
                plain, _ = self._socket.accept()
                if self._places.acquire(blocking=False):
                    threading.Thread(target=self._greet, args=(plain, admit), daemon=True).start()
                else:
                    plain.close()

    def _greet(self, plain: socket.socket, admit: Callable[[ssl.SSLSocket, int], None]) -> None:
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as undo:
            undo.callback(self._places.release)
            undo.enter_context(plain).settimeout(_GREETING_SECONDS)
            secure = self._context.wrap_socket(plain, server_side=True)
            try:
                hello = tunnel.read_hello(secure)
                if not self._is_our_agent(hello):
                    raise ValueError("a stranger")
            except BaseException:
                secure.close()
                raise
            admit(secure, hello["received"])

    def _is_our_agent(self, hello: dict[str, Any]) -> bool:
        if not hmac.compare_digest(str(hello.get("token")).encode(), self._token.encode()):
            return False
        # A second run of the job has the same token, but not the kernel's state.
        self._instance = self._instance or hello.get("instance")
        return bool(hello.get("instance") == self._instance)


def _tls_context(folder: Path) -> tuple[ssl.SSLContext, str]:
    """A context with a new key of its own, and the certificate that the agent is to pin."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "jupyter-condor kernel")])
    now, margin = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=3650)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - margin, now + margin
    )
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    file = folder / "tls.pem"  # ssl loads keys only from files.
    write_private(file, private + certificate)
    try:
        context.load_cert_chain(file)
    finally:
        file.unlink()
    return context, certificate.decode()
