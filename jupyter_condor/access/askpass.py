"""The program that ssh runs to ask a question. It passes that on to the login process."""

import os
import signal
import socket
import sys

from .channel import Channel

try:
    with Channel(socket.socket(socket.AF_UNIX)) as channel:
        channel.socket.connect(sys.argv[1])
        channel.send(do="ask", text=sys.argv[2], kind=os.environ.get("SSH_ASKPASS_PROMPT", ""))
        print(channel.receive()["answer"])
except Exception:
    os.killpg(0, signal.SIGKILL)  # That is ssh's own group. It would try an empty password.
