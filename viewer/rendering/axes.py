"""Axes with round tick values, and number formatting for the panels."""

import math
from typing import Any, NamedTuple

from qcade.viewer.playback.scale import round_up_to_125


class Axis(NamedTuple):
    low: float
    high: float
    step: float

    @property
    def ticks(self) -> list[float]:
        first, last = round(self.low / self.step), round(self.high / self.step)
        return [index * self.step for index in range(first, last + 1)]

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def normalize(self, value: Any) -> Any:
        """The position of a value or an array on the axis, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


def make_axis(low: float, high: float, interval_count: int = 4) -> Axis:
    """Covers the range in steps of 1, 2 or 5 times a power of ten."""
    if high - low <= 1e-6 * abs(high):
        high = low + (abs(low) or 1.0)
    step = round_up_to_125((high - low) / interval_count)
    return Axis(math.floor(low / step) * step, math.ceil(high / step) * step, step)


def format_fixed(value: float, magnitude: float, sign: str = "") -> str:
    """The decimals depend only on `magnitude`, so a column of changing values keeps its width."""
    if not 0.01 <= magnitude < 1e5:
        return _use_minus_sign(f"{value:{sign}z.2e}".replace("e+0", "e").replace("e-0", "e-"))
    decimals = 4 - len(str(int(magnitude * 0.999))) + (magnitude <= 0.1)
    return _use_minus_sign(f"{value:{sign}z.{max(decimals, 0)}f}")


def format_compact(value: float) -> str:
    return _use_minus_sign(f"{value:z.0f}" if 1000 <= abs(value) < 1e7 else f"{value:z.4g}")


def _use_minus_sign(text: str) -> str:
    return text.replace("-", "−")
