"""Pool: the way in to HTCondor."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .errors import InvalidInput
from .formatting import display
from .jobs import credentials as job_credentials
from .jobs import lookup, report, rerun, submitting
from .jobs.job import Job
from .jobs.job_set import JobSet
from .jobs.report import BatchReport
from .model import Health, JobId, JobInfo, Problem, Slot
from .schedd.site_status import SiteStatus
from .submit import credential_choice, site_rules
from .submit.credential_choice import Credentials
from .submit.dry_run import DryRun
from .submit.form import SubmitForm
from .submit.kinds import Kind, kind_of
from .submit.options import Folder, SubmitOptions, Time
from .submitfile.description import Items, Source
from .submitfile.findings import Finding
from .tasks import mapping, opening
from .tasks.executor import CondorExecutor
from .tasks.options import Options
from .tasks.pipelines.pipeline import Pipeline, list_pipelines
from .tasks.pipelines.status import PipelineStatus
from .tasks.registry import list_runs
from .tasks.run import Run
from .tasks.status import RunStatus
from .tracking.mirror import Batches
from .tracking.pool_connection import PoolConnection

if TYPE_CHECKING:
    from .dask_cluster.cluster import CondorCluster
    from .environments.report import EnvironmentReport

_EVERY_KIND = {"name", "schedd", "cwd", "idempotency_key"}
_NOT_FOR_DAGS = {"items", "variables", "append", "spool", "reboot_safe", "time"}
_NOT_FOR_DAGS |= {"send_environment", *credential_choice.OPTIONS}
_FOR_NOTEBOOKS = {"output", "kernel", "image", "python", "files", "exclude_packages"}
_OPTIONS = {
    Kind.DAG: _EVERY_KIND | {"afresh", "check"},
    Kind.NOTEBOOK: _EVERY_KIND | _NOT_FOR_DAGS | _FOR_NOTEBOOKS,
    Kind.DESCRIPTION: _EVERY_KIND | _NOT_FOR_DAGS | {"check", "results_folder"},
}
# They would be taken for the arguments of run_notebook.
_NOT_SUBMIT_KEYS = {"self", "cls", "pool", "notebook", "parameters", "common"}
_NOT_SUBMIT_KEYS |= {"output", "kernel", "name", "cwd"}

_ONLY_FOR_MAPS = ("chunksize", "max_memory", "timeout", "retries", "inputs_at_once")


class Pool(PoolConnection):
    """An HTCondor pool: the site's if this machine has an HTCondor config, else the personal pool.

    A method that has to ask a daemon raises Unreachable if that does not answer, and
    NotAuthenticated or NotAllowed if it refuses. Listings report that in `problems` instead.

    Args:
        collector: The collector of another pool, or a list of them.
        schedd: Work with only this schedd.
        personal: True picks the personal pool on any machine, and False never does.
        config: An HTCondor config file to use in place of CONDOR_CONFIG.
        start: Whether to start the personal pool, or to log in, if that is needed.
        settings: Settings to use in place of those in Jupyter's config folders.
        site: The site's profile: a name such as "cern", or the path of a .toml file. By default
            it is the setting `site`, or else the profile that is meant for this pool.
        ssh: The access point to log in to, such as "me@ap.example.org". A password or a second
            factor is asked for here. By default it is the setting `ssh`, and "" means no ssh.

    Raises:
        LoginFailed: The access point has refused the login, or its host key has changed.
        BadConfig: HTCondor's config, ours or the site's profile cannot be used.
        NotFound: There is no site profile of that name.
        NoPool: There is no site pool, and the personal pool is not installed.

    Example:
        >>> with jc.Pool() as pool:
        ...     squares = pool.map(lambda x: x * x, range(100)).results()
    """

    def submit(
        self,
        description: Source,
        items: Items | None = None,
        *,
        schedd: str | None = None,
        name: str | None = None,
        cwd: Folder = None,
        spool: bool | None = None,
        idempotency_key: str | None = None,
        forward_ticket: bool | None = None,
        reboot_safe: bool | None = None,
        variables: Mapping[str, Any] | None = None,
        append: Mapping[str, Any] | None = None,
        check: bool | None = None,
        results_folder: str | None = None,
        time: Time = None,
        send_environment: bool = False,
        credentials: Credentials = None,
    ) -> JobSet:
        """Queue jobs, and return at once.

        Args:
            description: A submit file's path, its text, or a dict of submit keys.
            items: A list, a DataFrame or the path of a CSV or TSV file. There is a job for each
                item, in which `$(key)` is that item's value.
            schedd: The schedd to use. By default it is this machine's, or the least loaded.
            name: The batch name.
            cwd: The folder from which relative paths start.
            spool: Whether to copy the input to the schedd. By default that is done if the schedd
                does not see the jobs' files.
            idempotency_key: A submit that is repeated with this key returns the first one's jobs.
            forward_ticket: Whether the jobs get your Kerberos ticket. None follows the setting.
            reboot_safe: Whether the jobs are to outlive a reboot after which their folder cannot
                be opened. None follows the setting.
            variables: Submit keys that come before the description, as with condor_submit.
            append: Submit keys that come just before each queue statement.
            check: False skips the search for mistakes. None follows the setting `check_submits`.
            results_folder: The folder into which all of a job's new files are returned, those in
                subfolders too. It may be ".", or differ for each job, as "job-$(ProcId)" does.
            time: How long each job may run, such as "3h", in seconds or as a timedelta. It becomes
                the site's own key, or else `allowed_execute_duration`.
            send_environment: Whether the jobs take this Python and its packages with them. An
                executable that is `python` or a Python script then runs with those.
            credentials: Any of "kerberos", "x509" and "token". The jobs get these, besides those
                that the settings or the site's profile name. "none" leaves those out.

        Returns:
            The new jobs, with any `warnings`.

        Raises:
            InvalidSubmit: The description was refused, and nothing was queued.
            MissingKey: The site requires a key. In a notebook, you are asked for it instead.
            NoAnswer: The schedd fell silent. The message says whether the jobs may be queued.
            NoCredential: The jobs are to get a proxy or a token, and you have no valid one.

        Example:
            >>> pool.submit({"executable": "fit.sh", "arguments": "$(seed)"}, [{"seed": 1}])
        """
        options = SubmitOptions(
            schedd=schedd,
            name=name,
            cwd=cwd,
            spool=spool,
            idempotency_key=idempotency_key,
            reboot_safe=reboot_safe,
            variables=variables,
            append={**(append or {}), **credential_choice.keys_for(credentials, forward_ticket)},
            check=check,
            results_folder=results_folder,
            time=time,
            send_environment=send_environment,
        )
        return submitting.submit(self, description, items, options)

    def check(
        self, description: Source, items: Items | None = None, *, cwd: Folder = None
    ) -> list[Finding]:
        """Look for mistakes in a description or a DAG. No command in it is run.

        The arguments are those of `submit`.

        Returns:
            What `submit` would refuse (a finding whose `error` is true) or warn of.

        Raises:
            InvalidSubmit: The description cannot be read.
        """
        return submitting.check(self, description, items, cwd)

    def dry_run(
        self,
        description: Source,
        items: Items | None = None,
        *,
        cwd: Folder = None,
        variables: Mapping[str, Any] | None = None,
        append: Mapping[str, Any] | None = None,
        check: bool | None = None,
        results_folder: str | None = None,
        time: Time = None,
        credentials: Credentials = None,
    ) -> DryRun:
        """Show what `submit` would queue. Nothing is queued, and no command in it is run.

        The arguments are those of `submit`. The description may also be a DAG's file.

        Returns:
            A DryRun, with the ads in `jobs` and the `warnings`. A DAG has no ads.

        Raises:
            InvalidSubmit: `submit` would refuse the description.
        """
        options = SubmitOptions(
            cwd=cwd,
            variables=variables,
            append={**(append or {}), **credential_choice.keys_for(credentials)},
            check=check,
            results_folder=results_folder,
            time=time,
        )
        return submitting.preview(self, description, items, options)

    def submit_dag(
        self,
        file: str | os.PathLike[str],
        *,
        schedd: str | None = None,
        name: str | None = None,
        cwd: Folder = None,
        afresh: bool = False,
        check: bool | None = None,
    ) -> JobSet:
        """Queue a DAG. If its last run failed, it resumes from there.

        `schedd`, `name`, `cwd` and `check` are as for `submit`. What the check finds is only a
        warning here, because the other nodes can still run.

        Args:
            file: The DAG's file.
            afresh: Whether to run all nodes again, instead of resuming.

        Returns:
            The one job that manages the DAG. Its `dag()` has the nodes.

        Raises:
            InvalidSubmit: The file is not a valid DAG, or the schedd does not see its folder.
            WrongState: The DAG is running already.
        """
        options = SubmitOptions(schedd, name, cwd, check=check)
        return submitting.submit_dag(self, file, options, afresh)

    def resume_dag(self, job: Job) -> JobSet:
        """Run the nodes that a failed DAG left undone.

        Args:
            job: The job that managed the DAG.

        Returns:
            The job that manages the new run.

        Raises:
            WrongState: The DAG's last run has not failed.
        """
        return submitting.resume_dag(self, job)

    def submit_form(
        self, form: SubmitForm, cwd: Path | None = None, idempotency_key: str | None = None
    ) -> JobSet:
        """Like `submit`, for the fields of the panel's or the widget's form."""
        return submitting.submit_form(self, form, cwd, idempotency_key)

    def check_form(self, form: SubmitForm, cwd: Path | None = None) -> list[Finding]:
        """Like `check`, for the fields of the panel's or the widget's form."""
        return submitting.check_form(self, form, cwd)

    def submit_any(self, source: Source, **options: Any) -> JobSet:
        """Call `submit`, `submit_dag` or `run_notebook`, whichever fits the suffix of a Path.

        For a notebook, `variables` are parameters as they are typed, `items` are sets of
        parameters, and `append` has the submit keys. An option that is None is left out.
        """
        kind = kind_of(source) if isinstance(source, Path) else Kind.DESCRIPTION
        given = {name: value for name, value in options.items() if not _is_unset(value)}
        given = {name: value for name, value in given.items() if name != "files" or value}
        if unfit := sorted(set(given) - _OPTIONS[kind]):
            raise InvalidInput(f"{kind.value} does not take `{unfit[0]}`.", "Leave it out.")
        if not isinstance(source, Path) or kind is Kind.DESCRIPTION:
            return self.submit(source, **given)
        given.pop("idempotency_key", None)
        if kind is Kind.DAG:
            return self.submit_dag(source, **given)
        from .tasks.notebook_files import parse_value

        typed, keys = given.pop("variables", {}), given.pop("append", {})
        if taken := sorted(_NOT_SUBMIT_KEYS & set(keys)):
            raise InvalidInput(
                f"A notebook's job takes no submit key `{taken[0]}`.", "Leave it out."
            )
        common = {k: parse_value(v) if isinstance(v, str) else v for k, v in typed.items()}
        return self.run_notebook(source, given.pop("items", None), common=common, **keys | given)

    def jobs(
        self,
        status: str | Iterable[str] | None = None,
        constraint: str | None = None,
        all_users: bool = False,
        on_rows: Callable[[list[JobInfo]], None] | None = None,
    ) -> JobSet:
        """List the jobs in the queue.

        Args:
            status: A status such as "held", or several. "failed" also finds last week's failed
                jobs in the history.
            constraint: A ClassAd expression that the jobs must match.
            all_users: Whether to include other users' jobs.
            on_rows: Called with each schedd's rows as soon as that schedd has answered.

        Returns:
            The jobs. A schedd that could not be asked is in their `problems`.

        Raises:
            InvalidInput: The status or the constraint makes no sense.
        """
        return lookup.queued(self, status, constraint, all_users, on_rows)

    def history(
        self, limit: int = 50, constraint: str | None = None, all_users: bool = False
    ) -> JobSet:
        """List the jobs that left the queue most recently, newest first.

        `limit` is the most jobs to return. All else is as for `jobs`.
        """
        return lookup.history(self, limit, constraint, all_users)

    def job(self, id: str | JobId) -> Job:
        """Find one job, in the queue or in the history.

        Args:
            id: Such as "ap1.example.org#12.0", or "12.0" if only one schedd has that job.

        Raises:
            JobNotFound: There is no such job.
            AmbiguousJob: Several schedds have a job of that number.
        """
        return lookup.job(self, id)

    def select(self, *ids: str | JobId) -> JobSet:
        """Find jobs by their ids, as `job` does. An id such as "12" stands for a whole batch."""
        return lookup.select(self, ids)

    def rerun(self, *ids: str | JobId, check: bool | None = None, **changes: object) -> JobSet:
        """Like `select(*ids).rerun()`. It also finds our own batches at a site with no history."""
        return JobSet.of_rerun(rerun.rerun(lookup.parts(self, ids), changes, check))

    def report(self, id: str | JobId) -> BatchReport:
        """Like `select(id).report()`, but much faster for a large batch."""
        return report.make(*lookup.parts(self, [id])[0])

    def batches(self, all_users: bool = False) -> Batches:
        """List one Batch for each cluster, recently finished ones too.

        `all_users`, and the `problems` of the list, are as for `jobs`.
        """
        return lookup.batches(self, all_users)

    def schedds(self) -> list[Health]:
        """Ask every schedd now, and return its Health. That has a `problem` if it is silent."""
        return lookup.schedds(self)

    def problems_with(self, schedds: list[Health]) -> list[Problem]:
        """Return the collectors' problems, and then those of these schedds."""
        return self.collector_problems() + [each.problem for each in schedds if each.problem]

    def slots(self) -> list[Slot]:
        """Ask the collector now for the pool's slots, each with what is free in it."""
        return self.recent_slots(refresh=True)

    def describe_site(self) -> SiteStatus:
        """Return the site's profile that is in force, and what is remembered for this site."""
        return SiteStatus.of(self.site)

    def describe_environment(
        self, python: str | None = None, *, exclude_packages: Sequence[str] = ()
    ) -> EnvironmentReport:
        """Tell what is sent to nodes that lack your Python, how large it is, and why.

        Args:
            python: A Python, or the folder of a venv or conda environment. By default it is this.
            exclude_packages: Packages to leave out, besides those of the setting of that name.

        Returns:
            An EnvironmentReport. Nothing is built.

        Raises:
            InvalidInput: That is not a Python on this machine.
        """
        from .environments import report

        return report.describe(self.site, report.contents(self.site, python, exclude_packages))

    def build_environment(
        self,
        python: str | None = None,
        *,
        exclude_packages: Sequence[str] = (),
        progress: Callable[[str, float | None], None] | None = None,
    ) -> EnvironmentReport:
        """Build the layers of an environment now. A submit does that by itself if it needs them.

        The other arguments, the result and the errors are those of `describe_environment`.

        Args:
            progress: Called with each step and the fraction of it that is done, in place of a bar.
        """
        from .environments import building, report
        from .environments.cache import Cache

        contents = report.contents(self.site, python, exclude_packages)
        building.build(contents, Cache(self.settings), progress)
        return report.describe(self.site, contents)

    def remember(self, keys: Mapping[str, Any] | None = None, **more: Any) -> dict[str, str]:
        """Give all your later jobs at this site these submit keys, unless they set them.

        Args:
            keys: Submit keys and their values. `account`, `operating_system` and `time` become
                the site's own keys. A custom attribute's text needs no quotes. None forgets a key.
            more: The same, as keyword arguments.

        Returns:
            All keys that are remembered for this site, in submit language.

        Raises:
            InvalidInput: A key or a value is not valid. Nothing was stored.

        Example:
            >>> pool.remember(account="physics")
        """
        if not isinstance(keys or {}, Mapping):
            raise InvalidInput("`keys` must be a dict.", 'Write pool.remember(account="physics").')
        return site_rules.remember(self.site, {**(keys or {}), **more})

    def forward_ticket(self) -> str:
        """Pass your present Kerberos ticket on to your queued and running jobs.

        Returns:
            A sentence on what was done.

        Raises:
            NoTicket: You have no valid ticket.
        """
        return job_credentials.forward_ticket(self)

    def forward_credentials(self) -> str:
        """Pass your present ticket, proxy and token on to the jobs and kernels that had one.

        A running server, daemon or wait does this by itself.

        Returns:
            Sentences on what was done.

        Raises:
            NoCredential: You have no valid credential.
        """
        return job_credentials.forward(self)

    def map(
        self,
        function: Callable[[Any], Any],
        inputs: Iterable[Any],
        *,
        name: str | None = None,
        chunksize: int | None = None,
        replace: bool = False,
        **options: Any,
    ) -> Run:
        """Call a function on each input in jobs, and return at once.

        Args:
            function: It takes one input. What it uses from the notebook is sent with it.
            inputs: Values that can be pickled. A path among them, or a text that names a file in
                the working folder, sends that file to the job that needs it.
            name: With a name, the same call again returns the same run, and so does `load`. A
                call with more inputs runs only the new ones.
            chunksize: The number of inputs for each job. By default, jobs take inputs as they
                become free.
            replace: Whether to delete the run of that name once the new one is queued.
            options: Submit keys such as `request_memory`, and `time`, `max_running`,
                `max_memory`, `image`, `python`, `cwd`, `schedd`, `spool`, `credentials` and
                `reboot_safe`. `time` is for each start of a job, and `timeout` for each input.
                `retries` is how often a failed input is tried again, and `inputs_at_once` how many
                a job runs side by side. `files` names files, folders and patterns for every job.
                `send_environment` is None to send your Python where the nodes lack it, or True or
                False, and `exclude_packages` leaves some out.

        Returns:
            A Run, whose `results()` waits for the results.

        Raises:
            InvalidInput: An option is wrong, or the function or an input cannot be pickled.
            WrongState: A run of that name has another function, or inputs that are not given.

        Example:
            >>> run = pool.map(simulate, range(1000), name="scan", request_memory="2GB")
            >>> run.results()
        """
        chosen = Options.of(self, **options)
        started = mapping.start(self, function, inputs, chosen, name, chunksize, replace)
        return self._own(Run(started))

    def load(self, name: str) -> Run:
        """Return the run of that name, which any process with your home folder has started.

        Raises:
            NotFound: There is no such run.
        """
        return self._own(opening.open_run(self, name))

    def runs(self) -> list[RunStatus]:
        """Return the status of each of your runs, newest first."""
        return list_runs(self)

    def delete_run(self, name: str) -> list[str]:
        """Remove the jobs of the run of that name, and delete its results.

        Returns:
            A warning if its schedd could not be asked, so that jobs may remain.

        Raises:
            NotFound: There is no such run.
        """
        return opening.delete(self, name)

    def pipeline(self, name: str, *, replace: bool = False, **options: Any) -> Pipeline:
        """Return the pipeline of that name. Steps that a `with` block adds to it run as one DAG.

        Running the block again submits only what has changed or failed, and what depends on that.

        Args:
            name: The pipeline's name. Each step is the run "name/step".
            replace: Whether to run every step again, and delete the old results.
            options: As for `map`, for all steps that do not set them. `cwd` and `schedd` can only
                be given here.

        Raises:
            InvalidSubmit: At the end of the block: this site cannot run a pipeline.
            WrongState: At the end of the block: it has changed, and unchanged inputs are running.

        Example:
            >>> with pool.pipeline("study") as steps:
            ...     best = steps.call(max, steps.map(fit, paths))
            >>> best.results()
        """
        return Pipeline(self, name, replace, options, self._own)

    def pipelines(self) -> list[PipelineStatus]:
        """Return the status of each of your pipelines, newest first."""
        return list_pipelines(self)

    def executor(self, *, keep_warm: Time = 30, **options: Any) -> Executor:
        """Return a concurrent.futures.Executor whose calls run in jobs.

        `options` and the errors are as for `map`.

        Args:
            keep_warm: How long its jobs wait for more calls, in seconds or like "2min". With 0,
                they end as soon as they are done.

        Example:
            >>> with pool.executor(request_cpus=2) as executor:
            ...     answer = executor.submit(pow, 2, 10).result()
        """
        executor = CondorExecutor(self, Options.of(self, **options), keep_warm)
        self._executors.add(executor)
        return executor

    def dask(
        self,
        workers: int = 0,
        *,
        dashboard: bool = False,
        scheduler_job: bool | Mapping[str, Any] | None = None,
        worker_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> CondorCluster:
        """Start a Dask cluster with one worker in each job. It needs the extra `dask`.

        Args:
            workers: The number of workers to queue now. `scale` and `adapt` change it.
            dashboard: Whether to serve Dask's dashboard on this machine's loopback address.
            scheduler_job: Whether the scheduler runs in a job too, which this call then waits
                for. By default it does over ssh. A dict has that job's own `options`.
            worker_options: Arguments for `distributed.Nanny`, such as `resources`.
            options: As for `map`, for each worker's job. A worker hands its results to the
                others before its `time` is over, and a new job takes its place.

        Returns:
            A cluster for `distributed.Client`. Its jobs end when it is closed or this process ends.

        Raises:
            CondorError: distributed is not installed, or the scheduler cannot start.
            InvalidInput: An option is wrong.

        Example:
            >>> with pool.dask(workers=8, time="3h") as cluster, Client(cluster) as client:
            ...     answer = client.submit(pow, 2, 10).result()
        """
        from .dask_cluster.starting import start

        return start(self, workers, dashboard, scheduler_job, worker_options, options)

    def run_cell(
        self,
        source: str,
        variables: Mapping[str, Any],
        results: Sequence[str] = (),
        *,
        name: str | None = None,
        replace: bool = False,
        **options: Any,
    ) -> Run:
        """Run code in a job, as `%%condor` does.

        `name`, `replace`, `options` and the errors are as for `map`.

        Args:
            source: The code of a cell.
            variables: The names that the code may use. Only those that it does use are sent.
            results: The names whose values are to be returned.

        Returns:
            A Run whose one result is a dict of the cell's `outputs` and the named `values`.
        """
        from .tasks import cells

        chosen = Options.of(self, **options)
        return self._own(cells.start(self, source, variables, results, chosen, name, replace))

    def run_notebook(
        self,
        notebook: str | os.PathLike[str],
        parameters: Any = None,
        *,
        output: str | os.PathLike[str] | None = None,
        kernel: str | None = None,
        common: Mapping[str, Any] | None = None,
        name: str | None = None,
        **options: Any,
    ) -> JobSet:
        """Run a notebook in a job, or in one job for each set of parameters.

        Args:
            notebook: The path of an .ipynb file.
            parameters: A dict, or a list or table of them.
            output: Where the executed notebook is returned. In it, {n} is the job's number and
                {name} is the value of that parameter.
            kernel: The kernel to use in place of the notebook's own.
            common: Parameters that every job gets.
            name: The batch name.
            options: As for `map`.

        Returns:
            The jobs. Their `outputs` are the paths of the executed notebooks.

        Raises:
            InvalidInput: The notebook cannot be read, or a parameter or option is wrong.
        """
        from .tasks import notebooks

        chosen = Options.of(self, **options)
        path = Path(os.path.abspath(Path(chosen.folder, os.path.expanduser(notebook))))
        named = None if output is None else os.fspath(output)
        jobs = notebooks.submit(self, path, parameters, common or {}, named, kernel, name, chosen)
        unused = [key for key in _ONLY_FOR_MAPS if key in options and options[key] is not None]
        jobs.warnings += [f"`{key}` has no effect on a notebook's jobs." for key in unused]
        return jobs

    def close(self) -> None:
        """End this object's executors and threads, and the processes that talk to the daemons.

        It waits for the calls that were submitted to an executor. All other jobs and runs go on,
        and so does the personal pool. If the Pool or its jobs are used again, they reconnect.
        """
        for executor in list(self._executors):
            executor.shutdown()
        for run in list(self._runs):
            run.stop_maintenance()
        self.site.bindings.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        for executor in list(self._executors) if kind else ():
            executor.__exit__(kind, *details)  # After Ctrl-C it does not wait for its calls.
        self.close()

    @functools.cached_property
    def _executors(self) -> weakref.WeakSet[CondorExecutor]:
        return weakref.WeakSet()

    @functools.cached_property
    def _runs(self) -> weakref.WeakSet[Run]:
        return weakref.WeakSet()

    def _own(self, run: Run) -> Run:
        """Start the run's maintenance thread, which `close` stops."""
        self._runs.add(run)
        run.start_maintenance()
        return run

    def _ipython_display_(self) -> None:
        display.show(self)

    def __repr__(self) -> str:
        where = ", ".join(filter(None, self.site.collectors)) or self.site.config or "personal"
        return f"<Pool {self.site.ssh.host if self.site.ssh else where}>"


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, dict) and not value)
