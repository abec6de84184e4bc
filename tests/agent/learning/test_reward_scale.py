from functools import partial

import numpy as np
import pytest
import torch
from toys import Cue, count_greedy_wins, make_planned_trainer, spend_budget

from qcade.agent.recipes.catalogue import RECIPES
from qcade.agent.runs.planning import plan_run

STATES = torch.eye(2)


@pytest.mark.parametrize("name", RECIPES)
def test_training_is_equivariant_to_reward_scale(name):
    """A power of two scales floats exactly, so every update must be identical."""

    def train_q_values(reward):
        settings = {"envs": 8, "rollout_steps": 4, "batch_size": 8, "warmup_frames": 40}
        trainer = make_planned_trainer(partial(Cue, reward=reward), name, 200, **settings)
        spend_budget(trainer)
        assert trainer.learner.update_count > 2
        return trainer.learner.network.q_values(STATES) / reward

    assert torch.equal(train_q_values(2.0**-10), train_q_values(2.0**20))


@pytest.mark.parametrize("reward", [1e-3, 1e6])
def test_q_values_are_in_reward_units(reward):
    settings = {"gamma": 0, "batch_size": 32, "update_period_frames": 8}
    trainer = make_planned_trainer(partial(Cue, reward=reward), "fast", 2_000, **settings)
    spend_budget(trainer)
    assert count_greedy_wins(trainer) == 20
    network = trainer.learner.network
    for q_values in (network.q_values(STATES), network.returns(STATES).mean()):
        torch.testing.assert_close(q_values / reward, torch.eye(2), atol=0.1, rtol=0)


@pytest.mark.parametrize("name", ["fast", "rainbow"])
def test_larger_reward_rescales_without_changing_q_values(name):
    learner = make_planned_trainer(Cue, name, 100).learner
    learner.observe_rewards(np.full(10_000, 0.01))
    learner.prepare_update()
    networks = (learner.network, learner.target)
    before = [network.q_values(STATES) for network in networks]
    learner.observe_rewards(np.array([0.0, -300.0]))
    assert [float(network.value_scale) for network in networks] == [10, 10]
    torch.testing.assert_close([network.q_values(STATES) for network in networks], before)


def test_fixed_reward_units_have_no_scale():
    cases = [("pong", {}), (Cue, {"clip_rewards": True}), (Cue, {"head": "categorical"})]
    for game, settings in cases:
        assert not plan_run(game, settings=settings)[0].architecture.scales_values
