"""One Atari emulator, stepped frame by frame, that reproduces the episodes of ALE's vectoriser."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import gymnasium
import numpy as np
from ale_py import Action, ALEInterface, ALEState, LoggerMode, roms
from numpy.random import RandomState

from qcade.agent.environments.config import ATARI_FRAME_RATE, ATARI_FRAME_SKIP, EnvConfig

ALEInterface.setLoggerMode(LoggerMode.Error)

# 512 samples per frame at 60 frames per second keeps audio and video synchronized.
SAMPLES_PER_FRAME = 512
SAMPLE_RATE = SAMPLES_PER_FRAME * ATARI_FRAME_RATE

# ALE draws one number per player and frame to decide whether the previous action is repeated.
_DRAWS_PER_FRAME = 2
# ROMs whose load and reset are subject to sticky actions, and the number of frames that are exempt.
_STICKY_RESET_ROMS = {"berzerk": 0, "double_dunk": 2}


def load_emulator(
    rom: str,
    sound: bool = False,
    sticky: float = 0.0,
    seed: int = 0,
    env_args: Mapping[str, Any] = {},
) -> ALEInterface:
    emulator = ALEInterface()
    emulator.setFloat("repeat_action_probability", sticky)
    emulator.setInt("random_seed", seed)
    emulator.setBool("sound_obs", sound)
    emulator.loadROM(str(roms.get_rom_path(rom)))
    if "mode" in env_args:
        emulator.setMode(env_args["mode"])
    if "difficulty" in env_args:
        emulator.setDifficulty(env_args["difficulty"])
    return emulator


@cache
def get_action_names(rom: str) -> tuple[str, ...]:
    return tuple(action.name for action in load_emulator(rom).getMinimalActionSet())


@dataclass(frozen=True)
class AtariSnapshot:
    """All state that determines how an episode continues."""

    emulator_state: ALEState
    sticky_rng_state: Any
    held_action: Action
    frame_count: int
    observation: np.ndarray
    pooled_screen: np.ndarray


class AtariEnv(gymnasium.Env[np.ndarray, int]):
    """Rewards are raw points, and an episode spans all lives.

    `reset(seed=s)` starts the episode that ALE's vectoriser starts for the seed `s`, with the same
    no-ops and sticky actions. While `capture` is true, `step` stores each emulator frame in
    `frames` and its sound in `audio`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self, config: EnvConfig, render_mode: str | None = None, capture: bool = False
    ) -> None:
        self.env_config = config
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Discrete(len(config.action_names))  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Box(0, 255, config.observation_shape, np.uint8)
        self.capture = capture
        self.frames: list[np.ndarray] = []
        self.audio: list[np.ndarray] = []
        # ALE's saved states omit the held action, so sticky actions are implemented here.
        self._emulator = load_emulator(config.game, capture, env_args=config.env_args)
        self._has_sound = capture
        self._is_freshly_loaded = True
        self._actions = [Action.__members__[name] for name in config.action_names]
        # RandomState(seed) yields the same 32-bit stream as ALE's std::mt19937(seed).
        self._noop_rng, self._sticky_rng = RandomState(), RandomState()
        self._held_action = Action.NOOP
        self._frame_count = 0
        self._observation = np.zeros(config.observation_shape, np.uint8)
        self._pooled_screen = self._get_screen()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"noops": k}` fixes the number of no-op frames at the start."""
        super().reset(seed=seed)
        if seed is None:
            self._emulator.reset_game()
        else:
            self._reset_with_seed(seed % 2**31)
        self._is_freshly_loaded = False
        self._held_action, self._frame_count = Action.NOOP, 0
        noop_count = _draw_uniform_int(self._noop_rng, max(self.env_config.noop_max, 1))
        for _ in self._draw_sticky((options or {}).get("noops", noop_count)):
            self._emulator.act(Action.NOOP)
            if self._emulator.game_over():
                self._emulator.reset_game()
        self.frames, self.audio = [], []
        self._pooled_screen = self._get_screen()
        self._observation = np.zeros_like(self._observation)
        stack_index = slice(None) if self.env_config.preprocessing.startswith("cleanrl") else -1
        self._observation[stack_index] = self._preprocess_screen(self._pooled_screen)
        return self._observation.copy(), self._get_info()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(self._actions):
            raise ValueError(f"Expected an action from 0 to {len(self._actions) - 1}: {action}")
        self.frames, self.audio = [], []
        reward, screens = 0.0, []
        for frame_index, is_sticky in enumerate(self._draw_sticky(ATARI_FRAME_SKIP)):
            if not is_sticky:
                self._held_action = self._actions[action]
            reward += self._emulator.act(self._held_action)
            self._frame_count += 1
            if self.capture:
                self.frames.append(self._emulator.getScreenRGB())
                self.audio.append(self._emulator.getAudio())
            terminated = self._emulator.game_over()
            truncated = not terminated and self._frame_count >= self.env_config.frame_cap
            if terminated or truncated:
                break
            if frame_index >= ATARI_FRAME_SKIP - 2:
                screens.append(self._get_screen())
        # As in the vectoriser, a step that the episode's end interrupts pools with the last screen.
        if screens:
            other_screen = screens[1] if screens[1:] else self._pooled_screen
            self._pooled_screen = np.maximum(screens[0], other_screen)
        newest_frame = self._preprocess_screen(self._pooled_screen)[None]
        self._observation = np.concatenate([self._observation[1:], newest_frame])
        return self._observation.copy(), reward, terminated, truncated, self._get_info()

    @property
    def ale(self) -> ALEInterface:
        """As in ale-py's environment, whose wrappers use this and `get_action_meanings`."""
        return self._emulator

    def get_action_meanings(self) -> list[str]:
        return list(self.env_config.action_names)

    def enable_capture(self) -> None:
        """Sound starts at the next reset with a seed, which loads the ROM again."""
        self.capture = self._has_sound = True
        self._is_freshly_loaded = False

    def reseed_sticky_actions(self, seed: int) -> None:
        self._sticky_rng.seed(seed)

    def render(self) -> Any:
        return self._emulator.getScreenRGB() if self.render_mode == "rgb_array" else None

    def get_snapshot(self) -> AtariSnapshot:
        return AtariSnapshot(
            self._emulator.cloneState(include_rng=True),
            self._sticky_rng.get_state(),
            self._held_action,
            self._frame_count,
            self._observation,
            self._pooled_screen,
        )

    def restore_snapshot(self, snapshot: AtariSnapshot) -> None:
        self._emulator.restoreState(snapshot.emulator_state)
        self._sticky_rng.set_state(snapshot.sticky_rng_state)
        self._held_action, self._frame_count = snapshot.held_action, snapshot.frame_count
        self._observation, self._pooled_screen = snapshot.observation, snapshot.pooled_screen

    def _reset_with_seed(self, seed: int) -> None:
        config = self.env_config
        if not self._is_freshly_loaded:  # Some ROMs keep state across `reset_game`.
            self._emulator = load_emulator(config.game, self._has_sound, env_args=config.env_args)
        self._emulator.reset_game()
        self._noop_rng.seed(seed)
        self._sticky_rng.seed(seed)
        if config.game in _STICKY_RESET_ROMS:
            sticky_emulator = load_emulator(
                config.game, False, config.sticky, seed, config.env_args
            )
            sticky_emulator.reset_game()
            self._emulator.restoreState(sticky_emulator.cloneState(include_rng=True))
            self._draw_sticky(sticky_emulator.getFrameNumber() - _STICKY_RESET_ROMS[config.game])

    def _get_screen(self) -> np.ndarray:
        # Other libraries max-pool in color and convert to grayscale afterwards.
        is_grayscale = self.env_config.preprocessing == "ale"
        return (
            self._emulator.getScreenGrayscale() if is_grayscale else self._emulator.getScreenRGB()
        )

    def _draw_sticky(self, frame_count: int) -> list[bool]:
        """For each frame, whether it repeats the held action."""
        draws = _draw_uint32(self._sticky_rng, frame_count * _DRAWS_PER_FRAME)
        return [draw / 2**32 < self.env_config.sticky for draw in draws[::_DRAWS_PER_FRAME]]

    def _preprocess_screen(self, screen: np.ndarray) -> np.ndarray:
        if self.env_config.preprocessing == "stable-baselines3":
            screen = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
        frame = cv2.resize(screen, self.env_config.frame_shape[::-1], interpolation=cv2.INTER_AREA)
        if self.env_config.preprocessing == "cleanrl":
            # The weights and the rounding down of Gymnasium 1's grayscale wrapper.
            return (frame * np.array([0.2125, 0.7154, 0.0721])).sum(-1).astype(np.uint8)
        if self.env_config.preprocessing == "cleanrl-opencv":
            return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        return frame

    def _get_info(self) -> dict[str, Any]:
        return {
            "lives": self._emulator.lives(),
            "episode_frame_number": self._emulator.getEpisodeFrameNumber(),
        }


def _draw_uint32(rng: RandomState, count: int) -> list[int]:
    return rng.randint(2**32, size=count, dtype=np.uint32).tolist()


def _draw_uniform_int(rng: RandomState, stop: int) -> int:
    """An integer below `stop`, by this platform's std::uniform_int_distribution."""
    if sys.platform == "darwin":
        return int(rng.randint(stop))  # libc++ masks and rejects, as RandomState does.
    return _draw_uint32(rng, 1)[0] * stop >> 32
