"""Bars on a linear axis, with return distributions or with the results of rollouts."""

import cv2
import numpy as np
from pygame import FRect

from qcade.viewer.playback.rollouts import ReturnEstimate
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import Axis, format_compact, format_fixed, make_axis
from qcade.viewer.rendering.bars import (
    POINTER_WIDTH,
    TICKS_HEIGHT,
    Bar,
    Bars,
    compute_bar_colors,
    describe_q_values,
    draw_caption,
    draw_row_marker,
    get_value_magnitude,
    lay_out_rows,
)
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.state import RenderState
from qcade.viewer.rendering.theme import Color

_DENSITY_BIN_COUNT = 64
# With fewer samples, Student's t interval is so wide that it would set the axis.
_MIN_AXIS_SAMPLE_COUNT = 5


def draw_absolute_rows(canvas: Canvas, area: FRect, state: RenderState) -> Bars:
    record, estimates = state.record, state.estimates
    rows = lay_out_rows(area, record)
    row_height = next(iter(rows.values())).height
    size = min(15 if area.width > 440 else 12, int(row_height * 0.85))
    axis, magnitude = _make_value_axis(state), get_value_magnitude(state)
    names = [state.action_names[action] for action in rows]
    name_width = min(max(canvas.measure_text(name, size) for name in names) + 2, area.width * 0.32)
    value_width = canvas.measure_text(format_fixed(-magnitude, magnitude), size - 1, "SansMono") + 6
    # The last column has the rollouts' mean return, or else the gap to the best action.
    has_margins = bool(estimates) and area.width > 440
    last_width = value_width * (2.2 if has_margins else bool(estimates) or area.width > 440)
    track = FRect(area.left + POINTER_WIDTH + name_width + 8, 0, 0, min(row_height * 0.76, 30))
    track.width = area.right - last_width - value_width - track.left
    colors, bars = compute_bar_colors(state), {}
    for (action, row), name in zip(rows.items(), names, strict=True):
        draw_row_marker(canvas, row, state, action)
        canvas.draw_text(name, (row.left + POINTER_WIDTH, row.centery), size, max_width=name_width)
        track.centery = row.centery
        bars[action] = Bar(row, _draw_bar(canvas, track, axis, state, action, colors[action]))
        value = float(record.q_values[action])
        anchor = (row.right - last_width, row.centery)
        canvas.draw_text(
            format_fixed(value, magnitude), anchor, size - 1, theme.TEXT, "SansMono", "right"
        )
        text, color = format_fixed(value - record.value, magnitude), theme.MUTED
        if estimates:
            text, color = "…", theme.TEXT
            if estimate := estimates[action]:
                _draw_estimate(canvas, track, axis, estimate)
                text = format_fixed(estimate.mean, magnitude)
                if has_margins and estimate.sample_count > 1:
                    text += f" ±{format_fixed(estimate.margin, magnitude)}"
        elif action == record.greedy_action:
            text = "best"
        if last_width:
            canvas.draw_text(text, row.midright, size - 1, color, "SansMono", "right", last_width)
    y = row.bottom + TICKS_HEIGHT / 2
    ticks = axis.ticks
    if (
        max(canvas.measure_text(format_compact(tick), 11) + 8 for tick in ticks) * len(ticks)
        > track.width
    ):
        ticks = [axis.low, axis.high] if track.width > 70 else []
    for tick in ticks:
        anchor = (track.left + track.width * axis.normalize(tick), y)
        canvas.draw_text(format_compact(tick), anchor, 11, theme.MUTED, align="center")
    canvas.draw_text("Q", (area.right - last_width, y), 11, theme.MUTED, "Sans-Bold", "right")
    if last_width:
        title = "return" if estimates else "gap"
        canvas.draw_text(title, (area.right, y), 11, theme.MUTED, "Sans-Bold", "right", last_width)
    draw_caption(canvas, area, rows, state, _list_captions(state))
    return bars


def _make_value_axis(state: RenderState) -> Axis:
    if not state.estimates:
        return make_axis(state.scale.min_value, state.scale.max_value)
    # The comparison needs resolution around the values more than it needs the origin.
    values = state.record.q_values.tolist()
    for mean, margin, sample_count in filter(None, state.estimates):
        visible_margin = margin * (sample_count >= _MIN_AXIS_SAMPLE_COUNT)
        values += [mean - visible_margin, mean + visible_margin]
    padding = 0.1 * max(max(values) - min(values), state.scale.max_gap)
    return make_axis(min(values) - padding, max(values) + padding)


def _list_captions(state: RenderState) -> list[str]:
    if state.estimates:
        count = min(estimate.sample_count if estimate else 0 for estimate in state.estimates)
        progress = f"{count} rollout{'s' * (count != 1)}"
        return [
            f"Bars are predictions. ● is the mean return of {progress}, with its 95% interval",
            f"● Mean return and 95% interval, {progress}",
            f"● {progress}",
        ]
    if state.distribution:
        return [f"Distributions, with a mark at the {describe_q_values(state)}", "Distributions"]
    return [f"Q is the {describe_q_values(state)}", "Q-values"]


def _draw_bar(
    canvas: Canvas, track: FRect, axis: Axis, state: RenderState, action: int, color: Color
) -> FRect:
    canvas.draw_box(track, theme.TRACK, 4)
    origin = track.left if state.estimates else track.left + track.width * axis.normalize(0)
    tip = track.left + track.width * axis.normalize(float(state.record.q_values[action]))
    filled = FRect(min(origin, tip), track.top, max(abs(tip - origin), 1), track.height)
    if state.distribution and not state.estimates:
        atoms, probabilities = (array[action] for array in state.distribution)
        _draw_density(canvas, track, axis.normalize(atoms), probabilities, color)
        canvas.draw_box(FRect(tip - 1, track.top, 2, track.height), theme.TEXT)
    else:
        canvas.draw_box(filled, color, 4)
    if origin > track.left + 1:
        canvas.draw_rule((origin, track.top - 1), (origin, track.bottom + 1), theme.MUTED)
    return filled


def _draw_estimate(canvas: Canvas, track: FRect, axis: Axis, estimate: ReturnEstimate) -> None:
    values = estimate.mean + np.array([-estimate.margin, 0, estimate.margin])
    left, x, right = (track.left + track.width * axis.normalize(values).clip(0, 1)).tolist()
    radius = min(track.height * 0.3, 5)
    for outline, color in ((1.5, theme.BACKGROUND), (0, theme.TEXT)):
        interval = FRect(left, track.centery - radius / 4, right - left, radius / 2)
        canvas.draw_box(interval.inflate(2 * outline, 2 * outline), color, 2)
        canvas.draw_dot((x, track.centery), radius + outline, color)


def _draw_density(
    canvas: Canvas, track: FRect, positions: np.ndarray, probabilities: np.ndarray, color: Color
) -> None:
    bins = (positions.clip(0, 1) * (_DENSITY_BIN_COUNT - 1)).round().astype(int)
    histogram = np.bincount(bins, probabilities, _DENSITY_BIN_COUNT)
    # Smoothing over the atoms' spacing removes the gaps between occupied bins.
    spacing = float(np.ptp(positions)) * _DENSITY_BIN_COUNT / len(positions)
    density = cv2.GaussianBlur(histogram[None], (0, 0), min(max(0.6 * spacing, 1.0), 4.0))[0]
    x = np.linspace(track.left + 1, track.right - 2, _DENSITY_BIN_COUNT)
    baseline = track.bottom - 1
    outline = np.c_[x, baseline - (track.height - 2) * density / density.max()]
    canvas.draw_polygon(np.vstack([outline, (x[-1], baseline), (x[0], baseline)]), color)
