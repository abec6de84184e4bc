"""The real update on networks that are tables, where every number can be worked by hand."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import tensor
from toys import Cliff, make_table, make_trainer, spend_budget

from qcade.agent.buffers.batch import Batch
from qcade.agent.environments.config import EnvConfig
from qcade.agent.learning.learner import Learner
from qcade.agent.learning.losses import TDLoss
from qcade.agent.learning.metrics import LearnerMetrics
from qcade.agent.learning.optimizers import build_optimizers
from qcade.agent.networks.architecture import design_network
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import Recipe
from qcade.common.errors import QcadeError

TWO_STATES = EnvConfig(game="table", kind="vector", action_names=("a", "b"), frame_shape=(2,))
STATE, NEXT_STATE = torch.eye(2)[:, None]


def make_learner(rows=None, target_rows=None, **settings):
    recipe = Recipe(torso="mlp", hidden=2 if rows else 16, **settings)
    network = QNetwork(design_network(recipe), TWO_STATES)
    if rows:
        make_table(network, rows)
    learner = Learner(
        network, TDLoss(recipe), build_optimizers(network, recipe), recipe, np.random.default_rng(0)
    )
    if target_rows:
        make_table(learner.target, target_rows)
    return learner


def make_transition(reward, discount, weight=1.0):
    """Action 0 leads from STATE to NEXT_STATE, where action 0 is taken again."""
    zero = tensor([0])
    return Batch(
        STATE, zero, tensor([reward]), tensor([discount]), NEXT_STATE, zero, tensor([weight]), zero
    )


def apply_update(learner, batch):
    learner.prepare_update()
    return learner.apply_gradient_step(batch)


def compute_loss(learner, batch):
    return learner.loss(batch, learner.network, learner.target)


def test_td_target_matches_textbook_example():
    learner = make_learner([[14, 3], [2, 11]], learning_rate=0.1)
    priorities = apply_update(learner, make_transition(4.5, 1.0))
    assert (learner.metrics.read_summary(1).loss, priorities) == (1.125, 1.5)
    table = learner.network.q_values(torch.eye(2)).flatten().tolist()
    assert table == pytest.approx([14 + 0.1 * 1.5, 3, 2, 11])


def test_sgd_step_matches_textbook_rule():
    learner = make_learner(learning_rate=0.1)
    before = copy.deepcopy(learner.network)
    q = before.q_values(STATE)[0, 0]
    error = (q - (4.5 + 0.9 * before.q_values(NEXT_STATE).max())).item()
    q.backward()
    apply_update(learner, make_transition(4.5, 0.9))
    for old, new in zip(before.parameters(), learner.network.parameters(), strict=True):
        torch.testing.assert_close(new, old - 0.1 * error * old.grad)


@pytest.mark.parametrize(
    ("settings", "next_value"),
    [
        pytest.param({}, 8, id="the target's max"),
        pytest.param({"double": True}, 6, id="the target's value of the online choice"),
        pytest.param({"sarsa": True}, 6, id="the action taken"),
        pytest.param(
            {"munchausen": True, "munchausen_scale": 0.0, "munchausen_temperature": 1e-3},
            8,
            id="cold munchausen is the max",
        ),
    ],
)
def test_bootstrap_action(settings, next_value):
    online = [[0, 0], [1, 2] if settings.get("sarsa") else [2, 1]]
    learner = make_learner(online, [[0, 0], [6, 8]], target_period_updates=9, **settings)
    assert compute_loss(learner, make_transition(1.0, 0.5)).priorities == pytest.approx(
        1 + 0.5 * next_value
    )


def test_munchausen_target():
    # π(a | here) is ¼, and the soft value there is τ · log(1 + 3).
    row = [0, 0.5 * math.log(3)]
    learner = make_learner([row, row], munchausen=True, munchausen_temperature=0.5)
    target = 2 + 0.9 * 0.5 * math.log(0.25) + 0.8 * 0.5 * math.log(4)
    assert compute_loss(learner, make_transition(2.0, 0.8)).priorities.item() == pytest.approx(
        target
    )


def test_categorical_target():
    even, low, high = ([math.log(p) for p in ps] for ps in ([1, 1, 1], [8, 1, 1], [1, 1, 2]))
    bins = {"atoms": 3, "value_min": -2.0, "value_max": 2.0}
    learner = make_learner([[even, even], [low, high]], head="categorical", **bins)
    # ¼, ¼ and ½ at −2, 0 and 2 move to 0, 1 and 2, and project to 0, ⅜ and ⅝.
    expected = sum(mass * math.log(mass * 3) for mass in (3 / 8, 5 / 8))
    assert compute_loss(learner, make_transition(1.0, 0.5)).losses.item() == pytest.approx(
        expected, abs=1e-6
    )


def test_quantile_target():
    learner = make_learner([[[0, 2], [9, 9]], [[-9, 9], [0, 6]]], head="quantile", atoms=2)
    assert compute_loss(learner, make_transition(1.0, 0.5)).losses.item() == pytest.approx(
        0.5 + 0.625
    )


@pytest.mark.parametrize(
    ("settings", "weight", "step"),
    [
        ({}, 1.0, 5.0),
        ({}, 0.5, 2.5),
        ({}, 0.0, 0.0),
        ({"huber": True}, 1.0, 1.0),
        ({"max_gradient_norm": 2.0}, 1.0, 2.0),
    ],
)
def test_gradient_step_scale(settings, weight, step):
    learner = make_learner([[0, 0], [7, 7]], learning_rate=1.0, **settings)
    apply_update(learner, make_transition(5.0, 0.0, weight))
    assert learner.network.q_values(STATE)[0, 0].item() == pytest.approx(step, abs=1e-5)


def test_target_without_next_observations():
    batch = make_transition(5.0, 1.0)._replace(next_observations=None)
    assert compute_loss(make_learner([[1, 0], [7, 7]]), batch).priorities == 4


def test_target_network_sync_period():
    learner = make_learner([[0, 0], [0, 0]], target_period_updates=3, learning_rate=1.0, huber=True)
    seen = []
    for _ in range(7):
        apply_update(learner, make_transition(100.0, 0.0))
        seen.append(learner.target.q_values(STATE)[0, 0].item())
    assert seen == [0, 0, 0, 3, 3, 3, 6]


@pytest.mark.parametrize("optimizer", ["sgd", "rmsprop", "adam", "radam", "muon"])
def test_learner_state_round_trip(optimizer):
    first, second = (make_learner(optimizer=optimizer, target_period_updates=4) for _ in "ab")
    for _ in range(6):
        apply_update(first, make_transition(1.0, 0.9))
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    second.update_count = first.update_count
    for learner in [first, second] * 3:
        apply_update(learner, make_transition(-1.0, 0.9))
    torch.testing.assert_close(second.state_dict(), first.state_dict(), rtol=0, atol=0)


def test_metrics_summary_and_divergence():
    metrics = LearnerMetrics(torch.device("cpu"))
    q_values = tensor([[1.0, 4.0, 3.0], [8.0, 0.0, 5.0]])
    for loss in (1.0, 2.0):
        metrics.add_update(tensor(loss), q_values)
    assert metrics.read_summary(2) == pytest.approx((1.5, 6, 2, 24.5**0.5))
    for loss in (1.0, math.nan, 1.0):
        metrics.add_update(tensor(loss), q_values)
    with pytest.raises(QcadeError, match="at update 4"):
        metrics.read_summary(5)


def solve_cliff(next_value):
    """The fixed point of the Bellman equation, by iteration."""
    values = np.zeros((12, 4))
    for _ in range(200):
        for state, action in np.ndindex(len(Cliff.NONTERMINAL_STATES), 4):
            next_state, reward, terminated = Cliff.move(state, action)
            values[state, action] = reward + (
                0 if terminated else 0.9 * next_value(values[next_state])
            )
    return values[Cliff.NONTERMINAL_STATES]


def learn_cliff(**settings):
    recipe = Recipe(
        torso="mlp",
        hidden=12,
        gamma=0.9,
        envs=16,
        warmup_frames=0,
        epsilon_start=0.4,
        epsilon_final=0.4,
        replay_size=30_000,
        batch_size=512,
        update_period_frames=32.0,
        optimizer="adam",
        learning_rate=0.01,
        decay_share=0.8,
        **settings,
    )
    trainer = make_trainer(Cliff, recipe, 50_000)
    make_table(trainer.learner.network, np.zeros((12, 4)))
    spend_budget(trainer)
    return (
        trainer.learner.network.q_values(torch.eye(12)).detach().numpy()[Cliff.NONTERMINAL_STATES]
    )


def test_q_learning_converges_to_optimal_values():
    np.testing.assert_allclose(learn_cliff(), solve_cliff(np.max), atol=0.005)


def test_munchausen_q_values_exclude_bonus():
    learnt = learn_cliff(munchausen=True, munchausen_temperature=0.01)
    np.testing.assert_allclose(learnt, solve_cliff(np.max), atol=0.01)


def test_sarsa_converges_to_policy_values():
    learnt, optimal = learn_cliff(sarsa=True), solve_cliff(np.max)
    own = solve_cliff(lambda q: 0.6 * q.max() + 0.4 * q.mean())
    np.testing.assert_allclose(learnt, own, atol=0.04)
    above_start, up, right = 4, 0, 1
    assert (learnt[above_start].argmax(), optimal[above_start].argmax()) == (up, right)
