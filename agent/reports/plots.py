"""A report's learning curves as PNG images."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qcade.agent.reports.results import Variant
from qcade.agent.runs.plotting import COLOURS, encode_png, format_axes, plot_style

_LINE_STYLES = ("-", "--", "-.", ":")
_GRID_POINTS = 300


@plot_style
def render_game_curves(game: str, variants: Sequence[Variant]) -> bytes:
    runs = [run for variant in variants for run in variant.runs_by_game.get(game, [])]
    is_evaluated = any(record.eval_score is not None for run in runs for record in run.metrics)
    figure = Figure((11, 9 if is_evaluated else 6))
    panels = figure.subplot_mosaic("aaabbb;" * 2 + "fffggg;" * 2 * is_evaluated + "ccddee")
    score_names = ["score"] + ["eval_score"] * is_evaluated
    axis_pairs = [(x, y) for y in score_names for x in ("frames", "seconds")]
    axis_pairs += [("frames", name) for name in ("loss", "mean_q", "frames_per_second")]
    for axes, (x, y) in zip(panels.values(), axis_pairs, strict=True):
        _draw_variants(axes, game, variants, x, y)
    _add_legend(figure)
    return encode_png(figure)


@plot_style
def render_score_curves(titles: dict[str, str], variants: Sequence[Variant]) -> bytes:
    """Score against frames and against time, a pair of panels for each game."""
    columns = min(math.ceil(len(titles) / 4), 3)
    rows = math.ceil(len(titles) / columns)
    figure = Figure((9 * columns, 2.8 * rows + 0.5))
    for game_index, (game, title) in enumerate(titles.items()):
        for panel_index, x in enumerate(("frames", "seconds")):
            axes = figure.add_subplot(
                rows, 2 * columns, 2 * game_index + panel_index + 1, title=title
            )
            _draw_variants(axes, game, variants, x, "score")
    _add_legend(figure)
    return encode_png(figure)


def _draw_variants(axes: Axes, game: str, variants: Sequence[Variant], x: str, y: str) -> None:
    for variant in variants:
        curves = [
            np.array([(getattr(record, x), getattr(record, y)) for record in run.metrics], float)
            for run in variant.runs_by_game.get(game, [])
        ]
        curves = [curve[np.isfinite(curve).all(-1)] for curve in curves if curve.size]
        if curves := [curve for curve in curves if len(curve)]:
            _draw_band(axes, curves, 60 if x == "seconds" else 1, variant)
    format_axes(axes, game, x, y)


def _draw_band(axes: Axes, curves: list[np.ndarray], x_divisor: float, variant: Variant) -> None:
    """The mean over seeds and their range, where every seed has data."""
    start, stop = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    grid = np.linspace(start, stop, _GRID_POINTS) if stop > start else np.array([start])
    values = np.array([np.interp(grid, *curve.T) for curve in curves])
    style_index, colour_index = divmod(variant.index, len(COLOURS))
    axes.plot(
        grid / x_divisor,
        values.mean(0),
        color=COLOURS[colour_index],
        linestyle=_LINE_STYLES[style_index % len(_LINE_STYLES)],
        marker="o" if len(grid) == 1 else None,
        label=variant.label,
    )
    axes.fill_between(
        grid / x_divisor,
        values.min(0),
        values.max(0),
        color=COLOURS[colour_index],
        alpha=0.18,
        linewidth=0,
    )


def _add_legend(figure: Figure) -> None:
    lines: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        lines |= dict(zip(labels, handles, strict=True))
    if lines:
        columns = max(int(figure.get_figwidth() * 11 // (max(map(len, lines)) + 10)), 1)
        figure.legend(lines.values(), lines, loc="outside upper left", ncols=columns, frameon=False)
