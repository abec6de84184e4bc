"""The examples, as scripts with small budgets."""

import json
import re
import runpy
import sqlite3
from contextlib import closing

import av
import numpy as np
import own_dqn
import pytest
import stable_baselines3_atari as sb3_example
import torch
from runs import ROOT, SMALL, read_metrics

import qcade
from qcade.agent.inference.loading import load_q_function
from qcade.viewer.playback.saliency import compute_saliency

EXAMPLES = ROOT / "examples"
SHORT_EXAMPLES = ["gelu_encoder", "expected_sarsa", "boltzmann", "reward_shaping", "tracker"]


@pytest.fixture
def small_budgets(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    budgets = {
        "train": {"frames": 1_200, "minutes": None, "settings": SMALL, "quiet": True},
        "evaluate": {"episodes": 1, "max_steps": 100},
        "watch": {"seconds": 0.2},
    }
    for name, budget in budgets.items():

        def shortened(*args, real=getattr(qcade, name), budget=budget, **options):  # noqa: B008
            return real(*args, **options | budget)

        monkeypatch.setattr(qcade, name, shortened)


@pytest.mark.parametrize("name", SHORT_EXAMPLES)
def test_short_example_trains(name, small_budgets, tmp_path):
    source = (EXAMPLES / f"{name}.py").read_text("utf-8")
    assert len(source.splitlines()) < 40 and not re.search(r"from qcade|import qcade\.", source)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    (run,) = tmp_path.glob("runs/*")
    metrics = read_metrics(run)
    assert metrics[-1]["updates"] > 0
    if name == "tracker":
        with closing(sqlite3.connect(run / "tracker.db")) as database:
            losses = database.execute("select value from log where name = 'loss'").fetchall()
        assert losses == [(line["loss"],) for line in metrics]


def test_notebook_ends_in_inline_replay(small_budgets, monkeypatch):
    displayed = []
    monkeypatch.setattr("qcade.viewer.watching._is_in_notebook", lambda: True)
    monkeypatch.setattr(
        "IPython.display.display", lambda item: displayed.append(item._repr_html_())
    )
    cells = json.loads((EXAMPLES / "quickstart.ipynb").read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
    assert "video/mp4" in displayed[0]


def read_trace_q_values(path):
    header, *rows = (line.split(",") for line in path.read_text("utf-8-sig").splitlines())
    columns = [index for index, name in enumerate(header) if name.startswith("q_")]
    return np.array([[row[index] for index in columns] for row in rows], float)


def compute_own_q_values(network, env, step_count):
    observation, values = env.reset(seed=0)[0], []
    for _ in range(step_count):
        with torch.no_grad():
            values.append(network(torch.tensor(observation)[None])[0].numpy())
        observation = env.step(int(values[-1].argmax()))[0]
    return np.array(values)


def test_plain_dqn_is_recorded_with_own_q_values(tmp_path):
    network = own_dqn.train_network(50)
    agent = qcade.Agent.from_q_function(network, own_dqn.make_env)
    qcade.record(agent, tmp_path / "a.mp4", seconds=0.12, trace=tmp_path / "a.csv", layout="game")
    actual = read_trace_q_values(tmp_path / "a.csv")
    expected = compute_own_q_values(network, own_dqn.make_env(), len(actual))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    with av.open(tmp_path / "a.mp4") as video:
        assert next(video.decode(video=0)).to_ndarray(format="rgb24").mean() > 100  # A white scene.
    assert len(actual) > 3 and network.training


def test_stable_baselines3_model_is_recorded_with_own_q_values(tmp_path):
    from stable_baselines3 import DQN

    env_id = "SpaceInvadersNoFrameskip-v4"
    model = DQN("CnnPolicy", sb3_example.make_env(env_id), buffer_size=1, seed=0)
    model.save(tmp_path / "model.zip")
    agent = sb3_example.load_agent(tmp_path / "model.zip", env_id)
    qcade.record(agent, tmp_path / "a.mp4", seconds=3, trace=tmp_path / "a.csv", layout="game")
    actual = read_trace_q_values(tmp_path / "a.csv")
    assert len(actual) == pytest.approx(45, abs=1), "15 decisions per second is true speed"
    expected = compute_own_q_values(model.q_net, sb3_example.make_env(env_id), len(actual))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    with av.open(tmp_path / "a.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    with av.open(tmp_path / "a.mp4") as video:
        peak = max(np.abs(frame.to_ndarray()).max() for frame in video.decode(audio=0))
    assert len(frames) == 180 and np.ptp(frames[-1], axis=2).max() > 60 and peak > 0.01

    observation = agent.make_env().reset(seed=0)[0]
    assert compute_saliency(load_q_function(agent), observation, 0).max() == 1
