"""What a check has found."""

from __future__ import annotations

import textwrap
from dataclasses import asdict, dataclass
from typing import Any, Literal

_MARKS = {"ok": "ok     ", "warning": "WARNING", "problem": "PROBLEM"}


@dataclass(frozen=True)
class Finding:
    """The result of one check by `diagnose`.

    Attributes:
        check: The check's name, such as "schedd". It does not change between releases.
        level: "ok", "warning" or "problem".
        summary: What was found.
        evidence: What the check saw, if there is more to show.
        hint: What to do about it.
        config: The lines of HTCondor config that fix it, or the draft of a site profile.
    """

    check: str
    level: Literal["ok", "warning", "problem"]
    summary: str
    evidence: str = ""
    hint: str = ""
    config: str = ""

    def __str__(self) -> str:
        more = "\n".join(
            filter(None, (self.evidence, self.hint, textwrap.indent(self.config, "  ")))
        )
        return f"{_MARKS[self.level]} {self.summary}\n{textwrap.indent(more, ' ' * 8)}".rstrip()


class Report(list[Finding]):
    """The findings of `diagnose`, as a list. It prints as `jupyter-condor doctor` does."""

    @property
    def sound(self) -> bool:
        """True if no finding is a problem. Warnings do not count."""
        return not any(each.level == "problem" for each in self)

    def to_dict(self) -> dict[str, Any]:
        """Return `sound` and the `findings`, ready for JSON."""
        return {"sound": self.sound, "findings": list(map(asdict, self))}

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


def short_list(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if names[8:] else "")
