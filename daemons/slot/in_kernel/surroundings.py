"""The state of the interpreter that variables depend on, and that no variable holds."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import os
import random
import sys
from types import ModuleType
from typing import Any

from . import FIRST_ENVIRONMENT, FIRST_FOLDER, FIRST_PATH


def capture(variables: dict[str, object]) -> dict[str, Any]:
    packages = tuple(f"{v.__name__}." for v in variables.values() if type(v) is ModuleType)
    numpy, folder = sys.modules.get("numpy.random"), FIRST_FOLDER
    with contextlib.suppress(OSError):
        folder = os.getcwd()
    paths = [(place, each) for place, each in enumerate(sys.path) if type(each) is str]
    return {
        "first_folder": FIRST_FOLDER,
        "folder": folder,
        "path": [(place, each) for place, each in paths if each not in FIRST_PATH],
        "environment": {k: v for k, v in os.environ.items() if FIRST_ENVIRONMENT.get(k) != v},
        # After `import xml.dom`, the variable `xml` alone would lack `dom`.
        "modules": [name for name in list(sys.modules) if name.startswith(packages)],
        # The code of cells, for tracebacks and `inspect`.
        "sources": {k: v for k, v in linecache.cache.copy().items() if v[1:2] == (None,)},
        "random": random.getstate(),
        "numpy_random": numpy and numpy.get_state(legacy=False),
    }


def apply(saved: Any) -> None:
    def here(text: str) -> str:
        """On a node that has a copy of the notebook's folder, that has another path in each job."""
        return text.replace(saved["first_folder"], FIRST_FOLDER)

    if os.getcwd() == FIRST_FOLDER:
        with contextlib.suppress(OSError):
            os.chdir(here(saved["folder"]))
    for place, entry in saved["path"]:
        if here(entry) not in sys.path:
            sys.path.insert(place, here(entry))
    for name, value in saved["environment"].items():
        if os.environ.get(name) == FIRST_ENVIRONMENT.get(name):
            os.environ[name] = here(value)
    importlib.invalidate_caches()
    for name in saved["modules"]:
        with contextlib.suppress(Exception):  # A variable that needs it fails with the reason.
            importlib.import_module(name)
    linecache.cache.update(saved["sources"])
    random.setstate(saved["random"])
    if saved["numpy_random"]:
        importlib.import_module("numpy.random").set_state(saved["numpy_random"])
