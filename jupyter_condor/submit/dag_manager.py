"""The submit file of a DAG's manager job, which condor_submit_dag writes."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Any

from ..bindings.client import CallFailed
from ..diagnosis.failures import one_line
from ..errors import InvalidSubmit, WrongState
from ..schedd import dag_rescue, rows
from ..schedd.connection import Schedd
from ..submitfile import dag_files
from ..submitfile.dag_files import DeclaredNode
from ..submitfile.description import Description
from ..submitfile.keys import in_submit_language
from ..submitfile.statements import words
from ..units import count_of
from . import dag_uploading, sharing

_OUR_FILES = re.compile("'?(_CONDOR_SCHEDD_|CONDOR_CONFIG)")


class _Refused(Exception):
    """Its text is HTCondor's."""


def write_submit_file(
    schedd: Schedd, path: Path, cwd: Path, afresh: bool
) -> tuple[Path, list[str]]:
    """Returns that file, and warnings."""
    keys = in_submit_language(schedd.site.submit_defaults)
    if unseen := sharing.first_unseen(schedd, [cwd, path], keys, insist=True):
        raise InvalidSubmit(
            f"A DAG runs on its schedd's machine, and {schedd.title} does not see {unseen}.",
            f"Nothing was queued. {sharing.SET_IT}",
        )
    _nodes(path, cwd)
    schedd.site.access.catch_up()  # An earlier run's lock and rescue file decide what is done.
    notes: list[str] = []
    path = dag_files.readable_copy(path, cwd, notes)
    if Path(f"{path}.lock").exists() and _is_queued(schedd, path, cwd):
        raise WrongState(
            f"{path.name} is running already.",
            "Wait until it has ended, or remove its job with: jupyter-condor remove ID",
        )
    # DAGMan would resume from a rescue file even after a later run has succeeded.
    afresh = afresh or dag_rescue.last_run_succeeded(path)
    if not afresh and (rescue := dag_rescue.latest(path)):
        skipped = count_of(len(dag_rescue.done_nodes(rescue)), "finished node")
        name = path.name.removeprefix(dag_files.COPY_PREFIX)
        notes.append(
            f"The last run of {name} failed, so this one resumes "
            f"from {rescue.name} and skips {skipped}."
        )
    name = str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)
    name = (
        os.path.relpath(path.parent.resolve() / path.name, cwd.resolve())
        if schedd.site.ssh
        else name
    )
    name = f"./{name}" if name[0] == "-" else name
    # Only the bindings can write the file where there is no tool.
    program = schedd.site.tool("condor_submit_dag")
    write = functools.partial(_write_with_tool, program) if program else _write_with_bindings
    try:
        complaints = write(schedd, name, cwd, afresh)
    except _Refused as refused:
        raise InvalidSubmit(
            f"HTCondor refused {path.name}: {one_line(str(refused))}",
            "Nothing was queued. Correct the file and submit it again.",
        ) from refused
    warnings = re.findall(r"(?im)^warning.*", complaints)
    return Path(f"{path}.condor.sub"), [*notes, *map(one_line, warnings)]


def _write_with_tool(program: str, schedd: Schedd, name: str, cwd: Path, afresh: bool) -> str:
    site = schedd.site
    command = [program, "-no_submit", "-force" if afresh else "-update_submit"]
    folder = str(Path(program).parent) if schedd.runs_beside_tools else _tools_of(schedd)
    if not schedd.runs_beside_tools:
        command += ["-dagman", f"{folder}/condor_dagman", "-AllowVersionMismatch"]
    env = site.env | {"PATH": f"{folder}:{site.env.get('PATH') or site.access.search_path}"}
    if os.getuid() == 0 and site.personal:  # To log, it would look for an account named condor.
        env["CONDOR_IDS"] = "0.0"
    # DAGMan runs this same program for each sub-DAG.
    command += ["-insert_env", f"PATH={env['PATH']}", name]
    upload = dag_uploading.for_dag(site, cwd / name, cwd)
    done = site.access.run(command, env, site.settings.submit_timeout, cwd, upload=upload)
    site.access.catch_up()
    if done.returncode:
        raise _Refused((done.stderr + done.stdout).decode(errors="replace"))
    return done.stderr.decode(errors="replace")


def _write_with_bindings(schedd: Schedd, name: str, cwd: Path, afresh: bool) -> str:
    site, folder = schedd.site, _tools_of(schedd)
    options = {"force" if afresh else "update_submit": True, "AllowVersionMismatch": True}
    path = f"PATH={folder}:{site.env.get('PATH', os.defpath)}"
    try:
        site.bindings.call(
            "write_dag_manager",
            site.settings.submit_timeout,
            file=name,
            options=options | {"dagman": f"{folder}/condor_dagman", "insert_env": path},
            cwd=str(cwd),
            env=site.env,
        )
    except CallFailed as failed:
        raise _Refused(f"{failed.text} {failed.log}") from failed
    return ""


def _tools_of(schedd: Schedd) -> str:
    return schedd.param("BIN") or "/usr/bin"


def keys_for(schedd: Schedd, manager: Description) -> dict[str, str]:
    """A manager on another machine must read that machine's config, and not ours."""
    if schedd.runs_beside_tools:
        return {}
    copied = re.split(r"[,\s]+", manager.get("getenv") or "")
    variables = words("environment", manager.get("environment") or "")
    return {
        "getenv": ",".join(name for name in copied if "CONDOR" not in name and name != "true"),
        "environment": f'"{" ".join(v for v in variables if not _OUR_FILES.match(v))}"',
    }


def plan(path: Path, cwd: Path) -> dict[str, Any]:
    """The number of `nodes`, any `rescue` file to resume from, and the number then `skipped`."""
    nodes = _nodes(path, cwd)
    copy = path.with_name(dag_files.COPY_PREFIX + path.name)
    ran = copy if Path(f"{copy}.dagman.out").exists() else path
    rescue = None if dag_rescue.last_run_succeeded(ran) else dag_rescue.latest(ran)
    skipped = len(dag_rescue.done_nodes(rescue))
    return {"nodes": len(nodes), "rescue": rescue and rescue.name, "skipped": skipped}


def _nodes(path: Path, cwd: Path) -> dict[str, DeclaredNode]:
    if not (nodes := dag_files.read(path, cwd)):
        raise InvalidSubmit(f"{path.name} has no nodes.", "Add a line such as: JOB A a.sub")
    dag_files.depths(nodes)  # It refuses a cycle.
    return nodes


def _is_queued(schedd: Schedd, path: Path, cwd: Path) -> bool:
    ads = schedd.query(f"{schedd.mine()} && JobUniverse == 7 && JobStatus != 3", ["UserLog", "Iwd"])
    logs = (os.path.join(rows.text(ad, "Iwd"), rows.text(ad, "UserLog")) for ad in ads)
    here = (os.path.realpath(log) for log in map(schedd.site.access.path_here, logs) if log)
    return os.path.realpath(cwd / f"{path}.dagman.log") in here
