"""PQN's buffer (Gallici et al. 2025): the last few steps, with Q(λ) returns as targets."""

import numpy as np
import torch
from torch import Tensor

from qcade.agent import td
from qcade.agent.buffers.batch import Batch
from qcade.agent.buffers.storage import RingStorage
from qcade.agent.devices.transfer import copy_into
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.vector import TimeStep
from qcade.agent.recipes.recipe import Recipe


class RolloutBuffer:
    def __init__(
        self,
        config: EnvConfig,
        recipe: Recipe,
        device: torch.device,
        generator: np.random.Generator,
    ) -> None:
        self.storage = RingStorage(config, recipe, recipe.rollout_steps, device)
        self._recipe = recipe
        self._generator = generator
        self._size = recipe.rollout_steps * recipe.envs
        # Each entry's max Q, as the actor computed it.
        self._values = torch.zeros(self.storage.capacity, device=device)
        # Values have no units until the first reward sets `value_scale`, and are stored as 0.
        self._has_value_scale = not recipe.scale_rewards
        self._returns = torch.zeros(self._size, device=device)
        self._is_valid = torch.zeros(self._size, device=device)
        # The shuffled offsets that this epoch has yet to use, or None until returns are computed.
        self._remaining_offsets: np.ndarray | None = None

    @property
    def is_ready(self) -> bool:
        step_count = self.storage.row_count - 1
        return step_count > 0 and step_count % self._recipe.rollout_steps == 0

    def add(self, frames: Tensor, step: TimeStep, actions: np.ndarray, values: np.ndarray) -> None:
        row = self.storage.get_row_slice(self.storage.row_count)
        copy_into(self._values[row], torch.from_numpy(values * self._has_value_scale))
        self._has_value_scale = self._has_value_scale or bool(step.rewards.any())
        self.storage.append(frames, step, actions)
        self._remaining_offsets = None

    def draw_samples(self, progress: float) -> tuple[np.ndarray, ...]:
        start = (self.storage.row_count - 1) * self.storage.num_envs - self._size
        batch_size, remaining = self._recipe.batch_size, self._remaining_offsets
        if remaining is None:
            self._compute_returns(start)
        if remaining is None or len(remaining) < batch_size:
            remaining = self._generator.permutation(self._size)
        offsets, self._remaining_offsets = remaining[:batch_size], remaining[batch_size:]
        return offsets, start + offsets

    def gather_batch(self, *samples: Tensor) -> Batch:
        offsets, global_indices = samples
        storage_indices = global_indices % self.storage.capacity
        returns = self._returns[offsets]
        return Batch(
            observations=self.storage.gather_observations(global_indices),
            actions=self.storage.actions[storage_indices],
            rewards=returns,
            discounts=torch.zeros_like(returns),
            next_observations=None,
            next_actions=None,
            weights=self._is_valid[offsets],
            indices=storage_indices,
        )

    def update_priorities(self, indices: Tensor, priorities: Tensor) -> None:
        """Every transition is used once per epoch."""

    def state_dict(self) -> dict[str, Tensor]:
        return {"values": self._values}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._values.copy_(state["values"])
        self._has_value_scale |= bool(state["values"].any())

    def _compute_returns(self, start: int) -> None:
        storage = self.storage
        next_indices = torch.arange(self._size, device=storage.device) + start + storage.num_envs
        next_indices = (next_indices % storage.capacity).view(-1, storage.num_envs)
        is_valid = (storage.ages[next_indices] > 0).float()
        # The trace continues only where the next transition is in the same episode.
        lambdas = self._recipe.trace_lambda * is_valid.roll(-1, 0)
        returns = td.lambda_returns(
            storage.rewards[next_indices],
            storage.discounts[next_indices],
            self._values[next_indices],
            lambdas,
        )
        self._returns.copy_(returns.flatten())
        self._is_valid.copy_(is_valid.flatten())
