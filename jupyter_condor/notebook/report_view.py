"""A batch's report as HTML. It needs no kernel, so a saved notebook keeps it."""

from __future__ import annotations

import html

from ..jobs.report import BatchReport
from ..jobs.report_parts import Usage
from .static_view import TEXT_CLASSES, paragraphs, table

_MAX_SCALE = 4  # A request that is further off would squeeze the bars into one.
_BLUE, _RED = "var(--jp-brand-color1, #1976d2)", "var(--jp-error-color1, #d32f2f)"


def bundle(report: BatchReport) -> dict[str, str]:
    cells = report.failure_cells()
    parts = [
        f"<p><strong>{html.escape(report.summary)}</strong></p>",
        table(("jobs", "cause", "ids", "message"), cells) if cells else "",
        paragraphs(report.remarks()),
        f'<div style="margin-bottom: 8px">{"".join(map(_plot, report.usage))}</div>',
        paragraphs(report.next_steps(in_python=True)),
    ]
    markup = f'<div class="{TEXT_CLASSES}">{"".join(parts)}</div>'
    return {"text/plain": repr(report), "text/html": markup}


def _plot(usage: Usage) -> str:
    """It is made of boxes, because Jupyter removes SVG from a notebook that is not trusted."""
    caption = f"<strong>{usage.title}</strong><br><small>{usage.used}</small>"
    picture = ""
    if usage.bins:
        end, tallest = usage.bins[-1]["to"], max(each["jobs"] for each in usage.bins)
        request = usage.request or 0
        is_shown = 0 < request <= _MAX_SCALE * end
        end = max(end, request * is_shown)
        marks = [
            _box(b["from"] / end, (b["to"] - b["from"]) / end * 0.9, b["jobs"] / tallest, _BLUE)
            for b in usage.bins
        ]
        marks += [_box(request / end, 0.006, 1, _RED)] * is_shown
        asked = f"request: {usage.format(request)}{'' if is_shown else ' →'}" * bool(request)
        picture = (
            f'<div style="text-align: right; color: {_RED}"><small>{asked}&nbsp;</small></div>'
            '<div style="position: relative; height: 60px; border-bottom: 1px solid gray">'
            f'{"".join(marks)}</div><small>0<span style="float: right">'
            f"{usage.format(end)}</span></small>"
        )
    style = "display: inline-block; vertical-align: top; width: 240px; margin: 4px 24px 0 0"
    return f'<div style="{style}">{caption}{picture}</div>'


def _box(left: float, width: float, height: float, colour: str) -> str:
    place = f"left: {left:.1%}; width: {width:.1%}; height: {height:.1%}"
    return f'<div style="position: absolute; bottom: 0; {place}; background-color: {colour}"></div>'
