"""The choices that go with a submit description."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidSubmit

if TYPE_CHECKING:
    from .environment_input import EnvironmentInput

Folder = str | os.PathLike[str] | None
Time = str | float | timedelta | None


@dataclass(frozen=True)
class SubmitOptions:
    """`Pool.submit` describes each of them. None leaves the choice to a setting."""

    schedd: str | None = None
    name: str | None = None
    cwd: Folder = None
    spool: bool | None = None
    idempotency_key: str | None = None
    reboot_safe: bool | None = None
    variables: Mapping[str, Any] | None = None
    append: Mapping[str, Any] | None = None
    check: bool | None = None
    results_folder: str | None = None
    time: Time = None
    send_environment: bool | None = None
    # These two are for work of our own making. The schedd reads its input through links.
    environment: EnvironmentInput | None = None
    linked_folders: Sequence[Path] = ()


def working_folder(cwd: Folder) -> Path:
    """The absolute path of the folder from which a submit's relative paths start."""
    with contextlib.suppress(OSError, ValueError):
        if (folder := Path(os.path.abspath(os.path.expanduser(cwd or ".")))).is_dir():
            return folder
    raise InvalidSubmit(
        f"The folder {cwd or '.'} does not exist.", "Create it, or submit from another folder."
    )
