"""Dispatch of keyboard and mouse events to commands."""

import pygame

from qcade.viewer.window.bindings import BINDINGS
from qcade.viewer.window.commands import Commands
from qcade.viewer.window.status_bar import StatusBar

_BINDINGS_BY_KEY = {key: binding for binding in BINDINGS for key in binding.handlers}
_JOYSTICK_KEYS = ("space", "left", "right")


class InputHandler:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._is_dragging = False

    def handle_event(self, event: pygame.Event, status_bar: StatusBar) -> None:
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
            self._commands.close_window()
        elif event.type == pygame.KEYDOWN:
            self._handle_key_press(event)
        elif event.type == pygame.KEYUP:
            self._commands.held_keys.discard(event.key)
        elif event.type == pygame.MOUSEBUTTONUP:
            self._is_dragging = False
        elif event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEMOTION):
            self._handle_mouse(event, status_bar)

    def _handle_key_press(self, event: pygame.Event) -> None:
        commands = self._commands
        is_repeat = event.key in commands.held_keys
        commands.held_keys.add(event.key)
        # The character takes precedence, since keyboard layouts differ in where [ and ? are.
        key = event.unicode.lower()
        if key not in _BINDINGS_BY_KEY:
            key = pygame.key.name(event.key)
        if event.mod & pygame.KMOD_SHIFT and f"shift+{key}" in _BINDINGS_BY_KEY:
            key = f"shift+{key}"
        if commands.primary.human_policy:
            commands.tapped_keys.add(event.key)
            if key in _JOYSTICK_KEYS:
                return
        binding = _BINDINGS_BY_KEY.get(key)
        if binding and (binding.repeats or not is_repeat):
            binding.handlers[key](commands)

    def _handle_mouse(self, event: pygame.Event, status_bar: StatusBar) -> None:
        commands, renderer = self._commands, self._commands.renderer
        button = event.button if event.type == pygame.MOUSEBUTTONDOWN else None
        timeline = status_bar.get_timeline_rect()
        if button == pygame.BUTTON_LEFT and timeline.collidepoint(timeline.centerx, event.pos[1]):
            self._is_dragging = True
        if self._is_dragging:
            commands.primary.release_control()
            commands.controller.seek((event.pos[0] - timeline.left) / timeline.width)
        elif button and not commands.shows_help:
            point = [coordinate / renderer.layout.scale for coordinate in event.pos]
            for playback, bars in zip(renderer.playbacks, renderer.bars, strict=True):
                for action, bar in bars.items():
                    if button == pygame.BUTTON_LEFT and bar.hit_area.collidepoint(point):
                        commands.start_what_if(playback, action)
                    elif button == pygame.BUTTON_RIGHT and bar.hit_area.collidepoint(point):
                        commands.select_saliency_action(action)
