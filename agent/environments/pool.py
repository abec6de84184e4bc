"""Environments in groups, spread over worker processes.

While the caller computes actions for one group, the workers step the others. Results depend only
on seeds and actions, never on the number of workers or on timing.
"""

import itertools
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.serialization import pickle_env_factory
from qcade.agent.environments.shards import Command, LocalWorker, make_record_dtype
from qcade.agent.environments.vector import TimeStep
from qcade.agent.environments.workers import ProcessWorker, write_worker_files

# With fewer, a process costs more to start and signal than it saves.
_MIN_ENVS_PER_WORKER = 4


def split_evenly(count: int, part_count: int, start: int = 0) -> list[slice]:
    """Consecutive slices whose lengths differ by at most 1."""
    bounds = [start + count * index // part_count for index in range(part_count + 1)]
    return [slice(*pair) for pair in itertools.pairwise(bounds)]


class EnvPool:
    """`groups[g]` is the slice of environment indices in group `g`.

    Each `send_commands` or `step_async` must be followed by one `step_wait` for that group, and
    groups must be awaited in the order in which they were started. With `independent`, each
    environment takes its own command and is reset only by one; otherwise a group takes one command.
    """

    def __init__(
        self,
        env_factory: EnvFactory,
        num_envs: int,
        group_count: int = 1,
        core_count: int = 1,
        independent: bool = False,
    ) -> None:
        self.groups = split_evenly(num_envs, group_count)
        self._independent = independent
        self._has_started = False
        self._records = np.zeros(num_envs, make_record_dtype(env_factory.env_config))
        self._processes: list[ProcessWorker] = []
        self._directory: Path | None = None
        self._workers: Sequence[ProcessWorker | LocalWorker] = []
        # Without the vectoriser's threads, only processes emulate in parallel.
        min_envs = 1 if independent and env_factory.env_config.rom_name else _MIN_ENVS_PER_WORKER
        worker_count = min(core_count, num_envs // max(min_envs, group_count))
        try:
            if worker_count > 1:
                self._start_processes(env_factory, worker_count)
            self._workers = self._processes or [
                LocalWorker(
                    env_factory, self._records, self._assign_shards(1)[0], independent, core_count
                )
            ]
        except BaseException:
            self.close()
            raise

    @property
    def process_count(self) -> int:
        return len(self._processes)

    def send_commands(
        self, group_index: int, commands: Command | np.ndarray, arguments: np.ndarray
    ) -> None:
        records = self._records[self.groups[group_index]]
        records["command"], records["argument"] = commands, arguments
        for worker in self._workers:
            worker.start_group(group_index)

    def reset_async(self, seeds: np.ndarray) -> None:
        """Start an episode in every environment. `step_wait` returns each group's first step."""
        for group_index, group in enumerate(self.groups):
            self.send_commands(group_index, Command.RESET, seeds[group])

    def step_async(self, group_index: int, actions: np.ndarray) -> None:
        self.send_commands(group_index, Command.STEP, actions)

    def step_wait(self, group_index: int) -> TimeStep:
        """A skipped environment repeats its previous entries."""
        for worker in self._workers:
            worker.wait_for_group(group_index)
        if not self._has_started:
            self._has_started = True
            self._remove_directory()  # Every worker has mapped the file, so a kill leaks nothing.
        records = self._records[self.groups[group_index]]
        return TimeStep._make(records[name].copy() for name in TimeStep._fields)

    def close(self) -> None:
        for process in self._processes:
            process.request_exit()
        for worker in self._processes or self._workers:
            worker.close()
        self._processes, self._workers = [], []
        self._records = np.zeros_like(self._records)  # Unmaps the file.
        self._remove_directory()

    def _start_processes(self, env_factory: EnvFactory, worker_count: int) -> None:
        if env_factory.env_config.kind == "atari" and not env_factory.wrapper:
            self._spawn_workers(env_factory, worker_count)
            return
        # An environment that exists only in this process runs here, where a real error recurs.
        with suppress(Exception):
            self._spawn_workers(env_factory, worker_count)
            for process in self._processes:
                process.wait_until_ready()
            return
        self.close()

    def _spawn_workers(self, env_factory: EnvFactory, worker_count: int) -> None:
        pickled_env_factory = pickle_env_factory(env_factory)
        directory = self._directory = Path(tempfile.mkdtemp(prefix="qcade-pool-"))
        mapped = np.memmap(directory / "records", self._records.dtype, "w+", 0, len(self._records))
        self._records = np.asarray(mapped)
        shard_slices = self._assign_shards(worker_count)
        for path in write_worker_files(
            directory, pickled_env_factory, shard_slices, self._independent
        ):
            self._processes.append(ProcessWorker(env_factory.env_config.game, path))

    def _assign_shards(self, worker_count: int) -> list[list[list[slice]]]:
        """Indexed by worker and then group."""
        by_group = [
            [
                [slice(index, index + 1) for index in range(part.start, part.stop)]
                if self._independent
                else [part]
                for part in split_evenly(group.stop - group.start, worker_count, group.start)
            ]
            for group in self.groups
        ]
        return [list(by_worker) for by_worker in zip(*by_group, strict=True)]

    def _remove_directory(self) -> None:
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)  # Windows keeps a mapped file.
