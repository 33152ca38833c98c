"""What the widgets share: a thread that updates them while they are looked at."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from ..errors import CondorError, InvalidInput

_STATIC = Path(__file__).parent.parent / "static"


class LiveWidget(anywidget.AnyWidget):
    """Unlike a task, a thread goes on while a cell runs."""

    _esm = _STATIC / "widget.js"
    _css = _STATIC / "widget.css"
    kind = traitlets.Unicode().tag(sync=True)
    views = traitlets.Int(1).tag(sync=True)  # The page counts those that are open.

    def __init__(self, update: Callable[[], bool], pause: float, **traits: object) -> None:
        """`update` returns whether anything can still change."""
        self._update, self._pause = update, pause
        self._thread: threading.Thread | None = None
        self._thread_lock = threading.Lock()
        self._woken = False
        self.on_open: list[Callable[[], None]] = []  # A page has drawn it, as after a reload.
        super().__init__(**traits)
        self.on_msg(self._on_request)

    def answer(self, name: str, given: dict[str, Any]) -> object:
        """What the page asked for by `name`."""
        raise InvalidInput(f"This view has no request {name!r}.")

    def _on_request(self, widget: object, request: dict[str, Any], buffers: object) -> None:
        if request["name"] == "opened":
            for listener in self.on_open:
                listener()
            return

        def reply() -> None:
            try:
                said = {"result": self.answer(request["name"], request["given"])}
            except CondorError as error:
                said = {"error": error.to_dict()}
            except Exception as error:  # With no reply, the page would wait for ever.
                said = {"error": CondorError(f"{type(error).__name__}: {error}").to_dict()}
            self.send({"request": request["request"], **said})

        threading.Thread(target=reply, daemon=True).start()  # A removal must not hold up cells.

    @property
    def polling(self) -> bool:
        return self._thread is not None

    @traitlets.observe("views")
    def wake(self, change: object = None) -> None:
        with self._thread_lock:
            self._woken = True
            if self.views and not self._thread:
                self._thread = threading.Thread(
                    target=self._run, daemon=True, name="jupyter-condor-view"
                )
                self._thread.start()

    def _run(self) -> None:
        try:
            while self._turn():
                time.sleep(self._pause)
        except BaseException:
            self._thread = None
            raise

    def _turn(self) -> bool:
        """A wake during the last update, as from a retry, is news that this update has missed."""
        self._woken = False
        going = bool(self.comm and self.views and self._update())
        with self._thread_lock:
            if not (going := going or self._woken):
                self._thread = None
        return going
