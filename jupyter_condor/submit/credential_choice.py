"""Which credentials the jobs of a submit get.

The user's choice is a few submit keys, so it goes wherever a description goes: into runs,
pipelines, kernels' profiles and reruns.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..credentials.protocol import KINDS, Kind
from ..credentials.proxies import Proxy
from ..errors import InvalidInput
from ..schedd.connection import Schedd
from ..schedd.rows import DAG_FILE
from ..schedd.site import Site
from ..submitfile.rewriting import Keys

Credentials = Sequence[str] | str | None
OPTIONS = ("credentials", "forward_ticket")  # The arguments of `keys_for`.
KEYS: dict[Kind, str] = {
    "kerberos": "MY.JupyterCondorWantsTicket",
    "x509": "MY.JupyterCondorWantsProxy",
    "token": "MY.JupyterCondorWantsToken",
}


def keys_for(credentials: Credentials = None, forward_ticket: bool | None = None) -> dict[str, str]:
    """The submit keys for those options. Only "none" or an empty list turns the defaults off."""
    if not isinstance(forward_ticket, bool | None):
        raise InvalidInput(
            f"`forward_ticket` cannot be {forward_ticket!r:.60}.", "Give True or False."
        )
    names = () if credentials is None else _names(credentials) or ["none"]
    chosen = {kind: kind in names for kind in KINDS if kind in names or "none" in names}
    if forward_ticket is not None:
        chosen["kerberos"] = forward_ticket
    return keys_of(chosen)


def keys_of(chosen: Mapping[Kind, bool]) -> dict[str, str]:
    return {KEYS[kind]: str(is_wanted).lower() for kind, is_wanted in chosen.items()}


def _names(credentials: object) -> Sequence[object]:
    names = re.findall(r"[^,\s]+", credentials) if isinstance(credentials, str) else credentials
    if not isinstance(names, list | tuple) or any(n not in (*KINDS, "none") for n in names):
        raise InvalidInput(
            f"`credentials` cannot be {credentials!r:.60}.",
            "List any of kerberos, x509 and token, or give none.",
        )
    return names


def asked(keys: Keys, kind: Kind) -> bool | None:
    """None means that the user has left it to the settings and the site."""
    value = keys.get(KEYS[kind].lower()) or keys.get(f"+{KEYS[kind][3:].lower()}")
    return None if value is None else value.lower() == "true"


def wanted(site: Site, keys: Keys) -> list[Kind]:
    if f"my.{DAG_FILE.lower()}" in keys:  # DAGMan itself needs none.
        return []
    by_default = site.settings.forwarded_by_default
    # A site that needs a ticket has a producer, and one with OAuth services sends those tokens.
    if site.profile.credential == "x509" or _uses_proxy(keys):
        by_default.add("x509")
    if site.profile.credential == "token" and "use_oauth_services" not in keys:
        by_default.add("token")
    return [k for k in KINDS if (k in by_default if asked(keys, k) is None else asked(keys, k))]


def has_producer(site: Site) -> bool:
    """Then HTCondor itself sends each job a ticket, and no cache of ours may go."""
    return bool(site.params["SEC_CREDENTIAL_PRODUCER"])


@dataclass(frozen=True)
class Choice:
    """We keep a copy of those that are `copied`. The others are left to HTCondor and the site."""

    copied: list[Kind]
    ticket_by_credd: bool
    own_proxies: list[str]  # Files of this machine that the description names.
    proxy_of_access_point: bool

    @property
    def fetched(self) -> list[Kind]:
        """Those that a job fetches anew by chirp. HTCondor refreshes a proxy."""
        return [kind for kind in self.copied if kind != "x509"]


def choose(schedd: Schedd, in_force: list[Keys], cwd: Path) -> Choice:
    site = schedd.site
    kinds = list(dict.fromkeys(kind for keys in in_force for kind in wanted(site, keys)))
    by_credd = "kerberos" in kinds and has_producer(site)
    own = [_own_proxy(schedd, keys, cwd) for keys in in_force]
    is_named = any(own) or any("x509userproxy" in keys for keys in in_force)
    # Most laptops have no grid tools, and their users make a proxy on the access point.
    is_there = bool("x509" in kinds and site.ssh and not is_named and not Proxy().status().valid)
    left_out = ["kerberos"] * by_credd + ["x509"] * (is_named or is_there)
    copied = [kind for kind in kinds if kind not in left_out]
    return Choice(copied, by_credd, list(dict.fromkeys(filter(None, own))), is_there)


def _uses_proxy(keys: Keys) -> bool:
    return keys.get("use_x509userproxy", "false").lower()[0] in "ty1"


def _own_proxy(schedd: Schedd, keys: Keys, cwd: Path) -> str | None:
    if not (name := keys.get("x509userproxy")):
        return Proxy().path if _uses_proxy(keys) and schedd.runs_here else None
    if not schedd.site.ssh:
        name = re.sub(r"(?i)\$ENV\((\w+)\)", lambda found: os.environ.get(found[1], ""), name)
    path = os.path.abspath(cwd / keys.get("initialdir", "") / name)
    return path if os.path.isfile(path) else None
