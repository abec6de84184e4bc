"""Memory, time per frame and the cost of a checkpoint, as replay fills and wraps around.

python benchmarks/replay_scale.py [--sizes 500000 --sizes 5000000] [--seconds 8]

Filling a large buffer takes hours, so after the first measurement it is filled with copies of one
real step. Everything that is measured is real training on Pong.
"""

import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import cyclopts
import numpy as np
import psutil
from throughput import measure_training_rate, start_training

from qcade.agent.devices.hardware import choose_hardware
from qcade.agent.environments.vector import TimeStep
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import build_trainer
from qcade.agent.training.checkpoint import Checkpointer


def main(sizes: tuple[int, ...] = (500_000, 5_000_000), seconds: float = 8.0) -> None:
    for size in sizes:
        with tempfile.TemporaryDirectory() as temporary_directory:
            measure_size(size, seconds, RunDirectory(Path(temporary_directory)))


def measure_size(size: int, seconds: float, directory: RunDirectory) -> None:
    config, env_factory = plan_run("pong", settings={"replay_size": size, "warmup_frames": 4_000})
    hardware = choose_hardware("cpu")
    trainer = build_trainer(config, hardware)
    checkpointer = Checkpointer(directory, trainer, hardware.cores)

    def measure_interval(label: str, steps: Iterator[object]) -> None:
        rate = measure_training_rate(trainer, steps, seconds)
        save_seconds = timeit.timeit(checkpointer.save, number=1)
        print(
            f"{size:>9,} {label:12} {psutil.Process().memory_info().rss / 1e6:6.0f} MB  "
            f"{1e6 / rate:4.0f} µs a frame  checkpoint {save_seconds:.2f} s after {seconds:.0f} s",
            flush=True,
        )

    zeros, flags = np.zeros(config.recipe.envs, np.int64), np.zeros(config.recipe.envs, bool)
    step = TimeStep(zeros, zeros, flags, flags, zeros, flags, zeros)
    with start_training(trainer, env_factory, hardware) as steps:
        measure_interval("nearly empty", steps)
        for _ in range(trainer.buffer.storage.row_capacity):
            trainer.buffer.add(trainer.actor.newest_frames, step, zeros, zeros)
        checkpointer.save()
        for _ in range(3):
            measure_interval("full", steps)


if __name__ == "__main__":
    cyclopts.run(main)
