"""A submit that needs a token can ask the user to sign in at an address, and wait for that."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterator

from ..errors import NotAuthenticated
from ..formatting.tables import printable
from ..logs import tolerate
from ..schedd.connection import Schedd
from ..submitfile.description import Description

_ADDRESS = re.compile(r"https?://[^\s<>\"'\0-\x1f]+(?=[\s<>\"'])")
_waiting: dict[object, list[str]] = {}


def addresses() -> list[str]:
    """Those for which a submit of this process is waiting now."""
    return [address for found in list(_waiting.values()) for address in found]


@contextlib.contextmanager
def showing_prompts(schedd: Schedd) -> Iterator[Callable[[str], None] | None]:
    """Yields a function that takes all output so far, if the site has a program that may ask."""
    params = schedd.site.params
    if not (params["SEC_CREDENTIAL_STORER"] or params["SEC_CREDENTIAL_PRODUCER"]):
        yield None
        return
    shown = 0

    def show(output: str) -> None:
        nonlocal shown
        lines = output.split("\n")[:-1]
        if found := _ADDRESS.findall(output):
            _waiting[show] = found
            # The other lines can have a code that must be typed there.
            new = [printable(line) for line in lines[shown:] if not re.match(r"\d+\.\d+ - ", line)]
            first = ["The submit is waiting for you to sign in."] * (not shown)
            if new:
                print(*first, *new, sep="\n", file=sys.stderr, flush=True)
            shown = len(lines)

    try:
        yield show
    finally:
        _waiting.pop(show, None)


def needed_first(output: str) -> NotAuthenticated | None:
    """With the credd's own sign-in page, a submit queues nothing and only prints its address."""
    if not (found := _ADDRESS.findall(f"{output}\n")):
        return None
    return NotAuthenticated(
        f"The jobs need a token, for which you must sign in at {found[-1]}",
        "Nothing was queued. Open that address in a browser, and then submit again.",
    )


def credd_for(schedd: Schedd, description: Description | None = None) -> dict[str, str]:
    """Variables that send credentials to the credd beside that schedd, and not the default one."""
    site, text = schedd.site, description.text.lower() if description else ""
    has_credentials = site.params["SEC_CREDENTIAL_PRODUCER"] or "use_oauth_service" in text
    if (
        has_credentials or "use_oauth_services" in site.submit_defaults
    ) and not schedd.runs_beside_tools:
        with tolerate(f"find the credd of {schedd.title}"):
            for ad in site.advertised(schedd.collector, "Credd", ["Name", "Machine"]):
                if ad.get("Machine") == schedd.ad.get("Machine"):
                    return {"_CONDOR_CREDD_HOST": ad["Name"]}
    return {}
