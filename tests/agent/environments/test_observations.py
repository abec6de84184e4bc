"""What each observation space is read as, and that no reading loses the cue."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, TransformObservation
from runs import train_small_run
from toys import Catch, Cue, count_greedy_wins, make_planned_trainer, spend_budget

import qcade
from qcade.agent.environments.factory import EnvFactory, find_env_factory, restore_env_factory


class Mission(spaces.Space):
    """Like MiniGrid's, a space that Gymnasium can't flatten."""


def make_array_cue(shape, dtype=np.uint8, high=255, value=None, index=(0, 0), low=0):
    """The cue is one element of the array."""

    def encode(cue):
        array = np.zeros(shape, dtype)
        array[index] = cue * (value or high)
        return array

    return Cue(spaces.Box(low, high, shape, dtype), encode)


def make_stack_cue(size, shape=(32, 32)):
    return FrameStackObservation(make_array_cue(shape, index=slice(16)), size)


def make_transposed_stack_cue():
    space = spaces.Box(0, 255, (32, 32, 4), np.uint8)
    return TransformObservation(make_stack_cue(4), lambda stack: stack.transpose(1, 2, 0), space)


def make_minigrid_cue():
    image = spaces.Box(0, 255, (7, 7, 3), np.uint8)
    space = spaces.Dict(image=image, direction=spaces.Discrete(4), mission=Mission())
    return Cue(
        space,
        lambda cue: {"image": np.full((7, 7, 3), 2, np.uint8), "direction": cue, "mission": "go"},
    )


NESTED = spaces.Dict(a=spaces.Tuple([spaces.Discrete(2, start=3), spaces.MultiBinary(2)]))
array = partial(partial, make_array_cue)
CASES = {
    "own stack": (partial(make_stack_cue, 4), "pixels stack", (4, 84, 84)),
    "own stack of 3": (partial(make_stack_cue, 3), "pixels stack", (3, 84, 84)),
    "own RGB stack": (partial(make_stack_cue, 4, (32, 32, 3)), "pixels stack", (4, 84, 84)),
    "own vector stack": (partial(make_stack_cue, 4, (20,)), "vector vector", (80,)),
    "transposed stack": (make_transposed_stack_cue, "pixels channels", (16, 84, 84)),
    "unmarked stack": (array((4, 32, 32), index=3), "pixels stack", (4, 84, 84)),
    "fourth channel": (array((32, 32, 4), index=(0, 0, 3)), "pixels channels", (16, 84, 84)),
    "RGB picture": (array((40, 32, 3)), "pixels image", (4, 84, 84)),
    "float picture": (array((40, 32, 3), np.float32, 1), "pixels image", (4, 84, 84)),
    "float map": (array((40, 40), np.float32, 1, 1e-4), "grid channels", (4, 40, 40)),
    "bool planes": (array((10, 10, 6), bool, 1, index=(9, 9, 5)), "grid channels", (24, 10, 10)),
    "bits": (array((10, 10, 3), high=1, index=(0, 0, 0)), "grid channels", (12, 10, 10)),
    "codes": (array((64, 64, 3), value=1, index=(0, 0, 2)), "grid channels", (12, 64, 64)),
    "signed codes": (array((9, 9), np.int64, 2000, -7, low=-9), "grid channels", (4, 9, 9)),
    "table": (array((5, 5), np.float32, np.inf, 0.5), "vector vector", (25,)),
    "five axes": (array((2, 2, 2, 2, 2), high=1), "vector vector", (32,)),
    "MiniGrid": (make_minigrid_cue, "vector vector", (151,)),
    "MultiDiscrete": (
        partial(Cue, spaces.MultiDiscrete([2, 3]), lambda cue: np.array([cue, 2])),
        "vector vector",
        (5,),
    ),
    "nested": (
        partial(Cue, NESTED, lambda cue: {"a": (3 + cue, np.ones(2, np.int8))}),
        "vector vector",
        (4,),
    ),
    "text": (partial(Cue, spaces.Text(3), lambda cue: "ab"[cue]), "vector vector", (3,)),
}


@pytest.mark.parametrize("name", CASES)
def test_inferred_reading_keeps_cue(name):
    game, reading, shape = CASES[name]
    env_factory = find_env_factory(game)
    config, env = env_factory.env_config, env_factory.make_env()
    assert f"{config.kind} {config.observation_choice}" == reading
    assert config.observation_shape == shape
    assert restore_env_factory(EnvFactory(config), game).env_config == config
    by_cue = {}
    for seed in range(12):
        env.reset(seed=seed)
        previous_cue, observation = env.unwrapped.cue, env.step(0)[0]
        assert env.observation_space.contains(observation)
        by_cue[previous_cue, env.unwrapped.cue] = observation
    assert not np.array_equal(by_cue[0, 0], by_cue[0, 1])


@pytest.mark.parametrize("name", ["own stack", "bits", "MiniGrid"])
def test_default_recipe_learns_cue(name):
    settings = {"frame_size": 32, "batch_size": 32, "update_period_frames": 8, "n_step": 1}
    trainer = make_planned_trainer(CASES[name][0], "fast", 2_400, gamma=0.5, **settings)
    spend_budget(trainer)
    assert count_greedy_wins(trainer) == 20


@pytest.mark.parametrize("name", ["own RGB stack", "fourth channel", "signed codes", "nested"])
def test_train_save_and_evaluate(name, tmp_path):
    game = CASES[name][0]
    agent = train_small_run(tmp_path, game, frames=300)
    loaded = qcade.load(tmp_path, env=game)
    observation, _ = loaded.make_env().reset(seed=1)
    np.testing.assert_array_equal(loaded.q_values(observation), agent.q_values(observation))
    assert qcade.evaluate(loaded, 2, threads=1).frames == 40


@pytest.mark.parametrize(
    ("choice", "shape"),
    [
        ("image", (4, 84, 84)),
        ("stack", (3, 10, 10)),
        ("channels", (12, 10, 10)),
        (" Vector", (300,)),
    ],
)
def test_observation_override(choice, shape):
    env_factory = find_env_factory(CASES["bits"][0], choice)
    env = env_factory.make_env()
    observations = [env.reset(seed=seed)[0] for seed in range(4)]
    assert observations[0].shape == shape
    assert np.max(observations) == (76 if choice == "image" else 1)
    assert (
        restore_env_factory(EnvFactory(env_factory.env_config), env_factory.env_function)
        == env_factory
    )


@pytest.mark.parametrize(
    ("game", "choice", "message"),
    [
        ("CartPole-v1", "image", "requires one array"),
        (CASES["bool planes"][0], "image", "1, 3 or 4 colour channels"),
        (Catch, "stack", "requires 3 or 4 axes"),
        ("pong", "vector", "doesn't apply to Atari"),
        ("CartPole-v1", "picture", "must be one of auto, image"),
        (partial(Cue, Mission(), str), "auto", "no part"),
    ],
)
def test_observation_error(game, choice, message):
    with pytest.raises(qcade.QcadeError, match=message):
        find_env_factory(game, choice)


def test_train_prints_reading(tmp_path, capsys):
    train_small_run(tmp_path, make_minigrid_cue, frames=40, quiet=False)
    expected = "as a vector of 151 numbers, leaving out mission (not numbers) (observation=vector)"
    assert expected in capsys.readouterr().err


def test_blackjack_observation_is_one_hot():
    observation, _ = find_env_factory("Blackjack-v1").make_env().reset(seed=0)
    player, dealer, ace = gymnasium.make("Blackjack-v1").reset(seed=0)[0]
    assert np.flatnonzero(observation).tolist() == [player, 32 + dealer, 43 + ace]


def test_v1_config_keeps_preprocessing():
    """Version 1 read these bits as a nearly black picture."""
    game = partial(make_array_cue, (10, 10, 3), high=1, index=(slice(None), slice(None), 1))
    v1_config = find_env_factory(partial(make_array_cue, (40, 40))).env_config
    env = restore_env_factory(EnvFactory(v1_config), game).make_env()
    assert max(env.reset(seed=seed)[0].max() for seed in range(4)) == 1
