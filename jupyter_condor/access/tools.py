"""Running one of HTCondor's own programs under a deadline, and reading the files that it writes.

This file also runs on an access point, with Python 3.9 and only the standard library.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import stat
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import CondorError, NoAnswer
from ..logs import timed
from ..threads import ThreadGroup

NOT_A_FILE = errno.EINVAL


class Piece(NamedTuple):
    """Bytes from `offset` of a file that has `size`, and was last written at `modified`."""

    data: bytes
    offset: int
    size: int
    modified: float


def span(size: int, offset: int, limit: int | None) -> tuple[int, int]:
    """The start and the length of a piece. A negative `offset` counts from the end."""
    start = max(size + offset, 0) if offset < 0 else min(offset, size)
    return start, size - start if limit is None else min(limit, size - start)


def read_file(path: str, offset: int, limit: int | None) -> Piece:
    # Opening a pipe would otherwise wait for a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        found = os.fstat(file.fileno())
        if not stat.S_ISREG(found.st_mode):
            raise OSError(NOT_A_FILE, "It is not a regular file")
        start, count = span(found.st_size, offset, limit)
        file.seek(start)
        return Piece(file.read(count), start, found.st_size, found.st_mtime)


def run(
    command: list[str],
    env: Mapping[str, str],
    timeout: float,
    cwd: Path | None = None,
    text: str = "",
    on_output: Callable[[str], None] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run it with `text` as its input. At the timeout it is killed, with its children.

    `on_output` is called now and then with all that it has printed.
    """
    name = Path(command[0]).name
    try:
        process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise CondorError(
            f"Cannot run {name}: {error}.", "Check the installation: jupyter-condor doctor"
        ) from error
    # The arguments are not logged, because submit keys can hold a secret.
    with process, timed(f"tool {name}") as call:
        try:
            stdout, stderr = _communicate(process, os.fsencode(text), timeout, on_output)
        except subprocess.TimeoutExpired:
            # That exception has the arguments in its text.
            raise NoAnswer(
                f"{name} did not finish within {timeout:g} s.",
                "See whether the schedd answers: jupyter-condor schedds. For a large submit, "
                "raise the setting `submit_timeout`.",
            ) from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        call.outcome = f"exit code {process.returncode}"
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _communicate(
    process: subprocess.Popen[bytes],
    data: bytes,
    timeout: float,
    on_output: Callable[[str], None] | None,
) -> tuple[bytes, bytes]:
    if not on_output:
        return process.communicate(data, timeout)
    # A second call of `communicate` would write no more input.
    assert process.stdin
    stdin, process.stdin, deadline = process.stdin, None, time.monotonic() + timeout

    def write() -> None:
        with contextlib.suppress(BrokenPipeError), stdin:
            stdin.write(data)

    ThreadGroup("input").start(write)  # It ends with the process.
    while True:
        try:
            return process.communicate(timeout=0.2)
        except subprocess.TimeoutExpired as so_far:
            if time.monotonic() > deadline:
                raise
            on_output(((so_far.stdout or b"") + (so_far.stderr or b"")).decode(errors="replace"))
