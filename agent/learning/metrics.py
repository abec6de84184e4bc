"""Learning metrics, accumulated on the device and read periodically."""

from typing import NamedTuple

import torch
from torch import Tensor

from qcade.common.errors import DivergenceError

_RECENT_BATCHES = 16


class MetricsSummary(NamedTuple):
    loss: float | None = None
    mean_q: float | None = None
    action_gap: float | None = None
    """The best action's value minus the second best's."""
    q_spread: float | None = None
    """The largest standard deviation of one action's value over the last batch's states."""


class LearnerMetrics:
    def __init__(self, device: torch.device) -> None:
        self._loss_sum = torch.zeros((), device=device)
        # The number of updates, and the number after which the sum was still finite.
        self._update_count = torch.zeros(1, dtype=torch.int64, device=device)
        self._finite_count = torch.zeros(1, dtype=torch.int64, device=device)
        self._recent_q_values: Tensor | None = None
        self._summary = MetricsSummary()

    def add_update(self, loss: Tensor, q_values: Tensor) -> None:
        if self._recent_q_values is None:
            self._recent_q_values = q_values.new_zeros(_RECENT_BATCHES, *q_values.shape)
        self._recent_q_values.index_copy_(0, self._update_count % _RECENT_BATCHES, q_values[None])
        self._loss_sum += loss
        self._finite_count += self._loss_sum.isfinite()
        self._update_count += 1

    def read_summary(self, total_updates: int) -> MetricsSummary:
        """Over the updates since the previous call, or else as before. Raises on a NaN loss."""
        count = int(self._update_count)
        if not count or self._recent_q_values is None:
            return self._summary
        if diverged_count := count - int(self._finite_count):
            raise DivergenceError(
                f"The loss became NaN or infinite at update {total_updates - diverged_count + 1:,}."
                " A lower learning_rate, or a max_gradient_norm, usually prevents that."
            )
        # On the host, since each new kind of CUDA kernel takes time to load.
        q_values = self._recent_q_values[:count].cpu()
        ranked = q_values.flatten(0, 1).sort(1, descending=True).values
        best, second_best = ranked[:, 0], ranked[:, :2][:, -1]
        last_values = q_values[(count - 1) % _RECENT_BATCHES]
        self._summary = MetricsSummary(
            float(self._loss_sum) / count,
            float(best.mean()),
            float((best - second_best).mean()),
            float(last_values.std(0).max()) if len(last_values) > 1 else None,
        )
        for accumulator in (self._loss_sum, self._update_count, self._finite_count):
            accumulator.zero_()
        return self._summary
