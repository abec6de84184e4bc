"""What the environment pool gains on this machine's cores.

python benchmarks/pool.py [--seconds 8]
"""

import statistics
import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import cyclopts
import gymnasium
import numpy as np
import torch
from throughput import measure_training_rate, start_bare_emulators, start_training

import qcade
from qcade.agent.devices.hardware import Hardware, choose_hardware
from qcade.agent.environments.pool import EnvPool
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import build_trainer

LATENCY_SECONDS = 0.001
STARTUP_ENVS = 64


class BusyCartPole(gymnasium.Wrapper):
    """Computes for 1 ms in each step."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action: Any) -> Any:
        deadline = time.thread_time() + LATENCY_SECONDS
        while time.thread_time() < deadline:
            pass
        return super().step(action)


def main(seconds: float = 8.0) -> None:
    hardware = choose_hardware("cpu")
    print(f"On {hardware}")
    measure_simulated_gpu(hardware, seconds)
    measure_startup(hardware)
    measure_evaluation(hardware)
    measure_python_env(hardware, seconds)


def measure_simulated_gpu(hardware: Hardware, seconds: float) -> None:
    """The settings for a GPU, with a sleep in place of each forward pass and each update."""
    gpu = replace(hardware, device=torch.device("cuda"))
    config, env_factory = plan_run("pong", settings={"warmup_frames": 1_000}, hardware=gpu)
    trainer: Any = build_trainer(config, hardware)

    def simulate_q_values(observations: torch.Tensor) -> torch.Tensor:
        time.sleep(LATENCY_SECONDS)
        return torch.zeros(len(observations), len(config.environment.action_names))

    trainer.learner.network.q_values = simulate_q_values
    trainer._learn = lambda *samples: time.sleep(LATENCY_SECONDS)
    with (
        start_bare_emulators(env_factory, hardware.cores) as measure_bare_rate,
        start_training(trainer, env_factory, gpu) as steps,
    ):
        # Alternating cancels the machine's drift.
        rates = [
            (measure_training_rate(trainer, steps, 1), measure_bare_rate(1))
            for _ in range(round(seconds))
        ]
    rate, bare_rate = map(statistics.median, zip(*rates, strict=True))
    print(f"Simulated GPU: {rate:,.0f} frames/s, {rate / bare_rate:.0%} of {bare_rate:,.0f} bare")


def measure_startup(hardware: Hardware) -> None:
    env_factory, seeds = plan_run("pong")[1], np.arange(STARTUP_ENVS)
    start = time.perf_counter()
    with closing(EnvPool(env_factory, STARTUP_ENVS, 1, hardware.cores)) as pool:
        pool.reset_async(seeds)
        pool.step_wait(0)
        pool_seconds = time.perf_counter() - start
    start = time.perf_counter()
    # 0.1.0 trained on one vectoriser, with half of the cores.
    with closing(env_factory.make_vector_env(STARTUP_ENVS, max(hardware.cores // 2, 1))) as envs:
        envs.reset(seeds.tolist())
        serial_seconds = time.perf_counter() - start
    print(
        f"Starting {STARTUP_ENVS} emulators: {pool_seconds:.1f} s, "
        f"{pool_seconds / serial_seconds:.0%} of one vectoriser's {serial_seconds:.1f} s"
    )


def measure_evaluation(hardware: Hardware) -> None:
    agent = qcade.load("pong")
    with start_bare_emulators(agent.env_factory, hardware.cores) as measure_bare_rate:
        bare_rate, start = measure_bare_rate(3), time.perf_counter()
        rate = qcade.evaluate(agent, device="cpu").frames / (time.perf_counter() - start)
        bare_rate = (bare_rate + measure_bare_rate(3)) / 2
    print(f"eval pong: {rate:,.0f} frames/s, {rate / bare_rate:.0%} of {bare_rate:,.0f} bare")


def measure_python_env(hardware: Hardware, seconds: float) -> None:
    config, env_factory = plan_run(BusyCartPole, settings={"warmup_frames": 100})
    rates = []
    for machine in (hardware, replace(hardware, cores=1)):
        trainer = build_trainer(config, machine)
        with start_training(trainer, env_factory, machine) as steps:
            rates.append(measure_training_rate(trainer, steps, seconds))
    print(
        f"Python environment, 1 ms a step: {rates[0]:,.0f} steps/s, "
        f"{rates[0] / rates[1]:.2f}× the {rates[1]:,.0f} in one process"
    )


if __name__ == "__main__":
    cyclopts.run(main)
