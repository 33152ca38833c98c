"""What HTCondor cannot do for a job whose input is copied to the schedd."""

from __future__ import annotations

import re

from ..errors import InvalidSubmit
from ..submitfile.expansion import Group
from . import results_folder

# The schedd silently drops a spooled job's output remap if a path in it has one of these.
BREAKS_REMAP = re.compile("[ =]")


def remap_warnings(groups: list[Group]) -> list[str]:
    """Warn of a file that would return to the wrong place. Refuse such a results folder."""
    for group, item in ((each, item) for each in groups for item in each.samples()):
        listed = (group.expand("transfer_output_remaps", item) or "").strip('"').split(";")
        paths = [path.strip() for entry in listed for path in entry.split("=", 1)]
        paths += [p for key in ("output", "error") if "/" in (p := group.expand(key, item) or "")]
        if lost := next(filter(BREAKS_REMAP.search, paths), None):
            message = (
                f"HTCondor cannot return a spooled job's file to {lost[:200]!r}, because the "
                "path has a space or an equals sign."
            )
            if f"my.{results_folder.ATTRIBUTE.lower()}" in group.keys:
                raise InvalidSubmit(message, "Nothing was queued. Choose another results folder.")
            return [f"{message} It will arrive in the job's folder instead."]
    return []
