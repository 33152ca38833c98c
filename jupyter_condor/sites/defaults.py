"""The submit keys that every job at a site gets, unless it sets them itself."""

from __future__ import annotations

from typing import Any

from ..settings import CondorSettings
from ..submitfile.requests import unit_for
from . import answers
from .profile import SiteProfile


def submit_defaults(site: str, profile: SiteProfile, settings: CondorSettings) -> dict[str, Any]:
    """The user's settings override the remembered answers, and those override the profile."""
    keys = {**profile.submit, **answers.of(site), **settings.submit_defaults}
    return {k: f"{v}{unit}" if (unit := unit_for(k, v)) else v for k, v in keys.items()}
