"""Measuring the recent frames per second of training."""

from collections import deque
from typing import NamedTuple

_MIN_WINDOW_RECORDS = 6
# A rollout's or an episode's updates come in one burst, which can span many records with no frames.
_MIN_WINDOW_BURSTS = 10


class _Sample(NamedTuple):
    frames: int
    seconds: float
    burst_count: int


class SpeedMeter:
    """Averages over a sliding window, which spans several records and bursts of updates."""

    def __init__(self, frames: int, seconds: float, update_count: int) -> None:
        self._samples = deque([_Sample(frames, seconds, 0)])
        self._update_count = update_count
        self._burst_count = 0
        self._is_updating = False

    def observe_updates(self, update_count: int) -> None:
        """Call after each step and each update. A step after an update ends a burst."""
        is_updating = update_count > self._update_count
        self._burst_count += self._is_updating and not is_updating
        self._update_count, self._is_updating = update_count, is_updating

    def measure_speed(self, frames: int, seconds: float) -> float:
        """Call once per record."""
        samples = self._samples
        while (
            len(samples) > _MIN_WINDOW_RECORDS
            and self._burst_count - samples[1].burst_count >= _MIN_WINDOW_BURSTS
        ):
            samples.popleft()
        samples.append(_Sample(frames, seconds, self._burst_count))
        return (frames - samples[0].frames) / max(seconds - samples[0].seconds, 1e-3)
