"""From each environment's newest frame to its next action."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from qcade.agent.acting.exploration import ExplorationContext, ExplorationPolicy
from qcade.agent.devices.graphs import CudaGraphFunction
from qcade.agent.devices.transfer import download_array, to_channels_last
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.vector import TimeStep
from qcade.agent.networks.network import QNetwork


class Actor:
    """Keeps the frame stacks on the network's device, so that each frame is uploaded once."""

    def __init__(
        self,
        network: QNetwork,
        exploration: ExplorationPolicy,
        config: EnvConfig,
        groups: Sequence[slice],
        generator: np.random.Generator,
    ) -> None:
        self._network = network
        self._exploration = exploration
        self._config = config
        self._groups = groups
        self._generator = generator
        shape = (groups[-1].stop, config.stack, *config.frame_shape)
        self._stacks = torch.from_numpy(np.zeros(shape, config.observation_dtype))
        self._stacks = self._stacks.to(network.device)
        self._push_functions = [
            CudaGraphFunction(partial(self._push_frames, self._stacks[group]), network.device)
            for group in groups
        ]
        self._q_functions = [
            CudaGraphFunction(
                partial(self._compute_q_values, self._stacks[group]),
                network.device,
                not network.has_custom_torso,
            )
            for group in groups
        ]

    @property
    def newest_frames(self) -> Tensor:
        """One per environment, for the buffer to store without a second upload."""
        return self._stacks[:, -1]

    def select_actions(
        self, group_index: int, step: TimeStep, epsilon: float, progress: float, is_warmup: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The group's actions, and its observations' max Q, which is 0 during the warm-up."""
        self._push_functions[group_index](step.observations, ~step.first)
        if is_warmup:
            q_values = np.zeros((len(step.first), len(self._config.action_names)), np.float32)
        else:
            self._network.sample_noise(self._generator)
            q_values = download_array(self._q_functions[group_index]())
        context = ExplorationContext(
            epsilon, progress, self._groups[group_index], step.first, is_warmup
        )
        return self._exploration.select_actions(q_values, context, self._generator), q_values.max(1)

    def _push_frames(self, stacks: Tensor, frames: Tensor, continues: Tensor) -> None:
        flat_stacks = stacks.flatten(2)
        if self._config.stack > 1:
            flat_stacks[:, :-1] = flat_stacks[:, 1:] * continues.to(stacks.dtype)[:, None, None]
        flat_stacks[:, -1] = frames.flatten(1)

    @torch.no_grad()
    def _compute_q_values(self, stacks: Tensor) -> Tensor:
        observations = stacks.view(-1, *self._config.observation_shape)
        if not self._network.has_custom_torso:
            return self._network.q_values(to_channels_last(observations))
        try:  # It may have dropout or batch normalisation.
            return self._network.eval().q_values(to_channels_last(observations))
        finally:
            self._network.train()
