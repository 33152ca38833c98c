"""The keys that a site requires of every job, and the user's values for them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection

from ..errors import InvalidInput, MissingKey
from ..submitfile import quoting
from ..submitfile.keys import assignments
from . import time_limits
from .profile import Choice, SiteProfile
from .time_limits import attribute_of, is_attribute

_OTHER_SPELLINGS = {"accounting_group": ("accountinggroup", "acctgroup")}
_IN_REFUSALS = {
    "accounting_group": r"accounting[ _]?(group|tag)(?!_?user)|AcctGroup\b",
    "+ProjectName": r"project[ _]?name",
}


def choices(profile: SiteProfile) -> list[Choice]:
    """Every key whose value is the user's to choose."""
    named = [each for each in (profile.account, profile.operating_system) if each]
    if profile.time.required and profile.time.key:
        about = "It is the time that a job may run, such as 3h. A submit's `time` overrides it."
        named.append(Choice("time", required=True, help=about))
    return named + [Choice(key, True, help=about) for key, about in profile.required.items()]


def missing(profile: SiteProfile, keys: Collection[str]) -> Choice | None:
    """The first required key that is not among these submit keys."""
    for choice in choices(profile):
        key = str(profile.time.key) if choice.key == "time" else choice.key
        if choice.required and not _is_among(key, keys):
            return choice
    return None


def named_in_refusal(reply: str, keys: Collection[str]) -> Choice | None:
    """With no profile, only the schedd's refusal tells that an account is required."""
    for key, pattern in _IN_REFUSALS.items():
        if re.search(pattern, reply, re.IGNORECASE) and not _is_among(key, keys):
            return Choice(key, required=True, help=f"The schedd said: {reply.rstrip('.')}.")
    return None


def _is_among(key: str, keys: Collection[str]) -> bool:
    spellings = {attribute_of(key).lower(), *_OTHER_SPELLINGS.get(key.lower(), ())}
    return any(attribute_of(each).lower() in spellings for each in keys)


def error_for(choice: Choice) -> MissingKey:
    listed = f" It is one of {', '.join(choice.values)}." if choice.values else ""
    error = MissingKey(
        f"This site requires `{choice.key}` for every job. {choice.help}{listed}".strip(),
        "Nothing was queued. Give it once, and it is remembered for this site: "
        f"jupyter-condor site set {shlex.quote(choice.key)}=VALUE",
    )
    error.key = choice.key
    return error


def spelt(profile: SiteProfile, name: str, value: object) -> dict[str, str | None]:
    """The submit key and value for what a user typed. An empty value is None.

    `name` is a submit key, or `account`, `operating_system` or `time`.
    """
    text = "" if value is None else quoting.as_text(value, f"The value of `{name}`").strip()
    if name == "time":
        if not text:
            return {profile.time.key or time_limits.OWN_KEY: None}
        return dict(time_limits.keys_for(profile, time_limits.parse(value)))
    choice = _choice_for(profile, name)
    assignments({choice.key: ""})  # It refuses what is not a key.
    # Systems and accounts are names, even if they look like numbers.
    is_name = choice in (profile.account, profile.operating_system) or not is_attribute(choice.key)
    if not is_name and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?|true|false", text, re.IGNORECASE):
        return {choice.key: text}
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    if text and choice.values and text not in choice.values:
        raise InvalidInput(
            f"`{choice.key}` cannot be {text[:60]!r} at this site.",
            f"Use one of {', '.join(choice.values)}.",
        )
    quoted = quoting.classad_string(text, "The value") if is_attribute(choice.key) else text
    return {choice.key: quoting.literal(quoted) if text else None}


def _choice_for(profile: SiteProfile, name: str) -> Choice:
    if name == "account":
        return profile.account or Choice("accounting_group")
    if name != "operating_system":
        bare = attribute_of(name).lower()
        fitting = (each for each in choices(profile) if attribute_of(each.key).lower() == bare)
        return next(fitting, Choice(name))
    if not profile.operating_system:
        raise InvalidInput(
            "It is not known how this site spells the operating system.",
            "Give the site's own submit key, or add [operating_system] to its profile.",
        )
    return profile.operating_system
