"""Reading a config from an instance of a user's environment."""

import statistics
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from ale_py.env import AtariEnv as AleEnv
from gymnasium import spaces, wrappers

from qcade.agent.environments.config import FRAME_CAP, MAX_ACTIONS, MAX_FRAME_CAP, EnvConfig
from qcade.agent.environments.external import ObservationCodec
from qcade.agent.environments.observations import infer_format, needs_samples, split_space
from qcade.common.errors import EnvError

_SAMPLE_STEPS = 16
_DEFAULT_STACK = 4


def inspect_env(env: gymnasium.Env, game: str, layout: str) -> EnvConfig:
    """May reset and step `env`, with a fixed seed, to see what its observations hold."""
    action_count = count_actions(env, game)
    parts, omitted_parts = split_space(env.observation_space)
    if not parts:
        raise EnvError(
            f"{game} has the observation space {env.observation_space}, of which no part is a "
            "fixed number of numbers. Convert it with gymnasium.wrappers.TransformObservation."
        )
    layers = list(_iterate_wrappers(env))
    # A later wrapper may have moved the stack's axis.
    is_frame_stack = any(
        isinstance(layer, wrappers.FrameStackObservation)
        and (parts[0].space.shape or ())[:1] == (layer.stack_size,)
        for layer in layers
    )
    samples = list(_sample_observations(env)) if needs_samples(parts) else []
    observation_format = infer_format(parts, samples, is_frame_stack, layout)
    has_history = observation_format.kind == "vector" or observation_format.layout == "stack"
    return EnvConfig(
        game=game,
        action_names=_read_action_names(env, action_count),
        stack=1 if has_history else _DEFAULT_STACK,
        omitted_parts=tuple(part.name for part in omitted_parts),
        env_class=type(env.unwrapped).__name__,
        **observation_format._asdict(),
        **_read_protocol(env, layers),
    )


def inspect_external_env(env: gymnasium.Env, game: str) -> EnvConfig:
    action_count = count_actions(env, game)
    codec = ObservationCodec(env.observation_space)
    spec = env.unwrapped.spec  # It gives a better title than a function's name.
    return EnvConfig(
        game=spec.id if spec else game,
        kind="external",
        action_names=_read_action_names(env, action_count),
        frame_shape=codec.shape,
        external_dtype=codec.dtype.name,
        env_class=type(env.unwrapped).__name__,
        **_read_protocol(env, list(_iterate_wrappers(env))),
    )


def _read_action_names(env: gymnasium.Env, action_count: int) -> tuple[str, ...]:
    meanings: list[str] = getattr(env.unwrapped, "get_action_meanings", list)()
    return tuple(map(str, meanings if len(meanings) == action_count else range(action_count)))


def count_actions(env: gymnasium.Env, game: str) -> int:
    for attribute in ("action_space", "observation_space"):
        if not hasattr(env, attribute):
            raise EnvError(f"{game} sets no {attribute}, which a Gymnasium environment must.")
    actions = env.action_space
    if not isinstance(actions, spaces.Discrete):
        raise EnvError(f"{game} has the action space {actions}. A DQN needs Discrete actions.")
    if actions.n > MAX_ACTIONS:
        raise EnvError(f"{game} has {actions.n} actions; qcade takes up to {MAX_ACTIONS}.")
    return int(actions.n)


def _iterate_wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _sample_observations(env: gymnasium.Env) -> Iterator[Any]:
    env.action_space.seed(0)
    yield env.reset(seed=0)[0]
    for _ in range(_SAMPLE_STEPS):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        yield observation
        if terminated or truncated:
            return


def _read_protocol(env: gymnasium.Env, layers: list[gymnasium.Wrapper]) -> dict[str, Any]:
    limits = [layer._max_episode_steps for layer in layers if isinstance(layer, wrappers.TimeLimit)]
    base_env = env.unwrapped
    if not isinstance(base_env, AleEnv):
        return {"frame_cap": int(np.clip(min(limits, default=0), FRAME_CAP, MAX_FRAME_CAP))}
    # Measured, since the emulator and any wrapper may each skip frames.
    emulator = base_env.ale
    frame_numbers = [emulator.getFrameNumber() for _ in _sample_observations(env)]
    frame_skip = max(round(statistics.fmean(np.diff(frame_numbers).tolist())), 1)
    caps = [limit * frame_skip for limit in limits]
    caps.append(emulator.getInt("max_num_frames_per_episode"))
    # A wrapper's `noop_max` is inclusive, and ALE's is exclusive.
    noop_counts = [vars(layer).get("noop_max", 0) for layer in layers]
    return {
        "rom": base_env._game,
        "sticky": round(emulator.getFloat("repeat_action_probability"), 6),
        "frame_skip": frame_skip,
        "noop_max": max(noop_counts) + 1 if any(noop_counts) else 0,
        "frame_cap": min(min(filter(None, caps), default=FRAME_CAP), MAX_FRAME_CAP),
    }
