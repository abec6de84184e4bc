"""From a batch to one loss per transition."""

from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from qcade.agent import td
from qcade.agent.buffers.batch import Batch
from qcade.agent.devices.graphs import run_on_parallel_streams
from qcade.agent.networks.heads import CategoricalHead, Head, Returns
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import Recipe


class LossOutput(NamedTuple):
    losses: Tensor
    """[B], before importance weights."""
    priorities: Tensor
    """[B], before the priority exponent."""
    q_values: Tensor
    """[B, A], for the metrics."""


class Loss(Protocol):
    def __call__(self, batch: Batch, online: QNetwork, target: QNetwork) -> LossOutput:
        """Without a target network, `target` is `online`."""


class TDLoss:
    """The TD loss of every recipe, whose settings select the target policy and the distance."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def __call__(self, batch: Batch, online: QNetwork, target: QNetwork) -> LossOutput:
        outputs, next_outputs = _compute_outputs(batch, online, target)
        prediction = outputs.take_along_dim(batch.actions[:, None, None], 1)[:, 0]  # q = Q(s, a)
        with torch.no_grad():
            head_values = online.head.q_values(outputs)
            # From the online network, as in Beyond The Rainbow, which saves a target pass.
            bonus = online.compute_bonus(head_values)
            rewards = online.to_head_units(batch.rewards)[:, None]
            rewards = rewards + bonus.gather(1, batch.actions[:, None])
            returns = Returns(rewards, torch.ones_like(rewards))
            if next_outputs is not None:  # y = r + γ · max Q(s′, a′)
                returns = self._bootstrap(rewards, target.head.returns(next_outputs), batch, online)
        losses, priorities = self._compute_distance(online.head, prediction, returns)  # ½(q − y)²
        return LossOutput(losses, priorities.detach(), online.to_reward_units(head_values - bonus))

    def _bootstrap(
        self, rewards: Tensor, next_returns: Returns, batch: Batch, online: QNetwork
    ) -> Returns:
        assert batch.next_observations is not None and batch.next_actions is not None
        recipe = self._recipe
        next_values, next_q = next_returns.values, next_returns.mean()
        if recipe.munchausen:
            policy, scaled_log_policy = td.soft_policy(next_q, recipe.munchausen_temperature)
            next_values = next_values - scaled_log_policy[..., None]
        elif recipe.sarsa:
            policy = td.one_hot_policy(batch.next_actions, next_q)
        elif recipe.double:
            policy = td.greedy_policy(online.q_values(batch.next_observations))
        else:
            policy = td.greedy_policy(next_q)
        return Returns(
            td.td_target(rewards, batch.discounts[:, None], td.expectation(policy, next_values)),
            td.expectation(policy, next_returns.probabilities),
        )

    def _compute_distance(
        self, head: Head, prediction: Tensor, target: Returns
    ) -> tuple[Tensor, Tensor]:
        """Losses and priorities [B], from the outputs [B, K] of the actions taken."""
        if isinstance(head, CategoricalHead):
            projected = td.project_distribution(target.values, target.probabilities, head.bins)
            divergence = td.categorical_loss(prediction, projected)
            return divergence, divergence
        error = td.td_error(head.q_values(prediction), target.mean())
        if self._recipe.head == "quantile":
            return td.quantile_loss(prediction, target.values), error.abs()
        return td.huber_loss(error) if self._recipe.huber else td.squared_loss(error), error.abs()


def _compute_outputs(
    batch: Batch, online: QNetwork, target: QNetwork
) -> tuple[Tensor, Tensor | None]:
    """The online network's outputs for s, and the target network's for s′."""
    if batch.next_observations is None:
        return online(batch.observations), None
    passes = [
        partial(online, batch.observations),
        partial(torch.no_grad()(target.forward), batch.next_observations),
    ]
    # One network can't run twice at once, as spectral norm writes to its buffers.
    if target is online:
        return passes[0](), passes[1]()
    outputs, next_outputs = run_on_parallel_streams(passes, online.device)
    return outputs, next_outputs
