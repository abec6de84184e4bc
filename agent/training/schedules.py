"""How ε, the learning rate and the number of updates follow a run's progress."""

from dataclasses import dataclass, replace

from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.config import Budget, Initialization
from qcade.agent.training.state import TrainingState

# However short the budget, ε reaches its final value within this fraction of it.
_MAX_EXPLORATION_FRACTION = 0.3
_MIN_LEARNING_RATE_SCALE = 0.02
# After an extension, the learning rate needs this fraction of the remaining budget to rise by 1.
_RAMP_FRACTION = 0.25
# A trained network's learning rate rises over this many updates, while its buffer is still small.
_FINE_TUNING_RAMP_UPDATES = 8_000


@dataclass(frozen=True)
class Schedules:
    recipe: Recipe
    budget: Budget
    max_warmup_fraction: float = 1.0
    initialization: Initialization | None = None

    def get_progress(self, state: TrainingState) -> float:
        return self.budget.get_progress(state.frames, state.seconds)

    def get_warmup_frames(self, state: TrainingState) -> int:
        return state.shortened_warmup_frames or self.recipe.warmup_frames

    def is_warmup(self, state: TrainingState) -> bool:
        return state.frames < self.get_warmup_frames(state)

    def is_random_warmup(self, state: TrainingState) -> bool:
        """An agent that can already play the game fills the buffer with its own play."""
        can_play = self.initialization is not None and self.initialization.is_same_game
        return self.is_warmup(state) and not can_play

    def get_epsilon(self, state: TrainingState) -> float:
        if self.is_random_warmup(state):
            return 1.0
        fraction = state.epsilon_progress
        return self.recipe.epsilon_start * (1 - fraction) + self.recipe.epsilon_final * fraction

    def advance_epsilon(self, state: TrainingState) -> None:
        if self.is_warmup(state):
            self._shorten_warmup(state)
        else:
            learning_frames = state.frames - self.get_warmup_frames(state)
            by_frames = learning_frames / self.recipe.exploration_frames
            by_budget = self.get_progress(state) / _MAX_EXPLORATION_FRACTION
            state.epsilon_progress = min(max(state.epsilon_progress, by_frames, by_budget), 1.0)

    def _shorten_warmup(self, state: TrainingState) -> None:
        time_fraction = state.seconds / self.budget.seconds if self.budget.seconds else 0.0
        # Start-up counts as time too, so the frames must also fill a batch.
        if self.max_warmup_fraction <= time_fraction < 1 and state.frames >= self.recipe.batch_size:
            state.shortened_warmup_frames = state.frames

    def get_learning_rate_scale(self, state: TrainingState) -> float:
        """1, and then a linear decay over the last `decay_share` of the budget."""
        decay_share = self.recipe.decay_share
        scale = min((1 - self.get_progress(state)) / decay_share, 1.0) if decay_share else 1.0
        if self.initialization:
            scale *= min(self.count_due_updates(state) / _FINE_TUNING_RAMP_UPDATES, 1.0)
        if state.ramp_start and decay_share:
            start_progress, start_scale = state.ramp_start
            elapsed = (self.get_progress(state) - start_progress) / (1 - start_progress)
            scale = min(scale, start_scale + elapsed / _RAMP_FRACTION)
        return max(min(scale, 1.0), _MIN_LEARNING_RATE_SCALE)

    def start_learning_rate_ramp(self, state: TrainingState, previous_budget: Budget) -> None:
        """A larger budget raises a decayed learning rate gradually, and never in one jump."""
        if previous_budget != self.budget:
            scale = replace(self, budget=previous_budget).get_learning_rate_scale(state)
            state.ramp_start = self.get_progress(state), scale

    def pause_updates(self, state: TrainingState) -> None:
        """Let an empty replay buffer refill, as it first did during the warm-up."""
        if self.recipe.memory == "replay":
            state.paused_frames += min(self.get_warmup_frames(state), state.frames)

    def count_due_updates(self, state: TrainingState) -> int:
        """The total by now, which depends on frames and not on the number of environments."""
        learning_frames = state.frames - self.get_warmup_frames(state) - state.paused_frames
        return int(learning_frames // self.recipe.update_period_frames)
