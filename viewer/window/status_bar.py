"""The parts of the window that recordings omit: timeline, status line and help."""

from typing import NamedTuple

import pygame
from pygame import FRect, Rect, Surface

from qcade.viewer.options import Size
from qcade.viewer.playback.playback import Playback
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.icons import EVENT_ICONS
from qcade.viewer.window.bindings import BINDINGS

STATUS_BAR_HEIGHT = 52
_TIMELINE_Y = 20
_HELP_ROW_HEIGHT = 23


class Status(NamedTuple):
    playback: str
    notice: str = ""
    """It replaces the hints."""
    recording: str = ""


class StatusBar:
    """Has its own surface, for the bottom of a window of `window_size`."""

    def __init__(self, window_size: Size) -> None:
        width, height = window_size
        scale = max(min(width / 1280, height / (720 + STATUS_BAR_HEIGHT)), 0.75)
        self.surface = Surface((width, round(STATUS_BAR_HEIGHT * scale)), depth=32)
        self.top = height - self.surface.get_height()
        self._canvas = Canvas(self.surface, scale)
        self._track = FRect(20, _TIMELINE_Y - 3, width / scale - 40, 6)
        self._drawn_key: object = None
        self._help_image: Surface | None = None

    def get_timeline_rect(self) -> Rect:
        """The draggable area, in the window's pixels."""
        return self._canvas.to_pixel_rect(self._track.inflate(0, 26)).move(0, self.top - 2)

    def draw(self, playback: Playback, status: Status) -> None:
        key = (playback.record, playback.history[-1], status)
        if key != self._drawn_key:
            self._drawn_key = key
            self.surface.fill(theme.BACKGROUND)
            self._draw_timeline(playback)
            self._draw_status_line(status)

    def draw_help(self, target: Surface) -> None:
        """Dims the whole window, and lists the controls over it."""
        target.fill((90, 90, 90), special_flags=pygame.BLEND_RGB_MULT)
        self._help_image = self._help_image or _render_help(target.get_size())
        target.blit(self._help_image, self._help_image.get_rect(center=target.get_rect().center))

    def _draw_timeline(self, playback: Playback) -> None:
        canvas, track = self._canvas, self._track
        step_width = track.width / max(len(playback.history) - 1, 1)
        filled_width = playback.cursor * step_width if playback.is_rewound else track.width
        canvas.draw_box(track, theme.TRACK, 3)
        canvas.draw_box(FRect(track.topleft, (filled_width, track.height)), theme.BAR, 3)
        marked = [
            (index, item.events) for index, item in enumerate(playback.history) if item.events
        ]
        for event, (shape, color) in EVENT_ICONS.items():
            for index in (index for index, events in marked if event in events):
                canvas.draw_icon(
                    shape, (track.left + index * step_width, track.top - 9), 5.5, color
                )
        canvas.draw_dot((track.left + filled_width, track.centery), 6.5, theme.TEXT)

    def _draw_status_line(self, status: Status) -> None:
        canvas, y = self._canvas, _TIMELINE_Y + 19
        x, right = self._track.left, self._track.right
        for text, color in ((status.playback, theme.TEXT), (status.recording, theme.ALERT)):
            if text:
                right = canvas.draw_text(text, (right, y), 13, color, "SansMono", "right").left - 16
        if status.notice:
            canvas.draw_text(status.notice, (x, y), 13, theme.AMBER, max_width=right - x)
            return
        for binding in BINDINGS:
            if not binding.hint:
                continue
            key, meaning = binding.hint
            if x + canvas.measure_text(f"{key} {meaning}", 13, "Sans-Bold") + 14 > right:
                break
            x = canvas.draw_text(key, (x, y), 13, theme.TEXT, "Sans-Bold").right + 5
            x = canvas.draw_text(meaning, (x, y), 13, theme.MUTED).right + 16
            if binding.event:
                shape, color = EVENT_ICONS[binding.event]
                canvas.draw_icon(shape, (x - 7, y), 5, color)
                x += 14


def _render_help(window_size: Size) -> Surface:
    dialog = FRect(0, 0, 580, _HELP_ROW_HEIGHT * len(BINDINGS) + 64)
    scale = min(0.96 * window_size[0] / dialog.width, 0.94 * window_size[1] / dialog.height)
    canvas = Canvas(Surface((dialog.width * scale, dialog.height * scale), depth=32), scale)
    canvas.surface.fill(theme.CARD)
    canvas.draw_text("Controls", (dialog.left + 24, dialog.top + 28), 18, font="Sans-Bold")
    for index, binding in enumerate(BINDINGS):
        y = dialog.top + 62 + index * _HELP_ROW_HEIGHT
        canvas.draw_text(binding.label, (dialog.left + 24, y), 13, theme.AMBER, "Sans-Bold")
        canvas.draw_text(binding.description, (dialog.left + 190, y), 13)
    return canvas.surface
