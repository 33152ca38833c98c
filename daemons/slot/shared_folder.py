"""Whether this node sees the folder that the work was submitted from, and not a copy of it.

A folder is identified by its inode number and by the place that stores it. Neither changes when
its files change, and both can be read without writing. The submit host runs `identify` too.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from pathlib import Path

TYPE_CHECKING = False  # See startup.py.
if TYPE_CHECKING:
    from typing import Any

# Only one machine can mount these. Any other type counts as a network file system.
_LOCAL_TYPES = re.compile(
    r"ext\d|xfs|btrfs|zfs|f2fs|bcachefs|erofs|(tmp|ram|root)fs|.*(overlay|squash).*"
)
_MAX_SCANNED = 200
_MAX_CHANGE_TIMES = 8


def identify(path: str) -> dict[str, Any]:
    """The facts that `is_shared` compares. Raises OSError if the folder cannot be entered."""
    found = _locate(path)
    addresses = [] if found["servers"] else _own_addresses()
    return {**found, "path": path, "addresses": addresses, "changed": _change_times(path)}


def is_shared(folder: dict[str, Any]) -> bool:
    """Whether this node's folder of that path is the one that `identify` described."""
    try:
        here = _locate(folder["path"])
    except OSError:
        return False
    if here["inode"] != folder["inode"]:
        return False
    if "boot" not in folder:  # An older release described it, and stored nothing more.
        return True
    same_boot = bool(here["boot"]) and here["boot"] == folder["boot"]
    if same_boot and here["device"] == folder["device"]:
        return True
    if not here["servers"] and not folder["servers"]:
        # A local disk on both sides. Its device number can change at a reboot.
        return not same_boot and here["host"] == folder["host"]
    ours = here["servers"] or _own_addresses()
    theirs = folder["servers"] or folder["addresses"]
    # One server can have several addresses. Then a file that has not changed is the proof.
    return bool(set(ours) & set(theirs)) or any(
        _change_time(folder["path"], name) == time for name, time in folder["changed"].items()
    )


def has_python(python: dict[str, Any] | None) -> bool:
    """Whether this node has the very Python that was sent to it."""
    return bool(python and os.path.exists(python["program"]) and is_shared(python["folder"]))


def _locate(path: str) -> dict[str, Any]:
    found = os.stat(os.path.join(path, "."))  # The dot needs access, and triggers an automount.
    return {
        "inode": found.st_ino,
        "device": found.st_dev,
        "boot": _read_proc("sys/kernel/random/boot_id").strip(),
        "host": _host_name(),
        "servers": _servers(found.st_dev),
    }


def _host_name() -> str:
    return os.uname().nodename


def _servers(device: int) -> list[str]:
    """The names and addresses of the server of a network file system. A local one has none."""
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in _read_proc("self/mountinfo").splitlines():
        if line.split()[2] == number:
            kind, source, options = line.partition(" - ")[2].split(" ", 2)
            if not _LOCAL_TYPES.fullmatch(kind):
                return [source.partition(":/")[0], *re.findall(r"\baddr=([^,]+)", options)]
    return []


def _own_addresses() -> list[str]:
    """What another machine may call this one when it mounts a folder from it."""
    addresses = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", _read_proc("net/fib_trie"))
    return [_host_name(), *sorted({a for a in addresses if not a.startswith("127.")})]


def _change_times(path: str) -> dict[str, list[int] | None]:
    """Those of the folder and of its oldest entries. No copy keeps a file's change time."""
    names = ["."]
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        names += [entry.name for entry in itertools.islice(entries, _MAX_SCANNED)]
    times = sorted((time, name) for name in names if (time := _change_time(path, name)))
    return {name: time for time, name in times[:_MAX_CHANGE_TIMES]}


def _change_time(path: str, name: str) -> list[int] | None:
    with contextlib.suppress(OSError):
        found = os.lstat(os.path.join(path, name))
        return [found.st_ctime_ns, found.st_ino]
    return None


def _read_proc(name: str) -> str:
    with contextlib.suppress(OSError):
        return Path("/proc", name).read_text(errors="replace")
    return ""
