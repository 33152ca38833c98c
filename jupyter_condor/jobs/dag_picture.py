"""A DAG as SVG, for the panel and the notebook. In a large one, similar nodes share a box."""

from __future__ import annotations

import html
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from .dag import Dag, Node

_MAX_SINGLE, _MAX_ACROSS = 40, 6
_WIDTH, _LINE, _GAP_X, _GAP_Y = 150, 16, 16, 28
_COLOURS = {"failed": "#d32f2f", "held": "#f57c00", "running": "#1976d2", "idle": "#757575"}
_COLOURS |= {"waiting": "#9e9e9e", "not run": "#9e9e9e", "done": "#388e3c"}


class Box(NamedTuple):
    """`state` gives its colour. `link` is a kind and an id, as in ("job", "ap1#12.0")."""

    name: str
    depth: int
    parents: Collection[str]
    lines: list[str]
    state: str
    title: str
    link: tuple[str, str] | None


def svg(dag: Dag) -> str:
    """Each box's `data-job` is its most urgent job, such as a failed one."""
    groups = [each for layer in _layers(dag.nodes) for each in layer.items()]
    box_of = {node.name: members[0].name for _, members in groups for node in members}
    return draw([_box_for(label, members, box_of) for label, members in groups], dag.summary)


def draw(boxes: list[Box], label: str) -> str:
    """A row for each depth, with a line from each box to its parents."""
    layers: dict[int, list[Box]] = defaultdict(list)
    for box in boxes:
        layers[box.depth].append(box)
    width = max(map(len, layers.values()), default=1) * (_WIDTH + _GAP_X)
    tall = 8 + _LINE * max((len(box.lines) for box in boxes), default=0)
    places: dict[str, tuple[float, float]] = {}
    drawn = []
    for row, depth in enumerate(sorted(layers)):
        left = (width - len(layers[depth]) * (_WIDTH + _GAP_X) + _GAP_X) / 2
        for column, box in enumerate(layers[depth]):
            x, y = left + column * (_WIDTH + _GAP_X), 2 + row * (tall + _GAP_Y)
            places[box.name] = (x + _WIDTH / 2, y)
            drawn.append(_drawn(box, x, y, tall))
    edges = {(places[parent], places[box.name]) for box in boxes for parent in box.parents}
    # An edge that passes a row goes round the side, so that it is not hidden behind a box.
    passing = sorted(e for e in edges if e[1][1] - e[0][1] > tall + _GAP_Y and e[0][0] == e[1][0])
    lines = "".join(f"M{a} {b + tall}L{c} {d}" for (a, b), (c, d) in sorted(edges - set(passing)))
    for number, ((x, top), (_, bottom)) in enumerate(passing):
        side, bend = x + _WIDTH / 2, x + _WIDTH / 2 + _GAP_X + 4 * min(number, 5)
        lines += f"M{side} {top + tall / 2}C{bend} {top + tall} "
        lines += f"{bend} {bottom} {side} {bottom + tall / 2}"
    width += 2 * _GAP_X * bool(passing)
    height = len(layers) * (tall + _GAP_Y) - _GAP_Y + 4
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{max(height, 0)}" '
        f'role="group" aria-label="{html.escape(label)}" font-size="12" text-anchor="middle">'
        f'<path d="{lines}" stroke="#9e9e9e" fill="none"/>{"".join(drawn)}</svg>'
    )


def _layers(nodes: list[Node]) -> list[dict[str, list[Node]]]:
    layers: dict[int, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        layer = layers[node.depth]
        label = node.name if len(nodes) <= _MAX_SINGLE else re.sub(r"\d+", "#", node.name)
        crowded = len(nodes) > _MAX_SINGLE and label not in layer and len(layer) >= _MAX_ACROSS
        layer["others" if crowded else label].append(node)
    return [layers[depth] for depth in sorted(layers)]


def _box_for(label: str, members: list[Node], box_of: dict[str, str]) -> Box:
    node = min(members, key=lambda each: list(_COLOURS).index(each.state))
    counts = Counter(each.state for each in members)
    if members[1:]:
        name = f"{label} ({len(members):,})"
        state = ", ".join(f"{counts[each]:,} {each}" for each in _COLOURS if counts[each])
    else:
        name = node.name + " (DAG)" * (node.kind == "subdag")
        state = node.state + f", {node.tries} tries" * (node.tries > 1)
    title = f"{name}: {state}" + (f"\n{node.detail}" if node.detail and not members[1:] else "")
    parents = {box_of[parent] for each in members for parent in each.parents}
    link = ("job", node.job) if node.job else None
    return Box(members[0].name, node.depth, parents, [name, state], node.state, title, link)


def _drawn(box: Box, x: float, y: float, height: int) -> str:
    link = (
        f'data-{box.link[0]}="{html.escape(box.link[1])}" tabindex="0" role="link"'
        if box.link
        else ""
    )
    texts = "".join(
        f'<text x="{x + _WIDTH / 2}" y="{y + _LINE * row}" fill="currentColor">'
        f"{html.escape(text if len(text) < 23 else text[:21] + '…')}</text>"
        for row, text in enumerate(box.lines, 1)
    )
    colour = _COLOURS[box.state]
    return (
        f'<g {link}><title>{html.escape(box.title)}</title><rect x="{x}" y="{y}" rx="4" '
        f'width="{_WIDTH}" height="{height}" stroke="{colour}" stroke-width="2" fill="{colour}" '
        f'fill-opacity="0.12"/>{texts}</g>'
    )
