"""Every frame and sound of an Atari emulator that lies beneath a user's wrappers."""

from typing import Any, cast

import gymnasium
import numpy as np
from ale_py import ALEInterface

from qcade.agent.environments.atari import AtariEnv


class EmulatorTap:
    """Collects `frames` and `audio` while `capture` is true. Attach it before a seeded reset."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.capture = True
        self.frames: list[np.ndarray] = []
        self.audio: list[np.ndarray] = []
        self._base_env = cast(Any, env.unwrapped)
        if isinstance(env.unwrapped, AtariEnv):
            self._base_env.enable_capture()
            self._base_step, self._base_env.step = self._base_env.step, self._step_own_env
        else:
            self._base_env.ale.setBool("sound_obs", True)
            self._base_env.ale = _TappedEmulator(self._base_env.ale, self)

    def clear(self, capture: bool) -> None:
        self.capture, self.frames, self.audio = capture, [], []

    def get_screen(self) -> np.ndarray:
        return self._base_env.ale.getScreenRGB()

    def _step_own_env(self, action: int) -> Any:
        self._base_env.capture = self.capture
        result = self._base_step(action)
        self.frames += self._base_env.frames
        self.audio += self._base_env.audio
        return result


class _TappedEmulator:
    """ale-py's environment calls `act` once per frame, whatever its frame skip."""

    def __init__(self, emulator: ALEInterface, tap: EmulatorTap) -> None:
        self._emulator, self._tap = emulator, tap

    def act(self, *arguments: Any) -> int:
        reward = self._emulator.act(*arguments)
        if self._tap.capture:
            self._tap.frames.append(self._emulator.getScreenRGB())
            self._tap.audio.append(self._emulator.getAudio())
        return reward

    def __getattr__(self, name: str) -> Any:
        return getattr(self._emulator, name)
