"""The port that a new kernel's agent connects to, and the content of its secret file."""

from __future__ import annotations

import contextlib
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from ..credentials import mounts
from ..environments import choice
from ..environments.folder_identity import identify_folder
from ..environments.runtime import names_an_image
from ..errors import CondorError
from ..personal import package_config
from ..schedd.site import host_of
from ..tracking.pool_connection import PoolConnection
from ..transfer.selection import Patterns
from . import description, records, ssh_forward
from .listener import Listener, port_choices
from .profiles import Profile

_MAX_RUNTIME_PATH = 60


def listen(record: records.Record, pool: PoolConnection, schedd_address: str) -> Listener:
    """Open a port for the agent, and fill in the fields of the record that say how to reach it."""
    settings, fields = pool.settings, record.fields
    if pool.site.ssh:  # The slot's connection comes through the login, and needs no port.
        fields.ssh_ports = ssh_forward.choose_ports()
        return Listener("", [], fields.identity, record.folder)
    transport = settings.kernel_transport
    local = transport == "ssh" or pool.site.personal
    host = "127.0.0.1" if local else settings.kernel_address or _address_facing(schedd_address)
    reserved = {other.fields.port for other in records.stored() if other.fields.id != fields.id}
    ports = port_choices(pool.site.kernel_ports, reserved)
    listener = Listener(host, ports, fields.identity, record.folder)
    fields.host, fields.port = host, listener.port
    if transport == "ssh" or (transport == "auto" and not pool.site.personal):
        fields.ssh_ports = ssh_forward.choose_ports()
    return listener


def may_start_early(record: records.Record, profile: Profile) -> bool:
    """Whether the kernel may start before its agent has connected.

    A start can run the user's code, as from a .pth file. So it must wait for a credential that we
    send, and for our check of the slot's cgroup. The agent itself checks for a container.
    """
    return not (record.fields.all_owners or profile.confined)


def secret(
    record: records.Record,
    profile: Profile,
    pool: PoolConnection,
    is_kernel: bool = True,
    launch: records.LaunchRequest | None = None,
) -> dict[str, Any]:
    """The agent starts the kernel of `launch` at once."""
    settings, home, folder = pool.settings, Path.home(), Path(record.fields.cwd)
    is_copied = is_kernel and profile.folder_bytes(settings) is not None
    is_open = choice.is_open(pool.site, profile.runtime, profile.send_environment)
    offers_home = mounts.is_open(home) and not profile.sets_variable("HOME")
    is_direct = settings.kernel_transport != "ssh" and not pool.site.ssh
    direct = [(record.fields.host, record.fields.port)] * is_direct
    return {
        "addresses": direct + [("127.0.0.1", port) for port in record.fields.ssh_ports],
        "token": record.fields.identity.token,
        "certificate": record.fields.identity.certificate,
        "grace": settings.kernel_grace,
        "idle_limit": settings.kernel_idle_limit,
        "time_limit": description.time_limit(pool, profile),
        "buffer": settings.kernel_buffer << 20,
        "ticket": record.fields.principal and {"hook": settings.after_ticket_command},
        "launch": launch and msgspec.structs.asdict(launch),
        "needs_container": bool(profile.image) or names_an_image(profile.submit),
        "folder": identify_folder(folder),
        "not_returned": Patterns(profile.sent_files, folder).unwanted if is_copied else None,
        "python": profile.python,
        "local_python": choice.identify_python(profile.python) if is_open else None,
        "home": identify_folder(home) if offers_home else None,
        "own_packages": profile.runtime.packed or profile.python_is_the_images,
        # A site's nodes have mirrors and certificates of their own.
        "env": package_config.variables() if pool.site.personal else {},
        "bring_back": profile.files("transfer_output_files"),
    }


def socket_folder(wanted: str | None = None) -> str:
    """A new, private folder whose path leaves room for a socket's name."""
    if wanted:
        with contextlib.suppress(OSError):
            os.mkdir(wanted, 0o700)
            return wanted
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = len(os.fsencode(runtime)) < _MAX_RUNTIME_PATH and os.access(runtime, os.W_OK)
    return tempfile.mkdtemp(prefix="jupyter-condor-", dir=runtime if usable else "/tmp")


def _address_facing(daemon_address: str) -> str:
    """This machine's address on the route to a daemon. Connecting a UDP socket sends nothing."""
    host = host_of(daemon_address)
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
    ) as probe:
        try:
            probe.connect((host, 9618))
        except OSError as error:
            raise CondorError(
                f"This machine has no route to the pool at {host}: {error.strerror}.",
                "Set CondorSettings.kernel_address to the address that slots can reach.",
            ) from error
        return str(probe.getsockname()[0])
