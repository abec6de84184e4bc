"""Frames per second with a user's copy of `fast`'s torso and loss, beside the built-in ones.

python benchmarks/extension_speed.py [--seconds 5] [--rounds 4]
"""

import statistics
from contextlib import ExitStack

import cyclopts
import torch
from throughput import measure_training_rate, start_training
from torch import nn

import qcade
from qcade.agent.devices.hardware import choose_hardware
from qcade.agent.runs.extensions import Extensions
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import build_extended_trainer

TEMPERATURE, BONUS_SCALE = 0.03, 0.9


def build_torso(observation_shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(observation_shape[0], 16, 6, 3), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 256), nn.LayerNorm(256), nn.ReLU()),
    )


def compute_loss(
    batch: qcade.Batch, online: qcade.QNetwork, target: qcade.QNetwork
) -> torch.Tensor:
    """Munchausen's target and the Huber loss."""
    assert batch.next_observations is not None
    q_values, actions = online.q_values(batch.observations), batch.actions[:, None]
    with torch.no_grad():
        log_policy = (q_values / TEMPERATURE).log_softmax(1).gather(1, actions)[:, 0]
        bonus = BONUS_SCALE * (TEMPERATURE * log_policy).clamp(min=-1)
        next_q = target.q_values(batch.next_observations)
        y = (
            batch.rewards
            + bonus
            + batch.discounts * TEMPERATURE * (next_q / TEMPERATURE).logsumexp(1)
        )
    return nn.functional.huber_loss(q_values.gather(1, actions)[:, 0], y, reduction="none")


def main(seconds: float = 5.0, rounds: int = 4, device: str = "auto") -> None:
    hardware, loops = choose_hardware(device), []
    with ExitStack() as stack:
        for extensions in (Extensions(), Extensions(torso=build_torso, loss=compute_loss)):
            config, env_factory = plan_run(
                "pong", settings={"warmup_frames": 4_000}, extensions=extensions, hardware=hardware
            )
            trainer = build_extended_trainer(config, hardware, hardware.device, extensions)
            loops.append(
                (trainer, stack.enter_context(start_training(trainer, env_factory, hardware)))
            )
        # Alternating cancels the machine's drift.
        rates = [[measure_training_rate(*loop, seconds) for loop in loops] for _ in range(rounds)]
    built_in, custom = map(statistics.median, zip(*rates, strict=True))
    print(f"On {hardware}: {custom:,.0f} frames/s, {custom / built_in:.0%} of {built_in:,.0f}")


if __name__ == "__main__":
    cyclopts.run(main)
