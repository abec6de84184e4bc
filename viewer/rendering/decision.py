"""The `bars` panel: the action taken, and a bar for each action's Q-value."""

from collections.abc import Sequence

from pygame import FRect

from qcade.viewer.playback.joystick import parse_joystick_position
from qcade.viewer.playback.step_record import ActionSource
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.absolute_bars import draw_absolute_rows
from qcade.viewer.rendering.bars import Bars, draw_joystick_pads, draw_relative_rows
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.cards import draw_card, trim_top
from qcade.viewer.rendering.icons import JOYSTICK_ICON_WIDTH, draw_joystick_icon
from qcade.viewer.rendering.state import RenderState

_HEADLINE_HEIGHT = 38
_FIXED_HEIGHT = _HEADLINE_HEIGHT + 44
_JOYSTICK_ACTION_COUNT = 18


def get_height_range(action_names: Sequence[str]) -> tuple[float, float]:
    """The panel's minimum and preferred heights."""
    if _is_full_joystick(action_names):
        return _FIXED_HEIGHT + 150, _FIXED_HEIGHT + 290
    row_count = min(len(action_names), _JOYSTICK_ACTION_COUNT)
    min_row_height = 22 if row_count <= 6 else 14
    return _FIXED_HEIGHT + row_count * min_row_height, _FIXED_HEIGHT + row_count * 46


def draw_decision(canvas: Canvas, area: FRect, state: RenderState) -> Bars:
    area = draw_card(canvas, area, state)
    _draw_headline(canvas, FRect(area.topleft, (area.width, _HEADLINE_HEIGHT - 4)), state)
    area = trim_top(area, _HEADLINE_HEIGHT)
    if area.height < 40:
        return {}
    if state.view.bars == "absolute" or state.estimates:
        return draw_absolute_rows(canvas, area, state)
    if _is_full_joystick(state.action_names) and area.height >= 90:
        return draw_joystick_pads(canvas, area, state)
    return draw_relative_rows(canvas, area, state)


def _is_full_joystick(action_names: Sequence[str]) -> bool:
    positions = {parse_joystick_position(name) for name in action_names} - {None}
    return len(positions) == len(action_names) == _JOYSTICK_ACTION_COUNT


def _draw_headline(canvas: Canvas, area: FRect, state: RenderState) -> None:
    """It is dim in a near tie, where the action may change at every step."""
    record = state.record
    color = theme.mix_colors(theme.MUTED, theme.AMBER, state.scale.compute_stakes(record.spread))
    verdict = state.scale.describe_spread(record.spread)
    if record.action_source != ActionSource.AGENT:
        verdict, color = record.action_source, theme.TEXT
    name = state.action_names[record.action]
    position = parse_joystick_position(name)
    longest_name = max(state.action_names, key=len)
    icon_width = JOYSTICK_ICON_WIDTH if position else 0
    width_per_size = canvas.measure_text(longest_name, 20, "Sans-Bold") / 20 + icon_width
    pill_width = canvas.measure_text("CLEAR CHOICE", 11, "Sans-Bold") + 20
    has_pill = area.width - pill_width - 8 >= min(15 * width_per_size, 200)
    name_right = area.right - (pill_width + 8) * has_pill
    size = min(max(int((name_right - area.left) / width_per_size), 13), 24)
    if position:
        draw_joystick_icon(canvas, position, area.midleft, size, color)
    x = area.left + icon_width * size
    canvas.draw_text(name, (x, area.centery), size, color, "Sans-Bold", max_width=name_right - x)
    if has_pill:
        pill = FRect(area.right - pill_width, area.centery - 11, pill_width, 22)
        is_decisive = verdict == "decisive"
        canvas.draw_box(pill, theme.AMBER if is_decisive else theme.TRACK, 11)
        text_color = theme.BACKGROUND if is_decisive else color
        canvas.draw_text(verdict.upper(), pill.center, 11, text_color, "Sans-Bold", "center")
