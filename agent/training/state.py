"""A run's counters and random number generators."""

import statistics
from typing import Any, NamedTuple

import msgspec
import numpy as np

RECENT_EPISODES = 30


class TrainingState(msgspec.Struct):
    frames: int = 0
    seconds: float = 0.0
    episodes: int = msgspec.field(default=0, name="games")
    recent_scores: list[float] = []
    epsilon_progress: float = msgspec.field(default=0.0, name="explored")
    """How much of ε's decay is complete. It is saved, so a larger budget doesn't raise ε again."""
    recent_shaped_scores: list[float] = []
    evaluated_frames: int = 0
    """The frame of the last evaluation."""
    shortened_warmup_frames: int | None = None
    """The frame at which a budget in seconds ended the warm-up."""
    paused_frames: int = 0
    """Frames that refilled a discarded replay buffer, for which no updates are due."""
    ramp_start: tuple[float, float] | None = None
    """The progress and the learning rate scale at the last change of budget."""

    @property
    def recent_score(self) -> float | None:
        return statistics.fmean(self.recent_scores) if self.recent_scores else None

    @property
    def recent_shaped_score(self) -> float | None:
        return statistics.fmean(self.recent_shaped_scores) if self.recent_shaped_scores else None

    def add_episodes(self, scores: list[float], shaped_scores: list[float]) -> None:
        self.recent_shaped_scores = (self.recent_shaped_scores + shaped_scores)[-RECENT_EPISODES:]
        self.episodes += len(scores)
        self.recent_scores = (self.recent_scores + scores)[-RECENT_EPISODES:]


class Generators(NamedTuple):
    """Independent streams, so that a change to one part leaves the others' samples alone."""

    envs: np.random.Generator
    actor: np.random.Generator
    buffer: np.random.Generator
    learner: np.random.Generator

    @staticmethod
    def spawn(seed: int) -> "Generators":
        return Generators(*np.random.default_rng(seed).spawn(len(Generators._fields)))

    def state_dict(self) -> dict[str, dict[str, Any]]:
        """The 128-bit integers are hexadecimal strings, as JSON numbers are too short."""
        states = {name: dict(rng.bit_generator.state) for name, rng in self._asdict().items()}
        for state in states.values():
            state["state"] = {key: hex(value) for key, value in state["state"].items()}
        return states

    def load_state_dict(self, states: dict[str, dict[str, Any]]) -> None:
        for name, generator in self._asdict().items():
            integers = {key: int(value, 16) for key, value in states[name]["state"].items()}
            generator.bit_generator.state = states[name] | {"state": integers}
