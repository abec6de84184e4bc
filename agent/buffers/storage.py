"""The most recent steps of every environment, with each frame stored once."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from qcade.agent.devices.graphs import CudaGraphFunction
from qcade.agent.devices.transfer import copy_into, to_channels_last
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.vector import TimeStep, is_life_lost
from qcade.agent.recipes.objective import Objective
from qcade.agent.recipes.recipe import Recipe

# Action, reward, discount, age and priority.
_METADATA_BYTES = 8 + 4 + 4 + 1 + 4
_MEAN_FRAME_SAMPLES = 4096


def compute_transition_bytes(config: EnvConfig) -> int:
    return math.prod(config.frame_shape) * config.observation_dtype.itemsize + _METADATA_BYTES


class RingStorage:
    """One row per step, with one entry per environment.

    An entry holds an observation's newest frame, the reward and discount that came with it, and
    the action then chosen. Rows are numbered from the start of the run and are immutable. An
    entry's global index is `row * num_envs + env_index`, and its storage index is that modulo
    `capacity`. A transition links an entry to the next row's, unless that starts an episode.
    """

    def __init__(
        self, config: EnvConfig, recipe: Recipe, steps_per_env: int, device: torch.device
    ) -> None:
        self.num_envs = recipe.envs
        self.row_capacity = steps_per_env + config.stack
        self.capacity = self.row_capacity * self.num_envs
        self.row_count = 0
        self.device = device
        self._config = config
        self._objective = Objective.from_recipe(recipe)
        self._lives = np.zeros(self.num_envs, int)
        self._ages = np.zeros(self.num_envs, np.uint8)
        self._stack_offsets = torch.arange(config.stack - 1, -1, -1, device=device)
        self._write_metadata = CudaGraphFunction(self._scatter_metadata, device)
        dtype = torch.from_numpy(np.empty(0, config.observation_dtype)).dtype
        # Uninitialised, so that pages are committed only as the ring fills.
        self.frames = torch.empty(self.capacity, *config.frame_shape, dtype=dtype, device=device)
        self.actions = torch.zeros(self.capacity, dtype=torch.int64, device=device)
        self.rewards = torch.zeros(self.capacity, device=device)
        self.discounts = torch.zeros(self.capacity, device=device)
        # Steps since the episode started, saturating at the stack size.
        self.ages = torch.zeros(self.capacity, dtype=torch.uint8, device=device)

    @property
    def columns(self) -> dict[str, Tensor]:
        names = ("frames", "actions", "rewards", "discounts", "ages")
        return {name: getattr(self, name) for name in names}

    @property
    def first_stored_row(self) -> int:
        return max(self.row_count - self.row_capacity, 0)

    @property
    def first_complete_row(self) -> int:
        """The first row whose whole frame stack is still stored."""
        return self.first_stored_row and self.first_stored_row + self._config.stack - 1

    def get_row_slice(self, row: int, row_count: int = 1) -> slice:
        """The storage indices of consecutive rows, which must not wrap around."""
        start = row % self.row_capacity * self.num_envs
        return slice(start, start + row_count * self.num_envs)

    def append(self, frames: Tensor, step: TimeStep, actions: np.ndarray) -> None:
        life_lost = is_life_lost(self._lives, step.lives)
        rewards, discounts = self._objective.transform(
            step.shaped_rewards, step.terminated, life_lost
        )
        self._lives = step.lives
        self._ages = np.minimum(self._ages + 1, self._config.stack) * ~step.first
        row = self.get_row_slice(self.row_count)
        copy_into(self.frames[row], frames)
        self._write_metadata(
            np.arange(row.start, row.stop),
            actions,
            rewards.astype(np.float32),
            discounts.astype(np.float32),
            self._ages,
        )
        self.row_count += 1

    def gather_observations(self, global_indices: Tensor) -> Tensor:
        """The stacks that end at `global_indices`, zero-padded before an episode's start."""
        is_padding = self._stack_offsets > self.ages[global_indices % self.capacity, None]
        indices = (global_indices[:, None] - self._stack_offsets * self.num_envs) % self.capacity
        frames = self.frames.index_select(0, indices.flatten())
        if frames.is_cpu:
            frames.numpy()[is_padding.flatten().numpy()] = 0  # Writes only the padding frames.
        else:
            frames.flatten(1).masked_fill_(is_padding.view(-1, 1), 0)
        return to_channels_last(frames.view(len(global_indices), *self._config.observation_shape))

    def compute_mean_frame(self) -> Tensor:
        """As an observation, and rounded so that subtracting it from bytes is exact in bf16."""
        size = min(self.row_count, self.row_capacity) * self.num_envs
        indices = torch.linspace(0, size - 1, min(size, _MEAN_FRAME_SAMPLES), device=self.device)
        mean = self.frames[indices.long().clamp(max=size - 1)].float().mean(0).round()
        return mean.expand(self._config.stack, *mean.shape).reshape(self._config.observation_shape)

    def split_rows(self, start: int, max_row_count: int) -> Iterator[range]:
        """Ranges that cover the stored rows from `start` on, and that don't wrap around."""
        start = max(start, self.first_stored_row)
        while start < self.row_count:
            wrap_row = start - start % self.row_capacity + self.row_capacity
            stop = min(start + max_row_count, self.row_count, wrap_row)
            yield range(start, stop)
            start = stop

    def export_rows(self, rows: range) -> dict[str, Tensor]:
        """Views of each column."""
        indices = self.get_row_slice(rows.start, len(rows))
        return {name: column[indices] for name, column in self.columns.items()}

    def import_rows(self, rows: range, columns: dict[str, Tensor]) -> None:
        """Rows must be imported from oldest to newest."""
        for name, view in self.export_rows(rows).items():
            view.copy_(columns[name])
        self.row_count = rows.stop

    def _scatter_metadata(self, indices: Tensor, *values: Tensor) -> None:
        columns = (self.actions, self.rewards, self.discounts, self.ages)
        for column, column_values in zip(columns, values, strict=True):
            column[indices] = column_values
