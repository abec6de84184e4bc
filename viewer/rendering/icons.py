"""Icons for joystick positions and events."""

import math
from functools import cache

from qcade.viewer.playback.joystick import JoystickPosition
from qcade.viewer.playback.step_record import Event
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.canvas import Canvas, Point, Polygon
from qcade.viewer.rendering.theme import Color


def _rotate_polygon(polygon: Polygon, angle: float) -> Polygon:
    cos, sin = math.cos(angle), math.sin(angle)
    return tuple((x * cos - y * sin, x * sin + y * cos) for x, y in polygon)


def _repeat_radially(points: Polygon, count: int, offset: float = 0.0) -> Polygon:
    angles = (offset + math.tau * index / count for index in range(count))
    return tuple(point for angle in angles for point in _rotate_polygon(points, angle))


_HALF_ARROW = ((0.05, 0.8), (0.05, 0.29), (-0.9, 0.29))
_ARROW = ((1.0, 0.0), *_HALF_ARROW, *((x, -y) for x, y in reversed(_HALF_ARROW)))
_BURST = _repeat_radially(((1.0, 0.0), (0.5, 0.21)), 8)
POINTER = _repeat_radially(((1.0, 0.0),), 3)
TRIANGLE_UP = _rotate_polygon(POINTER, -math.pi / 2)
TRIANGLE_DOWN = _rotate_polygon(POINTER, math.pi / 2)
EVENT_ICONS: dict[Event, tuple[Polygon | None, Color]] = {
    Event.DECISIVE: (_repeat_radially(((1.0, 0.0),), 4), theme.AMBER),
    Event.SURPRISE: (_BURST, theme.BLUE),
    Event.LIFE_LOST: (
        _repeat_radially(((1.1, -0.24), (1.1, 0.24), (0.24, 0.24)), 4, math.pi / 4),
        theme.ALERT,
    ),
}
JOYSTICK_ICON_WIDTH = 2.3
"""As a multiple of the font size."""


def draw_direction(
    canvas: Canvas, position: JoystickPosition, center: Point, size: float, color: Color
) -> None:
    if position.right or position.down:
        canvas.draw_icon(_make_arrow(position.right, position.down), center, size * 0.48, color)
    else:
        canvas.draw_dot(center, size * 0.2, color)


def draw_joystick_icon(
    canvas: Canvas, position: JoystickPosition, anchor: Point, size: float, color: Color
) -> None:
    """A direction, and a burst for the fire button. `anchor` is the middle of the left edge."""
    x, y = anchor
    draw_direction(canvas, position, (x + size * 0.5, y), size, color)
    if position.fire:
        canvas.draw_icon(_BURST, (x + size * 1.5, y), size * 0.44, color)


@cache
def _make_arrow(right: int, down: int) -> Polygon:
    return _rotate_polygon(_ARROW, math.atan2(down, right))
