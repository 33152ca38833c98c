"""What a notebook's jobs take with them besides the notebook: an environment, and files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..environments import building, choice, disk
from ..environments.archive import NO_FOLDER
from ..environments.cache import Cache
from ..environments.runtime import is_ours
from ..errors import InvalidSubmit
from ..jobs import missing_input
from ..schedd.access import NodesView
from ..schedd.connection import Schedd
from ..submit import own_jobs
from ..submit.environment_input import EnvironmentInput
from ..submitfile.keys import in_submit_language
from ..transfer import outgoing, selection
from .options import Options


class NotebookInput:
    """The links go into `staged`. `entries` are for `transfer_input_files`, and start from `cwd`.

    What is left out on a guess is sent later, if a node turns out to lack it.
    """

    def __init__(self, schedd: Schedd, options: Options, notebook: Path, staged: str) -> None:
        self._schedd, self._site, self._options = schedd, schedd.site, options
        self._notebook, self._staged, self._cwd = notebook, staged, Path(options.folder)
        self._keys = in_submit_language(self._site.submit_defaults | options.submit)
        self._exclude = options.packages_left_out(self._site.settings)
        self._spare: list[str] = []
        self._guessed_python: str | None = None
        self.entries: list[str] = []
        self.folders: list[Path] = []
        self.environment: EnvironmentInput | None = None
        self.warnings: list[str] = []

    def add_files(self, sets: Sequence[Mapping[str, Any]], in_scratch: bool) -> dict[str, Any]:
        """A parameter that names a file sends it, as a map's input does. Returns the config."""
        folder = self._notebook.parent
        patterns = selection.Patterns(self._options.files, folder)
        if not all(map(patterns.matches, patterns.wanted)):
            patterns = selection.Patterns(self._options.files, self._cwd)
        patterns.check()
        finder = selection.InputPaths(folder)
        by_job = {str(n): finder.of(dict(each)) for n, each in enumerate(sets)}
        common, survey = patterns.files(), selection.survey(folder)
        staged = outgoing.stage(self._cwd / self._staged, common, by_job, "$(n)")
        entries = [f"{self._staged}/{each}" for each in staged]
        self.folders = outgoing.real_folders(folder, common, by_job)
        is_shared = not in_scratch and NodesView(self._site).sees(folder)
        # A job that was spooled cannot be given more files later.
        if entries and is_shared and not self._may_be_spooled():
            self._spare = entries
        else:
            self.entries = entries
        unsent = [os.path.normpath(f"{at}/{name}") for at in survey for name in survey[at]]
        work = outgoing.work_config(folder, survey, in_scratch, bool(self._spare))
        return {"work": work, "unsent": unsent}

    def _may_be_spooled(self) -> bool:
        safe = self._options.is_reboot_safe(self._site.settings)
        return safe or self._options.must_spool(self._schedd, self._cwd, self.folders)

    def add_environment(self, kernel: Mapping[str, Any] | str, imported: Sequence[str]) -> None:
        runtime, wanted = self._options.runtime, self._options.send_environment
        if not (python := choice.python_to_send(self._site, runtime, wanted)):
            is_open = choice.is_open(self._site, runtime, wanted)
            self._guessed_python = _python_of(kernel) or runtime.python if is_open else None
            return
        contents = building.contents_for(self._site, _python_of(kernel) or python, self._exclude)
        if not any(each.name == "nbclient" for each in contents.distributions):
            raise InvalidSubmit(
                f"The notebook's Python ({contents.installation.python}) has no nbclient, which "
                "runs a notebook in a job.",
                "Nothing was queued. Install it there: pip install nbclient",
            )
        building.check(contents, imported)
        built = building.build(contents, Cache(self._site.settings))
        self.warnings += building.check(contents, imported)
        folder = self._cwd / self._staged
        self.environment = EnvironmentInput(built, folder, self._label, expires=True)

    def keys_for_a_wrong_guess(self) -> dict[str, Any]:
        python = self._guessed_python
        codes = [NO_FOLDER] * bool(self._spare)
        codes += choice.exit_codes_to_correct(self._options.python) if python else []
        if not codes or "on_exit_hold" in self._keys:
            return {}
        size = disk.size_of(", ".join(self._spare), self._cwd)
        folder, account = str(self._notebook.parent), own_jobs.account_in(self._keys)
        guess = missing_input.Guess(self._label, folder, python, self._exclude, size, account)
        return missing_input.keys(
            guess, self._cwd / self._staged / "guess.json", codes, self._spare
        )

    @property
    def _label(self) -> str:
        return f"notebook {self._notebook.name}"


def _python_of(kernel: Mapping[str, Any] | str) -> str | None:
    """The notebook's kernel can belong to another environment than ours."""
    program = "" if isinstance(kernel, str) else kernel["argv"][0]
    is_python = os.path.isabs(program) and re.fullmatch(r"python[\d.t]*", os.path.basename(program))
    return program if is_python and not is_ours(program) else None
