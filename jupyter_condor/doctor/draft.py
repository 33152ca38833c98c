"""A first site profile for a pool that has none, from what its schedd and slots tell."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from ..logs import tolerate
from ..schedd.access import AccessPointView
from ..schedd.connection import Schedd
from ..sites.profile import VERSION
from ..submit import credential_choice
from ..tracking.pool_connection import PoolConnection

_POLICY = r"SYSTEM_PERIODIC_(REMOVE|HOLD)\w*|SUBMIT_REQUIREMENT_\w+|JOB_TRANSFORM_\w+"
_TIME_ATTRIBUTE = re.compile(
    r"\b(?:MY\.)?(\w*(?:Max|Request)\w*(?:run|wall)_?time\w*|JobFlavour|Job\w*Category)\b", re.I
)
_ACCOUNTS = {"accounting_group": "AcctGroup|AccountingGroup", "+ProjectName": "ProjectName"}
_MAX_QUOTED = 300


def for_pool(pool: PoolConnection) -> str:
    """The text of a file. What is only a guess is in comments."""
    site, schedd = pool.site, pool.submit_watcher().schedd
    policy: dict[str, str] = {}
    with tolerate(f"read the policy of {schedd.title}"):
        policy = {k: v for k, v in schedd.call("remote_params", pattern=_POLICY).items() if v}
    lines = [
        "# This is a draft. Compare it with the site's guide, and remove the # from what is right.",
        f"version = {VERSION}",
        f"title = {_quoted(site.name)}",
        f"pools = {_quoted(site.hosts)}",
        *(['credential = "kerberos"'] if credential_choice.has_producer(site) else []),
        *_time(policy),
        *_account(policy),
        *_limits(pool),
        *_shared(schedd),
    ]
    return "\n".join([*lines, ""])


def _time(policy: dict[str, str]) -> Iterator[str]:
    rules = {k: v for k, v in sorted(policy.items()) if not k.endswith(("_REASON", "_NAMES"))}
    timed = {k: v for k, v in rules.items() if "PERIODIC" in k and re.search("(?i)time", v)}
    named = _TIME_ATTRIBUTE.search(" ".join([*timed.values(), *rules.values()]))
    yield "\n[time]"
    for name, value in timed.items():
        yield f"# The schedd has {name} = {_comment(value)}"
    if not named or re.search("(?i)flavour|category", named[1]):
        yield f'# key = "+{named[1] if named else "MaxRuntime"}"'
        yield from ['# classes = { short = "1h", long = "2d" }'] * bool(named)
    else:
        unit = next((u for u in ("hours", "minutes") if u[:3] in named[1].lower()), "seconds")
        yield from (f'key = "+{named[1]}"', f'unit = "{unit}"')
    yield from ('# default = "1h"', '# max = "2d"')


def _account(policy: dict[str, str]) -> Iterator[str]:
    for name, value in sorted(policy.items()):
        for key, pattern in _ACCOUNTS.items():
            is_rule = name.startswith("SUBMIT_REQUIREMENT_") and not name.endswith("_REASON")
            if is_rule and re.search(pattern, value, re.IGNORECASE):
                yield from ("\n[account]", f"# The schedd has {name} = {_comment(value)}")
                yield from (f'key = "{key}"', "required = true")
                return


def _limits(pool: PoolConnection) -> Iterator[str]:
    with tolerate("list the slots"):
        if slots := pool.recent_slots():
            yield from ("\n[limits]", "# These are the sizes of the largest slots now.")
            yield f"# cpus = {max(slot.cpus for slot in slots)}"
            yield f'# memory = "{max(slot.memory for slot in slots)}MB"'


def _shared(schedd: Schedd) -> Iterator[str]:
    site = schedd.site
    yield "\n[shared]"
    if not (schedd.runs_here or site.ssh):
        seen = [folder for folder, is_seen in AccessPointView(schedd).tested().items() if is_seen]
        yield f"# access_point = {_quoted(seen)}"
    with tolerate("ask for the nodes' file system domains"):
        domains = set(site.node_domains.values())
        if domains and site.params["FILESYSTEM_DOMAIN"].lower() not in domains:
            yield from ("# No node is in this machine's FILESYSTEM_DOMAIN.", "nodes = []")
            return
    yield '# nodes = ["/home", "/cvmfs"]'


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML reads these strings and lists too.


def _comment(text: str) -> str:
    return " ".join(re.sub(r"[\0-\x1f\x7f]", " ", text).split())[:_MAX_QUOTED]
