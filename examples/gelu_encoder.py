"""A GELU encoder of your own on Breakout. qcade adds the recipe's head."""

import torch
from torch import nn

import qcade


def build_torso(observation_shape: tuple[int, ...]) -> nn.Module:
    convolutions = nn.Sequential(
        nn.Conv2d(observation_shape[0], 16, kernel_size=6, stride=3),
        nn.GELU(),
        nn.Conv2d(16, 32, kernel_size=3, stride=2),
        nn.GELU(),
        nn.Conv2d(32, 32, kernel_size=3),
        nn.GELU(),
        nn.Flatten(),
    )
    feature_count = convolutions(torch.zeros(1, *observation_shape)).shape[1]
    return nn.Sequential(convolutions, nn.Linear(feature_count, 256), nn.LayerNorm(256), nn.GELU())


if __name__ == "__main__":
    qcade.train("breakout", torso=build_torso, minutes=10, out="runs/gelu")
    agent = qcade.load("runs/gelu", torso=build_torso)  # A file never imports code by itself.
    print(qcade.evaluate(agent).mean)
