"""What runs inside an IPython kernel, to save and load its variables when the agent asks.

Every such kernel imports this module as it starts, so the rest is imported only when it is needed.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import time

# What the kernel started with. Only the user's changes to these go to another slot.
FIRST_FOLDER, FIRST_PATH, FIRST_ENVIRONMENT = os.getcwd(), list(sys.path), dict(os.environ)


def listen(address: str) -> None:
    """Let the agent get the variables with a signal, even in the middle of a cell."""
    kernel = os.getpid()

    def save_and_wait(number: int, frame: object) -> None:
        if os.getpid() == kernel and os.path.exists(address):
            serve(address)
            while True:  # No cell may go on, because its effects would not match what was saved.
                time.sleep(60)

    # Unlike most signals, this one is harmless if the user's code has removed the handler.
    signal.signal(signal.SIGURG, save_and_wait)


def serve(address: str) -> None:
    """Do what Jupyter asks at the other end of the agent's socket. It raises nothing."""
    with socket.socket(socket.AF_UNIX) as connection:
        if not connection.connect_ex(address):
            from . import requests

            connection.settimeout(None)  # The user may have set a default.
            requests.answer(connection)
