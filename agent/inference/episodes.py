"""Playing evaluation episodes in parallel, each with its own seed and environment."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch

from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.pool import EnvPool
from qcade.agent.environments.shards import Command
from qcade.agent.environments.vector import TimeStep
from qcade.agent.inference.auto_fire import AutoFire
from qcade.agent.inference.q_function import QFunction
from qcade.agent.inference.seeding import seed_episode

_ENVS_PER_CORE = 16
_GROUP_COUNT = 2


@dataclass
class EpisodeResult:
    index: int
    score: float = 0.0
    step_count: int = 0
    forced_count: int = 0
    is_truncated: bool = False


@dataclass
class _ActiveEpisode:
    result: EpisodeResult
    auto_fire: AutoFire
    generator: np.random.Generator


class EpisodeRunner:
    def __init__(
        self,
        q_function: QFunction,
        device: torch.device,
        env_factory: EnvFactory,
        seed: int,
        epsilon: float,
        on_episode: Callable[[float], None],
        on_progress: Callable[[int], None],
    ) -> None:
        self._q_function = q_function.copy_to(device)
        self._cpu_q_function = q_function
        self._tie_tolerance = 1e-5 if device.type == "cpu" else 1e-4
        self._env_factory = env_factory
        self._config = env_factory.env_config
        self._seed = seed
        self._epsilon = epsilon
        self._on_episode = on_episode
        self._on_progress = on_progress
        self._results: list[EpisodeResult] = []
        self._pending_indices: Iterator[int] = iter(())
        self._frames = 0

    def run_episodes(self, episode_count: int, core_count: int) -> list[EpisodeResult]:
        """One group of environments steps while the network evaluates the other."""
        self._results, self._pending_indices = [], iter(range(episode_count))
        num_envs = min(episode_count, _ENVS_PER_CORE * core_count)
        group_count = min(_GROUP_COUNT, num_envs)
        pool = EnvPool(self._env_factory, num_envs, group_count, core_count, independent=True)
        with closing(pool):
            # For each group, the episode in progress at each offset.
            active: list[dict[int, _ActiveEpisode]] = [{} for _ in pool.groups]
            for group_index, episodes in enumerate(active):
                self._advance_group(pool, group_index, episodes, None)
            while any(active):
                for group_index, episodes in enumerate(active):
                    if episodes:
                        step = pool.step_wait(group_index)
                        self._record_step(episodes, step)
                        self._advance_group(pool, group_index, episodes, step)
                self._on_progress(self._frames)
        return self._results

    def _record_step(self, episodes: dict[int, _ActiveEpisode], step: TimeStep) -> None:
        rewards, first, ended = step.rewards.tolist(), step.first.tolist(), step.ended.tolist()
        for offset, episode in list(episodes.items()):
            if not first[offset]:
                episode.result.score += rewards[offset]
                episode.result.step_count += 1
                self._frames += self._config.frames_per_step
            if ended[offset]:
                episode.result.is_truncated = bool(step.truncated[offset])
                self._on_episode(episode.result.score)
                del episodes[offset]

    def _advance_group(
        self,
        pool: EnvPool,
        group_index: int,
        episodes: dict[int, _ActiveEpisode],
        step: TimeStep | None,
    ) -> None:
        """Step the episodes in progress, and start pending ones in the idle environments."""
        group = pool.groups[group_index]
        commands, arguments = np.zeros((2, group.stop - group.start), np.int64)
        if step and episodes:
            offsets = list(episodes)
            q_values = self._compute_q_values(step.observations[offsets])
            commands[offsets] = Command.STEP
            arguments[offsets] = [
                self._select_action(episodes[offset], values, step, offset)
                for offset, values in zip(offsets, q_values, strict=True)
            ]
        idle_offsets = np.flatnonzero(commands == Command.SKIP).tolist()
        for offset, index in zip(idle_offsets, self._pending_indices, strict=False):
            commands[offset] = Command.RESET
            arguments[offset], generator = seed_episode(self._seed, index)
            self._results.append(EpisodeResult(index))
            episodes[offset] = _ActiveEpisode(self._results[-1], AutoFire(self._config), generator)
        if episodes:
            pool.send_commands(group_index, commands, arguments)

    def _compute_q_values(self, observations: np.ndarray) -> np.ndarray:
        """Rounding depends on the batch and device, so near ties are decided as in the viewer."""
        q_values = self._q_function.q_values(observations)
        ranked = np.sort(q_values)
        best, second_best = ranked[:, -1], ranked[:, -2:][:, 0]
        for row in np.flatnonzero(best - second_best < self._tie_tolerance * np.abs(best)):
            q_values[row] = self._cpu_q_function.q_values(observations[row])
        return q_values

    def _select_action(
        self, episode: _ActiveEpisode, q_values: np.ndarray, step: TimeStep, offset: int
    ) -> int:
        action, is_forced = episode.auto_fire.select_action(
            q_values, step.observations[offset], step.rewards[offset]
        )
        episode.result.forced_count += is_forced
        if not is_forced and self._epsilon and episode.generator.random() < self._epsilon:
            return int(episode.generator.integers(len(q_values)))
        return action
