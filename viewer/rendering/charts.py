"""The chart of predicted against realised value, and the learning curve."""

from itertools import pairwise

import numpy as np
from pygame import FRect

from qcade.common.quantities import format_count, format_duration
from qcade.viewer.options import CHART_STEPS
from qcade.viewer.playback.scale import round_up_to_125
from qcade.viewer.playback.step_record import Event
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import Axis, format_compact, make_axis
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.cards import draw_card, draw_header
from qcade.viewer.rendering.icons import EVENT_ICONS, TRIANGLE_DOWN, TRIANGLE_UP
from qcade.viewer.rendering.state import RenderState, ValueSeries

_X_AXIS_HEIGHT = 14
_MARKER_SPACING = 8
_TIME_TICK_SPACING = 60
_MAX_CURVE_POINTS = 300
_FADE_LEVELS = 4
_DASH_STEPS = 3


def draw_value_chart(canvas: Canvas, area: FRect, state: RenderState) -> None:
    series = state.series
    assert series
    notes = [("━ predicted", theme.AMBER), ("━ realised", theme.BLUE), ("▲ reward", theme.TEXT)]
    if len(series.ghost):
        notes.insert(0, ("┅ original", theme.TEXT))
    title = "VALUE OVER TIME" if area.width > 480 else "VALUE"
    area = draw_header(canvas, draw_card(canvas, area, state), title, notes)
    axis = make_axis(*state.chart_range, 3)
    plot = _draw_y_axis(canvas, area, axis)
    step_width = plot.width / (CHART_STEPS - 1)

    def to_points(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        x = plot.left + (steps - series.start_step) * step_width
        return np.column_stack([x, plot.bottom - plot.height * axis.normalize(values)])

    _draw_time_axis(canvas, plot, series.start_step, state.steps_per_second)
    steps = series.records[0].step + np.arange(len(series.records))
    predicted = to_points(steps, series.predicted)
    _draw_markers(canvas, plot, predicted[:, 0].tolist(), series)
    _draw_realised_line(canvas, to_points(steps, series.realised), series.unknown_weights)
    if len(series.ghost):
        ghost = to_points(*series.ghost.T)
        for start in range(0, len(ghost) - 1, 2 * _DASH_STEPS):
            canvas.draw_line(ghost[start : start + _DASH_STEPS + 1], theme.TEXT)
    if len(series.alternative):
        color = theme.mix_colors(theme.AMBER, theme.CARD, 0.375)
        canvas.draw_line(to_points(*series.alternative.T), color)
    canvas.draw_line(predicted, theme.AMBER)
    x, y = predicted[state.record.step - series.records[0].step]
    if state.record is not series.records[-1] or len(series.alternative):
        canvas.draw_rule((x, plot.top), (x, plot.bottom), theme.MUTED)
    canvas.draw_dot((x, y), 3.5, theme.AMBER)


def draw_learning_curve(canvas: Canvas, area: FRect, state: RenderState) -> None:
    title = (state.training_status or "training").upper()
    notes = [(state.training_summary, theme.MUTED)]
    area = draw_header(canvas, draw_card(canvas, area, state), title, notes)
    curve = np.array(state.training_history.curve, float).reshape(-1, 3)
    curve = curve[np.isfinite(curve).all(1)]
    if not len(curve):
        text = "No episode has ended yet"
        canvas.draw_text(text, area.center, 12, theme.MUTED, align="center", max_width=area.width)
        return
    frames, _, scores = curve[:: -(len(curve) // _MAX_CURVE_POINTS + 1)][::-1].T
    axis = make_axis(float(scores.min()), float(scores.max()), 3)
    plot = _draw_y_axis(canvas, area, axis)
    total_frames = max(state.training_history.frames, frames[-1], 1)
    x = plot.left + plot.width * frames / total_frames
    y = plot.bottom - plot.height * axis.normalize(scores)
    canvas.draw_line(np.c_[x, y], theme.BLUE)
    canvas.draw_dot((x[-1], y[-1]), 3, theme.AMBER)
    label_y = plot.bottom + _X_AXIS_HEIGHT - 4
    score = format_compact(float(f"{scores[-1]:.3g}"))
    canvas.draw_text(f"score {score}", (plot.left, label_y), 10, theme.AMBER)
    text = f"{format_count(total_frames)} frames"
    canvas.draw_text(text, (plot.right, label_y), 10, theme.MUTED, align="right")


def _draw_y_axis(canvas: Canvas, area: FRect, axis: Axis) -> FRect:
    """Returns the plot area."""
    margin = max(16, *(canvas.measure_text(format_compact(tick), 10) for tick in axis.ticks)) + 6
    plot = FRect(
        area.left + margin, area.top + 3, area.width - margin - 4, area.height - _X_AXIS_HEIGHT - 3
    )
    has_space = plot.height / (len(axis.ticks) - 1) >= 13
    for tick in axis.ticks if has_space else (axis.low, axis.high):
        y = plot.bottom - plot.height * axis.normalize(tick)
        canvas.draw_rule((plot.left, y), (plot.right, y), theme.TRACK if tick else theme.GRID)
        canvas.draw_text(format_compact(tick), (plot.left - 6, y), 10, theme.MUTED, align="right")
    return plot


def _draw_time_axis(canvas: Canvas, plot: FRect, start_step: int, steps_per_second: float) -> None:
    """The time since the start of the episode."""
    start, duration = start_step / steps_per_second, (CHART_STEPS - 1) / steps_per_second
    interval = max(round(round_up_to_125(duration * _TIME_TICK_SPACING / plot.width)), 1)
    for seconds in range(
        int(-(-start // interval)) * interval, int(start + duration) + 1, interval
    ):
        x, text = plot.left + plot.width * (seconds - start) / duration, format_duration(seconds)
        canvas.draw_rule((x, plot.bottom), (x, plot.bottom + 3), theme.GRID)
        if plot.left + 10 <= x <= plot.right - 14:
            canvas.draw_text(text, (x, plot.bottom + 10), 10, theme.MUTED, align="center")


def _draw_realised_line(canvas: Canvas, points: np.ndarray, unknown_weights: np.ndarray) -> None:
    """It fades in proportion to the part of the return that is still an estimate."""
    levels = np.minimum(unknown_weights * _FADE_LEVELS, _FADE_LEVELS - 1).astype(int)
    boundaries = [0, *(np.flatnonzero(np.diff(levels)) + 1), len(points)]
    for start, end in pairwise(boundaries):
        color = theme.mix_colors(theme.BLUE, theme.CARD, levels[start] / _FADE_LEVELS)
        canvas.draw_line(points[start : end + 1], color)


def _draw_markers(canvas: Canvas, plot: FRect, xs: list[float], series: ValueSeries) -> None:
    y, next_free_x = plot.bottom - 5, 0.0
    for x, record in zip(xs, series.records, strict=True):
        if record.life_lost or record.terminated:
            shape, color = EVENT_ICONS[Event.LIFE_LOST]
        elif record.reward and x >= next_free_x:  # Some environments reward every step.
            shape, color = (
                (TRIANGLE_UP, theme.TEXT) if record.reward > 0 else (TRIANGLE_DOWN, theme.ALERT)
            )
        else:
            continue
        canvas.draw_icon(shape, (x, y), 4, color)
        next_free_x = x + _MARKER_SPACING
