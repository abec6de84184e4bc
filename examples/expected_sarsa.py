"""Expected SARSA: bootstrap from the ε-greedy policy's mean value, in place of the max."""

import torch

import qcade

EPSILON = 0.01


def compute_loss(
    batch: qcade.Batch, online: qcade.QNetwork, target: qcade.QNetwork
) -> torch.Tensor:
    q = online.q_values(batch.observations).gather(1, batch.actions[:, None])[:, 0]
    with torch.no_grad():
        next_q = target.q_values(batch.next_observations)
        next_value = (1 - EPSILON) * next_q.amax(1) + EPSILON * next_q.mean(1)
        y = batch.rewards + batch.discounts * next_value
    return 0.5 * (q - y) ** 2


if __name__ == "__main__":
    agent = qcade.train("CartPole-v1", loss=compute_loss, frames="60k", out="runs/expected-sarsa")
    print(qcade.evaluate(agent).mean)
