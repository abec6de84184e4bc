"""qcade's Atari environment under a user's wrapper."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from msgspec.structs import replace

from qcade.agent.environments.arguments import get_emulator_actions
from qcade.agent.environments.atari import AtariEnv
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.inspection import count_actions
from qcade.common.errors import EnvError

Wrapper = Callable[[gymnasium.Env], gymnasium.Env]


def apply_wrapper(env: gymnasium.Env, wrapper: Wrapper, name: str) -> gymnasium.Env:
    try:
        wrapped = wrapper(env)
    except Exception as error:
        raise EnvError(f"The wrapper {name} raised {type(error).__name__}: {error}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise EnvError(
            f"The wrapper {name} returned {type(wrapped).__name__}, not a gymnasium.Env."
        )
    return wrapped


def make_wrapped_atari(
    config: EnvConfig, wrapper: Wrapper, render_mode: str | None = None
) -> gymnasium.Env:
    """The wrapper gets one grey frame [height, width] per step. Stacking comes afterwards."""
    frame_config = replace(config, stack=1, action_names=get_emulator_actions(config))
    frames: gymnasium.Env = wrappers.TransformObservation(
        AtariEnv(frame_config, render_mode),
        lambda stack: stack[0],
        spaces.Box(0, 255, config.frame_shape, np.uint8),
    )
    env = apply_wrapper(frames, wrapper, config.wrapper)
    space = env.observation_space
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 2:
        raise EnvError(
            f"The wrapper {config.wrapper} returned an environment that observes {space}. On Atari "
            "it must keep one uint8 frame per step, as qcade scales and stacks the frames."
        )
    return env


def probe_action_names(env: gymnasium.Env, config: EnvConfig) -> tuple[str, ...]:
    """The emulator's name for each of a wrapper's actions, which may be a subset."""
    names, action_count = get_emulator_actions(config), count_actions(env, config.wrapper)
    base_env: Any = env.unwrapped
    base_step, executed = base_env.step, []

    def record_step(action: int) -> Any:
        executed.append(names[action])
        return base_step(action)

    env.reset(seed=0)
    base_env.step = record_step
    probed = []
    for action in range(action_count):
        executed.clear()
        env.step(action)
        probed.append(executed[0] if executed else str(action))
    # A wrapper that changes actions at random gives repeats, and keeps the emulator's names.
    if len(set(probed)) < action_count:
        return names if action_count == len(names) else tuple(map(str, range(action_count)))
    return tuple(probed)
