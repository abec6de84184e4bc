"""Antialiased text and shapes, in layout units that scale with the window."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Literal

import cv2
import matplotlib
import numpy as np
import pygame
from pygame import FRect, Rect, Surface, Vector2

from qcade.viewer.rendering import theme
from qcade.viewer.rendering.theme import Color

Font = Literal["Sans", "Sans-Bold", "SansMono", "SansMono-Bold"]
Align = Literal["left", "center", "right"]
Point = tuple[float, float]
Polygon = tuple[Point, ...]

_FONT_DIRECTORY = Path(matplotlib.get_data_path(), "fonts", "ttf")
_ALIGNMENT_OFFSETS = {"left": 0.0, "center": 0.5, "right": 1.0}
_SUBPIXEL_BITS = 4
_OVERSAMPLING = 8
_MAX_TEXT_LENGTH = 200


def get_pixels(surface: Surface) -> np.ndarray:
    """A BGRX view [H, W, 4]. The surface stays locked against blits until it is released."""
    width, height = surface.get_size()
    return np.asarray(surface.get_buffer()).reshape(height, width, 4)


def fit_aspect_ratio(aspect_ratio: float, area: FRect) -> FRect:
    """The largest rectangle with `aspect_ratio` that is centered in `area`."""
    return FRect(0, 0, 1000 * aspect_ratio, 1000).fit(area)


class Canvas:
    def __init__(self, surface: Surface, scale: float) -> None:
        pygame.font.init()
        self.surface = surface
        self.scale = scale
        # The caches are per instance because pygame.quit() in any environment invalidates fonts.
        self._get_font = lru_cache(64)(_load_font)
        self._get_text_image = lru_cache(1024)(self._render_text)
        self._get_shape_image = lru_cache(512)(_render_shape)

    def to_pixel_rect(self, area: FRect) -> Rect:
        scale = self.scale
        left, top = round(area.left * scale), round(area.top * scale)
        return Rect(left, top, round(area.right * scale) - left, round(area.bottom * scale) - top)

    def get_region(self, area: FRect) -> np.ndarray:
        """The part of `get_pixels` that `area` covers."""
        rect = self.to_pixel_rect(area).clip(self.surface.get_rect())
        return get_pixels(self.surface)[rect.top : rect.bottom, rect.left : rect.right]

    @contextmanager
    def clip_to(self, area: FRect) -> Iterator[None]:
        """Applies to text, boxes and icons."""
        self.surface.set_clip(self.to_pixel_rect(area))
        try:
            yield
        finally:
            self.surface.set_clip(None)

    def measure_text(self, text: str, size: float, font: Font = "Sans") -> float:
        return self._get_text_image(text, size, font, theme.TEXT, None).get_width() / self.scale

    def draw_text(
        self,
        text: str,
        anchor: Point,
        size: float,
        color: Color = theme.TEXT,
        font: Font = "Sans",
        align: Align = "left",
        max_width: float | None = None,
    ) -> FRect:
        """Vertically centered on `anchor`, and truncated with an ellipsis at `max_width`."""
        limit = None if max_width is None else int(max_width)
        image = self._get_text_image(text, size, font, color, limit)
        width, height = image.get_width() / self.scale, image.get_height() / self.scale
        left = anchor[0] - width * _ALIGNMENT_OFFSETS[align]
        area = FRect(left, anchor[1] - height / 2, width, height)
        self.surface.blit(image, (round(area.left * self.scale), round(area.top * self.scale)))
        return area

    def draw_box(self, area: FRect, color: Color, corner_radius: float = 0) -> None:
        rect = self.to_pixel_rect(area)
        radius = min(round(corner_radius * self.scale), rect.width // 2, rect.height // 2)
        if radius < 1:
            self.surface.fill(color, rect)
            return
        self.surface.fill(color, rect.inflate(0, -2 * radius))
        disc = self._get_shape_image(None, radius, color)
        for y, disc_y in ((rect.top, 0), (rect.bottom - radius, radius)):
            self.surface.fill(color, (rect.left + radius, y, rect.width - 2 * radius, radius))
            self.surface.blit(disc, (rect.left, y), (0, disc_y, radius, radius))
            self.surface.blit(disc, (rect.right - radius, y), (radius, disc_y, radius, radius))

    def draw_dot(self, center: Point, radius: float, color: Color) -> None:
        self.draw_icon(None, center, radius, color)

    def draw_icon(self, shape: Polygon | None, center: Point, radius: float, color: Color) -> None:
        """`shape` has coordinates from −1 to 1. None is a disc."""
        pixel_radius = max(round(radius * self.scale), 1)
        position = [round(coordinate * self.scale) - pixel_radius for coordinate in center]
        self.surface.blit(self._get_shape_image(shape, pixel_radius, color), position)

    def draw_rule(self, start: Point, end: Point, color: Color) -> None:
        """A horizontal or vertical hairline."""
        rect = self.to_pixel_rect(FRect(start, (end[0] - start[0], end[1] - start[1])))
        thickness = max(round(self.scale), 1)
        self.surface.fill(color, (rect.topleft, [max(side, thickness) for side in rect.size]))

    def draw_line(self, points: np.ndarray, color: Color) -> None:
        paths, thickness = [self._to_fixed_point(points)], max(int(self.scale + 0.4), 1)
        pixels = get_pixels(self.surface)
        cv2.polylines(pixels, paths, False, color[::-1], thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_polygon(self, points: np.ndarray, color: Color) -> None:
        paths = [self._to_fixed_point(points)]
        cv2.fillPoly(get_pixels(self.surface), paths, color[::-1], cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_image(
        self, image: np.ndarray, area: FRect, previous_image: np.ndarray | None = None
    ) -> None:
        """`image` is RGB. If `area` shows `previous_image`, rows that are equal may be skipped."""
        target = self.get_region(area)
        if not target.size:
            return
        height, width = target.shape[:2]
        if height < 2 * len(image):
            source = cv2.cvtColor(image, cv2.COLOR_RGB2BGRA)
            cv2.resize(source, (width, height), target, interpolation=cv2.INTER_AREA)
            return
        is_changed = np.ones(len(image), bool)
        if previous_image is not None and previous_image.shape == image.shape:
            is_changed = (image != previous_image).reshape(len(image), -1).any(1)
        if row_count := int(is_changed.sum()):
            # Area interpolation keeps columns sharp and even. Rows are repeated.
            source = cv2.cvtColor(image[is_changed], cv2.COLOR_RGB2BGRA)
            rows = cv2.resize(source, (width, row_count), interpolation=cv2.INTER_AREA)
            source_rows = (2 * np.arange(height) + 1) * len(image) // (2 * height)
            mask = is_changed[source_rows]
            target[mask] = rows[(is_changed.cumsum() - 1)[source_rows[mask]]]

    def _to_fixed_point(self, points: np.ndarray) -> np.ndarray:
        return (points * (self.scale * 2**_SUBPIXEL_BITS)).astype(np.int32)

    def _render_text(
        self, text: str, size: float, font_name: Font, color: Color, max_width: int | None
    ) -> Surface:
        font = self._get_font(font_name, max(round(size * self.scale), 1))
        text = text[:_MAX_TEXT_LENGTH]
        if not text.isprintable():
            text = "".join(character if character.isprintable() else " " for character in text)
        fitted = text
        while (
            max_width is not None and text and font.size(fitted)[0] > (max_width + 1) * self.scale
        ):
            text = text[:-1]
            fitted = f"{text.rstrip()}…" if text else ""
        return font.render(fitted, True, color)


def _load_font(font: Font, pixel_size: int) -> pygame.font.Font:
    return pygame.font.Font(_FONT_DIRECTORY / f"DejaVu{font}.ttf", pixel_size)


def _render_shape(shape: Polygon | None, radius: int, color: Color) -> Surface:
    large_radius = radius * _OVERSAMPLING
    center = Vector2(large_radius)
    image = Surface(2 * center, pygame.SRCALPHA)
    image.fill((*color, 0))
    if shape is None:
        pygame.draw.circle(image, color, center, large_radius)
    else:
        pygame.draw.polygon(image, color, [center + large_radius * Vector2(xy) for xy in shape])
    return pygame.transform.smoothscale(image, (2 * radius, 2 * radius))
