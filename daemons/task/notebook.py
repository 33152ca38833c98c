"""A notebook's job: run its cells, and keep the file up to date, here and on the submit host."""

from __future__ import annotations

import asyncio
import contextlib
import glob
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..slot.shared_folder import is_shared
from ..slot.workspace import RESULTS, private_folder, short_path
from . import NO_FOLDER, STAGED, UNFIT_SLOT
from .chirp import Chirp
from .loading import ARCHIVE, path_values
from .new_files import NewFiles
from .work_folder import WorkFolder

_PROGRESS = "JupyterCondorProgress"
_DRAFT = "jupyter-condor-draft"
_SAVE_INTERVAL = 2


class Progress:
    def __init__(self, notebook: Any, path: str, target: str | None) -> None:
        self._notebook, self._path, self._target = notebook, path, target
        cells = enumerate(notebook.cells)
        self._code = [at for at, cell in cells if cell.cell_type == "code" and cell.source.strip()]
        self._chirp, self._sent = Chirp(), 0
        self._timer: asyncio.TimerHandle | None = None
        self.position = "the kernel's start"

    def cell_starts(self, cell: object, cell_index: int) -> None:
        self.position = f"cell {self._code.index(cell_index) + 1} of {len(self._code)}"
        print(f"Running {self.position}", flush=True)
        self.report(self.position)
        if self._target and not self._timer:
            self._upload(self._target)

    def _upload(self, target: str) -> None:
        """It repeats itself in nbclient's event loop, so that a long cell's output shows too."""
        started = time.monotonic()
        with contextlib.suppress(OSError):
            if (saved := self.save()) != self._sent:
                self._chirp.put(self._path, target)
                self._sent = saved
        pause = max(20 * (time.monotonic() - started), _SAVE_INTERVAL)
        self._timer = asyncio.get_running_loop().call_later(pause, self._upload, target)

    def report(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._chirp.set_text(_PROGRESS, text)

    def save(self) -> int:
        """Returns a hash of what it wrote."""
        import nbformat

        with open(_DRAFT, "w", encoding="utf-8") as file:
            os.fchmod(file.fileno(), os.stat(self._path).st_mode & 0o666)  # The mode is sent too.
            file.write(text := nbformat.writes(self._notebook))
        os.replace(_DRAFT, self._path)
        return hash(text)


def main(config: dict[str, Any]) -> int:
    try:
        import nbclient  # noqa: F401
        import nbformat
    except ImportError as error:
        print(f"The slot's Python ({sys.executable}) has no {error.name}.", file=sys.stderr)
        return UNFIT_SLOT
    name = glob.glob("jupyter-condor-notebook-*.ipynb")[0]
    notebook = nbformat.read(name, 4)
    if (folder := WorkFolder(config)).lacks_files:
        print(f"The slot does not see the folder {folder.home}.", file=sys.stderr)
        return NO_FOLDER
    path = _send_back(name, config["outputs"][name]) if config["outputs"] else name
    progress = Progress(notebook, os.path.abspath(path), config["homes"].get(name))
    if config["home"] and is_shared(config["home"]):
        os.environ["HOME"] = config["home"]["path"]
    if not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["HOME"] = os.getcwd()
    folder.fill()
    job = name.removesuffix(".ipynb").rpartition("-")[2]
    with private_folder() as private, _returning_files(folder, job, config["files_to"]):
        client = new_client(
            notebook, config["kernel"], private, on_cell_execute=progress.cell_starts
        )
        try:
            client.execute(cwd=folder.path, env=kernel_env())
        except Exception as error:
            if not is_clean_exit(error):
                message = without_colours(str(error)).strip()
                hint = _hint(error, [] if folder.shared else config["unsent"])
                print(
                    f"{message}\n{hint}The notebook failed at {progress.position}.", file=sys.stderr
                )
                for output in (o for cell in notebook.cells for o in cell.get("outputs", ())):
                    output.get("traceback", []).extend([hint] * bool(hint))
                progress.report(f"failed at {progress.position}")
                return 1
        finally:
            progress.save()
    progress.report("")
    return 0


def _send_back(path: str, name: str) -> str:
    """Move a file to where HTCondor takes it from at the end, to deliver it under `name`."""
    os.makedirs(os.path.dirname(target := os.path.join(RESULTS, name)), exist_ok=True)
    os.rename(path, target)
    return target


@contextlib.contextmanager
def _returning_files(folder: WorkFolder, job: str, to: str | None) -> Iterator[None]:
    """Return the files that the block writes, with their list, into a folder of ours."""
    files = None if folder.shared or to is None else NewFiles(folder, job)
    try:
        yield
    finally:
        entries = files.take(int(job)) if files else []
        notes = [folder.outside_warning()] if files else []
        if to is not None:
            listing = {"version": 1, "files": entries, "notes": list(filter(None, notes))}
            with open(_DRAFT, "w") as file:
                json.dump(listing, file)
            _send_back(_DRAFT, f"{to}/{job}.{'json' if entries or any(notes) else 'none'}")
            for blob in (each["blob"] for each in entries):
                _send_back(f"{STAGED}/{blob}", f"{to}/{blob}")


def _hint(error: Exception, unsent: list[str]) -> str:
    """`unsent` has the paths of the files that are in the notebook's folder at home."""
    is_missing = getattr(error, "ename", None) == "FileNotFoundError"
    for name in path_values.names_in(str(getattr(error, "evalue", ""))) if is_missing else ():
        if os.path.normpath(name) in unsent:
            return f"{name} exists at home, but the job was not sent it. Add it: files=[{name!r}]\n"
    return ""


def is_clean_exit(error: Exception) -> bool:
    """As with papermill, sys.exit() and sys.exit(0) end a notebook early, with success."""
    name, code = getattr(error, "ename", None), getattr(error, "evalue", None)
    return name == "SystemExit" and code in ("", "0", "None", "False")


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def new_client(notebook: Any, kernel: dict[str, Any] | str, private: Path, **hooks: Any) -> Any:
    """Its kernel listens on sockets in the folder `private`, and on no port."""
    import nbclient

    client = nbclient.NotebookClient(
        notebook, kernel_name=_kernel_name(kernel, str(private)), **hooks
    )
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", f"{short_path(private)}/k"
    client.owns_km = True
    return client


def _kernel_name(kernel: dict[str, Any] | str, folder: str) -> str:
    """A text names a kernel that the slot must have. A dict is a kernelspec to install."""
    if isinstance(kernel, str):
        return kernel
    if "JUPYTER_CONDOR_ENVIRONMENT" in os.environ and "python" in os.path.basename(
        kernel["argv"][0]
    ):
        kernel["argv"][0] = sys.executable
    os.makedirs(f"{folder}/kernels/job")
    with open(f"{folder}/kernels/job/kernel.json", "w") as file:
        json.dump(kernel, file)
    os.environ["JUPYTER_PATH"] = folder
    return "job"


def kernel_env() -> dict[str, str]:
    """The archive has the notebook's local modules."""
    path = filter(None, (ARCHIVE, os.environ.get("PYTHONPATH")))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
