"""Play, pause, speed, rewind and event search, for all the agents on screen at once."""

import math
import time
from collections.abc import Sequence

from qcade.viewer.options import FRAME_RATE
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.step_record import Event

_SPEEDS = {"⅛×": 1 / 8, "¼×": 1 / 4, "½×": 1 / 2, "1×": 1, "2×": 2, "4×": 4, "8×": 8}
_SPEEDS["max speed"] = math.inf
_REWIND_SECONDS = 2
# At maximum speed, drawing less often leaves most of the time to the environments.
_MAX_SPEED_FRAME_SECONDS = 2 / FRAME_RATE


class PlaybackController:
    """The timeline and its events are those of the first playback."""

    def __init__(self, playbacks: Sequence[Playback]) -> None:
        self.playbacks = playbacks
        self.paused = False
        self.target_event: Event | None = None
        """The event that playback is searching for, at maximum speed."""
        self._speed_name = "1×"

    @property
    def is_real_time(self) -> bool:
        return not self.paused and _SPEEDS[self._speed_name] == 1

    def format_status(self) -> str:
        if self.target_event:
            return f"finding the next {self.target_event}…"
        primary = self.playbacks[0]
        offset_seconds = primary.future_step_count / primary.steps_per_second
        offset = f"−{offset_seconds:.1f} s  " if primary.is_rewound else ""
        return f"{offset}{'paused' if self.paused else '▶'} {self._speed_name}"

    def advance(self) -> None:
        speed = _SPEEDS[self._speed_name]
        deadline = time.perf_counter() + _MAX_SPEED_FRAME_SECONDS
        if self.target_event:
            while self.target_event and time.perf_counter() < deadline:
                self._step_all()
                record = self.playbacks[0].record
                if self.target_event in record.events or record.ended:
                    self.target_event = None
        elif self.paused:
            for playback in self.playbacks:
                playback.apply_human_policy()
        elif speed < math.inf:
            for playback in self.playbacks:
                playback.advance(speed)
        else:
            while time.perf_counter() < deadline:
                self._step_all()

    def run_background_jobs(self, deadline: float) -> None:
        """Work until `deadline`, on the clock of `time.perf_counter`, or until no job remains."""
        has_work = True
        while has_work:
            has_work = False
            for playback in self.playbacks:
                has_work |= time.perf_counter() < deadline and playback.run_background_step()

    def pause(self) -> None:
        self.paused, self.target_event = True, None
        for playback in self.playbacks:
            playback.finish_step()

    def toggle_pause(self) -> None:
        if self.paused and not self.target_event:
            self.paused = False
        else:
            self.pause()

    def change_speed(self, increment: int) -> None:
        names = list(_SPEEDS)
        index = names.index(self._speed_name) + increment
        self._speed_name = names[min(max(index, 0), len(names) - 1)]

    def step_forward(self) -> None:
        self.paused, self.target_event = True, None
        self._step_all()

    def step_back(self) -> None:
        self._move_cursors(-1)

    def rewind(self) -> None:
        self._move_cursors(-max(round(_REWIND_SECONDS * self.playbacks[0].steps_per_second), 1))

    def seek(self, fraction: float) -> None:
        primary = self.playbacks[0]
        index = round(min(max(fraction, 0), 1) * (len(primary.history) - 1))
        self._move_cursors(index - primary.cursor)

    def jump_to_next_event(self, event: Event) -> None:
        """Pause at the next `event`, or at the end of the episode if there is none."""
        self.playbacks[0].release_control()
        self.paused, self.target_event = True, event

    def jump_to_previous_event(self, event: Event) -> bool:
        """False if the history has no earlier `event`."""
        primary = self.playbacks[0]
        for index in reversed(range(primary.cursor)):
            if event in primary.history[index].events:
                self._move_cursors(index - primary.cursor)
                return True
        return False

    def start_next_episode(self) -> None:
        self.target_event = None
        for playback in self.playbacks:
            playback.start_next_episode()

    def _step_all(self) -> None:
        for playback in self.playbacks:
            playback.step()

    def _move_cursors(self, step_count: int) -> None:
        self.paused, self.target_event = True, None
        for playback in self.playbacks:
            playback.seek(playback.cursor + step_count)
