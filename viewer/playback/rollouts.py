"""Monte Carlo estimates of one state's Q-values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from qcade.agent.inference.evaluation import compute_mean_interval
from qcade.viewer.playback.returns import ReturnAccumulator
from qcade.viewer.playback.step_record import StepRecord
from qcade.viewer.playback.stepper import Stepper

ROLLOUT_COUNT = 30
# A rollout stops once the remaining rewards have this weight.
_MIN_WEIGHT = 0.05


class ReturnEstimate(NamedTuple):
    mean: float
    margin: float
    """Half the width of the 95% interval."""
    sample_count: int


class Rollouts:
    """Takes each action in the state of `record`, and then follows the agent's policy."""

    def __init__(self, stepper: Stepper, record: StepRecord, count: int = ROLLOUT_COUNT) -> None:
        self.record = record
        self.count = count
        self.estimates: tuple[ReturnEstimate | None, ...] = (None,) * len(record.q_values)
        self.job = self._run(stepper)
        """Does one environment step per iteration."""

    def _run(self, stepper: Stepper) -> Iterator[None]:
        returns: list[list[float]] = [[] for _ in self.estimates]
        for seed in range(self.count):
            # All actions get the same random draws, which reduces the noise in their differences.
            snapshot = stepper.env.reseed(self.record.snapshot, seed)
            for action, samples in enumerate(returns):
                rollout = ReturnAccumulator(replace(self.record, action=action, snapshot=snapshot))
                while rollout.weight > _MIN_WEIGHT and not rollout.last_record.ended:
                    yield from step_in_background(stepper, rollout)
                samples.append(rollout.total)
                low, high = compute_mean_interval(samples)
                estimate = ReturnEstimate((low + high) / 2, (high - low) / 2, len(samples))
                self.estimates = (*self.estimates[:action], estimate, *self.estimates[action + 1 :])


def step_in_background(stepper: Stepper, accumulator: ReturnAccumulator) -> Iterator[None]:
    """Add one record to `accumulator`, yielding after each unit of work."""
    yield from stepper.env.restore(accumulator.last_record.snapshot)
    accumulator.add_record(stepper.step(accumulator.last_record))
    yield
