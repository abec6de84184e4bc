"""From features to each action's expected return, or its return distribution."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from qcade.agent import td
from qcade.agent.networks.architecture import Architecture
from qcade.agent.networks.layers import NoisyLinear


class Returns(NamedTuple):
    """A distribution of returns as weighted atoms, along the last axis."""

    values: Tensor
    probabilities: Tensor

    def mean(self) -> Tensor:
        return (self.values * self.probabilities).sum(-1)


class Head(nn.Module):
    """Outputs [B, A, K] that are themselves returns, all equally likely."""

    def __init__(self, architecture: Architecture, feature_count: int, action_count: int) -> None:
        super().__init__()
        self.shape = (action_count, architecture.atoms)
        linear = NoisyLinear if architecture.noisy else nn.Linear
        self._value_width = feature_count // 2 if architecture.dueling else 0
        self.actions = linear(feature_count - self._value_width, action_count * architecture.atoms)
        self.value = linear(self._value_width, architecture.atoms) if architecture.dueling else None

    def forward(self, features: Tensor) -> Tensor:
        if self.value is None:
            return self.actions(features).unflatten(1, self.shape)
        value_features, advantage_features = features.tensor_split([self._value_width], dim=1)
        advantages = self.actions(advantage_features).unflatten(1, self.shape)
        return td.dueling(self.value(value_features), advantages)

    def returns(self, outputs: Tensor) -> Returns:
        return Returns(outputs, torch.full_like(outputs, 1 / outputs.shape[-1]))

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)


class CategoricalHead(Head):
    """Outputs that are logits over fixed bins."""

    bins: Tensor

    def __init__(self, architecture: Architecture, feature_count: int, action_count: int) -> None:
        super().__init__(architecture, feature_count, action_count)
        bins = torch.linspace(architecture.value_min, architecture.value_max, architecture.atoms)
        self.register_buffer("bins", bins, persistent=False)

    def returns(self, outputs: Tensor) -> Returns:
        return Returns(self.bins.expand_as(outputs), outputs.softmax(-1))

    def q_values(self, outputs: Tensor) -> Tensor:
        return self.returns(outputs).mean()


HEADS = {"scalar": Head, "quantile": Head, "categorical": CategoricalHead}
