"""The one renderer, for the window and for video."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pygame import FRect, Surface

from qcade.viewer.options import Size, View
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.scale import merge_scales
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import format_compact
from qcade.viewer.rendering.backdrop import Backdrop
from qcade.viewer.rendering.bars import Bars
from qcade.viewer.rendering.canvas import Canvas, get_pixels
from qcade.viewer.rendering.charts import draw_learning_curve, draw_value_chart
from qcade.viewer.rendering.decision import draw_decision
from qcade.viewer.rendering.layout import FrameLayout, Tile, compute_layout, get_tile_spec
from qcade.viewer.rendering.panels import draw_heading, draw_input, draw_td_step, draw_value_meter
from qcade.viewer.rendering.screen import Screen
from qcade.viewer.rendering.state import RenderState, build_render_state, get_state_key

_PANEL_FUNCTIONS = {
    "heading": draw_heading,
    "meter": draw_value_meter,
    "value": draw_value_chart,
    "learning": draw_learning_curve,
    "td": draw_td_step,
    "input": draw_input,
}


class Renderer:
    """Redraws the screen for each new frame, and the panels only for a new render state."""

    def __init__(
        self, playbacks: Sequence[Playback], size: Size, shows_labels: bool = False
    ) -> None:
        self.playbacks = playbacks
        self.surface = Surface(size, depth=32)
        self.layout = FrameLayout(1.0, None, [])
        self.states: list[RenderState] = []
        self.bars: list[Bars] = [{} for _ in playbacks]
        self._shows_labels = shows_labels or len(playbacks) > 1
        self._canvas = Canvas(self.surface, 1.0)
        self._background = self.surface.copy()
        self._screens: list[Screen] = []
        self._backdrops = [Backdrop() for _ in playbacks]
        self._layout_key: object = None
        self._state_keys: list[object] = []
        self._unshared_states: list[RenderState] = []
        self._panel_keys: list[object] = []
        self._screen_keys: list[object] = []

    def get_pixels(self) -> np.ndarray:
        """A BGRX view, which must be released before the next `draw`."""
        return get_pixels(self.surface)

    def draw(self, view: View, caption: str = "") -> None:
        """`caption` is a badge on the first screen."""
        specs = [get_tile_spec(playback) for playback in self.playbacks]
        if (view, specs) != self._layout_key:
            self._layout_key = (view, specs)
            self.layout = compute_layout(self.surface.get_size(), view, specs)
            if self.layout.scale != self._canvas.scale:
                self._canvas = Canvas(self.surface, self.layout.scale)
            self._state_keys = [None] * len(specs)
            self._draw_background(view)
        if any([self._update_state(index, view) for index in range(len(specs))]):  # noqa: C419
            self.states = _share_scales(self._unshared_states)
        for index, tile in enumerate(self.layout.tiles):
            self._draw_screen(index, tile, "" if index else caption)
            self._draw_panels(index, tile)

    def _update_state(self, index: int, view: View) -> bool:
        playback = self.playbacks[index]
        key = get_state_key(playback)
        if key == self._state_keys[index]:
            return False
        self._state_keys[index] = key
        panels = self.layout.tiles[index].panels
        state = build_render_state(playback, view, panels, self._shows_labels)
        self._unshared_states[index : index + 1] = [state]
        if view.layout == "overlay" and self._backdrops[index].update(playback.get_frame()):
            self._draw_background(view)
        return True

    def _draw_background(self, view: View) -> None:
        canvas, title = self._canvas, self.layout.title
        self.surface.fill(theme.BACKGROUND)
        if view.layout == "overlay":
            for tile, backdrop in zip(self.layout.tiles, self._backdrops, strict=True):
                backdrop.fill_region(canvas.get_region(tile.area))
        if title:
            max_width = title.width - 24
            size = title.height / 2
            size *= max(
                min(max_width / canvas.measure_text(view.title, size, "Sans-Bold"), 1), 0.55
            )
            y = title.centery + (6 if view.layout == "full" else 0) * title.height / 52
            canvas.draw_text(
                view.title,
                (title.centerx, y),
                int(size),
                theme.TEXT,
                "Sans-Bold",
                "center",
                max_width,
            )
        self._background.blit(self.surface)
        self._screens = [Screen() for _ in self.playbacks]
        self._panel_keys = [None] * len(self.playbacks)
        self._screen_keys = [None] * len(self.playbacks)
        self.bars = [{} for _ in self.playbacks]

    def _draw_screen(self, index: int, tile: Tile, caption: str) -> None:
        playback, state = self.playbacks[index], self.states[index]
        key = (self._unshared_states[index], playback.frame_index, caption)
        if key == self._screen_keys[index]:
            return
        self._screen_keys[index] = key
        captions = [(caption, theme.AMBER)] if caption else []
        if not tile.panels:
            if self._shows_labels:
                captions.append((state.name, theme.TEXT))
            if state.view.layout != "game":  # The tile is too small for panels.
                action_name = state.action_names[state.record.action]
                captions.append(
                    (f"{format_compact(state.record.score)} · {action_name}", theme.TEXT)
                )
        frame = playback.get_frame(state.view.deflicker)
        self._screens[index].draw(self._canvas, tile.screen, frame, state, captions)

    def _draw_panels(self, index: int, tile: Tile) -> None:
        state = self.states[index]
        key = (self._unshared_states[index], state.scale, state.chart_range)
        if key == self._panel_keys[index] or not tile.panels:
            return
        self._panel_keys[index] = key
        first_area, *other_areas = tile.panels.values()
        self._clear_area(first_area.unionall(other_areas).inflate(6, 6))
        for panel, area in tile.panels.items():
            if panel == "bars":
                self.bars[index] = draw_decision(self._canvas, area, state)
            else:
                _PANEL_FUNCTIONS[panel](self._canvas, area, state)

    def _clear_area(self, area: FRect) -> None:
        rect = self._canvas.to_pixel_rect(area)
        self.surface.blit(self._background, rect, rect)


def _share_scales(states: Sequence[RenderState]) -> list[RenderState]:
    scale = merge_scales(state.scale for state in states)
    lows, highs = zip(*(state.chart_range for state in states), strict=True)
    return [replace(state, scale=scale, chart_range=(min(lows), max(highs))) for state in states]
