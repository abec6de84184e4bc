"""Selection of the parts of an episode that are worth showing."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from qcade.viewer.playback.events import compute_event_strength
from qcade.viewer.playback.step_record import Event, StepRecord

# The fraction of a clip that precedes its event.
_LEAD_FRACTION = 0.65


class Clip(NamedTuple):
    start_step: int
    caption: str


def select_highlights(
    records: Sequence[StepRecord], count: int, clip_steps: int, max_gap: float
) -> list[Clip]:
    """At most `count` disjoint clips in chronological order, from consecutive `records`.

    Each kind of highlight contributes its strongest remaining step in turn, which gives variety.
    """
    lead_steps = round(clip_steps * _LEAD_FRACTION)
    rewards = np.array([record.reward for record in records])
    # A triangular window puts the peak at the center of a burst of rewards.
    window = np.bartlett(2 * (clip_steps // 2) + 3)
    bursts = np.convolve(rewards, window)[len(window) // 2 :][: len(records)]
    strengths = {"big score": np.where(rewards > 0, bursts, 0)}
    for event in (Event.DECISIVE, Event.SURPRISE, Event.LIFE_LOST):
        values = np.array([compute_event_strength(event, record, max_gap) for record in records])
        strengths[event] = np.where(values >= 1, values, 0)
    # If these kinds run out, the largest remaining spreads fill the count.
    fallback = {"widest spread": np.array([record.spread for record in records]) + 1e-30}
    starts = np.clip(np.arange(len(records)) - lead_steps, 0, max(len(records) - clip_steps, 0))
    is_available = np.ones(len(records), bool)
    clips: list[Clip] = []
    for candidates in (strengths, fallback):
        for caption in cycle(candidates):
            if len(clips) == count or not any(
                (s * is_available > 0).any() for s in candidates.values()
            ):
                break
            remaining = candidates[caption] * is_available
            if remaining.max() > 0:
                start = starts[remaining.argmax()]
                clips.append(Clip(records[start].step, caption))
                is_available &= np.abs(starts - start) > clip_steps
    return sorted(clips)
