"""Boltzmann exploration, with a temperature that decays over the budget."""

import numpy as np

import qcade


def select_actions(q_values: np.ndarray, progress: float, rng: np.random.Generator) -> np.ndarray:
    temperature = 0.01**progress
    # The largest of the logits plus Gumbel noise is a sample from their softmax.
    return (q_values / temperature + rng.gumbel(size=q_values.shape)).argmax(1)


if __name__ == "__main__":
    agent = qcade.train(
        "CartPole-v1", exploration=select_actions, frames="60k", out="runs/boltzmann"
    )
    print(qcade.evaluate(agent).mean)
