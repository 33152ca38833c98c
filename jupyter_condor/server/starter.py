"""Starting the personal pool for a page, which asks how far it has come."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ..errors import CondorError
from ..personal.pool import PersonalPool


class PoolStarter:
    def __init__(self) -> None:
        self.progress: dict[str, Any] | None = None
        self.error: dict[str, str] | None = None
        self._lock = threading.Lock()

    def start(self, pool: PersonalPool, then: Callable[[], object]) -> None:
        """Return at once. A second call while it is starting does nothing."""

        def note(step: str, done: float | None) -> None:
            self.progress = {"step": step, "done": done}

        def run() -> None:
            try:
                pool.start(progress=note)
                then()
            except CondorError as error:
                self.error = error.to_dict()
            except OSError as error:
                self.error = CondorError(str(error), "Check that the disk has room.").to_dict()
            finally:
                self.progress = None

        with self._lock:
            if not self.progress:
                self.error = None
                note("Preparing", None)
                threading.Thread(target=run, daemon=True, name="jupyter-condor-starter").start()
