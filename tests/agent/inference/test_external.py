"""`Agent.from_q_function`."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.atari_wrappers import AtariWrapper

import qcade
from qcade.agent.inference.loading import load_q_function
from qcade.viewer.playback.envs import make_rewindable_env
from qcade.viewer.playback.saliency import compute_saliency

SPACES = [
    spaces.Box(-1, 1, (3,), np.float64),
    spaces.Box(0, 255, (9, 7, 3), np.uint8),
    spaces.Box(0, 255, (4, 9, 7), np.uint8),
    spaces.Box(0, 1, (4, 9, 7, 1), np.float32),
    spaces.Box(-5, 5, (2, 6), np.int64),
    spaces.Discrete(5, start=2),
    spaces.MultiBinary(3),
    spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]),
    spaces.Dict(position=spaces.Box(0, 1, (2,)), key=spaces.Discrete(2)),
]


class RandomObservations(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space, log):
        self.observation_space, self.log = space, log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.log.append(self.observation_space.sample())
        return self.log[-1], {}

    def step(self, action):
        return self.log[-1], float(action), True, False, {}


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_function_receives_untouched_observations(space, tmp_path):
    emitted, received = [], []

    def compute_q_values(batch):
        received.append(batch)
        return [[0, 1]] * (len(batch) if space.shape else 1)

    agent = qcade.Agent.from_q_function(
        compute_q_values, partial(RandomObservations, space, emitted)
    )
    assert qcade.evaluate(agent, episodes=1).scores == [1]
    expected = gymnasium.vector.utils.create_empty_array(space, 1)
    expected = gymnasium.vector.utils.concatenate(space, emitted[-1:], expected)
    assert data_equivalence(received[-1], expected, exact=True)
    assert agent.act(emitted[-1]) == 1
    qcade.record(agent, tmp_path / "a.gif", seconds=0.1, saliency=True, size="320x180")
    assert (tmp_path / "a.gif").stat().st_size


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda batch: np.zeros(2),
            r"<lambda> returned a float64 ndarray of shape \[2\].*\[1, 2\]",
        ),
        (lambda batch: None, "returned None"),
        (torch.nn.Linear(3, 2), r"Linear raised RuntimeError when given a float32 ndarray"),
        ("pong", "function must be"),
    ],
)
def test_invalid_q_function_error(function, message):
    with pytest.raises(qcade.ConfigError, match=message):
        qcade.Agent.from_q_function(function, "CartPole-v1")


def test_module_runs_in_eval_mode_and_cannot_be_saved(tmp_path):
    module = torch.nn.Sequential(torch.nn.Dropout(1.0), torch.nn.Linear(4, 2, bias=False))
    agent = qcade.Agent.from_q_function(module, "CartPole-v1")
    assert agent.q_values(np.ones((3, 4))).all() and module[0].training
    with pytest.raises(qcade.ConfigError, match="its own library"):
        agent.save(tmp_path / "a.safetensors")


def make_space_invaders():
    return AtariWrapper(gymnasium.make("SpaceInvadersNoFrameskip-v4"), noop_max=0)


def always_fire(batch):
    return np.tile([0, 1, 0, 0, 0, 0], (len(batch), 1))


def test_atari_score_is_raw_and_spans_all_lives():
    """The wrapper clips rewards, and ends its episode at each lost life."""
    agent = qcade.Agent.from_q_function(always_fire, make_space_invaders)
    result = qcade.evaluate(agent, episodes=1)
    assert result.scores[0] % 5 == 0 and result.scores[0] > 100
    assert result.human_normalised == pytest.approx((result.mean - 148) / (1668.7 - 148))
    env, terminated, lives = agent.make_env(), False, set()
    env.reset(seed=0)
    while not terminated:
        *_, terminated, _, info = env.step(1)
        lives.add(info["lives"])
    assert env.unwrapped.ale.game_over() and lives >= {1, 2, 3}


@pytest.mark.parametrize("source", ["ALE/SpaceInvaders-v5", make_space_invaders])
def test_wrapped_atari_rewinds_exactly(source):
    agent = qcade.Agent.from_q_function(always_fire, source)
    env = make_rewindable_env(agent.env_factory)
    env.reset(3)
    steps = [env.step(index % 6, capture=True) for index in range(50)]
    list(env.restore(steps[39].snapshot))
    replayed = [env.step(index % 6, capture=True) for index in range(40, 50)]
    np.testing.assert_array_equal(
        [step.frames for step in replayed], [step.frames for step in steps[40:]]
    )
    assert len(steps[0].frames) == len(steps[0].audio) == 4


def test_saliency_without_gradients_finds_used_pixels():
    def compute_q_values(batch):
        return np.stack([batch[:, 2:6, 22:26].max((1, 2)), np.zeros(len(batch))], 1)

    env = partial(RandomObservations, spaces.Box(0, 255, (28, 28), np.uint8), [])
    q_function = load_q_function(qcade.Agent.from_q_function(compute_q_values, env))
    observation = np.zeros((1, 28, 28), np.uint8)
    observation[0, [3, 20], [24, 5]] = 255
    saliency = compute_saliency(q_function, observation, 0)
    assert saliency[3, 24] == 1 and saliency[20, 5] == 0
