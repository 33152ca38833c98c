"""HTML that stays readable in a saved notebook, where no kernel serves a widget."""

from __future__ import annotations

import html
import time
from collections.abc import Iterable, Sequence

from ..formatting import tables
from ..model import JobInfo, Problem
from ..tasks.pipelines.status import PipelineStatus
from ..tasks.status import RunStatus

_MAX_ROWS = 20
TEXT_CLASSES = "tex2jax_ignore mathjax_ignore"  # They keep MathJax away from users' dollar signs.


def table(columns: Sequence[str], cells: Iterable[Sequence[str]]) -> str:
    def line(tag: str, texts: Iterable[str]) -> str:
        inside = (
            f'<{tag} style="text-align: left; padding: 2px 8px">{html.escape(t)}</{tag}>'
            for t in texts
        )
        return f"<tr>{''.join(inside)}</tr>"

    body = "".join(line("td", each) for each in cells)
    head = line("th", map(str.capitalize, columns))
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def paragraphs(texts: Iterable[object]) -> str:
    return "".join(f"<p>{html.escape(str(text))}</p>" for text in texts)


def jobs(
    rows: Sequence[JobInfo], problems: Sequence[Problem], batches: Sequence[str]
) -> dict[str, str]:
    """A MIME bundle. The widget's style hides it while the live view is beside it."""
    parts = [paragraphs([*problems, *([tables.summary(rows)] if rows or not problems else [])])]
    parts += [_job_table(rows[:_MAX_ROWS])] if rows else []
    parts += [paragraphs([f"… and {len(rows) - _MAX_ROWS:,} more"])] if rows[_MAX_ROWS:] else []
    code = f"jc.Pool().select({', '.join(map(repr, batches))})" if batches else None
    return _snapshot(tables.jobs_as_text(rows, problems), "".join(parts), code)


def _job_table(rows: Sequence[JobInfo]) -> str:
    if not any(row.description for row in rows):
        return table(tables.JOB_COLUMNS, map(tables.job_cells, rows))
    cells = ((*tables.job_cells(row), row.description) for row in rows)
    return table((*tables.JOB_COLUMNS, "DESCRIPTION"), cells)


def run(status: RunStatus) -> dict[str, str]:
    if status.state == "gone":
        text = f"{status.name}: {' '.join(status.notes)}"
        return _snapshot(text, paragraphs([text]), None)
    tracebacks = (
        f"<details><summary>The traceback of {html.escape(group.summary)}</summary>"
        f"{_pre(group.traceback)}</details>"
        for group in status.failures
        if group.traceback and status.kind != "cell"  # Its output has it.
    )
    inside = paragraphs(str(status).split("\n")) + "".join(tracebacks)
    return _snapshot(str(status), inside, f"jc.Pool().load({status.name!r})")


def pipeline(status: PipelineStatus) -> dict[str, str]:
    return _snapshot(str(status), _pre(str(status)), f"jc.Pool().pipeline({status.name!r})")


def pool(text: str) -> dict[str, str]:
    return _snapshot(text, _pre(text), "jc.Pool()")


def _pre(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


def _snapshot(text: str, inside: str, code: str | None) -> dict[str, str]:
    """`code` gives a live view. Only our JupyterLab extension shows the button that runs it."""
    date = f"This is a snapshot from {time.strftime('%Y-%m-%d %H:%M:%S %Z')}."
    hint = "For a live view, run the cell again."
    if code:
        hint = (
            f'<span class="jc-by-hand">For a live view, run <code>{html.escape(code)}</code></span>'
            '<button class="jc-button jc-reconnect" hidden>Reconnect</button>'
        )
    classes = f"jc-static {TEXT_CLASSES}"
    markup = f'<div class="{classes}"><p class="jc-date"><em>{date}</em> {hint}</p>{inside}</div>'
    return {"text/plain": f"{text}\n{date}", "text/html": markup}
