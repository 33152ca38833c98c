"""What the soak's maps run. The nodes and the test share only `board`, as they would CVMFS."""

import os
import socket
import time
from pathlib import Path


def note_call(board, label):
    with open(f"{board}/calls", "a") as calls:
        calls.write(f"{label} {socket.gethostname().partition('.')[0]}\n")


def square(board, step, name, x):
    """Each call has a stamp of its own, which shows that a result and a file belong together."""
    import traitlets  # The system's Python lacks it.

    note_call(board, f"{name}/{x}")
    while not os.path.exists(f"{board}/open-{step}"):
        time.sleep(0.1)
    time.sleep(0.2)
    stamp = os.urandom(8).hex()
    Path("returned").mkdir(exist_ok=True)
    Path(f"returned/{name}-{x}").write_text(stamp * 8000)
    return x * x, stamp, traitlets.__version__


def gather(results):
    return results
