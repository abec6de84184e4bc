"""Files written by 0.1.0 (commit 58ae1dc). They cover every head, torso, optimizer and buffer."""

import csv
import dataclasses
import json
import shutil

import numpy as np
import pytest
import safetensors
from runs import FIXTURES, have_same_weights, read_metrics
from toys import Catch

import qcade
from qcade.agent.runs.model_file import ModelHeader
from qcade.agent.runs.tensor_files import write_tensors

V1 = FIXTURES / "v1"
Q_VALUES = json.loads((V1 / "q-values.json").read_text())
KEYS = json.loads((V1 / "keys.json").read_text())
RUNS = [name for name in Q_VALUES if (V1 / name).is_dir()]
ENV_FACTORIES = {"fast-pixels": Catch}


@pytest.mark.parametrize("name", Q_VALUES)
def test_v1_model_q_values(name):
    agent = qcade.load(V1 / name, env=ENV_FACTORIES.get(name))
    env, is_atari = agent.make_env(), agent.env_config.kind == "atari"
    observation, _ = env.reset(seed=0, options={"noops": 5} if is_atari else None)
    for _ in range(30 if is_atari else 1):
        observation = env.step(1)[0]
    np.testing.assert_allclose(agent.q_values(observation), Q_VALUES[name], atol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_v1_run_resumes(name, tmp_path):
    run = shutil.copytree(V1 / name, tmp_path / "run")
    before = read_metrics(run)
    agent = qcade.resume(run, frames=900, env=ENV_FACTORIES.get(name), quiet=True)
    after = read_metrics(run)
    assert after[: len(before)] == before
    assert agent.history.frames >= 900
    assert after[-1]["updates"] > before[-1]["updates"] > 0
    assert set(KEYS["metrics"]) <= set(after[-1])
    assert json.loads((run / "config.json").read_text())["version"] == 2
    for path in (run / "model.safetensors", run / "resume" / "state.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            assert file.metadata()["version"] == "2"
    assert (
        qcade.resume(run, frames=1_200, env=ENV_FACTORIES.get(name), quiet=True).history.frames
        >= 1_200
    )


def test_v1_model_with_residual_convolutions(tmp_path):
    """Development builds between the two formats labelled such models as version 1."""
    agent = qcade.Agent.untrained("pong", torso="resnet", hidden=8)
    header = ModelHeader(
        agent.env_config, agent.network.architecture, agent.objective, agent.history
    )
    write_tensors(tmp_path / "model", "model", 1, header, agent.network.state_dict())
    assert have_same_weights(agent, qcade.load(tmp_path / "model"))


def test_v1_evaluation_keys():
    evaluation = qcade.evaluate(V1 / "nature-mlp", episodes=1)
    assert set(KEYS["evaluation"]) <= set(dataclasses.asdict(evaluation))


def test_v1_trace_columns(tmp_path):
    qcade.record("pong", tmp_path / "pong.mp4", seconds=0.2, trace=tmp_path / "trace.csv")
    with (tmp_path / "trace.csv").open(encoding="utf-8-sig") as trace:
        assert next(csv.reader(trace))[: len(KEYS["trace"])] == KEYS["trace"]
