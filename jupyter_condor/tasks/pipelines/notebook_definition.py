"""A step that is a notebook. It is one call, of a function that runs the notebook's cells."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat

from ...environments.runtime import HOST_IMAGE
from ...errors import InvalidSubmit
from ...logs import warn_caller
from ...transfer import placing
from .. import notebook_files
from ..options import Options
from ..payload import PackedFunction
from . import definitions
from .definitions import Definition
from .records import Errors

_RESULTS = (
    "__import__('_jupyter_condor.task.by_value', fromlist='_').loads("
    "__import__('pathlib').Path(__import__('os').environ['JUPYTER_CONDOR_RESULTS']).read_bytes())"
)


def of_notebook(
    name: str,
    path: Path,
    parameters: Mapping[str, Any],
    output: str | None,
    kernel: str | None,
    options: Options,
    errors: Errors,
) -> Definition:
    notebook, names = notebook_files.read(path), set(parameters)
    earlier = {key: each for key, each in parameters.items() if isinstance(each, Definition)}
    plain = {key: each for key, each in parameters.items() if key not in earlier}
    notebook_files.check_parameters_take_effect(notebook, names, path.name)
    here = options.image in (None, HOST_IMAGE) and options.python == sys.executable
    spec, about_kernel = notebook_files.kernel_for(notebook, kernel, here)
    for warning in filter(None, (about_kernel, notebook_files.parameter_warning(notebook, names))):
        warn_caller(f"{path.name}: {warning}")
    target = Path(options.folder, output) if output else path.with_name(f"{path.stem}.out.ipynb")
    folder, result = _inside(path.parent, options.folder), _inside(target, options.folder)
    if os.path.normpath(target) == str(path) or target.is_dir():
        raise InvalidSubmit(f"The output cannot be {target}.", "Name another file.")
    text = _as_text(
        notebook_files.with_parameters(notebook, plain | dict.fromkeys(earlier)), list(earlier)
    )

    def run(_: object, *results: Any) -> Any:  # It is pickled by value: the slot lacks our package.
        module = __import__("_jupyter_condor.task.notebook_step", fromlist="_")
        return module.run(text, spec, folder, result, results)

    imports = [*notebook_files.modules_of(notebook), "nbclient", "ipykernel"]
    function = PackedFunction.of(run, imports, path.parent)
    arguments = [None, *(each.as_whole for each in earlier.values())]
    row = (plain, *[None] * len(earlier))
    return definitions.of_function(name, "notebook", function, [row], arguments, options, errors)


def _inside(path: Path, folder: str) -> str:
    inside = os.path.relpath(path, folder)
    if any(map(placing.is_hidden, Path(inside).parts)):
        raise InvalidSubmit(
            f"{path} is hidden or outside the pipeline's folder, so no file can return there.",
            f"Move it into {folder}, or give the pipeline another `cwd`.",
        )
    return inside


def _as_text(notebook: Any, earlier: list[str]) -> str:
    """Running and saving a notebook changes its metadata, which must not make it another step."""
    notebook.metadata = {key: v for key, v in notebook.metadata.items() if key == "kernelspec"}
    notebook.nbformat_minor = 5
    for number, cell in enumerate(notebook.cells):
        cell.id, tags = f"cell-{number}", cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
        if earlier and notebook_files.INJECTED in (tags or ()):
            cell.source += f"\n[{', '.join(earlier)}] = {_RESULTS}"
    return str(nbformat.writes(notebook))
