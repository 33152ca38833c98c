"""Whether a job's Python is sent with it. `wanted` is the user's `send_environment`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InvalidInput
from ..schedd.access import NodesView, is_of_system
from ..schedd.site import Site
from .archive import NO_PYTHON, UNFIT_SLOT
from .folder_identity import identify_folder
from .runtime import Runtime, is_ours


def python_to_send(site: Site, runtime: Runtime, wanted: bool | None) -> str | None:
    """None if the job is to use the Python that its slot has."""
    if wanted and not runtime.packed:
        return runtime.python if os.path.isabs(runtime.python) else sys.executable
    if not is_open(site, runtime, wanted):
        return None
    return None if nodes_have(site, runtime.python) else runtime.python


def is_open(site: Site, runtime: Runtime, wanted: bool | None) -> bool:
    """Whether the choice is ours to make, and to correct if a node proves it wrong."""
    is_here = os.path.isabs(runtime.python) and os.path.isfile(runtime.python)
    if site.ssh and not is_ours(runtime.python) and is_of_system(Path(runtime.python)):
        return False  # A laptop's /usr/bin/python3 is not the one that was meant.
    return wanted is None and not site.personal and not runtime.packed and is_here


def nodes_have(site: Site, python: str) -> bool:
    """A guess. A Python that the user has named is tried first, since it may be the site's."""
    view = NodesView(site)
    if not is_ours(python):
        return view.found_out(Path(python)) is not False
    folders = [Path(each) for each in (sys.prefix, sys.base_prefix) if not is_of_system(Path(each))]
    return view.sees(Path(python), folders or [Path(sys.prefix)])


def exit_codes_to_correct(python: str) -> list[int]:
    """A node can also have another Python at the path of ours, as where both run in containers."""
    return [NO_PYTHON, UNFIT_SLOT] if is_ours(python) else [NO_PYTHON]


def identify_python(python: str) -> dict[str, Any]:
    """What a slot needs to tell whether it could have done without the copy."""
    return {"program": python, "folder": identify_folder(Path(python).parent.parent)}


def checked_packages(given: object) -> list[str]:
    """The value of `exclude_packages` as a list of texts."""
    listed = [given] if isinstance(given, str) else given
    if not isinstance(listed, Sequence) or not all(isinstance(e, str) and e for e in listed):
        raise InvalidInput(
            f"`exclude_packages` cannot be {given!r:.80}.",
            'Give a list of names and patterns, such as ["torch", "nvidia-*"].',
        )
    return list(listed)
