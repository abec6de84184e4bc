"""What the training loop requires of a buffer."""

from typing import Protocol

import numpy as np
from torch import Tensor

from qcade.agent.buffers.batch import Batch
from qcade.agent.buffers.storage import RingStorage
from qcade.agent.environments.vector import TimeStep


class Buffer(Protocol):
    """Sampling has a host half and a device half, so that the latter can be in a CUDA graph."""

    storage: RingStorage

    @property
    def is_ready(self) -> bool:
        """Whether a batch can be sampled now."""

    def add(self, frames: Tensor, step: TimeStep, actions: np.ndarray, values: np.ndarray) -> None:
        """Append one step of every environment. `values` is each observation's max Q."""

    def draw_samples(self, progress: float) -> tuple[np.ndarray, ...]:
        """The random numbers and other host values that select a batch."""

    def gather_batch(self, *samples: Tensor) -> Batch:
        """The batch that `samples` select, with no host reads."""

    def update_priorities(self, indices: Tensor, priorities: Tensor) -> None: ...

    def state_dict(self) -> dict[str, Tensor]:
        """The state that `storage` doesn't hold."""

    def load_state_dict(self, state: dict[str, Tensor]) -> None: ...
