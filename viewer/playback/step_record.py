"""One step, with all that is required to draw it and to continue the episode from it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import zstandard

from qcade.agent.inference.seeding import seed_episode


class ActionSource(StrEnum):
    """The values are stored in the trace's `chosen_by` column."""

    AGENT = "agent"
    AUTO_FIRE = "forced serve"
    HUMAN = "you"
    WHAT_IF = "what if"


class Event(StrEnum):
    LIFE_LOST = "lost life"
    SURPRISE = "surprise"
    DECISIVE = "decisive moment"


class EpisodeId(NamedTuple):
    """Episode `evaluation_index` of `evaluate(seed=seed)`, or else that of `reset(seed=seed)`."""

    seed: int
    evaluation_index: int | None = None

    @property
    def env_seed(self) -> int:
        index = self.evaluation_index
        return self.seed if index is None else seed_episode(self.seed, index)[0]

    def get_next(self) -> "EpisodeId":
        index = self.evaluation_index
        return EpisodeId(self.seed + 1) if index is None else EpisodeId(self.seed, index + 1)


class CompressedFrame:
    """A uint8 array. An Atari frame compresses about 100-fold."""

    def __init__(self, array: np.ndarray) -> None:
        self.shape = array.shape
        # The copy releases the compressor's worst-case allocation.
        self.data = bytes(memoryview(zstandard.compress(array.tobytes(), 1)))

    def decompress(self) -> np.ndarray:
        return np.frombuffer(zstandard.decompress(self.data), np.uint8).reshape(self.shape)


class TdStep(NamedTuple):
    """The transition that led to a step, with the reward and discount of the agent's objective."""

    prediction: float
    reward: float
    discount: float
    next_value: float

    @property
    def target(self) -> float:
        return self.reward + self.discount * self.next_value

    @property
    def error(self) -> float:
        return self.prediction - self.target


class HumanStats(NamedTuple):
    """The user's decisions in this episode, compared with the agent's."""

    decision_count: int = 0
    agreement_count: int = 0
    total_gap: float = 0.0

    @property
    def mean_gap(self) -> float:
        """The Q-value given up per decision. Unlike the sum, it is bounded by the spread."""
        return self.total_gap / max(self.decision_count, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class StepRecord:
    episode: EpisodeId
    step: int
    frames: tuple[CompressedFrame, ...]
    """The frames that led here. The last is on screen when the action is selected."""
    audio: tuple[np.ndarray, ...]
    observation: np.ndarray
    reward: float
    score: float
    lives: int
    life_lost: bool
    terminated: bool
    truncated: bool
    q_values: np.ndarray
    action: int
    action_source: ActionSource
    td: TdStep | None
    """None at the first step of an episode."""
    human_stats: HumanStats
    snapshot: Any
    auto_fire: Any
    events: tuple[Event, ...] = ()

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def greedy_action(self) -> int:
        return int(self.q_values.argmax())

    @cached_property
    def value(self) -> float:
        return float(self.q_values.max())

    @cached_property
    def spread(self) -> float:
        """The best Q-value minus the worst."""
        return self.value - float(self.q_values.min())

    @property
    def frame_bytes(self) -> int:
        return sum(len(frame.data) for frame in self.frames)

    def drop_env_state(self) -> "StepRecord":
        """A small copy, which can be charted but not displayed or continued."""
        return replace(
            self, frames=(), audio=(), observation=np.empty(0), snapshot=None, auto_fire=None
        )
