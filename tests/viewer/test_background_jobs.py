"""Rollouts and what-if."""

import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from qcade.viewer.playback.controller import PlaybackController
from qcade.viewer.playback.rollouts import ROLLOUT_COUNT, Rollouts


class GambleEnv(gymnasium.Env):
    """Action a pays 1 with probability `WIN_RATES[a]`. The episode ends with probability 0.2."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(3)
    WIN_RATES = np.array([0.5, 0.0, 1.0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward = float(self.np_random.random() < self.WIN_RATES[action])
        return 0, reward, bool(self.np_random.random() < 0.2), False, {}


def finish_jobs(playback):
    while playback.run_background_step():
        pass


def test_rollouts_match_known_q_values(make_constant_agent, make_playback):
    # The agent always takes action 0, and overestimates its value of 0.5 / (1 − 0.9 × 0.8).
    playback = make_playback(make_constant_agent(GambleEnv, [3, 0, 0], gamma=0.9), 2, seed=1)
    assert playback.record.step == 2 and not playback.record.ended
    rollouts = Rollouts(playback.stepper.make_background_stepper(), playback.record, count=400)
    playback.rollouts = rollouts
    finish_jobs(playback)
    expected = GambleEnv.WIN_RATES + 0.72 * 0.5 / 0.28
    for (mean, margin, sample_count), q_value in zip(rollouts.estimates, expected, strict=True):
        assert abs(mean - q_value) < margin < 0.2 and sample_count == 400


def test_rollouts_bootstrap_beyond_horizon(make_constant_agent, make_playback):
    playback = make_playback(make_constant_agent("MountainCar-v0", [-2, -2, -2], gamma=0.5), 3)
    playback.start_rollouts()
    finish_jobs(playback)
    assert playback.rollouts.estimates == ((-2, 0, ROLLOUT_COUNT),) * 3


def test_atari_reseed_changes_only_future_sticky_actions(get_agent, make_playback):
    env = (playback := make_playback(get_agent("pong"), 30)).stepper.env

    def play(seed):
        list(env.restore(env.reseed(playback.record.snapshot, seed)))
        return [env.step(2 + step % 2, False).observation.tobytes() for step in range(12)]

    assert play(1) == play(1) != play(2)


@pytest.mark.parametrize("game", ["pong", "CartPole-v1"])
def test_background_jobs_leave_episode_unchanged(game, get_agent, make_playback):
    expected = make_playback(get_agent(game), 8).record.observation
    playback = make_playback(get_agent(game), 3)
    playback.start_rollouts()
    for _ in range(5):
        for _ in range(7):
            assert playback.run_background_step()
        playback.step()
    assert np.array_equal(playback.record.observation, expected)


def test_background_jobs_stop_at_deadline(get_agent, make_playback):
    controller = PlaybackController([playback := make_playback(get_agent("CartPole-v1"))])
    playback.start_rollouts()
    controller.run_background_jobs(time.perf_counter())
    assert playback.rollouts.estimates == (None, None)
    controller.run_background_jobs(np.inf)
    assert {estimate.sample_count for estimate in playback.rollouts.estimates} == {ROLLOUT_COUNT}


@pytest.mark.parametrize("game", ["breakout", "CartPole-v1", "FrozenLake8x8-v1"])
def test_what_if_predicts_both_endings(game, get_agent, make_playback):
    original = make_playback(get_agent(game))
    original.fast_forward(10_000)
    playback = make_playback(get_agent(game), 5)
    playback.seek(2)
    action = 1 if playback.record.action != 1 else 0
    playback.start_what_if(action)
    what_if = playback.what_if
    # Rollouts share the background environment, and interrupt the what-if.
    for _ in range(3):
        playback.run_background_step()
    playback.start_rollouts()
    for _ in range(20):
        playback.run_background_step()
    playback.rollouts = None
    finish_jobs(playback)
    playback.fast_forward(10_000)
    for branch, played in ((what_if.original, original), (what_if.alternative, playback)):
        assert branch.action == played.history[2].action
        assert (branch.last_record.step, branch.last_record.score) == (
            played.record.step,
            played.record.score,
        )
    assert what_if.alternative.action == action != what_if.original.action


def test_what_if_keeps_original_and_weights(scripted_agent, get_agent, scripted_env, make_playback):
    playback = make_playback(scripted_agent, 10)
    playback.start_what_if(1)
    playback.start_what_if(1)
    playback.latest_q_function = get_agent(scripted_env)
    finish_jobs(playback)
    what_if = playback.what_if
    assert (what_if.original.last_record.score, what_if.alternative.last_record.score) == (1, 0.75)
    assert what_if.original.total - what_if.alternative.total == pytest.approx(0.25)
    playback.fast_forward(240)
    assert playback.q_function is scripted_agent
    playback.step()
    playback.step()
    assert playback.q_function is get_agent(scripted_env)
