"""Amounts that were probably meant in another unit than the one that HTCondor assumes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# For each choice: its name in a sentence, the least bare number that is believed, and its units,
# from the likeliest one to HTCondor's own.
_UNITS = {
    "memory": ("memory", 256, ("GB", "MB")),
    "time": ("time limit", 600, ("hours", "minutes", "seconds")),
}


@dataclass(frozen=True)
class UnitQuestion:
    """`answers` are values for the choice `field`. `warning` is for where nobody can be asked."""

    field: str
    text: str
    answers: list[str]
    warning: str


def unit_questions(choices: Mapping[str, Any]) -> list[UnitQuestion]:
    """One for each small number with no unit among the choices of `Profile.of`."""
    questions = []
    for field, (noun, least, units) in _UNITS.items():
        number = str(choices.get(field)).strip()
        if re.fullmatch(r"[0-9]*\.?[0-9]+", number) and float(number) < least:
            answers = [f"{number} {unit}" for unit in units]
            warning = (
                f"The {noun} {number} has no unit, so it means {answers[-1]}. "
                f"For {answers[0]}, write {number}{units[0]}."
            )
            text = f"The {noun} {number} has no unit. Which do you mean?"
            questions.append(UnitQuestion(field, text, answers, warning))
    return questions
