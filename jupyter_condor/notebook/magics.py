"""The `%condor_*` magics. Each returns the API's own object, and `%name?` shows its help."""

from __future__ import annotations

import codecs
import keyword
import shlex
import sys
from argparse import BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any, cast

from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    no_var_expand,
)
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

from ..credentials import tickets
from ..credentials.ticket import Ticket
from ..errors import InvalidInput
from ..jobs import maintenance
from ..jobs.job import Job
from ..jobs.job_set import JobSet
from ..kernels.credential_forwarder import remaining_ticket_notes
from ..logs import tolerate
from ..model import Explanation, Outcome
from ..pool import Pool
from ..schedd.output import Stream
from ..submit import credential_choice
from ..submitfile.keys import parse_key_values
from ..tasks.options import from_text
from ..tasks.run import Run
from .cell_view import CellRun, warn_of_pending_results

_JOBS = "Ids such as 12.0 or 12, or a variable that holds jobs."
_TAIL_BYTES = 1 << 20


class Output(str):
    """A job's output, which shows as the text that it is."""

    def __repr__(self) -> str:
        return str(self).rstrip("\n")


@magics_class
class CondorMagics(Magics):
    @no_var_expand  # $(x) and {x} are HTCondor's.
    @magic_arguments()
    @argument("target", nargs="?", help="The variable to set, or as a line magic the file.")
    @argument("--items", metavar="VARIABLE", help="A list or DataFrame: one job for each row.")
    @argument("--name", help="The batch's name.")
    @argument("--time", help="How long each job may run, such as 3h.")
    @argument("--schedd", help="The schedd to submit to.")
    @argument("--credentials", metavar="KINDS", help="Send any of kerberos,x509,token with it.")
    @argument(
        "--forward-ticket", action=BooleanOptionalAction, help="Send your Kerberos ticket with it."
    )
    @argument("--check", action=BooleanOptionalAction, help="Look for mistakes first.")
    @argument("--reboot-safe", action=BooleanOptionalAction, help="Let the jobs survive a reboot.")
    @argument("--send-environment", action=BooleanOptionalAction, help="Send your Python.")
    @argument("--files", action="append", metavar="PATTERN", help="Send it with a notebook.")
    @line_cell_magic
    def condor_submit(self, line: str, cell: str | None = None) -> JobSet:
        """Submit the cell as a submit description. As a line magic, submit a file.

        The file can be a submit file, a DAG or a notebook. `$(x)` and `{x}` are left to HTCondor.

        Returns:
            A JobSet of the new jobs.

        Raises:
            InvalidSubmit: The description was refused, and nothing was queued.

        Example:
            %%condor_submit jobs
            executable = sim.sh
            queue 10
        """
        args = _parse(self.condor_submit, line)
        if cell is None and not args.target:
            raise InvalidInput(
                "No submit file was named.", "Use %condor_submit FILE or %%condor_submit."
            )
        variable = args.target if cell is not None else None
        if variable and (not variable.isidentifier() or keyword.iskeyword(variable)):
            raise InvalidInput(
                f"{variable!r} cannot be a variable's name.", "Write: %%condor_submit jobs"
            )
        if args.items and args.items not in self._variables:
            raise InvalidInput(
                f"There is no variable {args.items}.",
                "Run a cell that sets it to a list or a DataFrame first.",
            )
        source = Path(args.target) if cell is None else cell + "\n"
        items = self._variables[args.items] if args.items else None
        names = (
            "name",
            "schedd",
            *credential_choice.OPTIONS,
            "reboot_safe",
            "check",
            "time",
            "files",
            "send_environment",
        )
        jobs = Pool().submit_any(source, items=items, **{n: getattr(args, n) for n in names})
        if variable:
            self._variables[variable] = jobs
        for warning in jobs.warnings:
            print(warning, file=sys.stderr)
        return jobs

    @no_var_expand
    @magic_arguments()
    @argument("results", nargs="*", help="The variables that the job returns to the notebook.")
    @argument("--wait", action="store_true", help="Make later cells wait until the job has ended.")
    @argument("--name", help="With a name, the same cell again gives the same run.")
    @argument("--replace", action="store_true", help="Delete an earlier run of that name.")
    @argument("--cpus", type=int, dest="request_cpus", help="The number of CPUs.")
    @argument("--memory", dest="request_memory", help="The memory, such as 4GB.")
    @argument("--gpus", type=int, dest="request_gpus", help="The number of GPUs.")
    @argument("--time", help="How long the job may run, such as 3h.")
    @argument("--image", help="A container image.")
    @argument("--python", help="The Python to use in the slot.")
    @argument(
        "--files",
        action="append",
        metavar="PATTERN",
        help="A file, folder or pattern to send. It can be repeated.",
    )
    @argument("--send-environment", action=BooleanOptionalAction, help="Send your Python.")
    @argument("--schedd", help="The schedd to submit to.")
    @argument("--set", action="append", default=[], metavar="KEY=VALUE", help="Any submit key.")
    @argument("--credentials", metavar="KINDS", help="Send any of kerberos,x509,token with it.")
    @argument(
        "--forward-ticket", action=BooleanOptionalAction, help="Send your Kerberos ticket with it."
    )
    @cell_magic
    def condor(self, line: str, cell: str) -> Run | None:
        """Run the cell as a job, while you go on working in the notebook.

        The variables that the cell reads are sent with it. When the job ends, its output appears
        under the cell, and the named results are set.

        Returns:
            The Run. With --wait, it returns nothing.

        Raises:
            InvalidInput: An option is wrong, or a variable cannot be pickled.
            TaskFailed: With --wait, the cell failed in its job.

        Example:
            %%condor mean --memory 2GB
            mean = sum(data) / len(data)
        """
        args = {k: v for k, v in vars(_parse(self.condor, line)).items() if v is not None}
        hidden = self.shell.user_ns_hidden if self.shell else {}
        variables = {k: v for k, v in self._variables.items() if hidden.get(k, hidden) is not v}
        wait = args.pop("wait")
        named = [each for each in args["results"] if "=" in each]  # As in files=data.csv.
        args["results"] = [each for each in args["results"] if each not in named]
        args |= from_text(parse_key_values([*args.pop("set"), *named]))
        run = CellRun(Pool().run_cell(cell, variables, **args), args["results"], self._variables)
        if self.shell:
            self.shell.events.register("pre_run_cell", warn_of_pending_results)
        if not wait:
            return run.start()
        display(run.start())
        run.wait_for_results()
        return None

    @magic_arguments()
    @argument("--status", action="append", help="Only jobs in this status. It can be repeated.")
    @argument("--constraint", help="A ClassAd expression to match.")
    @argument("--all-users", action="store_true", help="Show other users' jobs too.")
    @argument("--schedd", help="Only this schedd.")
    @line_magic
    def condor_q(self, line: str) -> JobSet:
        """Show a live table of the jobs that are in the queue now.

        Returns:
            A JobSet. A schedd that could not be asked is in its `problems`.

        Raises:
            InvalidInput: The status or the constraint is not valid.

        Example:
            %condor_q --status held
        """
        args = _parse(self.condor_q, line)
        return Pool(schedd=args.schedd).jobs(args.status, args.constraint, args.all_users)

    @magic_arguments()
    @argument("--limit", type=int, default=50, help="The number of jobs to show.")
    @argument("--constraint", help="A ClassAd expression to match.")
    @argument("--all-users", action="store_true", help="Show other users' jobs too.")
    @line_magic
    def condor_history(self, line: str) -> JobSet:
        """Show the jobs that left the queue most recently, newest first.

        The result and the errors are as for %condor_q.

        Example:
            %condor_history --limit 10
        """
        args = _parse(self.condor_history, line)
        return Pool().history(args.limit, args.constraint, args.all_users)

    @magic_arguments()
    @line_magic
    def condor_status(self, line: str) -> Pool:
        """Show whether each schedd answers, and the free CPUs, memory and GPUs.

        Returns:
            The Pool.
        """
        _parse(self.condor_status, line)
        return Pool()

    @magic_arguments()
    @argument("jobs", nargs="+", help=_JOBS)
    @line_magic
    def condor_why(self, line: str) -> Explanation | list[Explanation]:
        """Explain why jobs are held, idle or failed.

        Returns:
            An Explanation, or a list with one for each cause.

        Raises:
            JobNotFound: There is no such job.

        Example:
            %condor_why 12.0
        """
        found = self._select(_parse(self.condor_why, line).jobs).explain()
        return found[0] if len(found) == 1 else found

    @magic_arguments()
    @argument("job", help="An id such as 12.0, or a variable that holds a job.")
    @argument("-n", "--lines", type=int, default=20, help="The number of lines to show.")
    @argument("-f", "--follow", action="store_true", help="Print all output until the job ends.")
    @argument("--stderr", action="store_true", help="Show stderr instead of stdout.")
    @line_magic
    def condor_tail(self, line: str) -> Output | None:
        """Show the last lines of a job's output, also while the job runs.

        Returns:
            The text. With --follow, it is printed instead.

        Raises:
            JobNotFound: There is no such job.
            InvalidInput: The argument names several jobs.

        Example:
            %condor_tail 12.0 -n 50
        """
        args = _parse(self.condor_tail, line)
        jobs = self._select([args.job])
        if len(jobs) != 1:
            raise InvalidInput(f"{args.job} names {len(jobs)} jobs.", "Name one job, such as 12.0.")
        stream: Stream = "stderr" if args.stderr else "stdout"
        if args.follow:
            for text in codecs.iterdecode(
                (c.data for c in jobs[0].follow(stream)), "utf-8", "replace"
            ):
                print(text, end="", flush=True)
            return None
        chunk = jobs[0].read(stream, -_TAIL_BYTES)
        if chunk.note:
            print(chunk.note, file=sys.stderr)
        return Output("".join(chunk.text.splitlines(keepends=True)[-max(args.lines, 1) :]))

    @magic_arguments()
    @argument("jobs", nargs="+", help=_JOBS)
    @argument("--reason", help="The hold reason to record.")
    @line_magic
    def condor_hold(self, line: str) -> list[Outcome]:
        """Put jobs on hold. A running job is stopped.

        Returns:
            An Outcome for each job.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The action fits none of the jobs.

        Example:
            %condor_hold 12 --reason 'wrong input'
        """
        args = _parse(self.condor_hold, line)
        return self._select(args.jobs).hold(args.reason)

    @magic_arguments()
    @argument("jobs", nargs="+", help=_JOBS)
    @line_magic
    def condor_release(self, line: str) -> list[Outcome]:
        """Let held jobs run again.

        The result and the errors are as for %condor_hold.

        Example:
            %condor_release 12
        """
        return self._select(_parse(self.condor_release, line).jobs).release()

    @magic_arguments()
    @argument("jobs", nargs="+", help=_JOBS)
    @argument("--force", action="store_true", help="Also remove jobs whose removal is stuck.")
    @line_magic
    def condor_rm(self, line: str) -> list[Outcome]:
        """Remove jobs from the queue.

        The result and the errors are as for %condor_hold.

        Example:
            %condor_rm 12.0 13
        """
        args = _parse(self.condor_rm, line)
        return self._select(args.jobs).remove(args.force)

    @magic_arguments()
    @argument("action", nargs="?", choices=["status", "login", "renew", "forward", "forget"])
    @argument("principal", nargs="?", help="The principal to sign in as.")
    @argument("--keytab", help="A keytab to sign in with, in place of a password.")
    @line_magic
    def condor_ticket(self, line: str) -> Ticket:
        """Show, get, renew, forward or forget your Kerberos ticket.

        Returns:
            The Ticket that you have afterwards.

        Raises:
            NotAuthenticated: The sign-in failed, or there is no valid ticket to renew or forward.

        Example:
            %condor_ticket login ada@EXAMPLE.ORG
        """
        args = _parse(self.condor_ticket, line)
        if args.action == "login":
            tickets.login(args.principal, keytab=args.keytab)
            with tolerate("pass the ticket on to jobs"):  # A ticket is also useful without a pool.
                print(*maintenance.after_sign_in(Pool(start=False)), sep="\n", end="")
        elif args.action == "forward":
            print(Pool().forward_ticket())
        elif args.action == "forget":
            remaining = tickets.forget()
            for note in tickets.kept_ticket_notes():
                print(note)
            with tolerate("list the jobs that keep a ticket"):
                print(*remaining_ticket_notes(Pool(start=False)), sep="\n", end="")
            return remaining
        return tickets.renew() if args.action == "renew" else tickets.ticket()

    @property
    def _variables(self) -> dict[str, Any]:
        return self.shell.user_ns if self.shell else {}

    def _select(self, words: list[str]) -> JobSet:
        """A variable's jobs may be in another pool, so it cannot be mixed with ids."""
        value = self._variables.get(words[0])
        if not isinstance(value, Job | JobSet):
            return Pool().select(*words)
        if words[1:]:
            raise InvalidInput(
                "A variable must be the only argument.", "Give it alone, or give ids."
            )
        return JobSet.of(value) if isinstance(value, Job) else value


def _parse(magic: Any, line: str) -> Namespace:
    """Split as a shell does. IPython's own parser keeps the quotes in the words."""
    try:
        return cast(Namespace, magic.parser.parse_intermixed_args(shlex.split(line)))
    except (ValueError, UsageError) as error:
        name = magic.__name__
        raise InvalidInput(
            f"%{name} cannot read its arguments: {error}.", f"See: %{name}?"
        ) from error
