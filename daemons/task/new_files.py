"""The files that a notebook writes in the job's scratch folder, which would be lost with it."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator

from ..slot.workplace import RESULTS

_NOT_THE_USERS = (".", "_condor_", "jupyter-condor")


@contextlib.contextmanager
def returned_to(folder: str) -> Iterator[None]:
    """Files that are made or changed meanwhile go back, to this folder within the job's own."""
    for name in ("TMPDIR", "TMP", "TEMP"):  # HTCondor points these at the scratch folder.
        if os.path.realpath(os.environ.get(name, "/")) == os.getcwd():
            os.makedirs(".tmp", exist_ok=True)
            os.environ[name] = os.path.abspath(".tmp")
    before = _versions()
    try:
        yield
    finally:
        for path, version in _versions().items():
            if before.get(path) != version:
                target = os.path.join(RESULTS, folder, path)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.rename(path, target)


def _versions() -> dict[str, tuple[int, int]]:
    # A site may mount /tmp from the scratch folder, and HTCondor renews a proxy in it.
    outside = ("/tmp", "/var/tmp", os.environ.get("X509_USER_PROXY", ""))
    foreign = {_identity(os.stat(path)) for path in outside if os.path.exists(path)}
    found = {}
    waiting = [name for name in os.listdir() if not name.startswith(_NOT_THE_USERS)]
    while waiting:
        with contextlib.suppress(OSError):
            facts = os.lstat(path := waiting.pop())
            if _identity(facts) in foreign or os.path.basename(path) == "__pycache__":
                continue
            if stat.S_ISDIR(facts.st_mode):
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
            elif stat.S_ISREG(facts.st_mode):
                found[path] = (facts.st_mtime_ns, facts.st_size)
    return found


def _identity(facts: os.stat_result) -> tuple[int, int]:
    return facts.st_dev, facts.st_ino
