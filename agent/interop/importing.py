"""Conversion of Stable-Baselines3's and CleanRL's DQN models to agents."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from qcade.agent.environments.config import FULL_ACTION_NAMES, Preprocessing
from qcade.agent.environments.factory import EnvFactory, EnvSource, find_env_factory
from qcade.agent.environments.names import find_atari_game
from qcade.agent.inference.agent import Agent
from qcade.agent.interop.foreign_files import ForeignModel, read_foreign_model
from qcade.agent.networks.architecture import design_network
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.model_file import History, Objective
from qcade.agent.runs.tensor_files import wrap_read_errors
from qcade.common.errors import ConfigError, FileError
from qcade.common.files import expand_path

# CleanRL pins Gymnasium 0.29.1, whose grey is OpenCV's.
_PREPROCESSING: dict[str, Preprocessing] = {
    "stable-baselines3": "stable-baselines3",
    "cleanrl": "cleanrl-opencv",
}


def import_agent(
    path: str | Path,
    game: EnvSource,
    sticky: float | None = None,
    env_args: Mapping[str, Any] | None = None,
) -> Agent:
    """Open a Stable-Baselines3 DQN model, or the state dict of CleanRL's `dqn_atari` or `dqn`.

    Neither file names its game. Atari agents keep their library's preprocessing, and play
    without sticky actions unless `sticky` or the game's id asks for them.
    """
    path = expand_path(path)
    with wrap_read_errors(path, "agent"):
        model = read_foreign_model(path)
        env_factory = _build_env_factory(model, game, env_args).with_sticky(sticky)
        network = _build_network(model, env_factory)
    is_atari = env_factory.env_config.kind == "atari"
    frames = model.steps * env_factory.env_config.frames_per_step
    history = History(recipe_name=model.library, frames=frames)
    return Agent(network, env_factory, Objective(model.gamma, is_atari, is_atari), history)


def _build_env_factory(
    model: ForeignModel, game: EnvSource, env_args: Mapping[str, Any] | None
) -> EnvFactory:
    env_factory = find_env_factory(game, env_args=env_args)
    env_config, first_weight = env_factory.env_config, model.weights[0]
    # Neither library scales a vector's parts as qcade would.
    if (
        env_config.kind != ("atari" if first_weight.ndim == 4 else "vector")
        or env_config.value_ranges
    ):
        input_kind = "frames" if first_weight.ndim == 4 else "vectors"
        raise ConfigError(
            f"This agent takes {input_kind}, and {env_config.game} is of the kind "
            f"'{env_config.kind}'. qcade imports convolutional agents for Atari, and MLPs for "
            "vector observations that hold no pictures."
        )
    if env_config.kind == "vector":
        return env_factory
    if len(set(model.frame_shape)) != 1:
        raise FileError(
            f"This agent takes frames of {model.frame_shape} pixels, so it wasn't trained with "
            "AtariWrapper, which is the preprocessing that qcade reproduces."
        )
    atari_name = find_atari_game(str(game))
    assert atari_name is not None
    env_config = replace(
        env_config, preprocessing=_PREPROCESSING[model.library], sticky=atari_name.sticky or 0.0
    )
    if len(model.weights[-1]) == len(FULL_ACTION_NAMES):
        env_config = replace(env_config, action_names=FULL_ACTION_NAMES)
    return EnvFactory(env_config).with_frames(model.frame_shape[0], first_weight.shape[1])


def _build_network(model: ForeignModel, env_factory: EnvFactory) -> QNetwork:
    env_config, weights = env_factory.env_config, list(model.weights)
    action_count = len(weights[-1])
    if action_count != len(env_config.action_names):
        raise ConfigError(
            f"This agent has {action_count} actions, but {env_config.game} has "
            f"{len(env_config.action_names)}. Set `game=` to the game that it was trained on."
        )
    base = design_network(Recipe(torso="mlp" if env_config.kind == "vector" else "nature"))
    dense = tuple(len(weight) for weight in weights[:-2] if weight.ndim == 2)
    network = QNetwork(replace(base, dense=dense), env_config)
    parameters = list(network.parameters())
    if [weight.shape for weight in weights] != [parameter.shape for parameter in parameters]:
        raise ConfigError(
            f"This agent's layers don't fit the observations of {env_config.game}, which have the "
            f"shape {env_config.observation_shape}, or aren't those of a plain DQN."
        )
    if base.convolutions:
        # Both libraries flatten the last feature map channels first, and qcade channels last.
        first_dense_index, channels = 2 * len(base.convolutions), base.convolutions[-1].channels
        channels_first = weights[first_dense_index].unflatten(1, (channels, -1))
        weights[first_dense_index] = channels_first.transpose(1, 2).flatten(1)
    with torch.no_grad():
        for parameter, weight in zip(parameters, weights, strict=True):
            parameter.copy_(weight)
    return network
