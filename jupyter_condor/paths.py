"""Where our files live."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shutil
import socket
import stat
import tempfile
import time
import weakref
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from .errors import BadConfig

_PACKAGE = Path(__file__).parent
# A home on one of these may need a ticket to be opened, or be shared with other hosts.
_NETWORK_FILE_SYSTEMS = re.compile("nfs|afs|auristor|autofs|cifs|smb|ceph|gpfs|lustre|beegfs|fuse")
_LOCAL_DISK = Path("/var/tmp")
TICKETS = "tickets"
_KEEP_SECONDS = 30 * 86400
_CHOOSE_ANOTHER = "Set JUPYTER_CONDOR_HOME to a folder of your own on a local disk."


def shipped(name: str) -> Path:
    """A file of `daemons/`, which a wheel holds inside the package and a checkout beside it."""
    in_wheel = _PACKAGE / "_daemons"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "daemons") / name


def cache_folder() -> Path:
    """The folder for fetched programs. It may not exist yet."""
    return platformdirs.user_cache_path("jupyter-condor")


def is_on_network(path: Path) -> bool:
    mount = mount_of(Path(os.path.realpath(path)))
    return bool(mount and _NETWORK_FILE_SYSTEMS.match(mount.fstype))


def home_root() -> Path:
    """The folder for what every login node must find, such as runs. It may not exist yet."""
    if chosen := os.environ.get("JUPYTER_CONDOR_HOME"):
        return Path(chosen).expanduser().resolve()
    return platformdirs.user_state_path().resolve() / "jupyter-condor"


def state_root() -> Path:
    """The folder for all other state. It is `home_root`, unless that is on a network."""
    if not os.environ.get("JUPYTER_CONDOR_HOME") and is_on_network(home_root().parent):
        return _LOCAL_DISK / f"jupyter-condor-{os.getuid()}"
    return home_root()


def roots() -> list[Path]:
    """Where to look for what `home_folder` has stored."""
    return list(dict.fromkeys([state_root(), home_root()]))


def state_folder(*parts: str) -> Path:
    """A folder under the state folder, which is made if need be. Other users cannot open it."""
    return _private_folder(state_root(), parts)


def home_folder(*parts: str) -> Path:
    """Like `state_folder`, but in the home, unless that cannot be used, as without a ticket."""
    with contextlib.suppress(BadConfig):
        return _private_folder(home_root(), parts)
    return state_folder(*parts)


def layers_folder(chosen: str) -> Path:
    """`chosen` is the setting `environment_cache`."""
    return Path(chosen).expanduser().absolute() if chosen else home_folder("environments")


def short_folder() -> Path:
    """A private folder whose path leaves room for a socket's name."""
    return _private_folder(Path(f"/tmp/jupyter-condor-sockets-{os.getuid()}"), ())


def folder_beside(work: Path, *parts: str) -> Path:
    """Like `home_folder` if other login nodes can see `work`, and otherwise like `state_folder`."""
    return (home_folder if is_on_network(work) else state_folder)(*parts)


def _private_folder(folder: Path, parts: tuple[str, ...]) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _check_private(folder)
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise BadConfig(
            f"Cannot use the folder {folder}: {error.strerror}.", _CHOOSE_ANOTHER
        ) from error
    return folder


def _check_private(folder: Path) -> None:
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise BadConfig(f"The state folder {folder} is not a folder that you own.", _CHOOSE_ANOTHER)
    # We leave the mode of a folder that already holds other things. Our subfolders are private.
    if found.st_mode & 0o077 and not found.st_mode & stat.S_ISVTX and not any(folder.iterdir()):
        folder.chmod(0o700)
    elif found.st_mode & 0o022:
        raise BadConfig(f"Other users can write to the state folder {folder}.", _CHOOSE_ANOTHER)


def mount_of(path: Path) -> Any:
    """psutil's row for the mount that holds it, or None."""
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    return max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)


def write_private(
    path: Path, content: str | bytes, mode: int = 0o600, *, sync: bool = False
) -> None:
    """Replace a file in one step, so that no reader sees half of it.

    With `sync` the content is on disk before the rename, so a power cut leaves no empty file.
    """
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(os.fsencode(content))
            os.fchmod(handle, mode)
            if sync:
                file.flush()
                os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


class ScratchFolder(tempfile.TemporaryDirectory[str]):
    """A temporary folder for large files. It deletes those beside it whose process was killed."""

    def __init__(self, parent: Path | None = None) -> None:
        # A lock on a folder holds only on this machine, so other machines' folders are left alone.
        prefix = f".jupyter-condor-scratch-{socket.gethostname()[:64]}@"
        for each in Path(parent or tempfile.gettempdir()).glob(f"{prefix}*"):
            with contextlib.suppress(OSError):
                _delete_if_abandoned(each)
        super().__init__(prefix=prefix, dir=parent)
        weakref.finalize(self, os.close, handle := os.open(self.name, os.O_DIRECTORY))
        with contextlib.suppress(OSError):  # With no locks, nobody can take it for abandoned.
            fcntl.flock(handle, fcntl.LOCK_EX)


def _delete_if_abandoned(folder: Path) -> None:
    handle = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if (found := os.fstat(handle)).st_uid == os.getuid():
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The owner of a new and empty one may be about to lock it.
            if os.listdir(handle) or found.st_mtime < time.time() - 60:
                shutil.rmtree(folder)
    finally:
        os.close(handle)


def prune(folder: Path) -> None:
    """Delete the files that have not been written to for a long time."""
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - _KEEP_SECONDS:
                path.unlink()


def locked(path: Path) -> AbstractContextManager[object]:
    """Keep other processes and threads out. The kernel frees the lock if we die."""
    from filelock import FileLock  # It loads asyncio, and most commands take no lock.

    return FileLock(path, poll_interval=0.01)
