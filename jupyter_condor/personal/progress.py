"""How slow steps tell of their progress."""

from __future__ import annotations

from collections.abc import Callable

# Called with the step's name and, where it is known, the part of it that is done (0 to 1).
Progress = Callable[[str, float | None], None]


def silent(step: str, done: float | None) -> None:
    """Show nothing."""
