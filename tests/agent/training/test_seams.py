"""The trainer with exchanged parts, its schedules, and its callbacks."""

import time
from contextlib import closing

import numpy as np
import pytest
import torch
from toys import ONE_CORE, Catch, Counting, iterate_steps, make_trainer, spend_budget

import qcade
from qcade.agent.learning.losses import LossOutput
from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.config import Budget
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.training import runner
from qcade.agent.training.builder import build_env_pool
from qcade.agent.training.callbacks import ModelSaver
from qcade.agent.training.checkpoint import LoggerState
from qcade.agent.training.runner import Callback, TrainingRun
from qcade.agent.training.schedules import Schedules
from qcade.agent.training.state import TrainingState

RECIPE = Recipe(torso="small", frame_size=24, hidden=8, envs=4, warmup_frames=20, replay_size=400)


class ConstantPolicy:
    def select_actions(self, q_values, context, generator):
        return np.full(len(q_values), 2)


def compute_regression_loss(batch, online, target):
    q_values = online.q_values(batch.observations)
    losses = (q_values - 7).square().mean(1)
    return LossOutput(losses, losses.detach(), q_values.detach())


def build_linear_torso(shape):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), 5))


def test_trainer_uses_given_torso_loss_and_exploration():
    parts = {"torso_factory": build_linear_torso, "loss": compute_regression_loss}
    recipe = RECIPE.with_settings({"batch_size": 8, "learning_rate": 6e-4})
    trainer = make_trainer(Catch, recipe, 2000, exploration=ConstantPolicy(), **parts)
    spend_budget(trainer)
    assert trainer.buffer.storage.actions.unique().tolist() == [2]
    assert trainer.learner.network.head.actions.in_features == 5
    observation = torch.from_numpy(trainer.env_factory.make_env().reset(seed=0)[0])
    q_values = trainer.learner.network.q_values(observation[None])
    assert q_values[0].tolist() == pytest.approx([7] * 3, abs=1)


@pytest.mark.parametrize("env_groups", [1, 3])
def test_actor_stacks_match_stored_stacks(env_groups):
    recipe = RECIPE.with_settings(
        {"env_groups": env_groups, "warmup_frames": 0, "update_period_frames": 1e6}
    )
    trainer = make_trainer(Counting, recipe, 200)
    seen, storage = [], trainer.buffer.storage
    trainer.learner.network.register_forward_pre_hook(lambda _, args: seen.append(args[0].clone()))
    for _ in iterate_steps(trainer):
        if storage.row_count == 40:
            break
    assert (storage.ages[:160] == 0).sum() > 8
    assert torch.equal(torch.cat(seen), storage.gather_observations(torch.arange(160)))


def test_epsilon_schedule():
    recipe = Recipe(warmup_frames=100, exploration_frames=200, epsilon_start=0.9, epsilon_final=0.1)
    schedules, epsilons, state = Schedules(recipe, Budget(10**12)), [], TrainingState()
    for state.frames in (0, 99, 100, 200, 300, 5_000):
        schedules.advance_epsilon(state)
        epsilons.append(schedules.get_epsilon(state))
    assert epsilons == pytest.approx([1, 1, 0.9, 0.5, 0.1, 0.1])


def test_epsilon_schedule_fits_short_budget_and_never_rises():
    recipe, state = Recipe(warmup_frames=0, epsilon_final=0.0), TrainingState(frames=150)
    for budget in (1_000, 1_000_000):
        schedules = Schedules(recipe, Budget(budget))
        schedules.advance_epsilon(state)
        assert schedules.get_epsilon(state) == pytest.approx(0.5)


@pytest.mark.parametrize(("frames", "scale"), [(0, 1), (200, 1), (600, 0.5), (1_000, 0.02)])
def test_learning_rate_schedule(frames, scale):
    schedules = Schedules(Recipe(decay_share=0.8), Budget(1_000))
    assert schedules.get_learning_rate_scale(TrainingState(frames=frames)) == pytest.approx(scale)


class StopAfter100Frames(Callback):
    def on_metrics(self, run, metrics):
        if metrics["frames"] >= 100:
            run.request_stop()


def test_callback_stops_training(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "METRICS_SECONDS", 0.0)
    trainer = make_trainer(Catch, RECIPE, 10_000)
    run = TrainingRun(
        RunDirectory(tmp_path), trainer, trainer.env_factory, ONE_CORE, time.monotonic()
    )
    with closing(build_env_pool(trainer.config, trainer.env_factory, ONE_CORE)) as pool:
        assert run.train(pool, [StopAfter100Frames()], checkpoint_seconds=600) is None
    assert 100 <= trainer.state.frames < 110


def test_best_model_follows_highest_recent_score(tmp_path):
    trainer, directory = (
        make_trainer("CartPole-v1", Recipe(torso="mlp"), 100),
        RunDirectory(tmp_path),
    )
    run, saver = (
        TrainingRun(directory, trainer, trainer.env_factory, ONE_CORE, 0.0),
        ModelSaver(LoggerState()),
    )
    for frames, score in enumerate([-5.0, 3.0, 1.0]):
        trainer.state.frames, trainer.state.recent_scores = frames, [score]
        saver.on_checkpoint(run)
    assert qcade.load(directory.best).history.frames == 1
    assert qcade.load(directory.model).history.frames == 2
