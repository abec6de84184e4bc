"""Relative bars, as rows or as a joystick. A bar shortens with its distance below the best."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pygame import FRect

from qcade.viewer.playback.joystick import JoystickPosition, parse_joystick_position
from qcade.viewer.playback.step_record import StepRecord
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import format_compact, format_fixed
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.icons import (
    JOYSTICK_ICON_WIDTH,
    POINTER,
    draw_direction,
    draw_joystick_icon,
)
from qcade.viewer.rendering.state import RenderState
from qcade.viewer.rendering.theme import Color

TICKS_HEIGHT = 16
CAPTION_HEIGHT = 16
POINTER_WIDTH = 14
_MIN_ROW_HEIGHT = 11
_MAX_ROW_HEIGHT = 64
_MIN_BAR_WIDTH = 4
# As fractions of the scale's `max_gap`.
_TICK_GAPS = (1, 0.5, 0.2, 0.05)
_PAD_TITLE_HEIGHT = 16
_PAD_SPACING = 4


class Bar(NamedTuple):
    hit_area: FRect
    """The area that responds to the mouse."""
    filled_area: FRect


Bars = dict[int, Bar]


def draw_relative_rows(canvas: Canvas, area: FRect, state: RenderState) -> Bars:
    record, scale = state.record, state.scale
    rows = lay_out_rows(area, record)
    row_height = next(iter(rows.values())).height
    size = min(16, int(row_height * 0.72))
    magnitude = get_value_magnitude(state)
    value_width = canvas.measure_text(format_fixed(-magnitude, magnitude), size, "SansMono") + 4
    track = FRect(area.left + POINTER_WIDTH, 0, 0, row_height - max(row_height * 0.16, 1.5))
    track.width = area.right - value_width - track.left
    fractions = scale.compute_bar_fractions(record.value - record.q_values).tolist()
    colors = compute_bar_colors(state)

    def draw_name(name: str, color: Color) -> None:
        x = track.left + size * 0.6
        if position := parse_joystick_position(name):
            draw_joystick_icon(canvas, position, (x, track.centery), size, color)
            x += JOYSTICK_ICON_WIDTH * size
        canvas.draw_text(
            name, (x, track.centery), size, color, "Sans-Bold", "left", track.right - x
        )

    bars = {}
    for action, row in rows.items():
        track.centery = row.centery
        draw_label = partial(draw_name, state.action_names[action])
        bars[action] = Bar(
            row, _draw_bar(canvas, track, fractions[action], colors[action], draw_label)
        )
        draw_row_marker(canvas, row, state, action)
        text = format_fixed(float(record.q_values[action]), magnitude)
        canvas.draw_text(text, row.midright, size, theme.TEXT, "SansMono", "right")
    y = row.bottom + TICKS_HEIGHT / 2
    left = canvas.draw_text("best", (track.right, y), 11, theme.MUTED, align="right").left
    for gap in (fraction * scale.max_gap for fraction in reversed(_TICK_GAPS)):
        text = format_compact(-gap)
        width = canvas.measure_text(text, 11)
        x = max(track.left + track.width * scale.compute_bar_fractions(gap) - width / 2, track.left)
        if x + width + 8 < left:
            left = canvas.draw_text(text, (x, y), 11, theme.MUTED).left
    canvas.draw_text("Q", (area.right, y), 11, theme.MUTED, "Sans-Bold", "right")
    captions = [f"Longer is better. Q is the {describe_q_values(state)}", "Longer is better"]
    draw_caption(canvas, area, rows, state, captions)
    return bars


def draw_joystick_pads(canvas: Canvas, area: FRect, state: RenderState) -> Bars:
    """Two 3×3 grids of directions, without and with the fire button."""
    record, scale = state.record, state.scale
    height = area.height - CAPTION_HEIGHT - 2
    if height >= 2 * (_PAD_TITLE_HEIGHT + 3 * 21):
        pad_size, pad_offset = (area.width, height / 2), (0.0, height / 2)
    else:
        pad_size, pad_offset = (area.width / 2 - 5, height), (area.width / 2 + 5, 0.0)
    pads = [FRect(area.topleft, pad_size), FRect(area.topleft, pad_size).move(pad_offset)]
    for pad, title in zip(pads, ("MOVE", "MOVE + FIRE"), strict=True):
        canvas.draw_text(title, (pad.left, pad.top + 8), 10, theme.MUTED, "Sans-Bold")
    column_pitch = (pad_size[0] + _PAD_SPACING) / 3
    row_pitch = (pad_size[1] - _PAD_TITLE_HEIGHT) / 3
    cell_size = (column_pitch - _PAD_SPACING, row_pitch - _PAD_SPACING)
    size = min(15, int(cell_size[1] * 0.72), int(cell_size[0] / 5.4))
    magnitude = get_value_magnitude(state)
    fractions = scale.compute_bar_fractions(record.value - record.q_values).tolist()
    colors = compute_bar_colors(state)

    def draw_contents(cell: FRect, position: JoystickPosition, text: str, color: Color) -> None:
        icon_size = min(cell.height * 0.72, size * 1.25)
        if size < 8:
            draw_direction(canvas, position, cell.center, min(cell.size) * 0.7, color)
            return
        draw_direction(
            canvas, position, (cell.left + 0.85 * icon_size, cell.centery), icon_size, color
        )
        anchor = (cell.left + 1.6 * icon_size, cell.centery)
        canvas.draw_text(text, anchor, size - 2, color, "SansMono-Bold")

    bars = {}
    for action, name in enumerate(state.action_names):
        position = parse_joystick_position(name)
        assert position
        pad = pads[position.fire]
        left = pad.left + (position.right + 1) * column_pitch
        top = pad.top + _PAD_TITLE_HEIGHT + (position.down + 1) * row_pitch
        cell = FRect((left, top), cell_size)
        if action == record.action:
            canvas.draw_box(cell.inflate(3.5, 3.5), theme.TEXT, 7.5)
        text = format_fixed(float(record.q_values[action]), magnitude)
        draw_label = partial(draw_contents, cell, position, text)
        bars[action] = Bar(
            cell, _draw_bar(canvas, cell, fractions[action], colors[action], draw_label)
        )
    gap = format_compact(scale.max_gap)
    captions = [
        f"Full is best, empty is {gap} below. Q is the {describe_q_values(state)}",
        f"Q-values. Full is best, empty is {gap} below the best",
        f"Full: best. Empty: −{gap}",
    ]
    _draw_first_fitting(canvas, area, area.bottom - CAPTION_HEIGHT / 2, captions)
    return bars


def lay_out_rows(area: FRect, record: StepRecord) -> dict[int, FRect]:
    """All actions if they fit, else the action taken and the best others, in index order."""
    height = area.height - TICKS_HEIGHT - CAPTION_HEIGHT
    others = (action for action in np.argsort(-record.q_values).tolist() if action != record.action)
    actions = sorted([record.action, *others][: max(int(height / _MIN_ROW_HEIGHT + 0.01), 1)])
    row_height = min(max(height / len(actions), _MIN_ROW_HEIGHT), _MAX_ROW_HEIGHT)
    return {
        action: FRect(area.left, area.top + index * row_height, area.width, row_height)
        for index, action in enumerate(actions)
    }


def compute_bar_colors(state: RenderState) -> list[Color]:
    emphasis = state.scale.compute_emphasis(state.record.q_values)
    # A direct mix of blue and amber passes through a dull gray.
    return [
        theme.mix_colors(theme.PALE, theme.AMBER if level > 0.5 else theme.BAR, abs(2 * level - 1))
        for level in emphasis.tolist()
    ]


def get_value_magnitude(state: RenderState) -> float:
    return max(-state.scale.min_value, state.scale.max_value, state.scale.max_gap)


def describe_q_values(state: RenderState) -> str:
    return f"expected discounted{' clipped' * state.clip_rewards} reward"


def draw_row_marker(canvas: Canvas, row: FRect, state: RenderState, action: int) -> None:
    """A pointer for the action taken, or a dot for the action that saliency explains."""
    center, radius = (row.left + 4, row.centery), min(row.height * 0.4, 7)
    if action == state.record.action:
        canvas.draw_icon(POINTER, center, radius, theme.TEXT)
    elif state.view.saliency and action == state.view.saliency_action:
        canvas.draw_dot(center, radius / 2, theme.ALERT)


def draw_caption(
    canvas: Canvas, area: FRect, rows: dict[int, FRect], state: RenderState, captions: Sequence[str]
) -> None:
    """Below the rows' ticks. `captions` are alternatives, from the longest to the shortest."""
    prefix = f"Top {len(rows)}. " if len(rows) < len(state.action_names) else ""
    y = max(row.bottom for row in rows.values()) + TICKS_HEIGHT + CAPTION_HEIGHT / 2
    _draw_first_fitting(canvas, area, y, [prefix + caption for caption in captions])


def _draw_first_fitting(canvas: Canvas, area: FRect, y: float, texts: Sequence[str]) -> None:
    text = next((text for text in texts if canvas.measure_text(text, 11) <= area.width), texts[-1])
    canvas.draw_text(text, (area.centerx, y), 11, theme.MUTED, align="center", max_width=area.width)


def _draw_bar(
    canvas: Canvas, track: FRect, fraction: float, color: Color, draw_label: Callable[[Color], None]
) -> FRect:
    """The label is dark on the bar and light on the empty track. Returns the filled area."""
    radius = min(track.height / 4, 6)
    filled = FRect(track.topleft, (max(track.width * fraction, _MIN_BAR_WIDTH), track.height))
    with canvas.clip_to(FRect(filled.topright, (track.right - filled.right, track.height))):
        canvas.draw_box(track, theme.TRACK, radius)
        draw_label(theme.PALE)
    with canvas.clip_to(filled):
        canvas.draw_box(track, color, radius)
        draw_label(theme.BACKGROUND)
    return filled
