"""The scales of the bars and meters, and the length and emphasis of each relative bar."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from qcade.viewer.playback.step_record import StepRecord

# Near a square root, which shows a gap of 1% of the scale as 6% of the track.
_GAP_EXPONENT = 0.6
# The scale spans this multiple of the median spread, unless even the widest spreads are smaller.
_MEDIAN_SPREAD_MULTIPLE = 16
_MIN_GAP_PER_VALUE = 0.1
_CALIBRATION_COUNTS = frozenset(2**exponent for exponent in range(24))
_RELIABLE_SAMPLE_COUNT = 64
_MAX_SAMPLE_COUNT = 4096
# As fractions of `max_gap`.
_TIE_GAP_RANGE = (0.008, 0.035)
_STAKES_SPREAD_RANGE = (0.08, 0.18)
DECISIVE_SPREAD = 0.5


class Scale(NamedTuple):
    max_gap: float
    """The distance below the best Q-value at which a relative bar is empty."""
    min_value: float = 0.0
    max_value: float = 0.0
    """The range of the Q-values so far."""

    def compute_bar_fractions(self, gaps: Any) -> Any:
        """The fraction of its track that a relative bar fills: 1 for the best action."""
        return 1 - np.minimum(gaps / self.max_gap, 1) ** _GAP_EXPONENT

    def compute_stakes(self, spread: float) -> float:
        """0 for a near tie, rising to 1 for a decision that matters."""
        return float(np.interp(spread / self.max_gap, _STAKES_SPREAD_RANGE, (0, 1)))

    def compute_emphasis(self, q_values: np.ndarray) -> np.ndarray:
        """How strongly each action is highlighted, from 0 to 1.

        It is continuous in the Q-values, so it does not flicker when tied actions change rank.
        """
        gaps = q_values.max() - q_values
        closeness = np.interp(gaps / self.max_gap, _TIE_GAP_RANGE, (1, 0))
        return self.compute_stakes(float(gaps.max())) * closeness

    def describe_spread(self, spread: float) -> str:
        if spread >= DECISIVE_SPREAD * self.max_gap:
            return "decisive"
        return "near tie" if self.compute_stakes(spread) < 0.5 else "clear choice"


def merge_scales(scales: Iterable[Scale]) -> Scale:
    max_gaps, min_values, max_values = zip(*scales, strict=True)
    return Scale(max(max_gaps), min(min_values), max(max_values))


class ScaleTracker:
    """Fits a `Scale` to an agent. `max_gap` is revised only at geometrically spaced steps."""

    def __init__(self, has_unit_rewards: bool) -> None:
        # With clipped Atari rewards, one reward is a natural scale that needs no samples.
        self._min_gap = 1.0 if has_unit_rewards else 0.0
        self._min_sample_count = _RELIABLE_SAMPLE_COUNT if has_unit_rewards else 1
        self._spreads: deque[float] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._sample_count = 0
        self._max_magnitude = 0.0
        self.scale = Scale(1.0)

    def add_record(self, record: StepRecord) -> None:
        self.include_values(record.q_values)
        self._spreads.append(record.spread)
        self._sample_count += 1
        self._max_magnitude = max(self._max_magnitude, abs(record.value))
        if (
            self._sample_count >= self._min_sample_count
            and self._sample_count in _CALIBRATION_COUNTS
        ):
            self._calibrate()

    def include_values(self, values: np.ndarray) -> None:
        self.scale = self.scale._replace(
            min_value=min(self.scale.min_value, float(values.min())),
            max_value=max(self.scale.max_value, float(values.max())),
        )

    def _calibrate(self) -> None:
        median, p95, p99 = np.percentile(self._spreads, (50, 95, 99))
        floor = max(self._min_gap, _MIN_GAP_PER_VALUE * self._max_magnitude)
        # A few samples may include no wide spread, so they are no reason to shrink the scale.
        is_reliable = self._sample_count >= _RELIABLE_SAMPLE_COUNT
        ceiling = max(1.25 * p99, 0 if is_reliable else self.scale.max_gap)
        target = max(floor, p95, min(_MEDIAN_SPREAD_MULTIPLE * median, ceiling))
        if target > 0 and not 0.4 <= target / self.scale.max_gap <= 1.25:
            self.scale = self.scale._replace(max_gap=round_up_to_125(target))


def round_up_to_125(value: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= value)
