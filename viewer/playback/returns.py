"""The discounted returns that followed a sequence of steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qcade.viewer.playback.step_record import StepRecord


def compute_realised_returns(records: Sequence[StepRecord]) -> tuple[np.ndarray, np.ndarray]:
    """Each record's return, and the weight in it of rewards that are not yet known.

    The agent's last value estimate substitutes for those rewards. Treating them as 0 would make
    every recent prediction look too high.
    """
    total, weight = 0.0, 1.0
    totals, weights = [], []
    successor = None
    for record in reversed(records):
        if successor and successor.td and successor.step == record.step + 1:
            total = successor.td.reward + successor.td.discount * total
            weight *= successor.td.discount
        else:
            total, weight = (0.0, 0.0) if record.terminated else (record.value, 1.0)
        totals.append(total)
        weights.append(weight)
        successor = record
    return np.array(totals[::-1]), np.array(weights[::-1])


@dataclass
class ReturnAccumulator:
    """The discounted return from one step, accumulated as later records arrive."""

    last_record: StepRecord
    reward_sum: float = 0.0
    weight: float = 1.0
    """The discount on all rewards after `last_record`."""

    def add_record(self, record: StepRecord) -> None:
        assert record.td
        self.reward_sum += self.weight * record.td.reward
        self.weight *= record.td.discount
        self.last_record = record

    @property
    def total(self) -> float:
        """It bootstraps from the last record's value, as training does at a truncation."""
        return self.reward_sum + self.weight * self.last_record.value
