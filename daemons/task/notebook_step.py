"""A pipeline's step that is a notebook. The worker calls `run` as it would a user's function."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .loading import SCRATCH, by_value
from .notebook import is_clean_exit, kernel_env, new_client, without_colours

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
        client = new_client(notebook, kernel, Path(private))
        env = kernel_env() | {_RESULTS: f"{private}/results"}
        try:
            client.execute(cwd=os.path.abspath(folder), env=env)
        except nbclient.exceptions.CellExecutionError as error:
            if not is_clean_exit(error):
                error.traceback = without_colours(error.traceback)
                summary = f"{error.ename}: {error.evalue}"
                raise NotebookFailed(summary) from error.with_traceback(None)
        finally:
            nbformat.write(notebook, output)
    return output


__tracebackhide__ = True  # Our frames mean nothing to the user.
