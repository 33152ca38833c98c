"""Finding the HTCondor config of this machine."""

from __future__ import annotations

import os

from ..errors import BadConfig

_CONFIG_FILES = (
    "/etc/condor/condor_config",
    "/usr/local/etc/condor_config",
    "~condor/condor_config",
)


def machine_config() -> str | None:
    """The config that HTCondor's own tools would read here."""
    named = os.environ.get("CONDOR_CONFIG")
    if not named:
        return next((p for p in map(os.path.expanduser, _CONFIG_FILES) if os.path.exists(p)), None)
    if named == "ONLY_ENV" or named.rstrip().endswith("|"):
        return named
    if not os.path.exists(named) or os.path.isdir(named):
        raise BadConfig(
            f"CONDOR_CONFIG names {named}, which is not a file.",
            "Correct it, or unset it to use this machine's config or the personal pool.",
        )
    return os.path.abspath(named)
