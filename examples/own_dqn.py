"""A DQN in plain PyTorch, with its own wrapper, scored and recorded by qcade."""

import copy
import random

import gymnasium
import numpy as np
import torch
from torch import nn

import qcade

GAMMA = 0.99


def make_env() -> gymnasium.Env:
    scale = np.float32([1, 1, 10, 1])  # The pole's angle is small beside the other values.
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda raw: raw * scale, None)


def train_network(step_count: int) -> nn.Module:
    network = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2))
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    env, transitions = make_env(), []
    observation, _ = env.reset(seed=0)
    for step in range(step_count):
        if step % 200 == 0:
            target = copy.deepcopy(network)
        is_random = random.random() < max(1 - 4 * step / step_count, 0.05)
        action = (
            random.randrange(2) if is_random else int(network(torch.tensor(observation)).argmax())
        )
        next_observation, reward, terminated, truncated, _ = env.step(action)
        transitions.append(
            (observation, action, reward, GAMMA * (not terminated), next_observation)
        )
        observation = env.reset()[0] if terminated or truncated else next_observation
        columns = zip(*random.choices(transitions, k=64), strict=True)
        states, actions, rewards, discounts, next_states = (
            torch.tensor(np.array(c)) for c in columns
        )
        y = rewards + discounts * target(next_states).amax(1).detach()
        loss = (network(states)[range(64), actions] - y).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network


if __name__ == "__main__":
    agent = qcade.Agent.from_q_function(train_network(15_000), env=make_env, gamma=GAMMA)
    print(qcade.evaluate(agent).mean)
    qcade.record(agent, "cartpole.mp4", seconds=10)  # Or qcade.watch(agent).
