import itertools
from collections import Counter

import numpy as np
import pytest

from qcade.agent.acting.exploration import EpsilonZGreedy, ExplorationContext

GREEDY = 0
ACTION_COUNT = 1000


def sample_actions(max_duration, epsilon, first=False):
    policy, generator = EpsilonZGreedy(100, max_duration), np.random.default_rng(0)
    context = ExplorationContext(epsilon, 0.0, slice(0, 100), np.full(100, first))
    q_values = np.zeros((100, ACTION_COUNT), np.float32)
    return np.array([policy.select_actions(q_values, context, generator) for _ in range(1500)])


def count_durations(actions):
    runs = (run for env_actions in actions.T for _, run in itertools.groupby(env_actions))
    counts = Counter(len(list(run)) for run in runs)
    return {duration: count / counts.total() for duration, count in counts.items()}


@pytest.mark.parametrize("max_duration", [1, 3, 100])
@pytest.mark.parametrize("epsilon", [0.0, 0.1, 0.6, 1.0])
def test_epsilon_is_random_action_fraction(max_duration, epsilon):
    actions = sample_actions(max_duration, epsilon)[100:]
    assert (actions != GREEDY).mean() == pytest.approx(epsilon, rel=0.08)
    assert len(np.unique(actions)) == pytest.approx(ACTION_COUNT if epsilon else 1, rel=0.05)


def test_duration_follows_inverse_square_law():
    frequencies = count_durations(sample_actions(3, 1.0))
    assert [frequencies[n] for n in (1, 2, 3)] == pytest.approx([36 / 49, 9 / 49, 4 / 49], abs=0.01)


def test_repeated_action_ends_with_episode():
    assert count_durations(sample_actions(100, 1.0, first=True))[1] > 0.99
