"""Each rule against numbers worked by hand, and against the special case it collapses to."""

import math

import pytest
import torch
from torch import tensor

from qcade.agent import td


def assert_values(actual, expected):
    assert actual.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_td_target_matches_textbook_example():
    target = td.td_target(tensor(4.5), tensor(1.0), tensor(11.0))
    error = td.td_error(tensor(14.0), target)
    assert (target, error, td.squared_loss(error)) == (15.5, -1.5, 1.125)


def test_td_error_stops_target_gradient():
    prediction, target = tensor(14.0, requires_grad=True), tensor(15.5, requires_grad=True)
    td.squared_loss(td.td_error(prediction, target)).backward()
    assert (prediction.grad, target.grad) == (-1.5, None)


def test_greedy_policy():
    q_values = tensor([[370.0, -21.0, 610.0]])
    assert_values(td.greedy_policy(q_values), [0, 0, 1])
    assert_values(td.expectation(td.greedy_policy(q_values), q_values[..., None]), [610])


def test_huber_loss():
    assert_values(td.huber_loss(tensor([0.5, -1.0, -3.0])), [0.125, 0.5, 2.5])


def test_n_step_return_with_mask():
    rewards = tensor([[1.0, 2.0, 4.0]] * 3)
    discounts = tensor([[0.5, 0.5, 0.5], [0.5, 0.0, 0.5], [0.5, 0.5, 0.5]])
    mask = tensor([[True, True, True], [True, True, True], [True, True, False]])
    sums, total_discounts = td.n_step_return(rewards, discounts, mask)
    assert_values(sums, [3, 2, 2])
    assert_values(total_discounts, [0.125, 0, 0.25])


def test_one_step_return():
    sums, total_discounts = td.n_step_return(tensor([[3.0]]), tensor([[0.9]]), tensor([[True]]))
    assert_values(torch.cat([sums, total_discounts]), [3, 0.9])


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        pytest.param(0.0, [1 + 5, 2 + 10, 3 + 15], id="one-step targets"),
        pytest.param(0.5, [1 + (10 + 11.5) / 4, 2 + (20 + 18) / 4, 18], id="a mixture"),
        pytest.param(1.0, [1 + 1 + 0.75 + 3.75, 2 + 1.5 + 7.5, 18], id="n-step targets"),
    ],
)
def test_lambda_returns(trace, expected):
    rewards, values = tensor([1.0, 2.0, 3.0]), tensor([10.0, 20.0, 30.0])
    assert_values(
        td.lambda_returns(rewards, torch.full((3,), 0.5), values, torch.full((3,), trace)), expected
    )


def test_dueling_centres_advantages():
    assert_values(td.dueling(tensor([[10.0]]), tensor([[[1.0], [2.0], [6.0]]])), [8, 9, 13])


def test_soft_policy_and_munchausen_bonus():
    q_values = tensor([[0.0, 0.5 * math.log(3)]] * 2)
    policy, scaled_log = td.soft_policy(q_values, 0.5)
    assert_values(policy[0], [0.25, 0.75])
    assert_values(scaled_log[0], [0.5 * math.log(0.25), 0.5 * math.log(0.75)])
    bonus = td.munchausen_bonus(q_values, 0.9, 0.5)
    assert_values(bonus[0], [0.45 * math.log(0.25), 0.45 * math.log(0.75)])


def test_munchausen_bonus_clipping():
    assert_values(td.munchausen_bonus(tensor([[0.0, 1000.0]]), 0.9, 0.03)[0], [-0.9, 0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param([-2, 0, 2], [0.2, 0.3, 0.5], id="on the bins"),
        pytest.param([-1, 0.5, 1], [0.1, 0.1 + 0.225 + 0.25, 0.075 + 0.25], id="between"),
        pytest.param([-9, 9, 9], [0.2, 0, 0.8], id="beyond the ends"),
    ],
)
def test_project_distribution(values, expected):
    bins = tensor([-2.0, 0.0, 2.0])
    assert_values(
        td.project_distribution(tensor([values]).float(), tensor([[0.2, 0.3, 0.5]]), bins), expected
    )


def test_categorical_loss():
    logits = tensor([[0.25, 0.75]] * 2).log()
    assert_values(td.categorical_loss(logits, tensor([[1.0, 0.0], [0.25, 0.75]])), [math.log(4), 0])


def test_quantile_loss():
    # Level ¼ at 0 is under both targets; level ¾ at 2 is over one and under the other.
    low = (0.25 * 0.5 + 0.25 * 3.5) / 2
    high = (0.25 * 0.5 + 0.75 * 1.5) / 2
    assert_values(td.quantile_loss(tensor([[0.0, 2.0]]), tensor([[1.0, 4.0]])), [low + high])


def test_single_quantile_loss_is_half_huber():
    assert_values(td.quantile_loss(tensor([[0.0], [5.0]]), tensor([[3.0], [2.0]])), [1.25, 1.25])


@pytest.mark.parametrize(
    ("exponent", "expected"),
    [(0, [1, 1, 1, 0]), (0.5, [1, 0.5, 0.25, 0]), (1, [1, 0.25, 1 / 16, 0])],
)
def test_importance_weights(exponent, expected):
    assert_values(td.importance_weights(tensor([1.0, 4.0, 16.0, 0.0]), exponent), expected)
