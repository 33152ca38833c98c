"""The commands for pipelines. Those for runs work on their steps."""

from __future__ import annotations

import time

import click

from ..formatting import tables
from ..pool import Pool
from ..tasks.pipelines.pipeline import Pipeline
from ..tasks.pipelines.status import PipelineStatus
from .common import echo, json_option, print_json, with_pool


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def pipelines(context: click.Context, as_json: bool) -> None:
    """List, show, retry, cancel and delete the pipelines of pool.pipeline."""
    if not context.invoked_subcommand:
        context.invoke(list_pipelines, as_json=as_json)


@pipelines.command("list")
@json_option
@with_pool(start=False)
def list_pipelines(pool: Pool, as_json: bool) -> None:
    """List your pipelines, newest first."""
    found = pool.pipelines()
    if as_json:
        print_json({"pipelines": [status.to_dict() for status in found]})
    else:
        columns = ("NAME", "STATE", "STARTED", "STEPS")
        echo(tables.as_text(columns, map(_cells, found)) if found else "No pipelines")


def _cells(status: PipelineStatus) -> tuple[str, ...]:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.created))
    return (status.name, status.state, started, status.text)


@pipelines.command()
@click.argument("name")
@json_option
@with_pool(start=False)
def show(pool: Pool, name: str, as_json: bool) -> None:
    """Show each step's progress and failures. For tracebacks: runs show NAME/STEP"""
    _report(pool.pipeline(name), as_json)


@pipelines.command()
@click.argument("name")
@json_option
@with_pool(changes_jobs=True)
def retry(pool: Pool, name: str, as_json: bool) -> None:
    """Run the failed inputs again, and all that depends on them.

    To change a step's keys too: runs retry NAME/STEP request_memory=4GB
    """
    _report(pool.pipeline(name).retry(), as_json)


@pipelines.command()
@click.argument("name")
@json_option
@with_pool(changes_jobs=True)
def cancel(pool: Pool, name: str, as_json: bool) -> None:
    """Remove a pipeline's jobs, and keep the results that it already has."""
    (pipeline := pool.pipeline(name)).cancel()
    _report(pipeline, as_json)


@pipelines.command()
@click.argument("name")
@json_option
@with_pool(start=False, changes_jobs=True)
def delete(pool: Pool, name: str, as_json: bool) -> None:
    """Remove a pipeline's jobs, and delete the results of all its steps."""
    warnings = pool.pipeline(name).tracker.delete()
    echo("\n".join(warnings or [f"Deleted the pipeline {name}."]), err=bool(warnings) or as_json)
    if as_json:
        print_json({"warnings": warnings})


def _report(pipeline: Pipeline, as_json: bool) -> None:
    status = pipeline.status()
    print_json(status.to_dict()) if as_json else echo(status)
