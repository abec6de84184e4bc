"""The window's main loop."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from qcade.viewer.media.audio import DcBlocker
from qcade.viewer.options import FRAME_RATE, Size, View
from qcade.viewer.playback.controller import PlaybackController
from qcade.viewer.playback.playback import Playback
from qcade.viewer.rendering.layout import compute_default_size
from qcade.viewer.rendering.renderer import Renderer
from qcade.viewer.window.audio_output import AudioOutput
from qcade.viewer.window.capture import ScreenCapture
from qcade.viewer.window.commands import Commands
from qcade.viewer.window.input_handler import InputHandler
from qcade.viewer.window.sdl import open_window, poll_events
from qcade.viewer.window.status_bar import STATUS_BAR_HEIGHT, Status, StatusBar

# A window that lags by more than this drops the backlog instead of catching up.
_MAX_LAG_SECONDS = 0.1


class Window:
    """`on_save` is called with the path of each screenshot and recording."""

    def __init__(
        self,
        playbacks: Sequence[Playback],
        view: View,
        size: Size | None = None,
        output_directory: Path = Path(),
        on_save: Callable[[Path], None] = lambda path: None,
        shows_labels: bool = False,
    ) -> None:
        game_title, has_audio = playbacks[0].config.title, bool(playbacks[-1].config.rom_name)
        width, height = compute_default_size(view, playbacks)
        self.controller = PlaybackController(playbacks)
        self._shows_labels = shows_labels
        self._dc_blocker = DcBlocker()
        self._is_fullscreen = False
        with ExitStack() as stack:
            self._window = stack.enter_context(
                open_window(
                    f"qcade: {game_title}",
                    size or (width, height + STATUS_BAR_HEIGHT),
                    resizable=True,
                    fit_desktop=size is None,
                )
            )
            self._audio_output = stack.enter_context(closing(AudioOutput(has_audio)))
            capture = ScreenCapture(output_directory, game_title, has_audio)
            self.commands = Commands(
                self.controller, self._resize_surfaces(), view, capture, on_save
            )
            self.input_handler = InputHandler(self.commands)
            stack.callback(self.commands.stop_recording)
            self._draw_frame()
            self._exit_stack = stack.pop_all()

    def tick(self) -> None:
        """One frame: input, environments, drawing and audio."""
        for event in poll_events():
            self.input_handler.handle_event(event, self.status_bar)
        self.controller.advance()
        self._draw_frame()
        audio = self.controller.playbacks[-1].audio if self.controller.is_real_time else None
        samples = self._dc_blocker.filter_frame(audio)
        if not self.commands.muted:
            self._audio_output.queue_samples(samples)
        self.commands.capture.add_frame(self.commands.renderer.surface, samples)

    def run(self, should_stop: Callable[[], bool]) -> None:
        # pygame's clock counts whole milliseconds, which would give 62.5 frames per second.
        deadline = time.perf_counter()
        while self.commands.is_open and not should_stop():
            self.tick()
            deadline = max(deadline + 1 / FRAME_RATE, time.perf_counter() - _MAX_LAG_SECONDS)
            # Jobs use each frame's idle time. On a thread they would contend for the GIL.
            self.controller.run_background_jobs(deadline)
            time.sleep(max(deadline - time.perf_counter(), 0))

    def close(self) -> None:
        self._exit_stack.close()

    def _resize_surfaces(self) -> Renderer:
        self._size = self._window.get_surface().get_size()
        self.status_bar = StatusBar(self._size)
        content_size = (self._size[0], self.status_bar.top)
        return Renderer(self.controller.playbacks, content_size, self._shows_labels)

    def _draw_frame(self) -> None:
        commands, controller = self.commands, self.controller
        if commands.is_fullscreen != self._is_fullscreen:
            self._is_fullscreen = commands.is_fullscreen
            if self._is_fullscreen:
                self._window.set_fullscreen(desktop=True)
            else:
                self._window.set_windowed()
        target = self._window.get_surface()
        if target.get_size() != self._size:
            commands.renderer = self._resize_surfaces()
        renderer = commands.renderer
        renderer.draw(replace(commands.view, deflicker=not controller.is_real_time))
        status = Status(
            controller.format_status(), commands.notice, commands.capture.format_status()
        )
        self.status_bar.draw(commands.primary, status)
        target.blit(renderer.surface)
        target.blit(self.status_bar.surface, (0, self.status_bar.top))
        if commands.shows_help:
            self.status_bar.draw_help(target)
        self._window.flip()
