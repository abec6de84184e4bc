"""Atari's names, and the agreement of the training emulator with the one that users get."""

import platform
from contextlib import closing

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from msgspec.structs import replace

from qcade.agent.environments.factory import EnvFactory, find_env_factory
from qcade.agent.environments.names import find_atari_game, list_atari_games
from qcade.agent.environments.vector import AleVectorEnv
from qcade.common.errors import QcadeError

# ALE's resizing and OpenCV's round differently on ARM.
TOLERANCE = 0 if platform.machine().lower() in ("x86_64", "amd64") else 2


def make_deterministic_factory(game, **changes):
    """No sticky actions and no no-op starts."""
    config = find_env_factory(game).env_config
    return EnvFactory(replace(config, **{"sticky": 0.0, "noop_max": 0} | changes))


@pytest.mark.parametrize(
    ("game", "changes", "ending"),
    [
        ("breakout", {}, "terminated"),
        ("breakout", {"frame_shape": (48, 48), "stack": 2}, "terminated"),
        ("space_invaders", {"frame_shape": (42, 42)}, "terminated"),
        *[("pong", {"frame_cap": cap}, "truncated") for cap in (200, 201, 202, 203)],
    ],
)
def test_single_env_matches_vectoriser(game, changes, ending):
    env_factory = make_deterministic_factory(game, **changes)
    env, generator = env_factory.make_env(), np.random.default_rng(0)
    with closing(env_factory.make_vector_env(1)) as vector_env:
        assert isinstance(vector_env, AleVectorEnv)
        step, endings = vector_env.reset([0]), []
        while len(endings) < 3:
            if step.first[0]:
                observation, info = env.reset(seed=None if endings else 0)
                outcome = [0, False, False]
            assert np.abs(step.observations[0] - observation.astype(int)).max() <= TOLERANCE
            assert [step.rewards[0], step.terminated[0], step.truncated[0]] == outcome
            assert step.lives[0] == info["lives"]
            action = generator.integers(env.action_space.n, size=1)
            if step.ended[0]:
                endings.append("terminated" if step.terminated[0] else "truncated")
            else:
                observation, *outcome, info = env.step(action[0])
            vector_env.step_async(action)
            step = vector_env.step_wait()
    assert endings == [ending] * 3


@pytest.mark.parametrize(
    ("user_input", "rom", "sticky"),
    [
        ("pong", "pong", 0.25),
        (" Pong ", "pong", 0.25),
        ("ALE/Pong-v5", "pong", 0.25),
        ("ale_py:ALE/Pong-v5", "pong", 0.25),
        ("Pong-v0", "pong", 0.25),
        ("PongNoFrameskip-v4", "pong", 0),
        ("BreakoutDeterministic-v4", "breakout", 0),
        ("Ms. Pac-Man", "ms_pacman", 0.25),
        ("Montezuma's Revenge", "montezuma_revenge", 0.25),
        ("Q*bert", "qbert", 0.25),
    ],
)
def test_frame_skip_under_every_spelling(user_input, rom, sticky):
    env_factory = find_env_factory(user_input)
    assert (env_factory.env_config.game, env_factory.env_config.sticky) == (rom, sticky)
    env = env_factory.make_env()
    start = env.reset(seed=0)[1]["episode_frame_number"]
    assert env.step(0)[-1]["episode_frame_number"] == start + 4
    with closing(
        EnvFactory(replace(env_factory.env_config, frame_cap=12)).make_vector_env(1)
    ) as vector_env:
        vector_env.reset([0])
        capped = []
        for _ in range(3):
            vector_env.step_async(np.array([0]))
            capped.append(vector_env.step_wait().truncated[0])
    assert capped == [False, False, True]


def test_rom_lookup_by_gymnasium_id():
    ids = [f"ALE/{rom.title().replace('_', '')}-v5" for rom in list_atari_games()]
    assert tuple(find_atari_game(env_id).rom for env_id in ids) == list_atari_games()
    assert len(ids) > 100


@pytest.mark.parametrize(
    ("user_input", "message"),
    [
        ("brekout", "Did you mean breakout"),
        ("ALE/Brekout-v5", "Did you mean breakout"),
        ("CartPol-v1", "Did you mean CartPole-v1"),
        ("", "no game"),
        ("joust", "two players"),
        ("ALE/Pong-ram-v5", "not from RAM"),
    ],
)
def test_invalid_game_error(user_input, message):
    with pytest.raises(QcadeError, match=message):
        find_env_factory(user_input)


def test_vectoriser_is_independent_of_thread_count():
    def compute_last_frames(threads):
        with closing(find_env_factory("breakout").make_vector_env(3, threads)) as vector_env:
            vector_env.reset([5, 6, 7])
            for count in range(100):
                vector_env.step_async(np.full(3, count % 4))
                step = vector_env.step_wait()
        return [stack.tobytes() for stack in step.observations]

    assert compute_last_frames(1) == compute_last_frames(2)
    assert len(set(compute_last_frames(1))) == 3


@pytest.mark.parametrize("action", [-1, 6])
def test_out_of_range_action_raises(action):
    with closing(find_env_factory("pong").make_vector_env(1)) as vector_env:
        vector_env.reset([0])
        with pytest.raises(ValueError, match="from 0 to 5"):
            vector_env.step_async(np.array([action]))


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_atari_env_passes_checker():
    env = find_env_factory("pong").make_env("rgb_array")
    check_env(env)
    assert env.render().shape == (210, 160, 3)
