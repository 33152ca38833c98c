"""What the soak does to its own processes. Each fault lasts as long as its `with` block."""

import contextlib
import ctypes
import os
import signal
import socket

import psutil

SEED, ROUNDS = (int(os.environ.get(f"SOAK_{n}", d)) for n, d in (("SEED", 1), ("ROUNDS", 3)))
PIDFD_GETFD = 438


@contextlib.contextmanager
def paused(processes):
    assert processes
    send(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        send(processes, signal.SIGCONT)


@contextlib.contextmanager
def killed(processes):
    assert processes
    send(processes, signal.SIGKILL)
    yield


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextlib.contextmanager
def cut(owner, ports):
    """Shut down the connections that our child `owner` has on these ports of its own."""
    chosen = [c for c in owner.net_connections() if c.laddr.port in ports and c.raddr]
    assert chosen
    handle = os.pidfd_open(owner.pid)
    for connection in chosen:
        with socket.socket(
            fileno=ctypes.CDLL(None).syscall(PIDFD_GETFD, handle, connection.fd, 0)
        ) as same:
            same.shutdown(socket.SHUT_RDWR)
    os.close(handle)
    yield


@contextlib.contextmanager
def full(disk, room=0):
    """With a few bytes of `room`, small files are still written and large ones are not."""
    with (
        (ballast := disk / "ballast").open("wb", buffering=0) as file,
        contextlib.suppress(OSError),
    ):
        while True:
            file.write(bytes(1 << 20))
    os.truncate(ballast, max(ballast.stat().st_size - room, 0))
    try:
        yield
    finally:
        ballast.unlink()
