"""Environments that provide frames and audio, and that can return to an earlier step."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import cv2
import gymnasium
import numpy as np

from qcade.agent.environments.atari import AtariEnv, AtariSnapshot
from qcade.agent.environments.config import ATARI_FRAME_RATE, ATARI_FRAME_SKIP, EnvConfig
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.raw_score import SHAPED_REWARD_KEY
from qcade.agent.environments.vector import wrap_env_errors
from qcade.common.errors import QcadeError
from qcade.viewer.environ import suppress_native_stderr
from qcade.viewer.playback.emulator_tap import EmulatorTap

_DEFAULT_FRAME_RATE = 30


class EnvStep(NamedTuple):
    observation: np.ndarray
    frames: list[np.ndarray]
    """RGB. Empty if they were not captured, or if the environment can't render."""
    audio: list[np.ndarray]
    lives: int
    snapshot: Any
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    shaped_reward: float | None = None
    """What the agent learnt from, under a wrapper."""


class RewindableEnv(Protocol):
    frame_rate: float
    frames_per_step: int
    pixel_aspect: float

    def reset(self, seed: int) -> EnvStep: ...

    def step(self, action: int, capture: bool) -> EnvStep: ...

    def restore(self, snapshot: Any) -> Iterator[None]:
        """Return to `snapshot`. It yields after each unit of work, and must be exhausted."""

    def reseed(self, snapshot: Any, seed: int) -> Any:
        """A snapshot of the same state, whose future random draws come from `seed`."""

    def get_background_env(self) -> "RewindableEnv":
        """An environment for background jobs. It is closed with this one."""

    def close(self) -> None: ...


def make_rewindable_env(env_factory: EnvFactory) -> RewindableEnv:
    if env_factory.env_config.kind == "atari" and not env_factory.env_config.wrapper:
        return RewindableAtariEnv(env_factory.env_config)
    return RewindableGymnasiumEnv(env_factory, _make_rendering_env(env_factory))


class RewindableAtariEnv:
    frame_rate: float = ATARI_FRAME_RATE
    frames_per_step = ATARI_FRAME_SKIP
    pixel_aspect = 4 / 3

    def __init__(self, config: EnvConfig) -> None:
        self._env = AtariEnv(config, "rgb_array", capture=True)
        self._snapshot: AtariSnapshot | None = None

    def reset(self, seed: int) -> EnvStep:
        observation, info = self._env.reset(seed=seed)
        return self._make_step(observation, info)._replace(frames=[self._env.render()])

    def step(self, action: int, capture: bool) -> EnvStep:
        self._env.capture = capture
        observation, reward, terminated, truncated, info = self._env.step(action)
        return self._make_step(observation, info)._replace(
            reward=reward, terminated=terminated, truncated=truncated
        )

    def restore(self, snapshot: AtariSnapshot) -> Iterator[None]:
        if snapshot is not self._snapshot:
            self._env.restore_snapshot(snapshot)
            self._snapshot = snapshot
        yield from ()

    def reseed(self, snapshot: AtariSnapshot, seed: int) -> AtariSnapshot:
        return replace(snapshot, sticky_rng_state=np.random.RandomState(seed).get_state())

    def get_background_env(self) -> RewindableEnv:
        return self  # Restoring a snapshot takes 0.1 ms, and loading a second ROM 100 ms.

    def close(self) -> None:
        self._env.close()

    def _make_step(self, observation: np.ndarray, info: dict[str, Any]) -> EnvStep:
        # Sharing the record's observation saves a third of the history's memory.
        self._snapshot = replace(self._env.get_snapshot(), observation=observation)
        return EnvStep(
            observation, self._env.frames, self._env.audio, info["lives"], self._snapshot
        )


class _ActionLog(NamedTuple):
    """The first `length` of `actions`, a list that the episode's later snapshots share."""

    seed: int
    actions: list[int]
    length: int
    reseed: tuple[int, int] | None = None
    """The step at which the environment's generator is replaced, and the new seed."""


class RewindableGymnasiumEnv:
    """Has no saved states, so it restores a snapshot by replaying its actions from the seed."""

    frames_per_step = 1
    pixel_aspect = 1.0

    def __init__(self, env_factory: EnvFactory, env: gymnasium.Env) -> None:
        self._env_factory, self._env = env_factory, env
        self._config = env_factory.env_config
        self._can_render = env.render_mode == "rgb_array"
        self._log = _ActionLog(0, [], 0)
        self._snapshot: _ActionLog | None = None
        self._background_env: RewindableEnv | None = None
        self.frame_rate = float(env.metadata.get("render_fps") or _DEFAULT_FRAME_RATE)
        self._tap = EmulatorTap(env) if self._config.rom_name else None
        if self._tap:
            self.frame_rate, self.frames_per_step = ATARI_FRAME_RATE, self._config.frames_per_step
            self.pixel_aspect = RewindableAtariEnv.pixel_aspect

    def reset(self, seed: int) -> EnvStep:
        self._log = _ActionLog(seed, [], 0)
        with wrap_env_errors(self._config.game):
            observation, info = self._reset_env(seed)
            return self._make_step(observation, info, capture=True)

    def step(self, action: int, capture: bool) -> EnvStep:
        with wrap_env_errors(self._config.game):
            observation, reward, terminated, truncated, info = self._apply_action(action, capture)
            return self._make_step(observation, info, capture)._replace(
                reward=float(reward),
                terminated=bool(terminated),
                truncated=bool(truncated and not terminated),
                shaped_reward=info.get(SHAPED_REWARD_KEY),
            )

    def restore(self, snapshot: _ActionLog) -> Iterator[None]:
        # Another job may use the environment at each yield, in which case the replay restarts.
        while snapshot is not self._snapshot:
            self._snapshot = None
            log = self._log = snapshot._replace(actions=[], length=0)
            with wrap_env_errors(self._config.game):
                self._reset_env(snapshot.seed)
                for action in snapshot.actions[: snapshot.length]:
                    self._apply_action(action, capture=False)
                    yield
                    if self._log.actions is not log.actions:
                        break
                else:
                    self._snapshot = snapshot

    def reseed(self, snapshot: _ActionLog, seed: int) -> _ActionLog:
        return snapshot._replace(reseed=(snapshot.length, seed))

    def get_background_env(self) -> RewindableEnv:
        if self._background_env is None:
            env = self._env_factory.make_env()
            self._background_env = RewindableGymnasiumEnv(self._env_factory, env)
        return self._background_env

    def close(self) -> None:
        if self._background_env:
            self._background_env.close()
        self._env.close()

    def _reset_env(self, seed: int) -> tuple[Any, dict[str, Any]]:
        if self._tap:
            self._tap.clear(capture=False)
        return self._env.reset(seed=seed)

    def _apply_action(self, action: int, capture: bool) -> tuple[Any, ...]:
        log, base_env = self._log, self._env.unwrapped
        if self._tap:
            self._tap.clear(capture)
        if log.reseed and log.reseed[0] == log.length:
            base_env.np_random = np.random.default_rng(log.reseed[1])
            if isinstance(base_env, AtariEnv):
                base_env.reseed_sticky_actions(log.reseed[1])
        log.actions.append(action)
        self._log = log._replace(length=log.length + 1)
        return self._env.step(action)

    def _make_step(self, observation: np.ndarray, info: dict[str, Any], capture: bool) -> EnvStep:
        observation = np.array(observation)
        frames: list[np.ndarray] = []
        audio: list[np.ndarray] = []
        if capture and self._tap:
            frames, audio = self._tap.frames or [self._tap.get_screen()], self._tap.audio
        elif capture and (frame := self._render_frame(observation)) is not None:
            frames = [convert_to_rgb(frame)]
        self._snapshot = self._log
        return EnvStep(observation, frames, audio, int(info.get("lives", 0)), self._snapshot)

    def _render_frame(self, observation: np.ndarray) -> np.ndarray | None:
        if self._can_render:
            try:
                # The first call initializes SDL in environments that draw with pygame.
                with nullcontext() if self._snapshot else suppress_native_stderr():
                    frame: Any = self._env.render()
                if isinstance(frame, np.ndarray):
                    return frame
            except (NotImplementedError, gymnasium.error.DependencyNotInstalled):
                self._can_render = False
        return (
            normalize_planes(observation, self._config.has_pictures)[-1]
            if observation.ndim == 3
            else None
        )


def normalize_planes(observation: np.ndarray, is_image: bool) -> np.ndarray:
    """Scales a grid's codes to the range 0 to 1, since small bytes would be drawn as black."""
    if is_image:
        return observation
    return (observation - observation.min()) / (float(np.ptp(observation)) or 1.0)


def convert_to_rgb(image: np.ndarray) -> np.ndarray:
    """uint8 [H, W, 3], from gray, RGB or RGBA. Bools, and floats up to 1, are scaled to 255."""
    if image.dtype != np.uint8:
        is_normalized = image.dtype.kind in "fb" and image.max() <= 1 + 1e-3
        image = np.clip(image * (255.0 if is_normalized else 1.0), 0, 255).round().astype(np.uint8)
    image = np.atleast_3d(image)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.shape[2] == 1 else image[..., :3]


def _make_rendering_env(env_factory: EnvFactory) -> gymnasium.Env:
    """An environment with `render_mode="rgb_array"` if it supports that mode."""
    env = env_factory.make_env()
    can_render = "rgb_array" in env.metadata.get("render_modes", ())
    if env_factory.env_config.rom_name or env.render_mode == "rgb_array" or not can_render:
        return env
    try:
        rendering_env = env_factory.make_env("rgb_array")
    except QcadeError:  # It lists the mode, but its constructor has no render_mode parameter.
        return env
    env.close()
    return rendering_env
