from pathlib import Path

import numpy as np
import pytest

import qcade
from qcade.agent.environments.reference import get_reference_scores
from qcade.agent.inference.bundled import list_bundled_models
from qcade.agent.inference.loading import find_model


@pytest.fixture(scope="module")
def pong():
    return qcade.load("ALE/Pong-v5")


def test_bundled_pong_score_in_gymnasium_loop(pong):
    env, scores = pong.make_env(), []
    for seed in range(3):
        observation, _ = env.reset(seed=seed)
        scores.append(0)
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(pong.act(observation))
            scores[-1] += reward
            done = terminated or truncated
    assert np.mean(scores) >= 17


@pytest.mark.parametrize("game", list_bundled_models())
def test_bundled_agent_score(game):
    agent, random = qcade.load(game), get_reference_scores(game).random
    # Enduro's and Freeway's episodes are long, and their scores vary little.
    episode_count = {"breakout": 4, "enduro": 1, "freeway": 1}.get(game, 2)
    # Enduro passes the threshold well before its episode ends.
    gain = qcade.evaluate(agent, episode_count, max_steps=9_000).mean - random
    # Single episodes of Breakout range from a quarter of the mean to twice it.
    assert gain > 0.5 * (agent.history.score.mean - random)


def test_agent_single_and_batched_outputs_match(pong):
    observation, _ = pong.make_env().reset(seed=0)
    values = pong.q_values(observation)
    assert values.shape == (len(pong.action_names),) == (6,)
    np.testing.assert_allclose(pong.q_values([observation] * 3), [values] * 3, atol=1e-5)
    assert pong.act(observation) == values.argmax() and type(pong.act(observation)) is int
    actions, state = pong.predict(observation[None], deterministic=True)
    assert (actions.tolist(), state) == ([values.argmax()], None)


def test_agent_rejects_invalid_observation(pong):
    pair = pong.make_env().reset(seed=0)
    for invalid in (pair, pair[0] / 255, pair[0][0], pair[0].transpose(1, 2, 0), None, "frame"):
        with pytest.raises(ValueError, match=r"Expected a uint8 observation of shape \(4, "):
            pong.act(invalid)


def test_predict_action_steps_tabular_env():
    agent = qcade.Agent.untrained("FrozenLake-v1")
    env = agent.make_env()
    observation, _ = env.reset(seed=0)
    action, _ = agent.predict(observation)
    assert action == agent.act(observation)
    assert env.step(action)[0].shape == observation.shape


@pytest.mark.parametrize("name", ["a.onnx", "a.ZIP", "a.pt"])
def test_save_rejects_suffix_of_other_format(pong, tmp_path, name):
    with pytest.raises(qcade.ConfigError, match="safetensors"):
        pong.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "path",
    [
        "./pong",
        "../pong",
        "pong/",
        "/pong",
        "~/pong",
        ".\\pong",
        "ms/pacman",
        ".pong",
        Path("pong"),
    ],
)
def test_find_model_never_maps_path_to_bundled_agent(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(qcade.FileError, match="not a run directory"):
        find_model(path)


@pytest.mark.parametrize("name", ["ms_pacman", "Ms. Pac-Man", "ALE/MsPacman-v5"])
def test_find_model_bundled_names(name):
    assert find_model(name) == list_bundled_models()["ms_pacman"]


@pytest.mark.parametrize(
    "file", ["best.safetensors", "metrics.jsonl", "fast/seed-0/model.safetensors"]
)
def test_find_model_rejects_game_name_shared_with_run_files(tmp_path, monkeypatch, file):
    monkeypatch.chdir(tmp_path)
    Path("pong", file).parent.mkdir(parents=True)
    assert find_model("pong") == list_bundled_models()["pong"]
    Path("pong", file).touch()
    with pytest.raises(qcade.FileError, match="ALE/pong"):
        find_model("pong")
    assert find_model("ALE/pong") == list_bundled_models()["pong"]
