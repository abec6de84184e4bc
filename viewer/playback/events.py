"""Detection of the steps that the timeline marks and that the jump keys go to."""

import math

from qcade.viewer.playback.scale import DECISIVE_SPREAD
from qcade.viewer.playback.step_record import Event, StepRecord

# The TD error of a surprise, as a fraction of the bars' scale.
_SURPRISE_ERROR = 0.4
# An event's condition must have been false for this many steps, so a run of steps is one event.
_DEBOUNCE_STEPS = 15


def compute_event_strength(event: Event, record: StepRecord, max_gap: float) -> float:
    """At least 1 where the event's condition holds."""
    if event == Event.DECISIVE:
        return 0.0 if record.ended else record.spread / (DECISIVE_SPREAD * max_gap)
    if event == Event.SURPRISE:
        return abs(record.td.error) / (_SURPRISE_ERROR * max_gap) if record.td else 0.0
    if record.lives or record.life_lost:
        return float(record.life_lost or record.terminated)
    # Without a life counter, a negative reward is the equivalent, as a conceded point is in Pong.
    return float(record.terminated or record.reward < 0)


class EventDetector:
    def __init__(self) -> None:
        self._last_steps: dict[Event, float] = {}

    def detect_events(self, record: StepRecord, max_gap: float) -> tuple[Event, ...]:
        events = []
        for event in Event:
            if compute_event_strength(event, record, max_gap) >= 1:
                elapsed_steps = record.step - self._last_steps.get(event, -math.inf)
                # It is not positive after a rewind or a reset.
                if not 0 < elapsed_steps <= _DEBOUNCE_STEPS or (
                    event == Event.LIFE_LOST and (record.life_lost or record.terminated)
                ):
                    events.append(event)
                self._last_steps[event] = record.step
        return tuple(events)
