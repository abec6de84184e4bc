"""The user's torso, loss, exploration, wrapper and callbacks, through `qcade.train`."""

import csv
import shutil

import gymnasium
import numpy as np
import pytest
import torch
from boltzmann import select_actions
from expected_sarsa import compute_loss
from gelu_encoder import build_torso
from reward_shaping import LifePenalty
from runs import (
    ROOT,
    SMALL,
    SMALL_OPTIONS,
    have_same_weights,
    read_metrics,
    start,
    train_small_run,
    wait_until,
)
from torch import nn
from toys import ONE_CORE, Catch

import qcade
from qcade.agent.devices import graphs
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.extensions import Extensions
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import build_extended_trainer


class ViewTorso(nn.Module):
    """Has `view`, dropout, batch norm, lazy and unused layers, and an odd width."""

    def __init__(self, shape):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(shape[0], 4, 8, 8), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 2)
        )
        self.dense, self.unused = nn.Sequential(nn.LazyLinear(7), nn.Dropout()), nn.Linear(2, 2)

    def forward(self, observations):
        return self.dense(self.layers(observations).view(len(observations), -1))


def test_custom_torso_trains_reproducibly_and_must_be_named(tmp_path):
    first, second = (train_small_run(tmp_path / name, Catch, 400, torso=ViewTorso) for name in "ab")
    assert have_same_weights(first, second)
    assert not have_same_weights(
        first, qcade.load(RunDirectory(tmp_path / "a").get_snapshot_path(0), torso=ViewTorso)
    )
    with pytest.raises(qcade.ConfigError, match=r"`torso=\S+:ViewTorso`"):
        qcade.load(tmp_path / "a")
    with pytest.raises(qcade.ConfigError, match="build_torso doesn't fit"):
        qcade.load(tmp_path / "a", torso=build_torso)


def test_custom_loss_learns_catch(tmp_path):
    settings = {"frame_size": 24, "batch_size": 32, "update_period_frames": 8, "warmup_frames": 500}
    options = {"loss": compute_loss, "exploration": select_actions, "threads": 1, "quiet": True}
    agent = qcade.train(Catch, frames=5_000, out=tmp_path, settings=settings, **options)
    assert qcade.evaluate(agent, threads=1).mean > 0.8
    assert read_metrics(tmp_path)[-1]["epsilon"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"torso": lambda shape: None}, "torso .*<lambda> returned None, not an nn.Module"),
        (
            {"torso": lambda shape: nn.Identity()},
            r"returned a float32 Tensor of shape \[3, 4, 48, 48\]",
        ),
        (
            {"torso": lambda shape: nn.Linear(5, 5)},
            r"raised RuntimeError on observations \[3, 4, 48",
        ),
        (
            {"loss": lambda *args: compute_loss(*args).mean()},
            r"<lambda> returned .* shape \[\].*\[8\]",
        ),
        ({"loss": lambda *args: compute_loss(*args).detach()}, "no gradient"),
        ({"loss": compute_loss, "recipe": "pqn"}, "memory=replay"),
        ({"exploration": lambda q, *_: q}, r"float32 ndarray of shape \[2, 6\].*integers"),
        ({"exploration": lambda q, *_: [0, 6]}, "actions from 0 to 5"),
        ({"wrapper": lambda env: None}, "wrapper .*<lambda> returned NoneType"),
        ({"wrapper": gymnasium.wrappers.FlattenObservation}, "one uint8 frame"),
        ({"callbacks": [print]}, "derive from qcade.Callback"),
        ({"torso": "nature"}, "module:name.*torso=nature"),
        ({"loss": "expected_sarsa:compute_los"}, "Did you mean compute_loss"),
        ({"loss": "no_such_module:f"}, "No module named"),
        ({"env_args": {"mode": 7}}, "mode must be one of 0, 1"),
        ({"env_args": {"dificulty": 1}}, "Did you mean difficulty"),
    ],
)
def test_invalid_extension_error_writes_nothing(tmp_path, options, message):
    with pytest.raises(qcade.QcadeError, match=message):
        train_small_run(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("part", [{}, {"loss": compute_loss}, {"torso": build_torso}])
def test_user_code_is_never_captured(part, monkeypatch):
    monkeypatch.setattr(graphs, "uses_graphs", lambda device: True)
    config, _ = plan_run("pong", settings=SMALL, extensions=Extensions(**part))
    trainer = build_extended_trainer(config, ONE_CORE, ONE_CORE.device, Extensions(**part))
    assert isinstance(trainer._learn, graphs.CudaGraphFunction) == (not part)
    assert trainer.learner.apply_gradient_step._uses_graphs == (not part)
    assert trainer.actor._q_functions[0]._uses_graphs == ("torso" not in part)


def test_killed_run_with_user_code_resumes_and_is_compared(tmp_path):
    for name in ("gelu_encoder", "expected_sarsa"):
        shutil.copy(ROOT / "examples" / f"{name}.py", tmp_path)
    code = ["--torso", "gelu_encoder:build_torso", "--loss", "expected_sarsa.py:compute_loss"]
    options = ["--out", "runs/own", "--checkpoint-seconds", 0.2, "--threads", 1, *SMALL_OPTIONS]
    run = RunDirectory(tmp_path / "runs/own")
    with start("train", "breakout", "--frames", "1B", *options, *code, cwd=tmp_path) as process:
        try:
            wait_until(
                lambda: (
                    run.metrics.exists() and any(line.updates for line in run.read_metrics()[:-1])
                ),
                process,
            )
        finally:
            process.kill()
    frames = run.read_metrics()[-1].frames + 400
    with pytest.raises(qcade.ConfigError, match="`loss=expected_sarsa:compute_loss`"):
        qcade.resume(run.path, frames=frames, torso=build_torso)
    with pytest.raises(qcade.ConfigError, match="exploration is the built-in one"):
        qcade.resume(run.path, torso=build_torso, loss=compute_loss, exploration=select_actions)
    agent = qcade.resume(run.path, frames=frames, torso=build_torso, loss=compute_loss, quiet=True)
    assert agent.history.frames >= frames

    train_small_run(tmp_path / "runs/default", "breakout", frames)
    qcade.report(tmp_path / "runs", tmp_path / "report.csv", episodes=1, torso=build_torso)
    rows = list(csv.DictReader((tmp_path / "report.csv").read_text().splitlines()))
    assert [(row["torso_function"], row["loss_function"]) for row in rows] == [
        ("built-in", "built-in"),
        ("build_torso", "compute_loss"),
    ]


def test_wrapped_atari_keeps_protocol_and_raw_scores(tmp_path):
    agent = train_small_run(
        tmp_path, "breakout", 3_000, {"warmup_frames": 2_900}, wrapper=LifePenalty
    )
    last = read_metrics(tmp_path)[-1]
    assert last["games"] and last["shaped_score"] == pytest.approx(last["score"] - 5)
    wrapped = qcade.evaluate(agent, episodes=2, epsilon=0.02)
    agent.env_factory = agent.env_factory.with_config(wrapper="")
    plain = qcade.evaluate(agent, episodes=2, epsilon=0.02)
    assert wrapped.wrapper == "reward_shaping:LifePenalty"
    assert vars(wrapped) == vars(plain) | {"wrapper": wrapped.wrapper}
    with pytest.raises(qcade.EnvError, match="`wrapper=reward_shaping:LifePenalty`"):
        qcade.evaluate(tmp_path)
    qcade.record(tmp_path, tmp_path / "a.gif", seconds=0.2, wrapper="reward_shaping:LifePenalty")


def test_wrapper_action_subset_keeps_names():
    def keep_fire_and_left(env):
        return gymnasium.wrappers.TransformAction(
            env, [1, 3].__getitem__, gymnasium.spaces.Discrete(2)
        )

    config, _ = plan_run("breakout", extensions=Extensions(wrapper=keep_fire_and_left))
    assert config.environment.action_names == ("FIRE", "LEFT")


def test_agent_is_scored_on_another_mode():
    default = qcade.load("freeway", env_args={"mode": 0}).make_env().reset(seed=0)[0]
    agent = qcade.load("freeway", env_args={"mode": 3})
    assert not np.array_equal(agent.make_env().reset(seed=0)[0], default)
    result = qcade.evaluate(agent, episodes=1, max_steps=20)
    assert (result.env_args, result.human_normalised) == ({"mode": 3}, None)
    assert (result.frames, result.sticky) == (80, 0.25)
    with pytest.raises(qcade.EnvError, match="needs 3 actions"):
        qcade.load("freeway", env_args={"full_action_space": True})


@pytest.mark.parametrize(
    ("game", "env_args", "action_count", "observation_shape"),
    [
        ("pong", {"full_action_space": True, "difficulty": 1}, 18, (4, 48, 48)),
        ("FrozenLake-v1", {"map_name": "8x8", "is_slippery": False}, 4, (64,)),
    ],
)
def test_env_args_are_saved(tmp_path, game, env_args, action_count, observation_shape):
    train_small_run(tmp_path, game, 300, env_args=env_args)
    env = qcade.resume(tmp_path, frames=400, quiet=True).make_env()
    assert (env.action_space.n, env.reset()[0].shape) == (action_count, observation_shape)
    assert qcade.load(tmp_path).env_config.env_args == env_args


class EvaluationLog(qcade.Callback):
    def __init__(self):
        self.evaluations = []

    def on_evaluation(self, run, evaluation):
        self.evaluations.append(evaluation)


def test_eval_every_preserves_weights_and_selects_best(tmp_path):
    log, options = EvaluationLog(), {"game": "CartPole-v1", "frames": 2_000, "threads": 1}
    plain = train_small_run(tmp_path / "a", **options)
    evaluated = train_small_run(tmp_path / "b", eval_every=400, callbacks=[log], **options)
    assert have_same_weights(plain, evaluated) and len(read_metrics(tmp_path / "a")) > 20
    curve = [
        (line["eval_score"], line["frames"])
        for line in read_metrics(tmp_path / "b")
        if line["eval_score"]
    ]
    assert curve == [(item.mean, item.trained_frames) for item in log.evaluations]
    assert [frames // 400 for _, frames in curve] == [1, 2, 3, 4, 5]
    best = qcade.load(RunDirectory(tmp_path / "b").best)
    assert best.history.frames == max(curve)[1]
    assert qcade.evaluate(best, 10, log.evaluations[0].seed, threads=1).mean == max(curve)[0]
    assert log.evaluations[0].seed != 0


def test_target_score_stops_and_saves(tmp_path):
    agent = train_small_run(
        tmp_path, "CartPole-v1", "1M", eval_every=300, target_score=5, threads=1
    )
    assert 300 <= agent.history.frames < 310
    resumed = qcade.resume(tmp_path, frames=700, target_score=501, threads=1, quiet=True)
    assert resumed.history.frames >= 700


def train_from_boxing(path, game, **settings):
    settings = {"envs": 2, "batch_size": 8, "replay_size": 400, "warmup_frames": 800} | settings
    return qcade.train(
        game, init_from="boxing", frames=1_200, out=path, settings=settings, quiet=True
    )


def test_init_from_same_game_starts_from_its_policy(tmp_path):
    source, agent = qcade.load("boxing"), train_from_boxing(tmp_path, "boxing")
    assert have_same_weights(source, qcade.load(RunDirectory(tmp_path).get_snapshot_path(0)))
    assert torch.equal(source.network.input_mean, agent.network.input_mean)
    assert max(line["epsilon"] for line in read_metrics(tmp_path)) == pytest.approx(0.01)
    assert not have_same_weights(source, agent)
    assert qcade.resume(tmp_path, frames=1_400, quiet=True).history.frames >= 1_400


def test_init_from_other_game_matches_actions_by_name(tmp_path):
    source = qcade.load("boxing")
    train_from_boxing(tmp_path / "a", "breakout")
    initial = qcade.load(RunDirectory(tmp_path / "a").get_snapshot_path(0))
    rows = [source.action_names.index(name) for name in initial.action_names]
    assert torch.equal(
        initial.network.head.actions.weight, source.network.head.actions.weight[rows]
    )
    with pytest.raises(qcade.ConfigError, match="fixes the network, whose hidden is"):
        train_from_boxing(tmp_path / "b", "boxing", hidden=16)
    with pytest.raises(qcade.ConfigError, match=r"observes pixels .* gives vector"):
        train_from_boxing(tmp_path / "b", "CartPole-v1")


@pytest.mark.parametrize("name", ["rainbow", "strong", "textbook", "cleanrl.safetensors"])
def test_init_from_any_architecture(tmp_path, name):
    source = qcade.load(ROOT / "tests/fixtures/v1" / name)
    settings = {"envs": 2, "batch_size": 4, "replay_size": 100, "warmup_frames": 40}
    options = {"frames": 320, "out": tmp_path, "settings": settings, "quiet": True}
    agent = qcade.train(source.env_config.game, init_from=source, **options)
    assert agent.env_config.preprocessing == source.env_config.preprocessing
    assert have_same_weights(source, qcade.load(RunDirectory(tmp_path).get_snapshot_path(0)))
    assert not have_same_weights(source, agent)
