"""Frame rates of the emulators and of the training loop, for the other benchmarks."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from qcade.agent.devices.hardware import Hardware, configure_cpu
from qcade.agent.environments.config import ATARI_FRAME_SKIP
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.pool import EnvPool
from qcade.agent.training.builder import build_env_pool, split_cores
from qcade.agent.training.trainer import Trainer

_WARMUP_UPDATES = 20


@contextmanager
def start_bare_emulators(
    env_factory: EnvFactory, core_count: int
) -> Iterator[Callable[[float], float]]:
    """Yields a function from seconds to frames per second, with random actions on all cores.

    That is the faster of one ALE vectoriser and a pool of them.
    """
    action_count, generator = len(env_factory.env_config.action_names), np.random.default_rng(0)
    num_envs = min(16 * core_count, 64)  # One process loads its ROMs serially.
    with (
        closing(EnvPool(env_factory, 16 * core_count, 2, core_count)) as pool,
        closing(env_factory.make_vector_env(num_envs, core_count)) as vector_env,
    ):

        def step_vectoriser() -> int:
            vector_env.step_async(generator.integers(action_count, size=num_envs))
            return len(vector_env.step_wait().rewards)

        def step_pool() -> int:
            for group_index in range(2):
                pool.step_wait(group_index)
                pool.step_async(group_index, generator.integers(action_count, size=8 * core_count))
            return 16 * core_count

        pool.reset_async(np.arange(16 * core_count))
        vector_env.reset(range(num_envs))
        step_pool()
        yield lambda seconds: max(
            _measure_step_rate(step, seconds) for step in (step_vectoriser, step_pool)
        )


def measure_bare_rate(env_factory: EnvFactory, core_count: int, seconds: float) -> float:
    with start_bare_emulators(env_factory, core_count) as measure_rate:
        return measure_rate(seconds)


def _measure_step_rate(step_envs: Callable[[], int], seconds: float) -> float:
    step_count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        step_count += step_envs()
    return ATARI_FRAME_SKIP * step_count / elapsed


@contextmanager
def start_training(
    trainer: Trainer, env_factory: EnvFactory, hardware: Hardware
) -> Iterator[Iterator[object]]:
    """The training loop, after its first updates."""
    pool = build_env_pool(trainer.config, env_factory, hardware)
    with closing(pool), configure_cpu(split_cores(trainer.config, hardware)[0]):
        steps = trainer.run_steps(pool)
        while trainer.learner.update_count < _WARMUP_UPDATES:
            next(steps)
        yield steps


def measure_training_rate(trainer: Trainer, steps: Iterator[object], seconds: float) -> float:
    frames, start = trainer.state.frames, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        next(steps)
    return (trainer.state.frames - frames) / elapsed
