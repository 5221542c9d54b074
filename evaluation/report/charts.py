"""The report's charts, as SVG. A chart that the data can't support is left out."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from ..money import dollars
from ..results import row_means
from .findings import Findings
from .labels import place
from .standings import Standing

_BLUE, _GREY = "#0b63b6", "#8b96a1"
_SERIES = (_BLUE, "#d9730d", "#1a8f6a", "#b0489b", "#5f6b76", "#8a6d00")
_MOST_NAMED = 10
_MOST_ROWS = 60
_STYLE: dict[Any, object] = {
    "text.parse_math": False,
    "svg.hashsalt": "mine-prs",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6eaee",
}


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    svg: bytes


def _short(name: str) -> str:
    name = "".join(char if char.isprintable() else " " for char in name)
    return name if len(name) <= 40 else f"{name[:19]}…{name[-20:]}"


def _figure(height: float) -> Figure:
    figure = Figure((9.6, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def _money_axis(axes: Axes, which: str, values: Sequence[float]) -> None:
    axis = axes.xaxis if which == "x" else axes.yaxis
    if min(values) > 0 and max(values) / min(values) > 8:
        axes.set(**{f"{which}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(values) / min(values) < 1000 else (1,)))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"${value:g}"))


def _scatter(findings: Findings, axes: Axes, points: Sequence[tuple[float, float, Standing]]) -> None:
    """In a crowd, only the frontier is named; the others carry their row's number in the table."""
    axes.scatter(
        [x for x, _, _ in points],
        [y for _, y, _ in points],
        c=[_BLUE if it.frontier else _GREY for _, _, it in points],
        s=[46 if it.frontier else 24 for _, _, it in points],
        zorder=3,
    )
    axes.margins(0.12)
    axes.grid()
    figure = axes.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    rows = {it.agent: str(at) for at, it in enumerate(findings.standings, 1)}
    named = len(points) <= _MOST_NAMED
    place(
        axes, [(x, y, _short(it.agent) if named or it.frontier else rows[it.agent], it.frontier) for x, y, it in points]
    )


def cost_against_passes(findings: Findings) -> Figure | None:
    points = [(it.cost_per_task, it.pass_rate or 0, it) for it in findings.standings if it.cost_per_task is not None]
    if not points:
        return None
    figure = _figure(6.4 if len(points) > _MOST_NAMED else 4.8)
    axes = figure.add_subplot(xlabel="cost a task", ylabel="pass rate")
    for x, _, it in points:
        axes.plot(
            [x, x], [it.pass_rate_low or 0, it.pass_rate_high or 0], color=_BLUE if it.frontier else _GREY, alpha=0.25
        )
    edge = sorted((x, y) for x, y, it in points if it.frontier)
    axes.step([x for x, _ in edge], [y for _, y in edge], where="post", color=_BLUE, linewidth=1, linestyle=":")
    _money_axis(axes, "x", [x for x, _, _ in points])
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{100 * value:g}%" if -1e-9 < value < 1.0001 else "")
    )
    _scatter(findings, axes, points)
    return figure


def token_against_task(findings: Findings) -> Figure | None:
    points = [
        (it.usd_per_million_tokens, it.cost_per_task, it)
        for it in findings.standings
        if it.usd_per_million_tokens and it.cost_per_task
    ]
    if len(points) < 2:
        return None
    figure = _figure(4.8)
    axes = figure.add_subplot(xlabel="paid for a million tokens, cached ones included", ylabel="cost a task")
    _money_axis(axes, "x", [x for x, _, _ in points])
    _money_axis(axes, "y", [y for _, y, _ in points])
    _scatter(findings, axes, points)
    return figure


def across_harnesses(findings: Findings) -> Figure | None:
    models: dict[str, dict[str, Standing]] = {}
    for it in findings.standings:
        harness, _, model = it.agent.partition(":")
        if model and it.tasks:
            models.setdefault(model, {})[harness] = it
    models = dict([(model, runs) for model, runs in models.items() if len(runs) > 1][:_MOST_ROWS])
    if not models:
        return None
    harnesses = sorted({harness for runs in models.values() for harness in runs})
    measures = {
        "cost_per_task": "cost a task",
        "pass_rate": "pass rate",
        "context_tokens_per_task": "tokens re-fed for a task",
    }
    shown = [
        key for key in measures if any(getattr(it, key) is not None for runs in models.values() for it in runs.values())
    ]
    figure = _figure(1.6 + 0.42 * len(models))
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    formats = {
        "cost_per_task": FuncFormatter(lambda value, _: dollars(value) if value >= 0 else ""),
        "pass_rate": PercentFormatter(1),
    }
    handles = {}
    for axes, key in zip(panels, shown, strict=True):
        for row, runs in enumerate(models.values()):
            values = {harness: value for harness, it in runs.items() if (value := getattr(it, key)) is not None}
            axes.plot(list(values.values()), [row] * len(values), color="#c5ccd3", linewidth=3)
            for harness, value in values.items():
                at = harnesses.index(harness)
                # Each harness sits a little off the line, so that equal values don't hide one another.
                y = row + 0.3 * ((at + 0.5) / len(harnesses) - 0.5)
                handles[harness] = axes.scatter(
                    [value], [y], color=_SERIES[at % 6], marker="osD^vP"[(at + at // 6) % 6], zorder=3
                )
        axes.set(xlabel=measures[key], ylim=(len(models) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
        axes.xaxis.set_major_formatter(formats.get(key, FuncFormatter(lambda value, _: f"{value:,.0f}")))
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(models)), map(_short, models))
    figure.legend(handles.values(), map(_short, handles), loc="outside upper center", ncols=4, frameon=False)
    return figure


def task_by_agent(findings: Findings) -> Figure | None:
    grid = findings.grid
    agents = [it.agent for it in findings.standings if it.tasks][:_MOST_ROWS]
    if not agents:
        return None
    order = np.argsort(-row_means(grid.passed.T), kind="stable")
    cells = grid.passed[[grid.agents.index(agent) for agent in agents]][:, order]
    named = len(order) <= 40
    figure = _figure(0.8 + 0.22 * len(agents) + 1.4 * named)
    axes = figure.add_subplot()
    colours = LinearSegmentedColormap.from_list("passes", ["#f0dcc0", _BLUE])
    axes.imshow(cells, cmap=colours, vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_yticks(range(len(agents)), map(_short, agents), fontsize=8)
    axes.hlines(np.arange(len(agents) - 1) + 0.5, -0.5, len(order) - 0.5, color="white", linewidth=1.5)
    if named:
        axes.set_xticks(range(len(order)), [_short(grid.tasks[at])[-24:] for at in order], rotation=90, fontsize=8)
        axes.vlines(np.arange(len(order) - 1) + 0.5, -0.5, len(agents) - 0.5, color="white", linewidth=1.5)
    else:
        axes.set_xlabel(f"{len(order):,} tasks")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


CHARTS: dict[Callable[[Findings], Figure | None], tuple[str, str]] = {
    cost_against_passes: (
        "Cost a task against pass rate",
        "Up and to the left is better. Blue is the frontier: no agent is both cheaper and better than these. Bars "
        "are 95% intervals, and a number is a row of the table. Agents with no known cost are not shown.",
    ),
    token_against_task: (
        "Price a token against price a task",
        "Cheap tokens are not cheap work: an agent that reads and writes more of them can cost more in the end.",
    ),
    across_harnesses: (
        "One model across harnesses",
        "Each line joins the same model in different harnesses. The longer it is, the more the harness matters.",
    ),
    task_by_agent: (
        "Every task by every agent",
        "A column is a task, the easiest on the left. Blue is a pass, sand a failure, and white was not run.",
    ),
}


def charts(findings: Findings) -> list[Chart]:
    found = []
    with matplotlib.rc_context(_STYLE):
        for draw, (title, caption) in CHARTS.items():
            if figure := draw(findings):
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
                found.append(Chart(draw.__name__.replace("_", "-"), title, caption, svg.getvalue()))
    return found
