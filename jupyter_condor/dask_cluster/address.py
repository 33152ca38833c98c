"""Where a scheduler in this process listens, so that the nodes can reach it."""

from __future__ import annotations

import contextlib
import errno
import socket

from distributed.utils import get_ip

from ..errors import CondorError
from ..kernels.listener import port_choices
from ..schedd.connection import Schedd
from ..schedd.site import host_of
from .relay import LOOPBACK


def choose_address(schedd: Schedd) -> tuple[str, int]:
    """The settings for kernels apply, because a site opens the same ports for both."""
    site = schedd.site
    host = LOOPBACK if site.personal else site.settings.kernel_address
    host = host or get_ip(host_of(schedd.address()))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    cause = "every port of kernel_ports is taken"
    for port in port_choices(site.kernel_ports, ()):
        try:
            with contextlib.closing(socket.create_server((host, port), family=family)):
                return host, port
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                cause = str(error)
                break
    raise CondorError(
        f"The Dask scheduler cannot listen on {host}: {cause}.",
        "Check the settings kernel_address and kernel_ports. Each cluster and each kernel needs a "
        "port. Or run the scheduler on a node, with pool.dask(scheduler_job=True).",
    )
