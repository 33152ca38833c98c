"""Step: a run whose inputs can be the results of earlier runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...errors import TaskFailed, WrongState
from ..parts import Fault
from ..run import Run
from .trackers import StepTracker

if TYPE_CHECKING:
    from .definitions import Definition


class Step(Run):
    """A step of a pipeline. Once the pipeline's block has ended, it is a `Run`.

    Its `retry` and `cancel` act on the whole pipeline, and the options given to `retry` only on
    this step. Waiting for it also delivers the files of the steps that it takes.
    """

    tracker: StepTracker

    def __init__(self, name: str, definition: Definition | None = None) -> None:
        self.name, self.definition = name, definition
        self._earlier: dict[str, Step] = {}
        self._batch: tuple[object, dict[int, Any]] = (None, {})

    def bind(self, tracker: StepTracker) -> Step:
        """Internal: make it the run that has been submitted for it."""
        super().__init__(tracker)
        self.definition = None
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "tracker" and name != "folder":
                raise AttributeError(f"'Step' object has no attribute {name!r}")
            raise WrongState(
                f"The step {self.name} has not been submitted. That happens when its pipeline's "
                "block ends without an error.",
                "Inside the block, give it to a later step. Ask for its results after the block.",
            )

    def input(self, index: int) -> Any:
        """Return one input, or a tuple if the function takes several arguments.

        An earlier map is replaced by its result for that index. Any other earlier step is given
        as a Step.

        Args:
            index: The input's position, from 0.

        Raises:
            InvalidInput: There is no such input.
        """
        given = self._arguments(index)
        return given[0] if len(given) == 1 else tuple(given)

    def _arguments(self, index: int) -> list[Any]:
        stored, step = super().input(index), self.tracker.step
        if step.kind == "submit":
            return [stored]
        given = [stored] if len(step.arguments) == 1 else list(stored)
        for place, argument in enumerate(step.arguments):
            if argument:
                earlier = self._step(argument.step)
                given[place] = earlier._outcome(index) if argument.how == "each" else earlier
        return given

    def _step(self, name: str) -> Step:
        if name not in self._earlier:
            self._earlier[name] = Step(name).bind(self.tracker.pipeline.step(name))
        return self._earlier[name]

    def _outcome(self, index: int) -> Any:
        found = self.tracker.index
        if self._batch[0] is not found or index not in self._batch[1]:
            self.tracker.scan()
            fits = (b for b in found.batches if index in b.indices and found.is_current(index, b))
            self._batch = (found, dict(self.outcomes_of(b)) if (b := next(fits, None)) else {})
        return self._batch[1].get(index, self._unfinished(index))

    def rerun(self, index: int) -> Any:
        """Call the function on one input in this process, as `Run.rerun` does.

        Args:
            index: The input's position, from 0.

        Raises:
            WrongState: The step is a notebook or a submit description.
            TaskFailed: An earlier step has no result for it.
        """
        step, given = self.tracker.step, self._arguments(index)
        if step.kind in ("notebook", "submit"):
            raise WrongState(
                f"The step {self.name} is no Python function, so it cannot be called here.",
                "To run it again in the pool, call retry().",
            )
        for place, argument in enumerate(step.arguments):
            if isinstance(given[place], TaskFailed) and argument:
                raise given[place]
            if argument and argument.how != "each":
                results = given[place].results(step.errors)
                given[place] = results if argument.how == "all" else results[0]
        return self._stored_function()(*given)

    def _failure(self, index: int, fault: Fault, pickled: bytes | memoryview) -> TaskFailed:
        failure = super()._failure(index, fault, pickled)
        if self.tracker.step.kind in ("notebook", "submit") or fault.kind == "skipped":
            failure.hint = (
                "To run the failed inputs again, and all that depends on them, run the pipeline's "
                "block again or call retry()."
            )
        return failure

    def _first_failure(self, index: int) -> TaskFailed:
        failure = super()._first_failure(index)
        for each in self.tracker.earlier() if failure.kind == "skipped" else ():
            faults = each.index.faults
            if failed := [at for at in faults if faults[at].kind != "skipped"]:
                cause = self._step(each.record.name)._first_failure(min(failed))
                failure.message = "\n".join([failure.message.splitlines()[0], cause.message])
                break
        return failure

    def __repr__(self) -> str:
        return f"<Step {self.name}, not submitted yet>" if self.definition else super().__repr__()

    def __reduce__(self) -> Any:
        raise TypeError("a step can only be given directly, as an argument of a later step")
