"""Sending an `EnvFactory` to a process that has not run the user's script."""

import dataclasses
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from qcade.agent.environments.factory import EnvFactory
from qcade.common.user_code import pickle_with_user_code


def pickle_env_factory(env_factory: EnvFactory) -> bytes:
    """The result includes the registration and the current globals of the user's modules."""
    config = env_factory.env_config
    creator: Any = env_factory.env_function
    if config.kind != "atari" and creator is None:
        spec = gymnasium.spec(config.game.rpartition(":")[2])
        entry_point = spec.entry_point
        creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        spec = dataclasses.replace(spec, entry_point=creator)
        env_factory = EnvFactory(config, partial(gymnasium.make, spec), env_factory.wrapper)
    return pickle_with_user_code(env_factory, [creator, env_factory.wrapper])
