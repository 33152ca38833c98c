"""The submit keys that every job at a site gets, unless it sets them itself."""

from __future__ import annotations

from typing import Any

from ..settings import CondorSettings
from . import answers
from .profile import SiteProfile


def submit_defaults(site: str, profile: SiteProfile, settings: CondorSettings) -> dict[str, Any]:
    """The user's settings override the remembered answers, and those override the profile."""
    return {**profile.submit, **answers.of(site), **settings.submit_defaults}
