"""Gymnasium ids, modules and factories."""

import sys
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import check_env
from msgspec.structs import replace
from toys import Catch, Cliff

import qcade
from qcade.agent.environments.factory import EnvFactory, find_env_factory, restore_env_factory
from qcade.common.errors import QcadeError

PAIR = spaces.Box(-1, 1, (2,))
TWO = spaces.Discrete(2)


class ConstantEnv(gymnasium.Env):
    """Shows one observation forever. The reward is the action."""

    def __init__(self, observation_space=PAIR, action_space=TWO, observation=(0, 0)):
        self.observation_space, self.action_space = observation_space, action_space
        self.observation = observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action), False, False, {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("game", "kind", "shape"),
    [
        ("CartPole-v1", "vector", (4,)),
        ("cartpole", "vector", (4,)),
        ("Acrobot-v1", "vector", (6,)),
        ("FrozenLake-v1", "vector", (16,)),
        (Cliff, "vector", (12,)),
        (Catch, "pixels", (4, 84, 84)),
    ],
)
def test_wrapped_env_passes_checker(game, kind, shape):
    env_factory = find_env_factory(game)
    env = env_factory.make_env()
    check_env(env, skip_render_check=True)
    observation, _ = env.reset(seed=0)
    assert (env_factory.env_config.kind, observation.shape) == (kind, shape)
    assert observation.dtype == env_factory.env_config.observation_dtype


RED = np.zeros((6, 8, 3), np.uint8)
RED[:3, :4, 0] = 255
GREY = np.where(RED[..., 0], 76, 0).astype(np.uint8)


@pytest.mark.parametrize(
    "image",
    [RED, RED.transpose(2, 0, 1), np.dstack([RED, GREY]), GREY, GREY[None], GREY[..., None]],
    ids=["rgb", "channels first", "rgba", "grey", "one first", "one last"],
)
def test_image_layouts(image):
    game = partial(ConstantEnv, spaces.Box(0, 255, image.shape, np.uint8), observation=image)
    observation, _ = find_env_factory(game, "image").with_frames(2, 2).make_env().reset()
    assert observation.tolist() == [[[0, 0], [0, 0]], [[76, 0], [0, 0]]]


def test_action_space_offset():
    env = find_env_factory(
        partial(ConstantEnv, action_space=spaces.Discrete(3, start=-1))
    ).make_env()
    env.reset()
    assert [env.step(action)[1] for action in range(3)] == [-1, 0, 1]


def test_frame_cap_and_next_step_autoreset():
    config = replace(find_env_factory(ConstantEnv).env_config, frame_cap=2)
    with closing(EnvFactory(config, ConstantEnv).make_vector_env(1)) as vector_env:
        steps = [vector_env.reset([0])]
        for _ in range(4):
            vector_env.step_async(np.array([1]))
            steps.append(vector_env.step_wait())
    seen = [(step.first[0], step.truncated[0], step.rewards[0]) for step in steps]
    assert seen == [(1, 0, 0), (0, 0, 1), (0, 1, 1), (1, 0, 0), (0, 0, 1)]


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ("Pendulum-v1", "needs Discrete actions"),
        (partial(ConstantEnv, action_space=spaces.MultiDiscrete([2, 2])), "needs Discrete actions"),
        (partial(ConstantEnv, action_space=spaces.Discrete(5000)), "5000 actions"),
        (partial(ConstantEnv, spaces.Sequence(PAIR)), "observation space Sequence"),
        ("MiniGrid-Empty-5x5-v0", "as in `module:Id`"),
        (ConstantEnv(), "a function that returns a new environment"),
        (dict, "returned dict, not a gymnasium.Env"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (gymnasium.Env, "action_space"),
        ("no_such_module:Game-v0", "No module named 'no_such_module'"),
    ],
)
def test_unsupported_env_error(game, message):
    with pytest.raises(QcadeError, match=message):
        find_env_factory(game)


def test_shared_env_instance_error():
    shared = ConstantEnv()
    with pytest.raises(QcadeError, match="new environment"):
        find_env_factory(lambda: shared).make_vector_env(2)


def test_nan_observation_error():
    vector_env = find_env_factory(partial(ConstantEnv, observation=(0, np.nan))).make_vector_env(1)
    with pytest.raises(QcadeError, match="an observation of NaN"):
        vector_env.reset([0])


def test_registered_id_precedes_rom(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Tetris-v0", Catch)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert [find_env_factory(name).env_config.kind for name in (spec.id, "tetris")] == [
        "pixels",
        "atari",
    ]


def test_sticky_requires_atari():
    with pytest.raises(QcadeError, match="Atari setting"):
        find_env_factory(Catch).with_sticky(0.25)


@pytest.fixture
def forget_module(tmp_path, monkeypatch):
    """Puts `own_games.py` in the working directory, and gives a way to undo its import."""
    source = "import gymnasium\ngymnasium.register('OwnCatch-v0', 'toys:Catch')\n"
    (tmp_path / "own_games.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def forget():
        sys.modules.pop("own_games", None)
        gymnasium.registry.pop("OwnCatch-v0", None)

    yield forget
    forget()


def test_module_import_requires_env_argument(forget_module):
    config = find_env_factory("own_games:OwnCatch-v0").env_config
    forget_module()
    with pytest.raises(QcadeError, match="env=own_games:OwnCatch-v0"):
        restore_env_factory(EnvFactory(config), None).make_env()
    assert "own_games" not in sys.modules
    env = restore_env_factory(EnvFactory(config), "own_games:OwnCatch-v0").make_env()
    assert isinstance(env.unwrapped, Catch)


def test_env_function_must_be_given_and_match():
    config = find_env_factory(Catch).with_frames(20, 2).env_config
    with pytest.raises(QcadeError, match="env=Catch"):
        restore_env_factory(EnvFactory(config), None).make_env()
    with pytest.raises(QcadeError, match="needs 3 actions and pixels"):
        restore_env_factory(EnvFactory(config), Cliff)
    assert restore_env_factory(EnvFactory(config), Catch).make_env().reset()[0].shape == (2, 20, 20)


@pytest.mark.parametrize("is_registered", [True, False])
def test_own_time_limit_above_frame_cap(monkeypatch, is_registered):
    spec = gymnasium.envs.registration.EnvSpec(
        "Long-v0", ConstantEnv, max_episode_steps=120_000, disable_env_checker=True
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    game = spec.id if is_registered else lambda: wrappers.TimeLimit(ConstantEnv(), 120_000)
    env = find_env_factory(game).make_env().env  # Below the slow flattening.
    env.reset()
    assert [index for index in range(1, 120_001) if env.step(0)[3]] == [120_000]


def test_wrapped_atari_reports_true_protocol(monkeypatch):
    def make_breakout():
        env = gymnasium.make("ALE/Breakout-v5", frameskip=1)
        return wrappers.FrameStackObservation(wrappers.AtariPreprocessing(env), 4)

    spec = gymnasium.envs.registration.EnvSpec("MyBreakout-v0", lambda: make_breakout())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    agent = qcade.Agent.untrained("toys:MyBreakout-v0")
    result = qcade.evaluate(agent, 1, max_steps=5, threads=1)
    assert (result.sticky, result.frames, result.noop_max) == (0.25, 20, 31)
    assert result.human_normalised == pytest.approx((result.mean - 1.7) / (30.5 - 1.7))
    assert agent.env_config.frame_cap == 108_000
    with pytest.raises(QcadeError, match="repeat_action_probability"):
        qcade.evaluate(agent, 1, sticky=0)
