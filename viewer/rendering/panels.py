"""The heading, the state-value meter, the last TD step and the network's input."""

import numpy as np
from pygame import FRect

from qcade.common.quantities import format_duration
from qcade.viewer.playback.envs import convert_to_rgb, normalize_planes
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import format_compact, format_fixed, make_axis
from qcade.viewer.rendering.bars import get_value_magnitude
from qcade.viewer.rendering.canvas import Canvas, fit_aspect_ratio
from qcade.viewer.rendering.cards import draw_card, draw_header
from qcade.viewer.rendering.state import RenderState

_MAX_FRAME_COUNT = 8
_MAX_LABELED_ELEMENTS = 24


def draw_heading(canvas: Canvas, area: FRect, state: RenderState) -> None:
    """The name and the score. Lives, time and subtitle are added in that order as space permits."""
    record, y = state.record, area.centery
    size = 24 if area.width > 330 else 18
    score = canvas.draw_text(
        format_compact(record.score), (area.right - 2, y), size + 2, font="Sans-Bold", align="right"
    )
    # A fixed minimum width keeps the other items still when the score gains a digit.
    right = min(score.left, area.right - 2 * size) - 6
    right = canvas.draw_text("score", (right, y + 3), 12, theme.MUTED, align="right").left - 14
    if canvas.measure_text(state.name, size, "Sans-Bold") > right - area.left - 2:
        size = 16
    name = canvas.draw_text(
        state.name, (area.left + 2, y), size, font="Sans-Bold", max_width=right - area.left - 2
    )
    details = [f"lives {record.lives}"] * (record.lives > 0)
    for text in [*details, format_duration(record.step / state.steps_per_second)]:
        if canvas.measure_text(text, 12) + 12 < right - name.right:
            right = canvas.draw_text(text, (right, y + 3), 12, theme.MUTED, align="right").left - 14
    if canvas.measure_text(state.subtitle, 12) + 10 < right - name.right:
        canvas.draw_text(state.subtitle, (name.right + 10, y + 3), 12, theme.MUTED)


def draw_value_meter(canvas: Canvas, area: FRect, state: RenderState) -> None:
    area = draw_card(canvas, area, state)
    axis, magnitude = (
        make_axis(state.scale.min_value, state.scale.max_value),
        get_value_magnitude(state),
    )
    value = 0.0 if state.record.terminated else state.record.value
    title = "STATE VALUE" if area.width > 320 else "VALUE"
    left = canvas.draw_text(title, area.midleft, 12, theme.MUTED, "Sans-Bold").right + 12
    text = format_fixed(value, magnitude)
    canvas.draw_text(text, area.midright, 17, theme.AMBER, "SansMono-Bold", "right")
    right = area.right - canvas.measure_text(
        format_fixed(-magnitude, magnitude), 17, "SansMono-Bold"
    )
    if right - left > 130:
        low, high = format_compact(axis.low), format_compact(axis.high)
        left = canvas.draw_text(low, (left, area.centery), 10, theme.MUTED).right + 6
        right = canvas.draw_text(
            high, (right - 2, area.centery), 10, theme.MUTED, align="right"
        ).left
    track = FRect(left, area.centery - 4, max(right - 6 - left, 1), 8)
    origin, tip = (track.left + track.width * axis.normalize(x) for x in (0, value))
    canvas.draw_box(track, theme.TRACK, 4)
    canvas.draw_box(FRect(min(origin, tip), track.top, abs(tip - origin), 8), theme.AMBER, 4)
    canvas.draw_rule((origin, track.top - 3), (origin, track.bottom + 3), theme.MUTED)
    canvas.draw_dot((tip, track.centery), 6, theme.TEXT)


def draw_td_step(canvas: Canvas, area: FRect, state: RenderState) -> None:
    record, td = state.record, state.record.td
    note = "δ = Q − (r + γ · max Q′)"
    if td and not td.discount:
        note = f"{'the episode’s end' if record.ended else 'a lost life'} stops the return"
    elif td and td.reward != record.reward:
        note = f"reward {format_compact(record.reward)} is clipped to {format_compact(td.reward)}"
    area = draw_header(
        canvas, draw_card(canvas, area, state), "LAST TD STEP", [(note, theme.MUTED)]
    )
    if td is None:
        canvas.draw_text(
            "The episode has just begun", area.midleft, 13, theme.MUTED, max_width=area.w
        )
        return
    magnitude = get_value_magnitude(state)
    next_value, target = (format_fixed(value, magnitude) for value in (td.next_value, td.target))
    equation = (
        f"{format_compact(td.reward)} + {format_compact(td.discount)} × {next_value} = {target}"
    )
    terms = (
        (0.0, 0.19, "Q", format_fixed(td.prediction, magnitude), theme.AMBER),
        (0.2, 0.81, "target", equation, theme.TEXT),
        (0.82, 1.02, "δ", format_fixed(td.error, magnitude, "+"), theme.BLUE),
    )
    size, y = min(15, int(area.width / 32)), area.centery - 1
    for start, end, name, text, color in terms:
        x = canvas.draw_text(name, (area.left + start * area.width, y), size, theme.MUTED).right + 7
        max_width = area.left + end * area.width - x
        canvas.draw_text(text, (x, y), size, color, "SansMono", max_width=max_width)


def draw_input(canvas: Canvas, area: FRect, state: RenderState) -> None:
    observation = state.record.observation
    area = draw_card(canvas, area, state)
    if observation.ndim == 1:
        notes = [(f"{len(observation)} numbers", theme.MUTED)]
        draw_vector(canvas, draw_header(canvas, area, "NETWORK INPUT", notes), observation)
        return
    top = draw_header(canvas, area, "NETWORK INPUT").top
    shape = " × ".join(map(str, observation.shape))
    canvas.draw_text(shape, (area.left, top + 8), 13, font="SansMono")
    if state.observes_images:
        canvas.draw_text("oldest frame first", (area.left, top + 26), 11, theme.MUTED)
    frames = normalize_planes(observation, state.observes_images)[-_MAX_FRAME_COUNT:]
    pitch = min((area.width - 128) / len(frames), area.height + 4)
    for index, frame in enumerate(frames):
        cell = FRect(
            area.right + 6 - (len(frames) - index) * pitch, area.top, pitch - 6, area.height
        )
        canvas.draw_image(
            convert_to_rgb(frame), fit_aspect_ratio(frame.shape[1] / len(frame), cell)
        )


def draw_vector(canvas: Canvas, area: FRect, vector: np.ndarray) -> None:
    """A column per element, with its value if there is space."""
    magnitude = max(float(np.abs(vector).max()), 1.0)
    pitch = area.width / len(vector)
    has_labels = len(vector) <= _MAX_LABELED_ELEMENTS and pitch >= 52
    max_height = (area.height - 16 * has_labels) / 2
    baseline, width = area.top + max_height, max(min(pitch * 0.7, 48), 1)
    canvas.draw_rule((area.left, baseline), (area.right, baseline), theme.GRID)
    for index in range(len(vector)) if has_labels else np.flatnonzero(vector):
        value, x = float(vector[index]), area.left + (index + 0.5) * pitch
        height = max_height * abs(value) / magnitude
        top = baseline - height if value > 0 else baseline
        canvas.draw_box(FRect(x - width / 2, top, width, max(height, 1)), theme.BLUE, 2)
        if has_labels:
            text = format_fixed(value, magnitude)
            canvas.draw_text(text, (x, area.bottom - 7), 12, font="SansMono", align="center")
