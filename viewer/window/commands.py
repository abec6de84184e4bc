"""The operations that keys and clicks invoke, and the window state that they change."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from qcade.common.errors import QcadeError
from qcade.viewer.options import LAYOUTS, View
from qcade.viewer.playback.controller import PlaybackController
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.step_record import Event
from qcade.viewer.rendering.renderer import Renderer
from qcade.viewer.window.capture import ScreenCapture
from qcade.viewer.window.keyboard import map_keys_to_action

_NOTICE_SECONDS = 4


class Commands:
    def __init__(
        self,
        controller: PlaybackController,
        renderer: Renderer,
        view: View,
        capture: ScreenCapture,
        on_save: Callable[[Path], None],
    ) -> None:
        self.controller = controller
        self.renderer = renderer
        self.view = view
        self.capture = capture
        self.is_open = True
        self.is_fullscreen = False
        self.shows_help = False
        self.muted = False
        self.held_keys: set[int] = set()
        self.tapped_keys: set[int] = set()
        """Keys pressed since the user's last action, which count even if already released."""
        # With several agents, the user replaces the first and competes with the others.
        self.primary = controller.playbacks[0]
        self._on_save = on_save
        self._notice, self._notice_deadline = "", 0.0

    @property
    def notice(self) -> str:
        return self._notice if time.monotonic() < self._notice_deadline else ""

    def show_notice(self, notice: str) -> None:
        self._notice, self._notice_deadline = notice, time.monotonic() + _NOTICE_SECONDS

    def close_window(self) -> None:
        self.is_open = False

    def close_help_or_window(self) -> None:
        self.is_open, self.shows_help = self.shows_help, False

    def toggle_help(self) -> None:
        self.shows_help = not self.shows_help

    def toggle_fullscreen(self) -> None:
        self.is_fullscreen = not self.is_fullscreen

    def toggle_mute(self) -> None:
        self.muted = not self.muted
        self.show_notice("Sound off." if self.muted else "Sound on.")

    def rewind(self) -> None:
        self.controller.rewind()
        self.show_notice("Click a bar to try another action here, or press P to continue.")

    def jump_to_event(self, event: Event, backward: bool) -> None:
        if not backward:
            self.controller.jump_to_next_event(event)
        elif not self.controller.jump_to_previous_event(event):
            self.show_notice(f"There is no earlier {event} on the timeline.")

    def start_what_if(self, playback: Playback, action: int) -> None:
        if self._require_open_episode(playback):
            playback.start_what_if(action)
            self.controller.pause()
            self.show_notice(
                "P continues with that action. The dashed line is the original future."
            )

    def start_rollouts(self) -> None:
        self.controller.pause()
        for playback in self.controller.playbacks:
            if playback.get_visible_rollouts():
                playback.rollouts = None
            elif self._require_open_episode(playback):
                playback.start_rollouts()
                self.show_notice("Playing out every action from this state. V returns to the bars.")

    def toggle_human_control(self) -> None:
        if self.primary.human_policy:
            self.primary.release_control()
            self.show_notice("The agent has control.")
        else:
            self.tapped_keys.clear()
            self.primary.human_policy = self._read_joystick
            self.show_notice("You have control: arrows and Space, or 0–9. Tab hands it back.")

    def cycle_layout(self) -> None:
        self._update_view(layout=LAYOUTS[(LAYOUTS.index(self.view.layout) + 1) % len(LAYOUTS)])

    def toggle_bar_scale(self) -> None:
        self._update_view(bars="absolute" if self.view.bars == "relative" else "relative")

    def toggle_distributions(self) -> None:
        if not any(playback.q_function.distributional for playback in self.controller.playbacks):
            self.show_notice("Distributions need a categorical or quantile head.")
        elif self.view.bars == "relative":
            self._update_view(bars="absolute", distributions=True)
        else:
            self._update_view(distributions=not self.view.distributions)

    def toggle_saliency(self) -> None:
        self._set_saliency(not self.view.saliency)

    def select_saliency_action(self, action: int) -> None:
        is_selected = self.view.saliency and action == self.view.saliency_action
        self._update_view(saliency_action=None if is_selected else action)
        self._set_saliency(True)

    def save_screenshot(self) -> None:
        try:
            self._report_saved_file(self.capture.save_screenshot(self.renderer.surface))
        except QcadeError as error:
            self.show_notice(str(error))

    def toggle_recording(self) -> None:
        if self.capture.is_recording:
            self.stop_recording()
            return
        try:
            self.capture.start_recording(self.renderer.surface)
        except QcadeError as error:
            self.show_notice(str(error))

    def stop_recording(self) -> None:
        if path := self.capture.stop_recording():
            self._report_saved_file(path)

    def _require_open_episode(self, playback: Playback) -> bool:
        if playback.record.ended:
            self.show_notice("This episode has ended. Step back with , to question a decision.")
        return not playback.record.ended

    def _read_joystick(self, is_executing: bool) -> int:
        action = map_keys_to_action(self.held_keys | self.tapped_keys, self.primary.config)
        if is_executing:
            self.tapped_keys.clear()
        return action

    def _set_saliency(self, enabled: bool) -> None:
        if all(
            len(playback.config.observation_shape) == 1 for playback in self.controller.playbacks
        ):
            self.show_notice("Saliency needs an agent that observes images.")
        else:
            self._update_view(saliency=enabled)

    def _report_saved_file(self, path: Path) -> None:
        self.show_notice(f"Saved {path}")
        self._on_save(path)

    def _update_view(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
