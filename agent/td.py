"""The TD rules, as pure functions of tensors.

An episode's end is a discount of 0, so no rule branches on it. The textbook's algorithm is

    prediction  q = Q(s, a; w)                      `TDLoss.__call__`
    TD target   y = r + γ · max Q(s′, a′; w)        `td_target` and `greedy_policy`
    TD error    δ = q − y, with loss ½δ²            `td_error` and `squared_loss`
    step        w ← w − α · δ · ∇Q(s, a; w)         `Learner.apply_gradient_step`
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """Watkins 1989: the one-step target y, elementwise."""
    return reward + discount * next_value


def td_error(prediction: Tensor, target: Tensor) -> Tensor:
    """δ = q − y, with no gradient through y."""
    return prediction - target.detach()


def squared_loss(error: Tensor) -> Tensor:
    return 0.5 * error.square()


def huber_loss(error: Tensor) -> Tensor:
    """Mnih et al. 2015: ½δ², with its gradient clipped to ±1."""
    return F.huber_loss(error, torch.zeros_like(error), reduction="none")


def one_hot_policy(actions: Tensor, q_values: Tensor) -> Tensor:
    """The policy [B, A] that takes `actions`. With the behaviour policy's, it gives SARSA."""
    return torch.zeros_like(q_values).scatter(1, actions[:, None], 1.0)


def greedy_policy(q_values: Tensor) -> Tensor:
    """The policy that gives Q-learning's max.

    From the online network's values it gives double Q-learning (van Hasselt et al. 2016).
    """
    return one_hot_policy(q_values.argmax(1), q_values)


def expectation(policy: Tensor, per_action: Tensor) -> Tensor:
    """[B, A] and [B, A, K] to [B, K]."""
    return (policy[..., None] * per_action).sum(1)


def soft_policy(q_values: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Vieillard et al. 2020: π = softmax(Q / τ), and τ · log π."""
    log_policy = (q_values / temperature).log_softmax(1)
    return log_policy.exp(), temperature * log_policy


def munchausen_bonus(q_values: Tensor, scale: float, temperature: float) -> Tensor:
    """Vieillard et al. 2020: α · τ · log π for each action, with τ · log π clipped at −1."""
    _, scaled_log_policy = soft_policy(q_values, temperature)
    return scale * scaled_log_policy.clamp(min=-1)


def n_step_return(rewards: Tensor, discounts: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Sutton 1988: the discounted sum over the steps in `mask` [B, T], and its discount."""
    cumulative = torch.where(mask, discounts, 1.0).cumprod(1)
    weights = F.pad(cumulative[:, :-1], (1, 0), value=1.0)
    return (weights * rewards * mask).sum(1), cumulative[:, -1]


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, lambdas: Tensor
) -> Tensor:
    """Peng and Williams 1996: returns [T, N]. A λ of 0 cuts the trace after its step."""
    returns = [next_values[-1]]
    for step in reversed(range(len(rewards))):
        mixed = torch.lerp(next_values[step], returns[-1], lambdas[step])
        returns.append(td_target(rewards[step], discounts[step], mixed))
    return torch.stack(returns[:0:-1])


def dueling(value: Tensor, advantages: Tensor) -> Tensor:
    """Wang et al. 2016: [B, K] and [B, A, K] to [B, A, K]."""
    return advantages + (value[:, None] - advantages.mean(1, keepdim=True))


def project_distribution(values: Tensor, probabilities: Tensor, bins: Tensor) -> Tensor:
    """Bellemare et al. 2017: split each atom [B, K] between its two nearest bins."""
    distance = (values.clamp(bins[0], bins[-1])[..., None] - bins).abs() / (bins[1] - bins[0])
    return ((1 - distance).clamp(min=0) * probabilities[..., None]).sum(1)


def categorical_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Bellemare et al. 2017: the KL divergence [B] of `logits` [B, K] from `target` [B, K]."""
    return F.kl_div(logits.log_softmax(1), target, reduction="none").sum(1)


def quantile_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Dabney et al. 2018: [B], summed over `quantiles` [B, K] and averaged over `targets`."""
    count = quantiles.shape[1]
    levels = (torch.arange(count, device=quantiles.device) + 0.5) / count
    errors = td_error(quantiles[:, :, None], targets[:, None, :])
    weights = torch.where(errors > 0, 1 - levels[:, None], levels[:, None])
    return (weights * huber_loss(errors)).mean(2).sum(1)


def importance_weights(priorities: Tensor, exponent: Tensor | float) -> Tensor:
    """Schaul et al. 2016, scaled so that the batch's largest is 1. Priority 0 gets no weight."""
    weights = torch.where(priorities > 0, priorities**-exponent, 0.0)
    return weights / weights.max().clamp(min=1e-12)
