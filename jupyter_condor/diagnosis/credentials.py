"""Whether a credential is why a job is held or has failed."""

from __future__ import annotations

import re

from ..credentials.protocol import time_left_text
from .facts import Facts

_UNUSABLE = "its credentials are missing, expired or damaged"
_ANY = r"(proxy|credential|token|ticket)"
_ENDED = r"(expir|invalid|lifetime|not valid)"
_EXPIRED = re.compile(rf"(?i){_ANY}.{{0,60}}{_ENDED}|{_ENDED}.{{0,60}}{_ANY}")
_UNAUTHORIZED = re.compile(r"(?i)\b(error:?|status|code|http) 401\b|\bunauthorized\b")
_POLICIES, _TRANSFERS = (3, 21, 26), (12, 13)


def cause_of_hold(facts: Facts) -> str | None:
    """It can follow "held because"."""
    code, reason = facts.job.hold_code or 0, facts.job.hold_reason or ""
    if code == 4 and "OAuthServicesNeeded" in facts.ad:
        return f"the site no longer has your token for {facts.ad['OAuthServicesNeeded']}"
    if code == 4 or (code == 0 and re.search(_ANY, reason, re.IGNORECASE)):
        return _UNUSABLE
    if code in _POLICIES and (_EXPIRED.search(reason) or "x509userproxy" in reason.lower()):
        return f"{_UNUSABLE} ({reason.rstrip('.')})"
    if code in _TRANSFERS and (_EXPIRED.search(reason) or _UNAUTHORIZED.search(reason)):
        return f"a file transfer was refused, as {_UNUSABLE}"
    return None


def advice(facts: Facts) -> list[str]:
    """The state of each credential that the job has, and the next step."""
    if "OAuthServicesNeeded" in facts.ad and not facts.credentials:
        return ["Release the job. If you must sign in first, the site's address is shown."]
    if not facts.credentials:
        return ["Renew the proxy, token or ticket, then release the job."]
    return [
        f"You now have a valid {each.name}. {each.summary} The job gets it when you release it."
        if each.valid
        else f"You have no valid {each.name}. {each.summary} {each.hint} Then release the job."
        for each in facts.credentials
    ]


def of_failure(facts: Facts) -> list[str]:
    """HTCondor keeps the end of a job's last proxy in its ad, but not that of its token."""
    ends = {"X.509 proxy": facts.ad.get("x509UserProxyExpiration")}
    ends |= {each.name: each.expires for each in facts.credentials}
    ended = facts.ad.get("CompletionDate")
    return [
        f"Its {name} had {time_left_text(end)}. Get a new one, and rerun the job."
        for name, end in ends.items()
        if isinstance(end, int) and isinstance(ended, int) and 0 < end <= ended
    ]
