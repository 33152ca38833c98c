"""Reading a notebook, choosing its kernel, and giving it parameters as papermill does."""

from __future__ import annotations

import ast
import cmath
import contextlib
import copy
import functools
import json
import keyword
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel

from ..errors import InvalidSubmit, TooLarge
from ..nesting import MAX_DEPTH, leaves
from ..submitfile import text_files
from .cell_names import NameUses

MAX_BYTES = 256 << 20
_MAX_BITS = 14_000  # Python reads no number of over 4,300 digits.
INJECTED = "injected-parameters"
_JOB_PYTHON_KERNEL = {
    "argv": ["python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    "display_name": "Python 3",
    "language": "python",
}


def read(path: Path) -> Any:
    """The notebook with no outputs."""
    text = text_files.read_text(path, "notebook", MAX_BYTES)
    try:
        notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        for cell in notebook.cells:
            if not isinstance(cell.source, str) or not isinstance(cell.metadata, dict):
                raise ValueError("a cell has no source")
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
        notebook.metadata.pop("widgets", None)
        for each in leaves(notebook):
            if isinstance(each, str):
                each.encode()  # Half a surrogate pair could not be written.
        notebook = nbformat.validator.normalize(notebook)[1]
        nbformat.validate(notebook, relax_add_props=True)
    except Exception as error:  # nbformat raises whatever the file's shape leads it to.
        is_json = not isinstance(error, nbformat.reader.NotJSONError)
        why = str(error).partition("\n")[0] if is_json else "it is not valid JSON"
        raise InvalidSubmit(
            f"{path.name} is not a notebook: {why[:200]}.", "Open it in Jupyter and save it again."
        ) from error
    return notebook


def is_python(notebook: Any) -> bool:
    metadata = notebook.metadata
    named = metadata.get("kernelspec", {}).get("language")
    return "python" in str(named or metadata.get("language_info", {}).get("name", "python")).lower()


def kernel_for(notebook: Any, named: str | None, here: bool) -> tuple[dict[str, Any] | str, str]:
    """Return a kernelspec or the name of one that the slot must have, and a warning or "".

    With `here`, the job runs this machine's programs.
    """
    name = named or notebook.metadata.get("kernelspec", {}).get("name")
    if not name:
        return _JOB_PYTHON_KERNEL, "It names no kernel, so it runs with the job's Python."
    try:
        spec = KernelSpecManager().get_kernel_spec(name)
    except NoSuchKernel:
        if named or not is_python(notebook):
            return name, ""
        return (
            _JOB_PYTHON_KERNEL,
            f"There is no kernel {name} here, so it runs with the job's Python.",
        )
    if here and not spec.metadata.get("kernel_provisioner"):
        argv = [word.replace("{resource_dir}", spec.resource_dir) for word in spec.argv]
        return spec.to_dict() | {"argv": argv}, ""
    return _JOB_PYTHON_KERNEL if spec.language.lower() == "python" else name, ""


def modules_of(notebook: Any) -> list[str]:
    uses = NameUses()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            with contextlib.suppress(SyntaxError):  # The job will say what is wrong with that cell.
                uses.add(cell.source)
    return uses.modules


def with_parameters(notebook: Any, parameters: Mapping[str, Any]) -> Any:
    """Set the parameters in a new cell, after the one tagged `parameters` or else at the top."""
    if not parameters:
        return notebook
    for name in parameters:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise InvalidSubmit(
                f"{name!r} cannot be a parameter.", "Use a valid Python variable name."
            )
    if not is_python(notebook):
        raise InvalidSubmit(
            "Only a Python notebook can be given parameters.", "Submit it without parameters."
        )
    lines = [f"{name} = {text}" for name, text in literals(parameters).items()]
    copied = copy.deepcopy(notebook)
    copied.cells = [cell for cell in copied.cells if INJECTED not in _tags(cell)]
    added = nbformat.v4.new_code_cell("\n".join(["# Parameters", *lines]))
    added.metadata.tags = [INJECTED]
    if copied.nbformat_minor < 5:
        del added["id"]
    copied.cells.insert(0 if (at := _tagged(copied)) is None else at + 1, added)
    return copied


def literals(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Each value as Python code."""
    return {name: _literal(name, value) for name, value in parameters.items()}


def check_parameters_take_effect(notebook: Any, names: set[str], file: str) -> None:
    """With no tagged cell the parameters are set first, so the notebook's defaults replace them."""
    if _tagged(notebook) is None and (undone := _set_again(notebook, names)):
        raise InvalidSubmit(
            f"{file} would ignore a parameter. {undone} No cell has the tag `parameters`.",
            "Add that tag to the cell with the default values (in JupyterLab: the Property "
            "Inspector, Add Tag), and save the notebook. Nothing was queued.",
        )


def parameter_warning(notebook: Any, names: set[str]) -> str:
    if (at := _tagged(notebook)) is None:
        first = "No cell has the tag `parameters`, so the parameters are set before the first cell."
        return first if names else ""
    try:
        tree = ast.parse(notebook.cells[at].source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""
    run_now = (each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef))
    found = [node for each in run_now for node in ast.walk(each) if isinstance(node, ast.Name)]
    warnings = []
    if unknown := names - {node.id for node in found}:
        warnings.append(f"Its parameters cell does not set {', '.join(sorted(unknown))}.")
    if early := names & {node.id for node in found if isinstance(node.ctx, ast.Load)}:
        warnings.append(
            f"Its parameters cell also uses {', '.join(sorted(early))}, and sees only the default "
            "there. Move that code into a later cell."
        )
    return " ".join([*warnings, _set_again(notebook, names)]).strip()


def _tagged(notebook: Any) -> int | None:
    """The place of the cell that has the default values."""
    return next((at for at, cell in enumerate(notebook.cells) if "parameters" in _tags(cell)), None)


def _set_again(notebook: Any, names: set[str]) -> str:
    """A sentence on the cell that always replaces a parameter before any code reads it."""
    uses, tagged = NameUses(), _tagged(notebook)
    code = [(at, cell) for at, cell in enumerate(notebook.cells) if cell.cell_type == "code"]
    for number, (at, cell) in enumerate(code if names else (), 1):
        if INJECTED in _tags(cell):
            continue
        try:
            uses.add(cell.source)
        except SyntaxError:
            return ""  # The job will say what is wrong with that cell.
        if tagged is not None and at <= tagged:
            uses.bound.clear()
        elif undone := sorted(names & uses.bound - {*uses.read, *uses.mentioned}):
            return f"Code cell {number} sets {undone[0]} again before it is used."
    return ""


def parse_value(text: str) -> Any:
    """A parameter as it was typed: JSON or a Python literal, and otherwise text, such as 007."""
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(text)
            _literal("", value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
            continue
        return text if _only_looks_like_numbers(text) else value
    return text


def _only_looks_like_numbers(text: str) -> bool:
    """True for ids such as 2024_01 and 000, and for a hash such as 12e345, which is no float."""
    try:
        tree = ast.parse(text := text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    if isinstance(tree.body, ast.Constant) and re.fullmatch(r"0\d+|\d+(_\d+)+", text):
        return True
    if not re.search(r"[eE][+-]?\d{3}|\d{300}", text):
        return False
    return any(
        cmath.isinf(node.value)
        or (not node.value and re.match(r"[0.]*[1-9]", ast.get_source_segment(text, node) or ""))
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, float | complex)
    )


def _tags(cell: Any) -> list[str]:
    return list(cell.metadata.get("tags", ()))


def _literal(name: str, value: Any, depth: int = 0) -> str:
    if depth > MAX_DEPTH or (type(value) is int and value.bit_length() > _MAX_BITS):
        raise TooLarge(
            f"The parameter {name} nests over {MAX_DEPTH} levels deep, or has too long a number.",
            "Put the value in a file, and give the file's name as the parameter.",
        )
    inner = functools.partial(_literal, name, depth=depth + 1)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        if _holds_times(value.dtype):  # `tolist` would give some of them as counts of nanoseconds.
            raise _not_plain(name, value.dtype.name)
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, complex) and not cmath.isfinite(value):
        return f"complex({inner(value.real)}, {inner(value.imag)})"
    if type(value) in (str, bytes, int, float, bool, complex, type(None)):
        return repr(value)
    if isinstance(value, Mapping):
        pairs = (f"{inner(k)}: {inner(v)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        inside = ", ".join(map(inner, value))
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
    raise _not_plain(name, type(value).__name__)


def _holds_times(dtype: Any) -> bool:
    return dtype.base.kind in "Mm" or any(_holds_times(dtype[name]) for name in dtype.names or ())


def _not_plain(name: str, kind: str) -> InvalidSubmit:
    return InvalidSubmit(
        f"The parameter {name} holds a value of the type {kind}, which cannot be sent.",
        'Give numbers, text, lists and dicts. Give a date as text, such as "2024-01-02", and put '
        "anything else in a file.",
    )
