"""The requests that the user chose in a batch's report, and their use in later submits."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InvalidInput
from ..paths import home_folder, locked
from ..records import RecordFormat
from ..schedd.site import Site
from ..sites import time_limits
from ..submitfile import rewriting
from ..submitfile.description import Description
from ..submitfile.findings import Finding
from ..submitfile.rewriting import Keys
from ..units import exact_duration, parse_size
from . import batch_record, site_rules

_FOLDER = "requests"
_SCRIPT = re.compile(r"""[^\s'"$]+\.(?:py|sh|R|jl|m|pl|rb|js|C|jar)\b|(?<=-m )[\w.]+""")


@dataclass
class Choice:
    """`amount` takes the place of each amount in `replaces`. They are in MB or in seconds."""

    program: str
    key: str
    amount: int
    replaces: list[int]
    batch: str


@dataclass
class Choices:
    """Those for the submits from one folder to one pool."""

    choices: list[Choice] = field(default_factory=list)


FORMAT = RecordFormat(Choices)


def program_of(cwd: str, executable: str, arguments: str) -> str:
    """An interpreter's script is part of the name, because another script has other needs."""
    script = None if _SCRIPT.fullmatch(executable) else _SCRIPT.search(arguments)
    return (
        f"{os.path.normpath(os.path.join(cwd, executable))} {script[0] if script else ''}".strip()
    )


def as_value(key: str, amount: int) -> str:
    if key == "time":
        return exact_duration(amount).replace(" ", "")
    return f"{amount}MB" if amount % 1024 else f"{amount // 1024}GB"


def stored(site: Site, cwd: str) -> list[Choice]:
    found = FORMAT.find(_FOLDER, _file_name(site, cwd))
    return found.choices if found else []


def add(site: Site, cwd: str, new: Choice) -> None:
    """The description still has the amount that an earlier choice replaced, so that one is kept."""
    with locked((folder := home_folder(_FOLDER)) / "lock"):
        choices = stored(site, cwd)
        earlier = [each for each in choices if (each.program, each.key) == (new.program, new.key)]
        amounts = {*new.replaces, *(amount for each in earlier for amount in each.replaces)}
        kept = [each for each in choices if each not in earlier]
        new = replace(new, replaces=sorted(amounts - {new.amount}))
        FORMAT.write(folder / _file_name(site, cwd), Choices([*kept, new]))


def forget(batch: str) -> list[str]:
    """Forget what was chosen in the report of that batch. Returns the keys."""
    keys = []
    with locked((folder := home_folder(_FOLDER)) / "lock"):
        for path in folder.glob("*.json"):
            choices = (FORMAT.read(path) or Choices()).choices
            if gone := [each for each in choices if each.batch == batch]:
                FORMAT.write(path, Choices([each for each in choices if each not in gone]))
                keys += [each.key for each in gone]
    return keys


def apply(
    site: Site,
    description: Description,
    cwd: Path,
    given: Collection[str] = (),
    work: tuple[str, str] | None = None,
) -> tuple[Description, list[Finding]]:
    """The description with the chosen requests, and a warning for each. `given` keys stay.

    `work` is the folder and the program, for a description that no longer shows them.
    """
    choices = [
        each for each in stored(site, work[0] if work else str(cwd)) if each.key not in given
    ]
    if not (choices and batch_record.is_users_own(description)):
        return description, []
    written = replace(description, statements=list(description.written))
    item_names = set(description.items[0] if description.items else ())
    used: dict[str, Choice] = {}

    def make(keys: Keys) -> dict[str, str]:
        program = program_of(str(cwd), keys.get("executable", ""), keys.get("arguments", ""))
        program = work[1] if work else program
        per_job = item_names | set(re.findall(r"\w+", keys.get("queue", "").lower()))
        new: dict[str, str] = {}
        for each in choices:
            if each.program == program and each.key not in per_job and _is_old(site, keys, each):
                value, used[each.key] = as_value(each.key, each.amount), each
                new |= (
                    site_rules.time_keys(site, value) if each.key == "time" else {each.key: value}
                )
        return new

    in_force = rewriting.keys_at_queues(written, cwd, site.submit_defaults)
    changed = rewriting.before_queues(description, in_force, make)
    return (changed if used else description), [_warning(description, c) for c in used.values()]


def amount_in(keys: Mapping[str, str], key: str) -> int | None:
    """A plain request in MB, or None."""
    with contextlib.suppress(InvalidInput):
        text = keys.get(key) or keys.get(key.replace("_", ""), "")
        return -(-parse_size(text, "K") // 1024) if "disk" in key else parse_size(text, "M")
    return None


def _is_old(site: Site, keys: Keys, choice: Choice) -> bool:
    """A request that the user has changed since is left as it is."""
    if choice.key != "time":
        is_set = {choice.key, choice.key.replace("_", "")} & set(keys)
        return not is_set or amount_in(keys, choice.key) in choice.replaces
    if not (text := keys.get((site.profile.time.key or time_limits.OWN_KEY).lower())):
        return True
    own = int(text) if text.isdecimal() else None
    return (time_limits.asked(site.profile, keys) or own) in choice.replaces


def _warning(description: Description, choice: Choice) -> Finding:
    message = (
        f"The jobs get {choice.key} = {as_value(choice.key, choice.amount)}, as you chose in the "
        f"report of batch {choice.batch}."
    )
    hint = f"To undo that choice, run: jupyter-condor report {shlex.quote(choice.batch)} --forget"
    return Finding(False, description.label, 0, message, hint)


def _file_name(site: Site, cwd: str) -> str:
    place = os.fsencode(f"{site.pool_name}\0{os.path.realpath(cwd)}")
    return f"{hashlib.sha256(place).hexdigest()[:32]}.json"
