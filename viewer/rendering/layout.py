"""The position of each screen and panel. Panels that do not fit are dropped, the last first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pygame import FRect

from qcade.viewer.options import Layout, Panel, Size, View
from qcade.viewer.playback.playback import Playback
from qcade.viewer.rendering.canvas import fit_aspect_ratio
from qcade.viewer.rendering.cards import trim_top
from qcade.viewer.rendering.decision import get_height_range

_TITLE_HEIGHT = 52
_HEADING_HEIGHT = 34
_SPACING = 8
_MARGIN = 18
_DEFAULT_PANELS: dict[Layout, tuple[Panel, ...]] = {
    "full": ("bars", "meter", "learning", "value", "td", "input"),
    "overlay": ("bars", "meter", "learning", "value"),
    "game": (),
}
_MIN_HEIGHTS: dict[Panel, float] = {
    "meter": 38,
    "value": 104,
    "learning": 104,
    "td": 58,
    "input": 78,
}
_MAX_PANEL_WIDTH = 760
# Below this many pixels per unit, the smallest text is illegible, so panels are dropped instead.
_MIN_SCALE = 0.85
_OVERLAY_ZOOM = 1.4
_COLUMN_WIDTH = 480


class TileSpec(NamedTuple):
    """The properties of an agent that its layout depends on."""

    aspect_ratio: float
    action_names: tuple[str, ...]
    is_from_run: bool


@dataclass(frozen=True)
class Tile:
    """One agent's part of the frame."""

    area: FRect
    screen: FRect
    panels: dict[str, FRect] = field(default_factory=dict)


@dataclass(frozen=True)
class FrameLayout:
    scale: float
    """Pixels per layout unit."""
    title: FRect | None
    tiles: list[Tile]


def get_tile_spec(playback: Playback) -> TileSpec:
    config = playback.config
    return TileSpec(playback.aspect_ratio, config.action_names, bool(playback.training_status))


def compute_default_size(view: View, playbacks: Sequence[Playback]) -> Size:
    count = len(playbacks)
    if view.layout != "game":
        return max(1280, min(count * _COLUMN_WIDTH, 1920)), 720
    # 640 gives each Atari pixel 4 columns and 3 rows.
    width = min(640, 1920 // count)
    height = max(width / playback.aspect_ratio for playback in playbacks)
    return width * count, round(min(max(height, 240), 960)) + _TITLE_HEIGHT * bool(view.title)


def compute_layout(size: Size, view: View, specs: Sequence[TileSpec]) -> FrameLayout:
    count = len(specs)
    # Agents are side by side, except in a portrait frame, where they are stacked.
    column_count = count if size[0] >= size[1] else 1 + (count > 3)
    row_count = -(-count // column_count)
    width, height = size[0] / column_count, size[1] / row_count
    is_portrait = width < 1.15 * height if row_count == 1 else width < height
    scale = _compute_scale(width, height, view.layout, is_portrait) * view.text_scale
    area = FRect(0, 0, size[0] / scale, size[1] / scale)
    title = None
    if view.title:
        title = FRect(0, 0, area.width, min(_TITLE_HEIGHT, area.height / 5))
        area = trim_top(area, title.height)
    tile_size = (area.width / column_count, area.height / row_count)
    tiles = []
    for index, spec in enumerate(specs):
        row, column = divmod(index, column_count)
        tile_area = FRect((column * tile_size[0], area.top + row * tile_size[1]), tile_size)
        tiles.append(_lay_out_tile(tile_area, view, spec, is_portrait))
    return FrameLayout(scale, title, tiles)


def _compute_scale(width: float, height: float, layout: Layout, is_portrait: bool) -> float:
    if layout == "game":
        return max(min(width, height) / 640, _MIN_SCALE)
    if is_portrait:
        zoom = _OVERLAY_ZOOM**0.5 if layout == "overlay" else 1
        return max(zoom * min(width / 540, height / 800), _MIN_SCALE)
    zoom = _OVERLAY_ZOOM if layout == "overlay" else 1
    return max(zoom * min(width / 1120, height / 720), _MIN_SCALE)


def _lay_out_tile(area: FRect, view: View, spec: TileSpec, is_portrait: bool) -> Tile:
    panels = view.panels
    if panels is None:
        defaults = _DEFAULT_PANELS[view.layout]
        panels = tuple(panel for panel in defaults if panel != "learning" or spec.is_from_run)
    min_width, min_height = (230, 360) if is_portrait else (420, 200)
    if view.layout == "game" or area.width < min_width or area.height < min_height:
        return Tile(area, fit_aspect_ratio(spec.aspect_ratio, area))
    margin = _MARGIN if min(area.size) >= 450 else _SPACING + 2
    inner = area.inflate(-2 * margin, -2 * margin)
    # The overlay's screen extends to the edges of the tile.
    screen_limit = area.copy() if view.layout == "overlay" else inner.copy()
    if is_portrait:
        required = _HEADING_HEIGHT + sum(
            _get_min_height(panel, spec) + _SPACING for panel in panels[:2]
        )
        screen_limit.height = min(
            screen_limit.width / spec.aspect_ratio,
            max(inner.bottom - screen_limit.top - required - _SPACING, 0.5 * area.height),
        )
        screen = fit_aspect_ratio(spec.aspect_ratio, screen_limit)
        column = trim_top(inner, screen.bottom + _SPACING - inner.top)
    else:
        min_column_width = max(min(350, 0.5 * inner.width), 0.39 * inner.width)
        screen_limit.width = inner.right - min_column_width - margin - screen_limit.left
        screen = fit_aspect_ratio(spec.aspect_ratio, screen_limit)
        available_width = inner.right - screen_limit.left - screen.width - margin
        column_width = min(available_width, _MAX_PANEL_WIDTH)
        screen.left = screen_limit.left + (available_width - column_width) / 2
        column = FRect(screen.right + margin, inner.top, column_width, inner.height)
    heading = FRect(column.topleft, (column.width, _HEADING_HEIGHT))
    stacked = _stack_panels(trim_top(column, _HEADING_HEIGHT + _SPACING / 2), panels, spec, view)
    return Tile(area, screen, {"heading": heading, **stacked})


def _get_min_height(panel: Panel, spec: TileSpec) -> float:
    return get_height_range(spec.action_names)[0] if panel == "bars" else _MIN_HEIGHTS[panel]


def _stack_panels(
    area: FRect, panels: Sequence[Panel], spec: TileSpec, view: View
) -> dict[str, FRect]:
    shares_row = {"value", "learning"} <= set(panels) and area.width > 480
    min_bars_height, preferred_bars_height = get_height_range(spec.action_names)
    heights: dict[Panel, float] = {}
    spare_height = area.height + _SPACING
    for panel in panels:
        height = _get_min_height(panel, spec)
        if panel == "bars":
            height = height if heights else min(height, spare_height - _SPACING - 0.01)
        # By default, the overlay shows a chart only if that leaves the bars large.
        is_optional = view.layout == "overlay" and view.panels is None and panel != "meter"
        reserve = 0.5 * (preferred_bars_height - min_bars_height) * (is_optional and bool(heights))
        if shares_row and panel == "learning":
            continue
        if spare_height < height + _SPACING + reserve:
            break
        heights[panel] = height
        spare_height -= height + _SPACING
    charts = [panel for panel in heights if panel in ("value", "learning")]
    if "bars" in heights:
        extra_height = spare_height
        if charts:
            extra_height = min(preferred_bars_height - min_bars_height, spare_height * 0.8)
        heights["bars"] += extra_height
        spare_height -= extra_height
    for panel in charts:
        heights[panel] += spare_height / len(charts)
    areas: dict[str, FRect] = {}
    for panel, height in heights.items():
        areas[panel] = FRect(area.topleft, (area.width, height))
        area = trim_top(area, height + _SPACING)
    if shares_row and (chart := areas.get("value")):
        chart.width = (chart.width - _SPACING) / 2
        areas["learning"] = chart.move(chart.width + _SPACING, 0)
    return areas
