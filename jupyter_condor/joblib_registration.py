"""Making the backend "condor" known to joblib, without importing joblib.

joblib has no entry points. So if it is not loaded yet, the backend is registered when it loads.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def install() -> None:
    if joblib := sys.modules.get("joblib"):
        _register(joblib)
    else:
        sys.meta_path.insert(0, _JoblibFinder())


def _register(joblib: ModuleType) -> None:
    # The user may have a module of that name, and its import must not fail because of us.
    if register := getattr(joblib, "register_parallel_backend", None):
        register("condor", _new_backend)


def _new_backend(**options: Any) -> object:
    from .joblib_backend import CondorBackend

    return CondorBackend(**options)


class _JoblibFinder:
    """It stays on `sys.meta_path`, because taking it off could make another import skip one."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "joblib":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        if (spec := next(filter(None, specs), None)) and spec.loader:
            spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _RegisteringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
