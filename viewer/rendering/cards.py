"""The background and header that panels share."""

from collections.abc import Sequence

from pygame import FRect

from qcade.viewer.rendering import theme
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.state import Label, RenderState

PADDING = 14
_HEADER_HEIGHT = 28
_NOTE_SPACING = 12


def draw_card(canvas: Canvas, area: FRect, state: RenderState) -> FRect:
    """Returns the content area. The overlay has no cards: its panels lie on the backdrop."""
    if state.view.layout == "overlay":
        return area.inflate(-4, -8)
    canvas.draw_box(area, theme.CARD, 10)
    return area.inflate(-2 * PADDING, -12)


def draw_header(canvas: Canvas, area: FRect, title: str, notes: Sequence[Label] = ()) -> FRect:
    """Returns the area below. The notes are right-aligned, and the last are dropped to fit."""
    y = area.top + 11
    title_area = canvas.draw_text(
        title, (area.left, y), 12, theme.MUTED, "Sans-Bold", max_width=area.width
    )
    visible_notes, available_width = [], area.right - title_area.right
    for note in notes:
        available_width -= canvas.measure_text(note[0], 12) + _NOTE_SPACING
        if available_width >= 0:
            visible_notes.append(note)
    x = area.right
    for text, color in reversed(visible_notes):
        x = canvas.draw_text(text, (x, y), 12, color, align="right").left - _NOTE_SPACING
    return trim_top(area, _HEADER_HEIGHT - 2)


def trim_top(area: FRect, height: float) -> FRect:
    return FRect(area.left, area.top + height, area.width, area.height - height)
