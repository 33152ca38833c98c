"""The extension that Jupyter Server loads."""

from __future__ import annotations

from jupyter_server.extension.application import ExtensionApp

from .handlers import ROUTES


class CondorExtension(ExtensionApp):
    name = "jupyter_condor"

    def initialize_handlers(self) -> None:
        self.handlers.extend(ROUTES)
