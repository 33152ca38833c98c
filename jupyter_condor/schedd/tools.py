"""Running one of HTCondor's own programs under a deadline."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ..errors import CondorError, NoAnswer
from ..logs import timed
from ..threads import ThreadGroup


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
