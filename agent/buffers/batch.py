"""What a buffer gives to an update."""

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """B transitions of up to n steps each."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    """The discounted sum up to `next_observations`, or the whole return if those are None."""
    discounts: Tensor
    """The weight of the next observation's value: γⁿ, or 0 after termination."""
    next_observations: Tensor | None
    next_actions: Tensor | None
    weights: Tensor
    """Importance weights. A sample between two episodes gets 0, so the batch size is fixed."""
    indices: Tensor
    """Storage indices, for `update_priorities`."""
