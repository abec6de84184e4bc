"""Sampling in proportion to priority (Schaul et al. 2016), on any device."""

import torch
from torch import Tensor

_BLOCK_SIZE = 256
_MIN_ERROR = 1e-6


class SumTree:
    """A sum tree of two levels, so that a batch takes a few tensor operations."""

    def __init__(self, capacity: int, exponent: float, device: torch.device) -> None:
        self._exponent = exponent
        self._blocks = torch.zeros(-(-capacity // _BLOCK_SIZE), _BLOCK_SIZE, device=device)
        self._block_sums = torch.zeros(len(self._blocks), device=device)
        self.priorities = self._blocks.view(-1)[:capacity]
        self.max_priority = torch.ones((), device=device)

    def add_priorities(self, indices: Tensor, is_valid: Tensor) -> None:
        """Valid transitions get the maximum priority so far, and the others get 0."""
        self.priorities[indices] = self.max_priority * is_valid
        self._update_block_sums(indices)

    def update_priorities(self, indices: Tensor, errors: Tensor) -> None:
        is_valid = self.priorities[indices] > 0
        priorities = errors.clamp(min=_MIN_ERROR) ** self._exponent * is_valid
        self.priorities.scatter_reduce_(0, indices, priorities, "amax", include_self=False)
        self.max_priority.clamp_(min=priorities.max())
        self._update_block_sums(indices)

    def sample_indices(self, uniform: Tensor) -> Tensor:
        """One index for each column of `uniform` [2, B], whose values lie in [0, 1)."""
        blocks = _sample_categorical(self._block_sums[None], uniform[:1])[0]
        offsets = _sample_categorical(self._blocks[blocks], uniform[1, :, None])[:, 0]
        return (blocks * _BLOCK_SIZE + offsets).clamp(max=len(self.priorities) - 1)

    def state_dict(self) -> dict[str, Tensor]:
        return {"priorities": self.priorities, "highest_priority": self.max_priority}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])
        self._block_sums.copy_(self._blocks.sum(1))

    def _update_block_sums(self, changed_indices: Tensor) -> None:
        blocks = changed_indices // _BLOCK_SIZE
        self._block_sums[blocks] = self._blocks.index_select(0, blocks).sum(1)


def _sample_categorical(weights: Tensor, uniform: Tensor) -> Tensor:
    cumulative = weights.cumsum(1)
    # A point in (0, total] never selects an entry of weight 0.
    indices = torch.searchsorted(cumulative, (1 - uniform) * cumulative[:, -1:])
    return indices.clamp(max=weights.shape[1] - 1)
