"""Notebooks as jobs."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import string
import sys
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nbformat

from ..environments import archive
from ..environments.folder_identity import identify_folder
from ..environments.runtime import HOST_IMAGE
from ..errors import CondorError, InvalidSubmit, NoAnswer
from ..formatting import tables
from ..jobs import job_files, submitting
from ..jobs.job_set import JobSet
from ..logs import tolerate
from ..paths import write_private
from ..schedd.access import AccessPointView
from ..submit import site_rules
from ..submit.options import SubmitOptions
from ..submit.submission import OUTPUT_FOLDER
from ..submitfile import item_tables, limits, quoting, text_files
from ..tracking import markers
from ..tracking.pool_connection import PoolConnection
from ..transfer import awaited
from . import notebook_files
from .local_modules import find_dependencies
from .notebook_input import NotebookInput
from .options import MAX_JOBS, Options
from .payload import CONFIG, runner_archive

Parameters = Mapping[str, Any] | Iterable[Mapping[str, Any]] | os.PathLike[str] | str | None
MAX_COPIED_BYTES = 2 << 30
_IN_SLOT = "jupyter-condor-notebook-{}.ipynb"
_MAX_DESCRIPTION_LENGTH = 200
_SECRET = re.compile(r"token|secret|passw|credential|(api|access|private)_?key|^key$|^auth$", re.I)


def submit(
    pool: PoolConnection,
    path: Path,
    parameters: Parameters,
    common: Mapping[str, Any],
    output: str | None,
    kernel: str | None,
    name: str | None,
    options: Options,
) -> JobSet:
    """Each output file is written at once, with no outputs yet, so that its name is taken.

    `common` has default values for the parameters of every set.
    """
    cwd, notebook = Path(options.folder), notebook_files.read(path)
    notes: list[str] = []
    given = _parameter_sets(parameters, cwd, notes)
    sets: list[Mapping[str, Any]] = [{**common, **each} for each in given]
    size = len(sets) * (len(nbformat.writes(notebook_files.with_parameters(notebook, common))))
    limits.check(size, MAX_COPIED_BYTES, "bytes in the notebook's copies")
    texts = [nbformat.writes(notebook_files.with_parameters(notebook, each)) for each in sets]
    names = set().union(*sets)
    notebook_files.check_parameters_take_effect(notebook, names, path.name)
    outputs = _outputs(path, cwd, output, sets)
    here = options.image in (None, HOST_IMAGE) and options.python == sys.executable
    spec, about_kernel = notebook_files.kernel_for(notebook, kernel, here)
    about_parameters = notebook_files.parameter_warning(notebook, names)
    schedd = pool.submit_watcher(options.schedd).schedd
    staged = f"{OUTPUT_FOLDER}/notebook-{uuid.uuid4().hex[:8]}"
    targets = {_IN_SLOT.format(n): str(each) for n, each in enumerate(outputs)}
    homes = {name: pool.site.access.path_there(Path(each)) for name, each in targets.items()}
    config: dict[str, Any] = {"runner": "notebook", "python": None, "kernel": spec}
    config |= {
        "homes": homes if AccessPointView(schedd).sees(outputs[0]) else {},
        **_locations(pool, options, path, outputs, staged),
    }
    in_scratch, taken = config["folder"] is None, NotebookInput(schedd, options, path, staged)
    items = [
        {"n": n, "target": str(target).replace(";", r"\;"), "parameters": shown}
        for n, (target, shown) in enumerate(zip(outputs, _descriptions(path, sets), strict=True))
    ]
    created = {each for each in outputs if not os.path.exists(each)}
    try:
        (cwd / staged).mkdir(mode=0o700, parents=True)
        deps = find_dependencies(notebook_files.modules_of(notebook), path.parent)
        archive.install(cwd / staged, runner_archive(deps))
        config |= site_rules.asking_for_keys(pool.site, lambda: taken.add_files(sets, in_scratch))
        taken.add_environment(spec, list(deps.packages))
        write_private(cwd / staged / CONFIG, json.dumps(config))
        for in_slot, text, target in zip(targets, texts, outputs, strict=True):
            if target in created:  # A private notebook's copy is private too.
                target.touch(path.stat().st_mode & 0o666 | 0o600)
                target.write_text(text, encoding="utf-8")
            write_private(cwd / staged / in_slot, text, target.stat().st_mode & 0o666 | 0o600)
        guess_keys = taken.keys_for_a_wrong_guess()
        keys = _keys(pool, options, staged, taken, remapped=not config["outputs"]) | guess_keys
        if config["files_to"]:
            keys[f"MY.{job_files.RETURNED_IN}"] = cwd / staged
            # With `transfer_input_files`, the scratch folder stands for `cwd` if it can.
            target = cwd if in_scratch and not path.is_relative_to(cwd) else path.parent
            awaited.note(awaited.Awaited(str(cwd / staged), str(target), time.time(), len(sets)))
        submit_options = SubmitOptions(
            schedd=schedd.name,
            name=name or path.name,
            cwd=cwd,
            spool=options.spool,
            reboot_safe=options.reboot_safe,
            time=options.time,
            environment=taken.environment,
            linked_folders=taken.folders if taken.entries else (),
        )
        jobs = submitting.submit(pool, keys, items, submit_options)
    except NoAnswer:
        raise
    except (CondorError, OSError) as error:
        shutil.rmtree(cwd / staged, ignore_errors=True)
        for each in created:
            with contextlib.suppress(OSError):
                each.unlink()
        if isinstance(error, CondorError):
            raise
        raise InvalidSubmit(
            f"Cannot write {error.filename}: {error.strerror}.",
            "Nothing was queued. Check that its folder exists and that you can write to it.",
        ) from error
    jobs.warnings += [f"{path.name}: {each}" for each in (about_kernel, about_parameters) if each]
    if guess_keys:
        with tolerate("note that jobs were submitted on a guess", OSError):
            markers.note(markers.GUESSED, schedd, jobs.ids[0].cluster, cwd)
    jobs.warnings += notes + taken.warnings
    jobs.outputs, jobs.returned_in = outputs, cwd / staged
    return jobs


def _locations(
    pool: PoolConnection, options: Options, path: Path, outputs: list[Path], staged: str
) -> dict[str, Any]:
    """Where the notebook runs, and where in the job's folder its files and its copy are to go."""
    cwd, homes = Path(options.folder), options.home_folders(pool)
    listed = options.value(pool, "transfer_output_files")
    in_scratch = listed or options.value(pool, "transfer_input_files")
    # A remap is the last resort: a schedd drops it from a spooled job if it has a space in it.
    inside = [os.path.relpath(each, cwd) for each in outputs]
    if listed or any(each.startswith("../") or "," in each.partition("/")[0] for each in inside):
        inside = []
    return {
        "folder": None if in_scratch else identify_folder(path.parent),
        "home": identify_folder(homes[0]) if homes else None,
        "files_to": None if listed else f"{staged}/{awaited.RETURNED}",
        "outputs": {_IN_SLOT.format(n): each for n, each in enumerate(inside)},
    }


def _keys(
    pool: PoolConnection, options: Options, staged: str, taken: NotebookInput, remapped: bool
) -> dict[str, Any]:
    in_slot, cwd = _IN_SLOT.format("$(n)"), Path(options.folder)
    files = [f"{staged}/{CONFIG}", f"{staged}/{in_slot}", *taken.entries]
    bound, room = options.home_folders(pool), taken.environment.disk if taken.environment else 0
    keys = options.runtime.submit_keys(
        pool, options.submit, cwd, files, staged, also_bound=bound, environment_bytes=room
    )
    keys |= {"max_materialize": options.max_running} if options.max_running else {}
    keys |= {} if options.value(pool, "description") else {"description": "$(parameters)"}
    returned = options.value(pool, "transfer_output_files") or f"{archive.RESULTS}/"
    if remapped:
        returned = f"{in_slot}, {returned}"
        keys["transfer_output_remaps"] = f'"{in_slot} = $(target)"'
    return keys | {"want_io_proxy": True, "transfer_output_files": returned}


def _descriptions(path: Path, sets: list[Mapping[str, Any]]) -> list[str]:
    """What a table of jobs shows for each: the parameters that differ, and then other numbers.

    Everyone can read a job's ad, so the text that all sets share stays out. It may be a secret.
    """
    texts = [notebook_files.literals(each) for each in sets]
    varying = {name for each in texts for name, _ in each.items() ^ texts[0].items()}

    def describe(values: Mapping[str, Any], text: dict[str, str]) -> str:
        names = [name for name in text if name in varying]
        names += [n for n in text if n not in varying and isinstance(values[n], int | float)]
        hidden = {n for n in names if _SECRET.search(n) and not isinstance(values[n], int | float)}
        shown = ", ".join(f"{n}={'…' if n in hidden else text[n]}" for n in names)
        shown = re.sub(r"://[^/@\s]+@", "://…@", shown) or tables.printable(path.name)
        return (
            shown
            if len(shown) <= _MAX_DESCRIPTION_LENGTH
            else f"{shown[:_MAX_DESCRIPTION_LENGTH]}…"
        )

    return list(map(describe, sets, texts))


def _parameter_sets(parameters: Any, cwd: Path, notes: list[str]) -> list[Mapping[str, Any]]:
    """`notes` gets a warning for each row of a table that is left out."""
    if isinstance(parameters, str | os.PathLike):
        table = text_files.resolve(parameters, cwd)
        rows = item_tables.read(table, notes)
        parameters = [{k: notebook_files.parse_value(v) for k, v in r.items()} for r in rows]
    elif hasattr(parameters, "itertuples"):
        parameters = parameters.to_dict("records")
    many = isinstance(parameters, Iterable) and not isinstance(parameters, Mapping)
    given = parameters if many else [{} if parameters is None else parameters]
    sets = limits.bounded_list(
        given, MAX_JOBS, "sets of parameters", "Use pool.map for more than that."
    )
    if not sets or not all(isinstance(each, Mapping) for each in sets):
        raise InvalidSubmit("The parameters must be a dict, or a list of one or more dicts.")
    return sets


def _outputs(
    source: Path, cwd: Path, given: str | None, sets: list[Mapping[str, Any]]
) -> list[Path]:
    if given is None:
        numbers = itertools.chain([""] * (len(sets) == 1), (f"-{n}" for n in itertools.count(1)))
        names = (source.with_name(f"{source.stem}.out{number}.ipynb") for number in numbers)
        found = list(itertools.islice((n for n in names if not os.path.lexists(n)), len(sets)))
    else:
        filled = (_filled(given, {"n": n, **each}) for n, each in enumerate(sets, 1))
        checked = (quoting.check_text(each, "The output's name") for each in filled)
        found = [Path(os.path.abspath(text_files.resolve(each, cwd))) for each in checked]
    if len(set(found)) < len(found):
        raise InvalidSubmit(
            f"Several jobs would write {given}.",
            "Put {n}, or a parameter such as {seed}, in the output's name.",
        )
    for path in found:
        if os.path.exists(path) and (path.samefile(source) or path.is_dir()):
            what = "a folder" if path.is_dir() else "the notebook itself"
            raise InvalidSubmit(f"The output {path} is {what}.", "Name another file.")
        if re.search(r'["\\]', str(path)):
            raise InvalidSubmit(
                f"HTCondor cannot return a file to {path}.",
                "Name an output whose path has no double quote or backslash.",
            )
    return found


class _FileNameFormatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return format(value, format_spec).replace("/", "_")


def _filled(pattern: str, values: Mapping[str, Any]) -> str:
    try:
        return _FileNameFormatter().vformat(pattern, (), values)
    except (LookupError, AttributeError, TypeError, ValueError, MemoryError) as error:
        why = f"there is no parameter {error}" if isinstance(error, KeyError) else error
        fields = ", ".join(f"{{{name}}}" for name in values)
        raise InvalidSubmit(
            f"The output's name {pattern} cannot be filled in: {why}.",
            f"It may use {fields}, with a format as in {{n:03d}}. Write {{{{ or }}}} for a brace.",
        ) from error
