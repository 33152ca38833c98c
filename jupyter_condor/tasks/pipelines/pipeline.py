"""Pipeline: maps, calls, notebooks and submit descriptions that depend on each other."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...errors import CondorError, InvalidInput, NotFound, WrongState
from ...formatting import display
from ...logs import warn_caller
from ...submit import credential_choice
from ...submit.options import working_folder
from ...submitfile import limits
from ...submitfile.description import Items, Source
from ...tracking.pool_connection import PoolConnection
from ..options import Options
from ..run import Run
from ..tracker import Tracker
from .records import Errors, PipelineStore, check_name
from .status import PipelineStatus
from .step import Step
from .trackers import PipelineTracker

if TYPE_CHECKING:
    from .definitions import Definition

MAX_STEPS = 200
_FOR_ALL_STEPS = ("cwd", "schedd")
_ALSO_FOR_DESCRIPTIONS = ("schedd", "time", *credential_choice.OPTIONS)


class Pipeline:
    """Steps that run as one DAG, and need no client once they are submitted.

    `pool.pipeline` returns it. Add the steps in a `with` block, at whose end they are submitted.
    Without a block, it stands for the stored pipeline of that name, and `pipeline["fit"]` is one
    of its steps. In a notebook it shows as a live graph.

    Each method that adds a step takes these arguments besides its own:

    - `name`: The step's name. By default it is that of its function or file.
    - `errors`: With "skip", a step that takes all results of a map runs with those that exist.
      With "raise", it is skipped if any of them is missing.
    - `options`: Submit keys and the options of `Pool.map`.

    Attributes:
        name: The pipeline's name. The run of its step `fit` is called "name/fit".

    Example:
        >>> with pool.pipeline("study") as steps:
        ...     clean = steps.map(prepare, paths)
        ...     fits = steps.map(fit, clean, request_memory="4GB")
        ...     best = steps.call(pick, fits)
        >>> best.results()
    """

    def __init__(
        self,
        pool: PoolConnection,
        name: str,
        replace: bool,
        options: Mapping[str, Any],
        own: Callable[[Step], object],
    ) -> None:
        self.tracker = PipelineTracker.of(pool, check_name(name, "a pipeline"))
        self.name, self._pool, self._replace, self._own = name, pool, replace, own
        self._options = dict(options)
        self._block: dict[str, Step] | None = None
        self._steps: list[Step] = []  # Their threads maintain them while this object lives.

    def __enter__(self) -> Self:
        if self._block is not None:
            raise WrongState(
                f"The block of the pipeline {self.name!r} is open already.", "Use one `with`."
            )
        self._options["cwd"] = str(working_folder(self._options.get("cwd")))
        self._block = {}
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        from . import starting  # Most commands submit nothing.

        steps, self._block = list((self._block or {}).values()), None
        if kind:
            return
        if not steps:
            raise InvalidInput(
                f"The pipeline {self.name!r} was given no steps.",
                "Add one inside the block, as in: steps.map(function, inputs)",
            )
        defined = [each.definition for each in steps if each.definition]
        warnings = starting.start(self._pool, self.name, defined, self._replace)
        for step in steps:
            self._own(step.bind(self.tracker.step(step.name, wait=True)))
        self._steps = steps
        for warning in warnings:
            warn_caller(warning)

    def map(
        self,
        function: Callable[..., Any],
        *inputs: Iterable[Any] | Step,
        name: str | None = None,
        **options: Any,
    ) -> Step:
        """Add a step that calls a function on each input, as the built-in `map` does.

        Args:
            function: It takes one argument for each of `inputs`.
            inputs: Lists and earlier steps of one length. An earlier call or notebook gives its
                one result to every input.

        Raises:
            InvalidInput: The lengths differ, an option is wrong, or the function cannot be pickled.
        """
        from . import definitions

        full, chosen = self._name(name, function), self._for_python(options)
        return self._add(definitions.of_map(full, function, self._defined(inputs), chosen, "raise"))

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        name: str | None = None,
        errors: Errors = "raise",
        **options: Any,
    ) -> Step:
        """Add a step that calls a function once.

        Args:
            function: The function to call.
            arguments: Its arguments. An earlier map or submit becomes the list of its results, and
                an earlier call or notebook becomes its one result.

        Raises:
            InvalidInput: An option is wrong, or the function cannot be pickled.
        """
        from . import definitions

        full, chosen = self._name(name, function), self._for_python(options)
        given = self._defined(arguments)
        return self._add(definitions.of_call(full, function, given, chosen, _checked(errors)))

    def notebook(
        self,
        notebook: str | os.PathLike[str],
        parameters: Mapping[str, Any] | None = None,
        *,
        output: str | os.PathLike[str] | None = None,
        kernel: str | None = None,
        name: str | None = None,
        errors: Errors = "raise",
        **options: Any,
    ) -> Step:
        """Add a step that runs a notebook. Its one result is the path of the executed notebook.

        Args:
            notebook: The path of an .ipynb file in the pipeline's folder.
            parameters: As for `Pool.run_notebook`. A value may be an earlier step, as for `call`.
            output: Where the executed notebook goes. By default it is `name.out.ipynb`.
            kernel: The kernel to use in place of the notebook's own.

        Raises:
            InvalidInput: The notebook cannot be read, or a parameter or option is wrong.
        """
        from .notebook_definition import of_notebook

        if not isinstance(parameters := parameters or {}, Mapping):
            raise InvalidInput(
                "The parameters of a step must be one dict.", "Add a step for each set."
            )
        self._open_block()
        chosen = self._for_python(options)
        path = Path(os.path.abspath(Path(chosen.folder, os.path.expanduser(notebook))))
        given = dict(zip(parameters, self._defined(parameters.values()), strict=True))
        full, target = self._name(name, path.stem), output and os.fspath(output)
        return self._add(
            of_notebook(full, path, given, target or None, kernel, chosen, _checked(errors))
        )

    def submit(
        self,
        description: Source,
        items: Items | None = None,
        *,
        after: Step | Iterable[Step] = (),
        name: str | None = None,
        **options: Any,
    ) -> Step:
        """Add a step whose inputs are the jobs of a submit description.

        A job's result is a dict: `output` is the path of its stdout, and `files` are the paths of
        its `transfer_output_files`. Later steps get these files.

        Args:
            description: As for `Pool.submit`.
            items: As for `Pool.submit`.
            after: Steps whose inputs must all have succeeded first. The files that they wrote are
                then in the working folder.
            options: Submit keys to add, and `time`, `max_running`, `credentials` and
                `send_environment`.

        Raises:
            InvalidSubmit: The description was refused.
        """
        from .definitions import Definition
        from .submit_definition import of_description

        earlier = self._defined([after] if isinstance(after, Step) else after)
        if isinstance(items, Step) or not all(isinstance(each, Definition) for each in earlier):
            raise InvalidInput(
                "A submit description takes earlier steps in `after`, and nothing else there.",
                "Let the earlier step write files, and name those in the description.",
            )
        is_file = isinstance(description, os.PathLike) or (
            isinstance(description, str) and "\n" not in description
        )
        full = self._name(name, Path(str(description)).stem if is_file else "submit")
        common = {key: self._options.get(key) for key in _ALSO_FOR_DESCRIPTIONS}
        chosen = Options(self._options["cwd"], None, sys.executable, {})
        chosen = chosen.changed(common | self._own_options(options))
        return self._add(of_description(self._pool, full, description, items, earlier, chosen))

    def _open_block(self) -> dict[str, Step]:
        if self._block is None:
            raise WrongState(
                "A step can only be added inside its pipeline's block.",
                f"Write: with pool.pipeline({self.name!r}) as steps:",
            )
        return self._block

    def _name(self, given: str | None, source: object) -> str:
        """A second step of one function is called fit-2."""
        block = self._open_block()
        limits.check(
            len(block) + 1, MAX_STEPS, "steps in a pipeline", "Use a map for similar steps."
        )
        if given is not None:
            if f"{self.name}/{check_name(given, 'a step')}" in block:
                raise InvalidInput(
                    f"The pipeline has a step {given!r} already.", "Give another name."
                )
            return f"{self.name}/{given}"
        word = (
            source
            if isinstance(source, str)
            else getattr(getattr(source, "func", source), "__name__", "")
        )
        word = (
            "".join(c for c in str(word) if c.isascii() and (c.isalnum() or c in "_-"))[:32]
            or "step"
        )
        names = (f"{self.name}/{word}{f'-{n}' * (n > 1)}" for n in range(1, MAX_STEPS + 2))
        return next(name for name in names if name not in block)

    def _own_options(self, options: dict[str, Any]) -> dict[str, Any]:
        for key in _FOR_ALL_STEPS:
            if key in options:
                raise InvalidInput(
                    f"`{key}` must be the same for all steps.",
                    f"Give it to pool.pipeline({key}=…).",
                )
        return options

    def _for_python(self, options: dict[str, Any]) -> Options:
        return Options.of(self._pool, **self._options | self._own_options(options))

    def _defined(self, given: Iterable[Any]) -> list[Any]:
        """Each step is replaced by its definition."""
        values = list(given)
        for each in values:
            if isinstance(each, Run) and self._open_block().get(each.name) is not each:
                raise InvalidInput(
                    f"{each.name} is no step of this block.",
                    "Give a step that was added in the same block, or else its results().",
                )
        return [each.definition if isinstance(each, Step) else each for each in values]

    def _add(self, definition: Definition) -> Step:
        step = self._open_block()[definition.name] = Step(definition.name, definition)
        return step

    def __getitem__(self, name: str) -> Step:
        full, known = f"{self.name}/{name}", self.tracker.store.read().steps
        if full not in known:
            names = ", ".join(each.partition("/")[2] for each in known)
            raise NotFound(f"The pipeline {self.name!r} has no step {name!r}.", f"It has: {names}.")
        self._own(step := Step(full).bind(self.tracker.step(full, wait=True)))
        return step

    def status(self) -> PipelineStatus:
        """Return the progress of every step now.

        Raises:
            NotFound: There is no pipeline of this name.
        """
        return status_of(self.tracker)

    def wait(self, timeout: float | None = None) -> Pipeline:
        """Wait until every input of every step has a result or has failed, and return the pipeline.

        The argument and the errors are those of `Run.wait`.
        """
        began = time.monotonic()
        for each in self.tracker.steps():
            left = None if timeout is None else max(timeout - (time.monotonic() - began), 0)
            Step(each.record.name).bind(each).wait(left)
        return self

    def retry(self, *, reload_modules: bool = True) -> Pipeline:
        """Run the failed, cancelled and held inputs again, and all that depends on them.

        To change a step's options, call `retry` on that step, or edit the block and run it again.

        Args:
            reload_modules: As for `Run.retry`.

        Raises:
            WrongState: Jobs of the pipeline are still running, or a step was deleted.
        """
        for warning in self.tracker.retry({}, reload_modules):
            warn_caller(warning)
        return self

    def cancel(self) -> None:
        """Remove the pipeline's jobs. The results so far are kept, and `retry` runs the rest."""
        self.tracker.cancel()

    def delete(self) -> None:
        """Remove the pipeline's jobs, and delete the results of all its steps."""
        for step in self._steps:
            step.stop_maintenance()
        for warning in self.tracker.delete():
            warn_caller(warning)

    def __repr__(self) -> str:
        is_stored = self._block is None and self.tracker.store.exists()
        return str(self.status()) if is_stored else f"<Pipeline {self.name}, not submitted yet>"

    def _ipython_display_(self) -> None:
        display.show(self)


def status_of(pipeline: PipelineTracker) -> PipelineStatus:
    record, steps = pipeline.store.read(), pipeline.steps()
    for each in steps:
        Tracker.poll(each)
    return PipelineStatus.of(record, steps)


def list_pipelines(pool: PoolConnection) -> list[PipelineStatus]:
    found = []
    for name in PipelineStore.names():
        try:
            found.append(status_of(PipelineTracker.of(pool, name)))
        except CondorError as error:  # It is listed, so that it can be deleted.
            found.append(PipelineStatus(name, 0, [], [error.message, error.hint]))
    return sorted(found, key=lambda status: -status.created)


def _checked(errors: Errors) -> Errors:
    if errors not in ("raise", "skip"):
        raise InvalidInput(f"`errors` cannot be {errors!r}.", 'Give "raise" or "skip".')
    return errors
