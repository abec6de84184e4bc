"""From an observation to features."""

from collections.abc import Callable

from torch import nn

from qcade.agent.networks.architecture import Architecture
from qcade.agent.networks.layers import (
    ChannelNorm,
    FlattenPositions,
    NoisyLinear,
    ResidualBlock,
    get_weight_parameter,
)

TorsoFactory = Callable[[tuple[int, ...]], nn.Module]
"""From an observation's shape to a module that maps scaled observations to features [B, F]."""


def build_torso(architecture: Architecture, observation_shape: tuple[int, ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    features = observation_shape[0]
    if len(observation_shape) == 3:
        layers, features = _build_image_layers(architecture, *observation_shape)
    linear = NoisyLinear if architecture.noisy else nn.Linear
    for units in architecture.dense:
        layers.append(linear(features, units))
        if architecture.layer_norm != "none":
            layers.append(nn.LayerNorm(units))
        layers.append(nn.ReLU(inplace=True))
        features = units
    torso = nn.Sequential(*layers)
    for layer in torso.modules():
        if architecture.he_init and isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(get_weight_parameter(layer))
            nn.init.zeros_(layer.get_parameter("bias"))
    return torso


def _build_image_layers(
    architecture: Architecture, channels: int, height: int, width: int
) -> tuple[list[nn.Module], int]:
    layers: list[nn.Module] = []
    sides = [height, width]
    normalised = architecture.layer_norm == "all"
    for layer in architecture.convolutions:
        layers.append(
            nn.Conv2d(channels, layer.channels, layer.kernel, layer.stride, layer.padding)
        )
        channels = layer.channels
        layers += [ChannelNorm(channels)] if normalised else []
        layers += [nn.MaxPool2d(2)] if layer.pool else []
        layers += [ResidualBlock(channels, False) for _ in range(layer.residual_blocks)]
        # ChannelNorm returns a view, and autograd copies the whole map if a view is modified.
        layers.append(nn.ReLU(inplace=not normalised))
        sides = [layer.compute_output_size(side) for side in sides]
    for stage in architecture.residual_stages:
        layers.append(nn.Conv2d(channels, stage, 3, padding=1))
        channels = stage
        layers += [ChannelNorm(channels)] if normalised else []
        layers.append(nn.MaxPool2d(3, 2, 1))
        layers += [ResidualBlock(channels, architecture.spectral_norm) for _ in range(2)]
        sides = [(side + 1) // 2 for side in sides]
    if architecture.residual_stages:
        # From 84 pixels this gives Beyond The Rainbow's 6×6 pooled map.
        layers += [nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        sides = [(side + 1) // 2 for side in sides]
    return [*layers, FlattenPositions()], channels * sides[0] * sides[1]
