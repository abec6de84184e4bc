"""SDL's window and events, with hints that are set only while SDL reads them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pygame

from qcade.viewer.environ import set_default_environ
from qcade.viewer.options import MIN_SIDE, Size


@contextmanager
def open_window(
    title: str, size: Size, resizable: bool, fit_desktop: bool = False
) -> Iterator[pygame.Window]:
    """On exit, pygame's display and key repeat are as they were before."""
    with ExitStack() as stack:
        if not pygame.display.get_init():
            with set_default_environ(SDL_NO_SIGNAL_HANDLERS="1"):
                pygame.display.init()
            stack.callback(pygame.display.quit)
        stack.callback(pygame.key.set_repeat, *pygame.key.get_repeat())
        pygame.key.set_repeat(300, 40)
        if fit_desktop:
            desktop_width, desktop_height = pygame.display.get_desktop_sizes()[0]
            scale = min(1.0, desktop_width / size[0], 0.94 * desktop_height / size[1])
            size = (round(size[0] * scale), round(size[1] * scale))
        # X accepts pixels directly. Going through OpenGL costs a core where that is emulated.
        is_x11 = pygame.display.get_driver() == "x11"
        with set_default_environ(**{"SDL_FRAMEBUFFER_ACCELERATION": "0"} if is_x11 else {}):
            window = pygame.Window(title, size, resizable=resizable)
            stack.callback(window.destroy)
            window.get_surface()
        if resizable:
            window.minimum_size = (MIN_SIDE, MIN_SIDE)
        yield window


def poll_events() -> list[pygame.Event]:
    # Without this hint, SDL drops the click that gives the window focus.
    with set_default_environ(SDL_MOUSE_FOCUS_CLICKTHROUGH="1"):
        return pygame.event.get()
