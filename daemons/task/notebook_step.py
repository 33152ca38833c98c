"""A pipeline's step that is a notebook. The worker calls `run` as it would a user's function."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..slot.workspace import short_path
from .loading import ARCHIVE, SCRATCH, by_value
from .notebook import install_kernel, is_clean_exit

_RESULTS = "JUPYTER_CONDOR_RESULTS"  # The notebook's injected cell reads this variable.


class NotebookFailed(Exception):
    pass


def run(text: str, kernel: Any, folder: str, output: str, results: Sequence[Any]) -> str:
    """`folder` and `output` start from the working folder. Returns `output`."""
    import nbclient
    import nbformat

    notebook = nbformat.reads(text, 4)
    for each in (folder, os.path.dirname(output)):
        os.makedirs(each or ".", exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".jupyter-", dir=SCRATCH) as private:
        Path(private, "results").write_bytes(by_value.dumps(list(results)))
        client = nbclient.NotebookClient(notebook, kernel_name=install_kernel(kernel, private))
        client.km = client.create_kernel_manager()
        client.km.transport, client.km.ip = "ipc", f"{short_path(Path(private))}/k"
        client.owns_km = True
        path = os.pathsep.join(filter(None, (ARCHIVE, os.environ.get("PYTHONPATH"))))
        env = {**os.environ, "PYTHONPATH": path, _RESULTS: f"{private}/results"}
        try:
            client.execute(cwd=os.path.abspath(folder), env=env)
        except nbclient.exceptions.CellExecutionError as error:
            if not is_clean_exit(error):
                error.traceback = re.sub(r"\x1b\[[0-9;]*m", "", error.traceback)
                summary = f"{error.ename}: {error.evalue}"
                raise NotebookFailed(summary) from error.with_traceback(None)
        finally:
            nbformat.write(notebook, output)
    return output


__tracebackhide__ = True  # Our frames mean nothing to the user.
