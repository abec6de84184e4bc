import copy

import numpy as np
import pytest
import scipy.stats
from msgspec.structs import replace

import qcade
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.inference.auto_fire import STALL_STEPS, AutoFire


def make_constant_agent(game, action, **settings):
    agent = qcade.Agent.untrained(game, hidden=8)
    agent.network.head.actions.bias[agent.action_names.index(action)] = 1e3
    agent.env_factory = EnvFactory(replace(agent.env_config, **settings))
    return agent


def test_evaluate_forces_fire_after_stall():
    result = qcade.evaluate(make_constant_agent("breakout", "LEFT"), episodes=2)
    assert result.forced_serves >= 10
    assert result.truncated == 0


def test_evaluate_counts_truncated_episodes():
    result = qcade.evaluate(make_constant_agent("freeway", "NOOP", frame_cap=400), episodes=3)
    assert (result.scores, result.truncated, result.frames) == ([0, 0, 0], 3, 1_200)
    assert result.ci95 == (0, 0)


def test_evaluate_sums_raw_rewards_over_lives():
    agent = make_constant_agent("space_invaders", "FIRE", sticky=0.0, noop_max=0)
    env = agent.make_env()
    env.reset(seed=0)
    rewards, lives, terminated = [], set(), False
    while not terminated:
        _, reward, terminated, _, info = env.step(agent.action_names.index("FIRE"))
        rewards.append(reward)
        lives.add(info["lives"])
    assert max(rewards) > 1 and len(lives) >= 3
    result = qcade.evaluate(agent, episodes=1)
    assert result.scores == [sum(rewards)]
    assert result.human_normalised == pytest.approx((sum(rewards) - 148.0) / (1668.7 - 148.0))


def test_episode_seeds_are_fixed():
    agent = qcade.Agent.untrained("CartPole-v1")
    many = qcade.evaluate(agent, episodes=50, epsilon=1)
    assert qcade.evaluate(agent, episodes=5, epsilon=1).scores == many.scores[:5]
    assert qcade.evaluate(agent, episodes=5, epsilon=1, seed=1).scores != many.scores[:5]
    interval = scipy.stats.ttest_1samp(many.scores, 0).confidence_interval()
    assert many.ci95 == pytest.approx(tuple(interval))
    assert many.human_normalised is None


def test_auto_fire_copy_is_independent():
    auto_fire = AutoFire(make_constant_agent("breakout", "NOOP").env_config)
    frames = [np.full((1, 2, 2), shade, np.uint8) for shade in range(2 * STALL_STEPS)]
    early = copy.copy(auto_fire)
    assert not any(auto_fire.get_forced_action(frame, 0) for frame in frames)
    assert not any(early.get_forced_action(frame, 0) for frame in frames)
    assert sum(auto_fire.get_forced_action(frame, 0) == 1 for frame in frames) == 2


@pytest.mark.parametrize("game", ["breakout", "CartPole-v1"])
def test_scores_are_independent_of_worker_count(game):
    agent = qcade.Agent.untrained(game, hidden=8)
    serial, parallel = (
        qcade.evaluate(agent, 8, epsilon=0.5, max_steps=120, threads=threads) for threads in (1, 2)
    )
    assert serial == parallel
    assert len(set(serial.scores)) > 1


def test_max_steps_truncates_and_progress_is_reported():
    frames = []
    agent = make_constant_agent("CliffWalking-v1", "0")
    result = qcade.evaluate(agent, episodes=2, max_steps=7, on_progress=frames.append)
    assert (result.scores, result.truncated, result.frame_cap) == ([-7, -7], 2, 7)
    assert frames == list(range(0, 15, 2))
