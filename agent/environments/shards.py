"""The environments that one process steps, and the records through which a pool controls them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.vector import TimeStep


class Command(IntEnum):
    """The argument of `STEP` is an action, and that of `RESET` is a seed."""

    SKIP = 0
    STEP = 1
    RESET = 2


def make_record_dtype(config: EnvConfig) -> np.dtype:
    """One environment's request, and its `TimeStep` fields."""
    return np.dtype(
        [
            ("command", np.int64),
            ("argument", np.int64),
            ("rewards", np.float64),
            ("shaped_rewards", np.float64),
            ("lives", np.int64),
            ("terminated", bool),
            ("truncated", bool),
            ("first", bool),
            ("observations", config.observation_dtype, config.observation_shape),
        ],
        align=True,
    )


class Shard:
    """One vector environment, and its slice of the records. All its entries get one command."""

    def __init__(
        self, env_factory: EnvFactory, records: np.ndarray, thread_count: int, independent: bool
    ) -> None:
        self._vector_env = (
            env_factory.make_episode_env()
            if independent
            else env_factory.make_vector_env(len(records), thread_count)
        )
        self._commands, self._arguments = records["command"], records["argument"]
        self._outputs = [records[name] for name in TimeStep._fields]
        self._is_stepping = False

    def start_command(self) -> None:
        command = self._commands.item(0)
        if command == Command.STEP:
            self._vector_env.step_async(self._arguments.copy())
            self._is_stepping = True
        elif command == Command.RESET:
            self._write_step(self._vector_env.reset(self._arguments.tolist()))

    def finish_command(self) -> None:
        if self._is_stepping:
            self._is_stepping = False
            self._write_step(self._vector_env.step_wait())

    def close(self) -> None:
        self._vector_env.close()

    def _write_step(self, step: TimeStep) -> None:
        for output, values in zip(self._outputs, step, strict=True):
            output[...] = values


class LocalWorker:
    """Runs shards in this process. `shard_slices[g]` lists those of group `g`."""

    def __init__(
        self,
        env_factory: EnvFactory,
        records: np.ndarray,
        shard_slices: Sequence[Sequence[slice]],
        independent: bool,
        thread_count: int = 1,
    ) -> None:
        self._groups = [
            [
                Shard(env_factory, records[shard_slice], thread_count, independent)
                for shard_slice in group
            ]
            for group in shard_slices
        ]

    def start_group(self, group_index: int) -> None:
        for shard in self._groups[group_index]:
            shard.start_command()

    def wait_for_group(self, group_index: int) -> None:
        for shard in self._groups[group_index]:
            shard.finish_command()

    def close(self) -> None:
        for group in self._groups:
            for shard in group:
                shard.close()
