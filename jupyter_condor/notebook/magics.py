"""The `%condor_*` magics. Each returns the API's own object."""

from __future__ import annotations

import keyword
import shlex
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from IPython.core import magic_arguments as arguments
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand

from ..errors import InvalidInput
from ..queue.jobs import JobSet
from ..queue.pool import Pool


@magics_class
class CondorMagics(Magics):
    @no_var_expand  # $(x) and {x} are HTCondor's.
    @arguments.magic_arguments()
    @arguments.argument(
        "target", nargs="?", help="A variable for the jobs; as a line magic, a file."
    )
    @arguments.argument("--name", help="The batch's name.")
    @arguments.argument("--schedd", help="The schedd to submit to.")
    @line_cell_magic
    def condor_submit(self, line: str, cell: str | None = None) -> JobSet:
        """Submit the cell, which is in HTCondor's submit language, or the named file."""
        given = _parse(self.condor_submit, line)
        if cell is None and not given.target:
            raise InvalidInput(
                "No submit file was named.", "Use %condor_submit FILE or %%condor_submit."
            )
        variable = given.target if cell is not None else None
        if variable and (not variable.isidentifier() or keyword.iskeyword(variable)):
            raise InvalidInput(
                f"{variable!r} cannot be a variable's name.", "Write: %%condor_submit jobs"
            )
        source = Path(given.target) if cell is None else cell + "\n"
        jobs = Pool().submit(source, name=given.name, schedd=given.schedd)
        if variable and self.shell:
            self.shell.user_ns[variable] = jobs
        for warning in jobs.warnings:
            print(warning, file=sys.stderr)
        return jobs

    @arguments.magic_arguments()
    @arguments.argument("--status", action="append", help="Only jobs in this status. Repeatable.")
    @arguments.argument("--constraint", help="A ClassAd expression to match.")
    @arguments.argument("--all-users", action="store_true", help="Everyone's jobs.")
    @arguments.argument("--schedd", help="Only this schedd.")
    @line_magic
    def condor_q(self, line: str) -> JobSet:
        """Show your jobs in the queue, live."""
        given = _parse(self.condor_q, line)
        return Pool(schedd=given.schedd).jobs(given.status, given.constraint, given.all_users)


def _parse(magic: Any, line: str) -> Namespace:
    """Split as a shell does. IPython's own way keeps the quotes in the words."""
    try:
        return cast(Namespace, magic.parser.parse_args(shlex.split(line)))
    except ValueError as error:
        raise InvalidInput(f"Cannot read {line!r}: {error}.", "Close the quotes.") from None
