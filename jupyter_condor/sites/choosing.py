"""Listing the site profiles, and choosing one."""

from __future__ import annotations

import os
from pathlib import Path

from ..settings import store
from . import reader
from .profile import SiteProfile


def list_sites() -> list[SiteProfile]:
    """List the site profiles that we ship, and those in Jupyter's config folders.

    Returns:
        The profiles, by name. Each has the keys of its file as attributes, and `to_dict()`.

    Raises:
        BadConfig: A profile's file is wrong.
    """
    return list(map(reader.load, reader.names()))


def use_site(site: str | os.PathLike[str] | None) -> Path:
    """Make a profile the setting `site`, for all Pools and Jupyter servers that start from now on.

    Args:
        site: A profile's name, or the path of its file. With None, the pool's name decides again.

    Returns:
        The file of settings that was changed.

    Raises:
        NotFound: There is no profile of that name.
        BadConfig: The profile is wrong, or the settings cannot be read or written.
    """
    chosen = "" if site is None else reader.reference_to(site)
    if chosen:
        reader.load(chosen)
    return store("site", chosen)
