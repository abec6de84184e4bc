"""The Q-network."""

import numpy as np
import torch
from torch import Tensor, nn

from qcade.agent import td
from qcade.agent.environments.config import EnvConfig
from qcade.agent.networks.architecture import Architecture
from qcade.agent.networks.custom_torso import build_custom_torso
from qcade.agent.networks.heads import HEADS, Returns
from qcade.agent.networks.layers import NoisyLinear
from qcade.agent.networks.torso import TorsoFactory, build_torso


class QNetwork(nn.Module):
    """Takes raw observations, bytes for frames, and scales them itself."""

    input_mean: Tensor
    value_scale: Tensor | None
    """The reward that is 1 in the head's units. None means that they are the same."""

    def __init__(
        self,
        architecture: Architecture,
        config: EnvConfig,
        seed: int = 0,
        torso_factory: TorsoFactory | None = None,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.bf16 = False
        self.has_custom_torso = torso_factory is not None
        shape = config.observation_shape
        self._memory_format = torch.channels_last if len(shape) == 3 else torch.contiguous_format
        self.torso: nn.Module
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if torso_factory:
                self.torso, feature_count, self._memory_format = build_custom_torso(
                    torso_factory, shape
                )
            else:
                self.torso, feature_count = build_torso(architecture, shape), architecture.dense[-1]
            self.head = HEADS[architecture.head](
                architecture, feature_count, len(config.action_names)
            )
        self.register_buffer("input_mean", torch.zeros(1, *config.observation_shape))
        self.register_buffer("value_scale", torch.ones(()) if architecture.scales_values else None)
        if self._memory_format == torch.channels_last:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._noisy_layers = [layer for layer in self.modules() if isinstance(layer, NoisyLinear)]

    @property
    def device(self) -> torch.device:
        return self.input_mean.device

    def forward(self, observations: Tensor) -> Tensor:
        """The head's outputs, [B, A, K]."""
        dtype = torch.bfloat16 if self.bf16 else torch.float32
        inputs = observations.to(dtype=dtype, memory_format=self._memory_format)
        # (inputs − mean) × gain, in one pass over the batch.
        gain = self.architecture.input_gain
        inputs = (self.input_mean * -gain).to(dtype).add(inputs, alpha=gain)
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bf16):
            features = self.torso(inputs)
        # Actions often differ by less than bf16 can resolve, so the head is always fp32.
        return self.head(features.float())

    def q_values(self, observations: Tensor) -> Tensor:
        """[B, A], in discounted reward."""
        return self.convert_outputs(self(observations))

    def convert_outputs(self, outputs: Tensor) -> Tensor:
        """The head's outputs [B, A, K] to Q-values [B, A]."""
        head_values = self.head.q_values(outputs)
        return self.to_reward_units(head_values - self.compute_bonus(head_values))

    def returns(self, observations: Tensor) -> Returns:
        """The distributions [B, A, K] whose means are the Q-values."""
        returns = self.head.returns(self(observations))
        values = returns.values - self.compute_bonus(returns.mean())[..., None]
        return returns._replace(values=self.to_reward_units(values))

    def to_reward_units(self, values: Tensor) -> Tensor:
        return values if self.value_scale is None else values * self.value_scale

    def to_head_units(self, rewards: Tensor) -> Tensor:
        return rewards if self.value_scale is None else rewards / self.value_scale

    def compute_bonus(self, head_values: Tensor) -> Tensor:
        """The part of the head's values [B, A] that isn't reward. It never reorders them."""
        if not (bonus := self.architecture.bonus):
            return torch.zeros_like(head_values)
        return td.munchausen_bonus(head_values, bonus.scale, bonus.temperature)

    def sample_noise(self, generator: np.random.Generator) -> None:
        for layer in self._noisy_layers:
            layer.sample_noise(generator)

    def clear_noise(self) -> None:
        for layer in self._noisy_layers:
            layer.noise.zero_()
