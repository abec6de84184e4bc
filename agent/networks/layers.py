"""The layers that PyTorch doesn't have."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qcade.agent.devices.transfer import copy_into


def get_weight_parameter(layer: nn.Module) -> nn.Parameter:
    """Under a parametrization such as spectral norm, `layer.weight` is computed from this."""
    return max(layer.parameters(), key=lambda parameter: (parameter.ndim, parameter.numel()))


class NoisyLinear(nn.Linear):
    """Factorised noise (Fortunato et al. 2018). It is zero until sampled, and is never saved."""

    noise: Tensor

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        initial_std = 0.5 / in_features**0.5
        self.weight_spread = nn.Parameter(torch.full((out_features, in_features), initial_std))
        self.bias_spread = nn.Parameter(torch.full((out_features,), initial_std))
        self.register_buffer("noise", torch.zeros(in_features + out_features), persistent=False)

    def sample_noise(self, generator: np.random.Generator) -> None:
        normal = torch.from_numpy(generator.standard_normal(len(self.noise), np.float32))
        copy_into(self.noise, normal.sign() * normal.abs().sqrt())

    def forward(self, input: Tensor) -> Tensor:
        # Scaling the inputs and outputs equals building the noisy matrix, and costs far less.
        input_noise, output_noise = self.noise.split([self.in_features, self.out_features])
        perturbation = F.linear(input * input_noise, self.weight_spread, self.bias_spread)
        return super().forward(input) + perturbation * output_noise


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels at each position of a feature map."""

    def forward(self, input: Tensor) -> Tensor:
        # In bf16, PyTorch's CPU kernel also sums the gain's and bias's gradients in bf16.
        positions = input.permute(0, 2, 3, 1).float()
        return super().forward(positions).to(input.dtype).permute(0, 3, 1, 2)


class FlattenPositions(nn.Module):
    """Flatten with channels last, which is their order in memory."""

    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)


class ResidualBlock(nn.Module):
    """IMPALA's block (Espeholt et al. 2018)."""

    def __init__(self, channels: int, spectral_norm: bool) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(channels, channels, 3) for _ in range(2))
        if spectral_norm:
            for convolution in self.convolutions:
                nn.utils.parametrizations.spectral_norm(convolution)

    def forward(self, features: Tensor) -> Tensor:
        branch = features
        for convolution in self.convolutions:
            assert isinstance(convolution, nn.Conv2d)
            # Reading the weight runs the power iteration, which needs full precision.
            with torch.autocast(features.device.type, enabled=False):
                weight = convolution.weight
            branch = F.conv2d(branch.relu(), weight, convolution.bias, padding=1)
        return features + branch
