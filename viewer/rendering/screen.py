"""The environment's frame, with saliency and badges."""

from collections.abc import Sequence

import cv2
import numpy as np
from pygame import FRect

from qcade.viewer.rendering import theme
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.panels import draw_vector
from qcade.viewer.rendering.state import Label, RenderState

_SALIENCY_FRAME_WEIGHT = 0.7
_BADGE_HEIGHT = 26
_BADGE_MARGIN = 6


class Screen:
    """Caches the heat map of one step, and the last frame to find the rows that have changed."""

    def __init__(self) -> None:
        self._saliency: np.ndarray | None = None
        self._heat_map: np.ndarray = np.zeros(0)
        self._drawn_frame: np.ndarray | None = None

    def draw(
        self,
        canvas: Canvas,
        area: FRect,
        frame: np.ndarray | None,
        state: RenderState,
        captions: Sequence[Label],
    ) -> None:
        badges = [*captions, *state.badges]
        if frame is None:
            canvas.draw_box(area, theme.BLACK)
            vector_area = area.inflate(-area.width / 8, -area.height / 2)
            draw_vector(canvas, vector_area, state.record.observation.ravel())
            badges.append(("No rendering: this is the observation", theme.MUTED))
        else:
            if state.saliency is not None:
                frame = self._add_saliency(frame, state.saliency)
            canvas.draw_image(frame, area, self._drawn_frame)
        self._drawn_frame = None if badges else frame  # Badges overwrite the frame's pixels.
        _draw_badges(canvas, area, badges)

    def _add_saliency(self, frame: np.ndarray, saliency: np.ndarray) -> np.ndarray:
        if saliency is not self._saliency or self._heat_map.shape != frame.shape:
            resized = cv2.resize(saliency, frame.shape[1::-1], interpolation=cv2.INTER_CUBIC)
            levels = cv2.convertScaleAbs(resized.clip(min=0), alpha=220)
            heat_map = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)
            self._saliency, self._heat_map = saliency, cv2.cvtColor(heat_map, cv2.COLOR_BGR2RGB)
        return cv2.addWeighted(frame, _SALIENCY_FRAME_WEIGHT, self._heat_map, 0.85, 0)


def _draw_badges(canvas: Canvas, area: FRect, badges: Sequence[Label]) -> None:
    """Stacked upward from the bottom edge, which most games leave empty."""
    max_width = area.width - 2 * _BADGE_MARGIN - 20
    top = area.bottom - _BADGE_HEIGHT - _BADGE_MARGIN
    for text, color in badges:
        size = 14 if canvas.measure_text(text, 14) <= max_width else 12
        width = min(canvas.measure_text(text, size), max_width) + 20
        badge = FRect(area.left + _BADGE_MARGIN, top, width, _BADGE_HEIGHT)
        if area.contains(badge):
            canvas.draw_box(badge, theme.CARD, _BADGE_HEIGHT / 2)
            canvas.draw_text(text, badge.center, size, color, align="center", max_width=max_width)
        top -= _BADGE_HEIGHT + 4
