"""The kernel's end of a connection for variables. It speaks first, and Jupyter then asks."""

from __future__ import annotations

import contextlib
import socket
import sys
import warnings

from . import loading, memory, saving
from .shipped import variable_stream


def answer(connection: socket.socket) -> None:
    stream = variable_stream.Stream(connection)
    shell = sys.modules["IPython"].get_ipython()
    try:
        python = ".".join(map(str, sys.version_info[:2]))
        stream.write_json({"version": variable_stream.VERSION, "python": python})
        request = stream.read_json()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if request["action"] == "save":
                with memory.limited_to(request["memory"]):
                    saving.save(stream, shell, request["limit"])
            else:
                loading.load(stream, shell, request["parts"], set(request["wanted"]))
    except BaseException as error:
        with contextlib.suppress(variable_stream.Broken):
            is_interrupt = isinstance(error, KeyboardInterrupt)
            stream.give_up("the kernel was interrupted" if is_interrupt else saving.describe(error))
    else:
        # Until Jupyter hangs up, data may be on its way, and the job must not end.
        with contextlib.suppress(OSError, KeyboardInterrupt):
            connection.recv(1)
