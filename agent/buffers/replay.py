"""Experience replay (Lin 1992), with n-step returns, sampled by age or by priority."""

import numpy as np
import torch
from torch import Tensor

from qcade.agent import td
from qcade.agent.buffers.batch import Batch
from qcade.agent.buffers.storage import RingStorage
from qcade.agent.buffers.sum_tree import SumTree
from qcade.agent.devices.graphs import CudaGraphFunction
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.vector import TimeStep
from qcade.agent.recipes.recipe import Recipe


class ReplayBuffer:
    """A sample's age, as a fraction of the buffer, is uniform to the power `recency_exponent`."""

    def __init__(
        self,
        config: EnvConfig,
        recipe: Recipe,
        device: torch.device,
        generator: np.random.Generator,
    ) -> None:
        self.storage = RingStorage(config, recipe, recipe.replay_size // recipe.envs, device)
        self._recipe = recipe
        self._generator = generator
        self._step_offsets = torch.arange(1, recipe.n_step + 1, device=device) * recipe.envs

    @property
    def is_ready(self) -> bool:
        return self.storage.row_count > 1

    def add(self, frames: Tensor, step: TimeStep, actions: np.ndarray, values: np.ndarray) -> None:
        self.storage.append(frames, step, actions)

    def draw_samples(self, progress: float) -> tuple[np.ndarray, ...]:
        start, stop = bounds = self._get_index_bounds()
        ages = stop - 1 - self._generator.integers(start, stop, self._recipe.batch_size)
        # In this form, an exponent of 1 has no rounding error.
        factors = (ages / (stop - start)) ** (self._recipe.recency_exponent - 1)
        return stop - 1 - (ages * factors).astype(np.int64), bounds

    def gather_batch(self, *samples: Tensor) -> Batch:
        global_indices, bounds = samples
        return self._gather_transitions(global_indices, bounds[1])

    def update_priorities(self, indices: Tensor, priorities: Tensor) -> None:
        """Sampling by age has no priorities."""

    def state_dict(self) -> dict[str, Tensor]:
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """The storage holds all state."""

    def _get_index_bounds(self) -> np.ndarray:
        """The half-open range of global indices at which a transition can start."""
        storage = self.storage
        return np.array([storage.first_complete_row, storage.row_count - 1]) * storage.num_envs

    def _gather_transitions(self, global_indices: Tensor, newest_row_start: Tensor) -> Batch:
        """Up to n steps from each index, stopping at the episode's end and at the newest row."""
        storage = self.storage
        later_indices = global_indices[:, None] + self._step_offsets
        later_entries = later_indices % storage.capacity
        is_written = later_indices < newest_row_start + storage.num_envs
        mask = ((storage.ages[later_entries] > 0) & is_written).cumprod(1).bool()
        rewards, discounts = td.n_step_return(
            storage.rewards[later_entries], storage.discounts[later_entries], mask
        )
        endpoints = torch.cat([global_indices, global_indices + mask.sum(1) * storage.num_envs])
        storage_indices = endpoints % storage.capacity
        observations, next_observations = storage.gather_observations(endpoints).chunk(2)
        actions, next_actions = storage.actions[storage_indices].chunk(2)
        return Batch(
            observations=observations,
            actions=actions,
            rewards=rewards,
            discounts=discounts,
            next_observations=next_observations,
            next_actions=next_actions,
            weights=mask[:, 0].float(),
            indices=storage_indices[: len(global_indices)],
        )


class PrioritizedReplayBuffer(ReplayBuffer):
    """Schaul et al. 2016, proportional variant."""

    def __init__(
        self,
        config: EnvConfig,
        recipe: Recipe,
        device: torch.device,
        generator: np.random.Generator,
    ) -> None:
        super().__init__(config, recipe, device, generator)
        self.sum_tree = SumTree(self.storage.capacity, recipe.priority_exponent, device)
        self._add_priorities = CudaGraphFunction(self.sum_tree.add_priorities, device)
        # A new row completes the previous row, and invalidates the stacks of the oldest rows.
        self._affected_offsets = np.arange(-recipe.envs, config.stack * recipe.envs)

    def add(self, frames: Tensor, step: TimeStep, actions: np.ndarray, values: np.ndarray) -> None:
        storage = self.storage
        row_start = storage.row_count * storage.num_envs
        super().add(frames, step, actions, values)
        if self.is_ready:
            is_valid = np.zeros(len(self._affected_offsets), bool)
            is_valid[: storage.num_envs] = ~step.first
            self._add_priorities((row_start + self._affected_offsets) % storage.capacity, is_valid)

    def draw_samples(self, progress: float) -> tuple[np.ndarray, ...]:
        uniform = self._generator.random((2, self._recipe.batch_size), np.float32)
        start, final = self._recipe.importance_start, self._recipe.importance_final
        exponent = start * (1 - progress) + final * progress
        return uniform, self._get_index_bounds(), np.array(exponent, np.float32)

    def gather_batch(self, *samples: Tensor) -> Batch:
        uniform, (start, stop), exponent = samples
        indices = self.sum_tree.sample_indices(uniform)
        batch = self._gather_transitions(start + (indices - start) % self.storage.capacity, stop)
        weights = td.importance_weights(self.sum_tree.priorities[indices], exponent)
        return batch._replace(weights=batch.weights * weights)

    def update_priorities(self, indices: Tensor, priorities: Tensor) -> None:
        self.sum_tree.update_priorities(indices, priorities.to(self.storage.device))

    def state_dict(self) -> dict[str, Tensor]:
        return self.sum_tree.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.sum_tree.load_state_dict(state)
