"""The port that one kernel's agent connects to."""

from __future__ import annotations

import contextlib
import datetime
import functools
import hmac
import itertools
import random
import re
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ..errors import BadConfig, CondorError
from ..paths import write_private
from ..threads import ThreadGroup
from . import tunnel
from .records import Identity

MAX_PENDING = 16
HELLO_SECONDS = 10.0
OnConnect = Callable[[ssl.SSLSocket, dict[str, Any]], None]


def new_identity() -> Identity:
    """A random token, and a self-signed certificate with its key."""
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
    return Identity(secrets.token_urlsafe(32), certificate.decode(), private.decode())


def port_choices(setting: str, reserved: Collection[int]) -> Iterable[int]:
    """`reserved` are the ports of kernels that wait for their server to come back."""
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*(?:-\s*([0-9]{1,5})\s*)?", setting)
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 65536:
        raise BadConfig(
            f"The setting kernel_ports is {setting!r}, which is not a port or a range of ports.",
            "Set it to a range such as 9700-9750.",
        )
    ports = range(int(found[1]), int(found[2] or found[1]) + 1)
    start = random.randrange(len(ports))
    return (p for p in itertools.chain(ports[start:], ports[:start]) if p not in reserved)


class Listener:
    """Accepts each connection that shows the token in its hello, and closes all others.

    With no `host` it opens no port, and has only the connections that it is given with `take`.
    """

    def __init__(self, host: str, ports: Iterable[int], identity: Identity, folder: Path) -> None:
        self._token = identity.token.encode()
        self._context = _tls_context(identity, folder)
        self._socket = _bind(host, ports) if host else None
        self._pending: dict[socket.socket, float] = {}  # Those that have not shown the token yet.
        self._lock = threading.Lock()
        self._acceptor, self._handshakes = ThreadGroup("listener"), ThreadGroup("handshake")
        self._on_connect: OnConnect = lambda connection, hello: connection.close()
        self.port: int = self._socket.getsockname()[1] if self._socket else 0

    def start(self, on_connect: OnConnect) -> None:
        """`on_connect` gets each authenticated connection, with its hello."""
        self._on_connect = on_connect
        if server := self._socket:
            server.settimeout(HELLO_SECONDS / 10)
            self._acceptor.start(lambda: self._accept(server))

    def take(self, plain: socket.socket) -> None:
        with self._lock:
            self._pending[handle := plain.dup()] = time.monotonic()
        self._handshakes.start(functools.partial(self._authenticate, plain, handle))
        self._drop_pending(keep=MAX_PENDING)

    def close(self) -> None:
        if self._socket:
            tunnel.shut_down(self._socket)  # Closing alone would not end accept().
            self._acceptor.stop()
            self._socket.close()
        self._drop_pending(keep=0)
        self._handshakes.stop()

    def _accept(self, server: socket.socket) -> None:
        while not self._acceptor.stopping.is_set():
            try:
                self.take(server.accept()[0])
            except OSError:
                self._acceptor.sleep(0.01)
                self._drop_pending(keep=MAX_PENDING)

    def _drop_pending(self, keep: int) -> None:
        """The oldest are dropped first, so that many idle connections cannot block the agent."""
        with self._lock:
            for handle, since in list(self._pending.items()):
                if time.monotonic() - since > HELLO_SECONDS or len(self._pending) > keep:
                    tunnel.shut_down(handle)
                    del self._pending[handle]

    def _authenticate(self, plain: socket.socket, handle: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as undo:
            try:
                if undo.enter_context(plain).family != socket.AF_UNIX:
                    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                secure = undo.enter_context(self._context.wrap_socket(plain, server_side=True))
                hello = tunnel.read_hello(secure)
            finally:
                with self._lock:
                    self._pending.pop(handle, None)
                    handle.close()
            if hmac.compare_digest(str(hello.get("token")).encode(), self._token):
                self._on_connect(secure, hello)
                undo.pop_all()


def _bind(host: str, ports: Iterable[int]) -> socket.socket:
    cause: object = "every port of kernel_ports is taken"
    for port in ports:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family)
        except OSError as error:
            cause = error
    raise CondorError(
        f"Cannot listen on {host} for the kernel's slot: {cause}.",
        "Check the settings kernel_address and kernel_ports. Each kernel needs a port.",
    )


def _tls_context(identity: Identity, folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    file = folder / "tls.pem"  # ssl loads keys only from files.
    write_private(file, identity.key + identity.certificate)
    try:
        context.load_cert_chain(file)
    finally:
        file.unlink()
    return context
