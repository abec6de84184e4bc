"""Building and checking a user's torso."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from qcade.agent.networks.torso import TorsoFactory
from qcade.common.errors import ConfigError
from qcade.common.user_code import describe_value, get_function_name

_PROBE_BATCH_SIZE = 3


class CustomTorso(NamedTuple):
    module: nn.Module
    feature_count: int
    memory_format: torch.memory_format


def build_custom_torso(factory: TorsoFactory, observation_shape: tuple[int, ...]) -> CustomTorso:
    name, module = get_function_name(factory), factory(observation_shape)
    if not isinstance(module, nn.Module):
        raise ConfigError(f"The torso {name} returned {describe_value(module)}, not an nn.Module.")
    inputs = torch.zeros(_PROBE_BATCH_SIZE, *observation_shape)
    shape_text = list(inputs.shape)
    try:
        features = _run_torso(module, inputs, torch.contiguous_format)
    except Exception as error:
        raise ConfigError(
            f"The module of the torso {name} raised {type(error).__name__} on observations "
            f"{shape_text}: {error}"
        ) from error
    is_matrix = isinstance(features, Tensor) and features.ndim == 2 and len(features) == len(inputs)
    if not is_matrix or features.shape[1] < 2 or not features.is_floating_point():
        raise ConfigError(
            f"The module of the torso {name} returned {describe_value(features)} for observations "
            f"{shape_text}. Expected float features [{len(inputs)}, F], with F at least 2."
        )
    # Channels-last convolutions are faster, but `view` fails on their outputs.
    try:
        _run_torso(module, inputs, torch.channels_last)
    except RuntimeError:
        _run_torso(module, inputs, torch.contiguous_format)
        return CustomTorso(module, features.shape[1], torch.contiguous_format)
    return CustomTorso(module, features.shape[1], torch.channels_last)


@torch.no_grad()
def _run_torso(module: nn.Module, inputs: Tensor, memory_format: torch.memory_format) -> Tensor:
    """Converts the module to `memory_format`, and leaves its statistics unchanged."""
    for weight in module.parameters():
        if not isinstance(weight, nn.UninitializedParameter) and weight.ndim == 4:
            weight.data = weight.data.clone(memory_format=memory_format)
    try:
        return module.eval()(inputs.contiguous(memory_format=memory_format))
    finally:
        module.train()
