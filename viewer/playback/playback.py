"""A cursor over an agent's recent steps, which generates new steps when it reaches the last."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from qcade.agent.inference.q_function import QFunction
from qcade.viewer.options import FRAME_RATE
from qcade.viewer.playback.envs import make_rewindable_env
from qcade.viewer.playback.events import EventDetector
from qcade.viewer.playback.flicker import get_flicker_period, merge_frames
from qcade.viewer.playback.rollouts import ROLLOUT_COUNT, Rollouts
from qcade.viewer.playback.scale import ScaleTracker
from qcade.viewer.playback.step_record import ActionSource, EpisodeId, StepRecord
from qcade.viewer.playback.stepper import Stepper
from qcade.viewer.playback.what_if import Branch, WhatIf

REWIND_STEPS = 1800
"""Two minutes of Atari."""
_MAX_FRAME_BYTES = 100_000_000
_EPISODE_END_SECONDS = 1.0


class Playback:
    """A step is on screen from the frame that it observed until the next step's."""

    def __init__(
        self,
        q_function: QFunction,
        episode: EpisodeId,
        label: str = "",
        history_steps: int = REWIND_STEPS,
    ) -> None:
        self.stepper = Stepper(q_function, make_rewindable_env(q_function.env_factory))
        self.config = q_function.env_config
        self.label = label
        self.training_status = ""
        """The title of the learning curve, or empty if the agent is not from a run."""
        self.latest_q_function = q_function
        """Any thread may set it. It takes effect at the next step outside a what-if."""
        self.auto_reset = True
        self.human_policy: Callable[[bool], int] | None = None
        """Returns the user's action. Its argument is whether the action is about to be executed."""
        self.on_step: Callable[[StepRecord, StepRecord], None] | None = None
        self.history: deque[StepRecord] = deque()
        self.cursor = 0
        self.audio: np.ndarray | None = None
        """The sound of the frame that the last `advance` reached."""
        self.what_if: WhatIf | None = None
        self.rollouts: Rollouts | None = None
        self.scale_tracker = ScaleTracker(
            bool(self.config.rom_name) and q_function.objective.clip_rewards
        )
        self._event_detector = EventDetector()
        self._history_steps = history_steps
        self._frame_bytes = 0
        self.frame_index = 0
        self._pending_frames = 0.0
        self._seconds_since_end = 0.0
        self._recent_frames: deque[np.ndarray] = deque(maxlen=get_flicker_period(self.config))
        self._append_record(self.stepper.reset(episode))
        self.seek(0)

    @property
    def q_function(self) -> QFunction:
        return self.stepper.q_function

    @property
    def record(self) -> StepRecord:
        return self.history[self.cursor]

    @property
    def steps_per_second(self) -> float:
        return self.stepper.env.frame_rate / self.stepper.env.frames_per_step

    @property
    def future_step_count(self) -> int:
        return len(self.history) - 1 - self.cursor

    @property
    def is_rewound(self) -> bool:
        """In mid-step the next record already exists, but the cursor is still at the live edge."""
        return self.future_step_count > self.is_mid_step

    @property
    def is_mid_step(self) -> bool:
        return self.frame_index > 0

    @property
    def is_finished(self) -> bool:
        return not self.auto_reset and self._seconds_since_end >= _EPISODE_END_SECONDS

    @property
    def aspect_ratio(self) -> float:
        """The frame's width divided by its height, as displayed."""
        if not self._recent_frames:
            return 1.0
        height, width = self._recent_frames[-1].shape[:2]
        return width * self.stepper.env.pixel_aspect / height

    def get_frame(self, deflicker: bool = False) -> np.ndarray | None:
        """`deflicker` restores the sprites that the console draws only on some frames."""
        if not self._recent_frames:
            return None
        return merge_frames(self._recent_frames) if deflicker else self._recent_frames[-1]

    def get_nearby_records(self, before: int, after: int) -> tuple[list[StepRecord], int]:
        """This episode's records around the cursor, and the cursor's index among them."""
        start = max(self.cursor - min(before, self.record.step), 0)
        future = takewhile(
            lambda record: record.step,
            islice(self.history, self.cursor + 1, self.cursor + after + 1),
        )
        return [*islice(self.history, start, self.cursor + 1), *future], self.cursor - start

    def advance(self, speed: float = 1.0) -> None:
        """Advance by one frame of the window or the video."""
        self.audio = None
        if self.record.ended:
            self._seconds_since_end += 1 / FRAME_RATE
            if self.auto_reset and self._seconds_since_end * speed >= _EPISODE_END_SECONDS:
                self.step()
            return
        self._pending_frames += speed * self.stepper.env.frame_rate / FRAME_RATE
        while self._pending_frames >= 1 and not self.record.ended:
            self._pending_frames -= 1
            self._show_next_frame()

    def step(self) -> None:
        """Move to the next step."""
        self._get_next_record()
        self.seek(self.cursor + 1)

    def fast_forward(self, step: int) -> None:
        """Move to `step` of this episode, or to its last step."""
        while self.record.step < step and not self.record.ended:
            self.step()

    def seek(self, index: int) -> None:
        self.cursor = min(max(index, 0), len(self.history) - 1)
        self.frame_index, self._pending_frames, self._seconds_since_end = 0, 0.0, 0.0
        self.audio = None
        if self.record.frames:
            self._recent_frames.clear()
            self._recent_frames.extend(frame.decompress() for frame in self.record.frames)

    def finish_step(self) -> None:
        """Complete the step in progress, so that the frame is the one that the agent observed."""
        self.seek(self.cursor + self.is_mid_step)

    def start_what_if(self, action: int) -> None:
        """Replace the action on screen, and keep the original future for comparison."""
        self.release_control()
        record = self.record
        if self.what_if and self.what_if.record.snapshot is record.snapshot:
            original = self.what_if.original
        else:
            original = Branch(self.get_nearby_records(0, len(self.history))[0])
        self.override_action(action, ActionSource.WHAT_IF)
        self.what_if = WhatIf(self.stepper.make_background_stepper(), record, original, action)

    def start_rollouts(self, count: int = ROLLOUT_COUNT) -> None:
        self.rollouts = Rollouts(self.stepper.make_background_stepper(), self.record, count)

    def get_visible_rollouts(self) -> Rollouts | None:
        is_current = self.rollouts and self.rollouts.record.snapshot is self.record.snapshot
        return self.rollouts if is_current else None

    def run_background_step(self) -> bool:
        """Do one unit of background work, for what is on screen first. False if none remains."""
        for task in (self.get_visible_rollouts(), self.what_if, self.rollouts):
            for _ in task.job if task else ():
                return True
        return False

    def override_action(self, action: int, source: ActionSource) -> None:
        """Change the action on screen, and discard the steps that followed the old one."""
        self._discard_future()
        self.history[-1] = replace(self.record, action=action, action_source=source)
        if self.is_mid_step:
            self.seek(self.cursor)

    def apply_human_policy(self, is_executing: bool = False) -> None:
        """Give the pending decision to the user, if they have control."""
        # Viewing a past step must not overwrite it.
        is_pending = not self.is_mid_step and (is_executing or not self.future_step_count)
        if self.human_policy and is_pending and not self.record.ended:
            action = self.human_policy(is_executing)
            if (self.record.action, self.record.action_source) != (action, ActionSource.HUMAN):
                self.override_action(action, ActionSource.HUMAN)

    def release_control(self) -> None:
        self.human_policy = None
        if self.record.action_source == ActionSource.HUMAN and not self.future_step_count:
            self.override_action(self.record.greedy_action, ActionSource.AGENT)

    def start_next_episode(self) -> None:
        self._discard_future()
        self._append_record(self.stepper.reset(self.record.episode.get_next()))
        self.seek(len(self.history) - 1)

    def close(self) -> None:
        self.stepper.env.close()

    def _show_next_frame(self) -> None:
        next_record = self._get_next_record()
        if next_record.step == 0:
            self.seek(self.cursor + 1)
            return
        if next_record.frames:
            self._recent_frames.append(next_record.frames[self.frame_index].decompress())
        if next_record.audio:
            self.audio = next_record.audio[self.frame_index]
        self.frame_index += 1
        if self.frame_index >= (len(next_record.frames) or self.stepper.env.frames_per_step):
            self.cursor += 1
            self.frame_index = 0
            self.apply_human_policy()

    def _get_next_record(self) -> StepRecord:
        self.apply_human_policy(is_executing=True)
        if not self.future_step_count:
            record = self.record
            # New weights would invalidate the futures that a what-if has computed.
            if not (self.what_if and self.what_if.record.episode == record.episode):
                self.stepper.q_function = self.latest_q_function
            if record.ended:
                self._append_record(self.stepper.reset(record.episode.get_next()))
            else:
                self._append_record(self.stepper.step(record))
                if self.on_step:
                    self.on_step(record, self.history[-1])
        return self.history[self.cursor + 1]

    def _append_record(self, record: StepRecord) -> None:
        self.scale_tracker.add_record(record)
        if events := self._event_detector.detect_events(record, self.scale_tracker.scale.max_gap):
            record = replace(record, events=events)
        self.history.append(record)
        self._frame_bytes += record.frame_bytes
        while self.cursor and (
            len(self.history) > self._history_steps or self._frame_bytes > _MAX_FRAME_BYTES
        ):
            self._frame_bytes -= self.history.popleft().frame_bytes
            self.cursor -= 1

    def _discard_future(self) -> None:
        self.what_if = None
        while self.future_step_count:
            self._frame_bytes -= self.history.pop().frame_bytes
