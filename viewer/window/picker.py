"""A menu of the bundled agents, with a thumbnail of each."""

import math
import time
from typing import NamedTuple

import numpy as np
import pygame
from pygame import FRect, Surface

from qcade.agent.inference.bundled import list_bundled_models
from qcade.viewer.playback.sources import format_training_summary, load_agents, open_playbacks
from qcade.viewer.playback.step_record import EpisodeId
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.canvas import Canvas, fit_aspect_ratio
from qcade.viewer.window.sdl import open_window, poll_events

_SIZE = (960, 600)
_COLUMN_COUNT = 4
_SPACING = 16
_HEADING_HEIGHT = 64
_CAPTION_HEIGHT = 66
_THUMBNAIL_STEP = 80
_POLL_SECONDS = 0.03
_SELECTION_OFFSETS = {
    pygame.K_LEFT: -1,
    pygame.K_RIGHT: 1,
    pygame.K_UP: -_COLUMN_COUNT,
    pygame.K_DOWN: _COLUMN_COUNT,
}


class MenuItem(NamedTuple):
    model_path: str
    caption_lines: tuple[str, str, str]
    thumbnail: np.ndarray
    aspect_ratio: float


def pick_agent() -> str | None:
    """The path of the selected model, or None if the window is closed."""
    items = [_make_menu_item(str(path)) for path in list_bundled_models().values()]
    cards, selected_index = _lay_out_cards(len(items)), 0
    with open_window("qcade", _SIZE, resizable=False) as window:
        canvas = Canvas(Surface(_SIZE, depth=32), 1.0)
        while True:
            _draw_menu(canvas, items, cards, selected_index)
            window.get_surface().blit(canvas.surface)
            window.flip()
            while not (events := poll_events()):
                time.sleep(_POLL_SECONDS)
            for event in events:
                key, is_clicked = event.key if event.type == pygame.KEYDOWN else 0, False
                selected_index = (selected_index + _SELECTION_OFFSETS.get(key, 0)) % len(items)
                if event.type in (pygame.MOUSEMOTION, pygame.MOUSEBUTTONUP):
                    for index, card in enumerate(cards):
                        if card.collidepoint(event.pos):
                            selected_index, is_clicked = index, getattr(event, "button", 0) == 1
                if is_clicked or key in (pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_SPACE):
                    return items[selected_index].model_path
                if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key in (
                    pygame.K_q,
                    pygame.K_ESCAPE,
                ):
                    return None


def _draw_menu(
    canvas: Canvas, items: list[MenuItem], cards: list[FRect], selected_index: int
) -> None:
    canvas.surface.fill(theme.BACKGROUND)
    canvas.draw_text("Choose an agent", (_SPACING, 34), 22, font="Sans-Bold")
    hint = "Click one, or use the arrows and Enter"
    canvas.draw_text(hint, (_SIZE[0] - _SPACING, 36), 13, theme.MUTED, align="right")
    canvas.draw_box(cards[selected_index].inflate(6, 6), theme.AMBER, 13)
    for item, card in zip(items, cards, strict=True):
        canvas.draw_box(card, theme.CARD, 10)
        image_area = card.inflate(-20, -20)
        image_area.height -= _CAPTION_HEIGHT
        canvas.draw_image(item.thumbnail, fit_aspect_ratio(item.aspect_ratio, image_area))
        title, score, training_summary = item.caption_lines
        x, y = image_area.midbottom
        canvas.draw_text(title, (x, y + 18), 16, font="Sans-Bold", align="center")
        canvas.draw_text(score, (x, y + 40), 13, align="center")
        canvas.draw_text(training_summary, (x, y + 58), 12, theme.MUTED, align="center")


def _make_menu_item(model_path: str) -> MenuItem:
    with open_playbacks(load_agents(model_path), EpisodeId(0)) as (playback,):
        playback.fast_forward(_THUMBNAIL_STEP)
        frame, score = playback.get_frame(deflicker=True), playback.q_function.history.score
        assert frame is not None
        score_text = f"scores {score.mean:,.0f}" if score else ""
        lines = (playback.config.title, score_text, format_training_summary(playback.q_function))
        return MenuItem(model_path, lines, frame, playback.aspect_ratio)


def _lay_out_cards(count: int) -> list[FRect]:
    column_count = min(count, _COLUMN_COUNT)
    width = (_SIZE[0] - _SPACING) / column_count
    height = (_SIZE[1] - _HEADING_HEIGHT) / math.ceil(count / column_count)
    cells = (divmod(index, column_count) for index in range(count))
    return [
        FRect(
            _SPACING + column * width,
            _HEADING_HEIGHT + row * height,
            width - _SPACING,
            height - _SPACING,
        )
        for row, column in cells
    ]
