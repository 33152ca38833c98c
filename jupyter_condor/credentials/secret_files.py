"""Reading a credential from a file whose name anyone can guess."""

from __future__ import annotations

import os
import stat

_MAX_BYTES = 1 << 20


def read(path: str) -> bytes | None:
    """None if there is no such file. Raises ValueError, whose text can follow "because"."""
    try:
        handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ValueError(f"it cannot be opened ({error.strerror})") from error
    try:
        found = os.fstat(handle)
        if not stat.S_ISREG(found.st_mode):
            raise ValueError("it is not a plain file")
        # Another user can put a file into /tmp. A hub may mount one that belongs to root.
        if found.st_uid not in (os.geteuid(), 0):
            raise ValueError("it belongs to another user")
        if found.st_size > _MAX_BYTES:
            raise ValueError("it is larger than 1 MB")
        return os.read(handle, _MAX_BYTES)
    finally:
        os.close(handle)
