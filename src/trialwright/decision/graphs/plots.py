"""An influence diagram as a figure, in columns from the inputs on the left to the values on the right."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Patch, Polygon, Rectangle
from matplotlib.path import Path

from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nodes import OUTCOMES, RANDOM
from trialwright.output.figures import COLORS, label, panels

_KINDS = {
    "decision": ("decision", COLORS[0]),
    "uncertain": ("uncertain input", COLORS[2]),
    "patient": ("differs between patients", COLORS[4]),
    "chance": ("chance event", COLORS[3]),
    "computed": ("computed", COLORS[7]),
    "value": ("value", COLORS[1]),
    "cost": ("cost", COLORS[5]),
}
# In inches, which are also the figure's data units.
_ROW, _HEIGHT, _GAP, _LETTER = 0.46, 0.33, 0.9, 0.075


def draw_diagram(graph: Graph) -> Figure:
    """Rectangles are decisions, ovals random, rounded boxes computed and diamonds values. Dashes show what is seen."""
    columns = _columns(graph)
    # An arc that skips columns gets a place of its own in each, so that it passes between the nodes there.
    routes: list[list[Any]] = [
        [parent, *((parent, name, column) for column in range(columns[parent] + 1, columns[name])), name]
        for name, node in graph.nodes.items()
        for parent in node.parents
    ]
    layers: list[list[Any]] = [[] for _ in range(max(columns.values()) + 1)]
    for stop, column in (columns | {stop: stop[2] for route in routes for stop in route[1:-1]}).items():
        layers[column].append(stop)
    heights = _heights(layers, [pair for route in routes for pair in pairwise(route)])
    texts = {name: label(name) for name in graph.nodes}
    widths = [_LETTER * max((len(texts.get(stop, "")) for stop in layer), default=0) + 0.45 for layer in layers]
    lefts = np.cumsum([0.1, *(width + _GAP for width in widths)])
    spans = {stop: (lefts[at], lefts[at] + widths[at]) for at, layer in enumerate(layers) for stop in layer}
    low, high = min(heights.values()) - _ROW, max(heights.values()) + _ROW
    figure, (panel,) = panels(size=(max(lefts[-1] - _GAP + 0.3, 5.5), high - low + 0.7))
    panel.set(xlim=(0, lefts[-1] - _GAP + 0.1), ylim=(high, low))
    panel.set_axis_off()
    for route in routes:
        dashes = "--" if graph.nodes[route[-1]].kind == "decision" else "-"
        path = _path(route, spans, heights)
        panel.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=9, color="0.35", lw=0.7, ls=dashes))
    for name, node in graph.nodes.items():
        shape = _shape(node.kind, *spans[name], heights[name])
        shape.set(**_paint(node.kind), zorder=2)
        panel.add_patch(shape)
        panel.text(np.mean(spans[name]), heights[name], texts[name], ha="center", va="center", fontsize=9)
    keys = [Patch(label=_KINDS[kind][0], **_paint(kind)) for kind in _KINDS if graph.named(kind)]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _columns(graph: Graph) -> dict[str, int]:
    """Each node follows its parents, and then moves up to its nearest child, which keeps arcs short."""
    columns: dict[str, int] = {}
    for name in graph.order:
        columns[name] = max((columns[parent] + 1 for parent in graph.nodes[name].parents), default=0)
    for name in reversed(graph.order):
        children = [columns[child] for child, node in graph.nodes.items() if name in node.parents]
        columns[name] = min(children, default=columns[name] + 1) - 1
    return columns


def _heights(layers: list[list[Any]], links: list[tuple[Any, Any]]) -> dict[Any, float]:
    """Each stop moves towards the mean height of its neighbours, as far as those in its column leave it room."""
    from scipy.optimize import isotonic_regression

    heights = {stop: (row - len(layer) / 2) * _ROW for layer in layers for row, stop in enumerate(layer)}
    neighbours: dict[Any, list[Any]] = {stop: [] for stop in heights}
    for first, second in links:
        neighbours[first].append(second)
        neighbours[second].append(first)
    for layer in [*reversed(layers), *layers] * 12:
        wanted = {stop: np.mean([heights[other] for other in neighbours[stop] or [stop]]) for stop in layer}
        ranked = sorted(layer, key=wanted.__getitem__)
        room = np.array([_ROW if isinstance(stop, str) else _ROW / 3 for stop in ranked])
        offsets = np.cumsum(room) - room / 2
        placed = isotonic_regression([wanted[stop] for stop in ranked] - offsets).x + offsets
        heights |= dict(zip(ranked, placed, strict=True))
    return heights


def _path(route: list[Any], spans: dict[Any, tuple[float, float]], heights: dict[Any, float]) -> Path:
    points, codes = [(spans[route[0]][1], heights[route[0]])], [Path.MOVETO]
    for start, end in pairwise(route):
        left, right = spans[start][1], spans[end][0]
        middle = (left + right) / 2
        points += [(left, heights[start]), (middle, heights[start]), (middle, heights[end]), (right, heights[end])]
        codes += [Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
    return Path(points, codes)


def _shape(kind: str, left: float, right: float, height: float) -> Patch:
    middle, width, top = (left + right) / 2, right - left, height - _HEIGHT / 2
    if kind in RANDOM:
        return Ellipse((middle, height), width, _HEIGHT)
    if kind in OUTCOMES:
        return Polygon([(left, height), (middle, height - _ROW / 2), (right, height), (middle, height + _ROW / 2)])
    if kind == "decision":
        return Rectangle((left, top), width, _HEIGHT)
    return FancyBboxPatch((left, top), width, _HEIGHT, boxstyle="round,pad=0,rounding_size=0.1")


def _paint(kind: str) -> dict[str, Any]:
    color = _KINDS[kind][1]
    return {"edgecolor": color, "facecolor": tuple(0.75 + 0.25 * part for part in to_rgb(color))}
