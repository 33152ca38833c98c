"""Loading saved variables into a kernel. A name that the user has set since keeps its value."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import FIRST_FOLDER, saving, surroundings
from .shipped import by_value, variable_stream


def load(
    stream: variable_stream.Stream, shell: Any, parts: list[dict[str, Any]], wanted: set[str]
) -> None:
    """Read a record for each part, and answer with what became of the `wanted` names."""
    namespace, present = shell.user_ns, saving.variables_of(shell)
    before, restored, failed = dict(namespace), [], []
    by_value.use_as_main(namespace)
    beside = os.path.join(FIRST_FOLDER, "")  # A module may have been imported before a `%cd`.
    sys.path.append(beside)
    try:
        for part in parts:
            name = part["name"]
            if not part["continues"]:
                unpickler, culprit = by_value.Unpickler(stream), ""
            problem = culprit and f"it shares data with {culprit}"
            try:
                value = None if culprit else unpickler.load()
                if not name and name in wanted:
                    surroundings.apply(value)
            except variable_stream.Broken:
                raise
            except (Exception, SystemExit) as error:  # Unpickling runs the object's own code.
                problem, culprit = saving.describe(error), name
            stream.next_record()
            if not name or name not in wanted:
                continue
            if name in present:
                if not issubclass(type(present[name]), saving.DEFINITIONS):
                    failed.append({"name": name, "reason": "this kernel has set that name since"})
            elif problem:
                failed.append({"name": name, "reason": problem})
            else:
                namespace[name] = value
                restored.append(name)
    finally:
        sys.path.remove(beside)
        by_value.use_as_main(None)  # type: ignore[arg-type]
        # by_value names a class or function before it is complete, and cloudpickle sets builtins.
        for name in namespace.keys() - before.keys() - set(restored):
            del namespace[name]
        namespace["__builtins__"] = before["__builtins__"]
    stream.write_json({"restored": restored, "failed": failed})
