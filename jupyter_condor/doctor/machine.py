"""Checks of this machine: the server extension, the panel and the user's ticket."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from pathlib import Path

from jupyter_core.paths import jupyter_config_path, jupyter_path

from ..credentials import tickets
from ..credentials.proxies import Proxy
from ..credentials.tokens import Token
from ..errors import CondorError
from ..settings import CondorSettings
from .findings import Finding


def extension() -> Iterator[Finding]:
    if not importlib.util.find_spec("jupyter_server"):
        summary = "Jupyter Server is not installed here."
        yield Finding(
            "extension", "warning", summary, hint="Run: pip install 'jupyter-condor[lab]'"
        )
        return
    from jupyter_server.extension.config import ExtensionConfigManager

    manager = ExtensionConfigManager(read_config_path=jupyter_config_path())
    folders = jupyter_path("labextensions", "jupyter-condor")
    if not manager.get_jpserver_extensions().get("jupyter_condor"):
        summary = "The server extension is off, so the panel cannot work."
        evidence = f"It is not enabled in {', '.join(jupyter_config_path())}."
        hint = "Run: jupyter server extension enable jupyter_condor"
        yield Finding("extension", "problem", summary, evidence, hint)
    elif importlib.util.find_spec("jupyterlab") and not any(
        Path(folder, "package.json").exists() for folder in folders
    ):
        hint = "In JupyterLab's environment, run: pip install --force-reinstall jupyter-condor"
        evidence = f"It is in none of {', '.join(folders)}."
        yield Finding("extension", "problem", "The panel is not installed.", evidence, hint)
    else:
        yield Finding("extension", "ok", "The Jupyter extension is installed and on.")


def credentials(settings: CondorSettings, required: str | None = None) -> Iterator[Finding]:
    """`required` is the kind that the site's profile names."""
    yield from ticket(settings)
    for name, found in (("proxy", Proxy().status()), ("token", Token(settings).status())):
        if found.state != "none" or found.kind in (required, *settings.forwarded_by_default):
            summary, is_fine = f"{found.name}: {found.summary}", found.valid and not found.warning
            hint = "" if is_fine else found.warning or found.hint
            yield Finding(
                name, "ok" if is_fine else "warning", summary, " ".join(found.scopes), hint
            )


def ticket(settings: CondorSettings) -> Iterator[Finding]:
    try:
        found = tickets.ticket(settings)
    except CondorError as error:
        yield Finding("ticket", "problem", error.message, hint=error.hint)
        return
    if found.valid and "forwardable" not in found.flags:
        summary = "Your ticket is not forwardable, so jobs cannot have it."
        yield Finding("ticket", "warning", summary, found.summary, "Get one with kinit -f.")
    elif found.state != "no_kerberos":
        fine = found.valid and not found.warning
        hint = found.warning or found.hint
        yield Finding("ticket", "ok" if fine else "warning", found.summary, hint=hint)
