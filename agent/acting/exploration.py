"""Turning Q-values into exploratory actions."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from qcade.common.errors import ConfigError
from qcade.common.user_code import describe_value, get_function_name


class ExplorationContext(NamedTuple):
    epsilon: float
    progress: float
    """The fraction of the budget that is spent."""
    env_slice: slice
    """The environments that the Q-values belong to."""
    first: np.ndarray
    """True for each of those whose episode starts at this step."""
    is_random_warmup: bool = False
    """If so, the Q-values are zeros, and ε is 1."""


class ExplorationPolicy(Protocol):
    def select_actions(
        self, q_values: np.ndarray, context: ExplorationContext, generator: np.random.Generator
    ) -> np.ndarray:
        """Q-values [N, A] to actions [N]."""


class EpsilonZGreedy:
    """ε-greedy, where a random action may repeat for several steps (Dabney et al. 2021).

    ε remains the fraction of actions that are random, whatever their duration.
    """

    def __init__(self, num_envs: int, max_duration: int) -> None:
        self._durations: np.ndarray = np.arange(1, max_duration + 1)
        probabilities = self._durations**-2.0 / (self._durations**-2.0).sum()
        self._mean_duration = probabilities @ self._durations
        self._duration_cdf = probabilities.cumsum()[:-1]
        self._random_actions = np.zeros(num_envs, np.int64)
        self._remaining_steps = np.zeros(num_envs, np.int64)

    def select_actions(
        self, q_values: np.ndarray, context: ExplorationContext, generator: np.random.Generator
    ) -> np.ndarray:
        num_envs, action_count = q_values.shape
        random_actions = self._random_actions[context.env_slice]
        remaining_steps = self._remaining_steps[context.env_slice]
        remaining_steps[context.first] = 0
        epsilon = context.epsilon
        start_probability = epsilon / (epsilon + (1 - epsilon) * self._mean_duration)
        start_uniform, duration_uniform = generator.random((2, num_envs))
        candidates = np.asarray(generator.integers(action_count, size=num_envs))
        starts = (remaining_steps == 0) & (start_uniform < start_probability)
        random_actions[starts] = candidates[starts]
        duration_indices = self._duration_cdf.searchsorted(duration_uniform[starts])
        remaining_steps[starts] = self._durations[duration_indices]
        is_random = remaining_steps > 0
        remaining_steps -= is_random
        return np.where(is_random, random_actions, q_values.argmax(1))


class CustomExploration:
    """A user's function, which takes over after the random warm-up."""

    def __init__(self, function: Callable[[np.ndarray, float, np.random.Generator], Any]) -> None:
        self._function = function

    def select_actions(
        self, q_values: np.ndarray, context: ExplorationContext, generator: np.random.Generator
    ) -> np.ndarray:
        num_envs, action_count = q_values.shape
        if context.is_random_warmup:
            return np.asarray(generator.integers(action_count, size=num_envs))
        result = self._function(q_values.copy(), context.progress, generator)
        actions, name = np.asarray(result), get_function_name(self._function)
        if actions.shape != (num_envs,) or actions.dtype.kind not in "iu":
            raise ConfigError(
                f"The exploration {name} returned {describe_value(result)}. Expected integers of "
                f"shape [{num_envs}], with one action per environment."
            )
        if actions.min() < 0 or actions.max() >= action_count:
            raise ConfigError(
                f"The exploration {name} returned {actions.tolist()}. Expected actions from 0 to "
                f"{action_count - 1}."
            )
        return actions.astype(np.int64)
