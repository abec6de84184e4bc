"""The one training loop: act, store, and learn while the environments step."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from qcade.agent.acting.actor import Actor
from qcade.agent.buffers.protocol import Buffer
from qcade.agent.devices.graphs import CudaGraphFunction
from qcade.agent.environments.pool import EnvPool
from qcade.agent.environments.vector import TimeStep
from qcade.agent.learning.learner import Learner
from qcade.agent.runs.config import RunConfig
from qcade.agent.training.schedules import Schedules
from qcade.agent.training.state import Generators, TrainingState


class Trainer:
    def __init__(
        self,
        config: RunConfig,
        actor: Actor,
        learner: Learner,
        buffer: Buffer,
        schedules: Schedules,
        generators: Generators,
    ) -> None:
        self.config = config
        self.actor = actor
        self.learner = learner
        self.buffer = buffer
        self.schedules = schedules
        self.generators = generators
        self.state = TrainingState()
        device = buffer.storage.device
        self._gather_batch = CudaGraphFunction(buffer.gather_batch, device)
        self._update_priorities = CudaGraphFunction(buffer.update_priorities, device)
        self._learn: Callable[..., None] = self._learn_from_samples
        if learner.is_capturable:
            self._learn = CudaGraphFunction(self._learn_from_samples, device)

    @property
    def progress(self) -> float:
        return self.schedules.get_progress(self.state)

    @property
    def epsilon(self) -> float:
        return self.schedules.get_epsilon(self.state)

    def run_steps(self, pool: EnvPool) -> Iterator[list[float]]:
        """Train indefinitely. After each step and update, yield the scores of finished episodes.

        The order of operations never depends on timing, so a seed determines the whole run.
        """
        num_envs = self.config.recipe.envs
        pool.reset_async(self.generators.envs.integers(2**31, size=num_envs))
        scores = np.zeros((2, num_envs))  # Raw and shaped.
        while True:
            row: list[tuple[np.ndarray, ...]] = []
            for group_index, group in enumerate(pool.groups):
                step = pool.step_wait(group_index)
                is_warmup = self.schedules.is_random_warmup(self.state)
                actions, values = self.actor.select_actions(
                    group_index, step, self.epsilon, self.progress, is_warmup
                )
                pool.step_async(group_index, actions)
                row.append((*step[1:], actions, values))
                if len(row) == len(pool.groups):
                    self._store_row(row)
                yield self._count_step(step, scores[:, group])
                yield from self._run_due_updates(has_episode_ended=bool(step.ended.any()))

    def update_network(self) -> None:
        config = self.config
        if (
            not self.learner.update_count
            and config.recipe.centre_input
            and not config.continues_policy
        ):
            self.learner.network.input_mean.copy_(self.buffer.storage.compute_mean_frame())
        if config.recipe.decay_share or config.initialization:
            self.learner.scale_learning_rates(self.schedules.get_learning_rate_scale(self.state))
        samples = self.buffer.draw_samples(self.progress)
        self.learner.prepare_update()
        self._learn(*samples)

    def _learn_from_samples(self, *samples: Tensor | np.ndarray) -> None:
        batch = self._gather_batch(*samples)
        priorities = self.learner.apply_gradient_step(batch)
        if self.config.recipe.priority_exponent:
            self._update_priorities(batch.indices, priorities)

    def _store_row(self, row: list[tuple[np.ndarray, ...]]) -> None:
        *fields, actions, values = map(np.concatenate, zip(*row, strict=True))
        # The observations are already on the device.
        step = TimeStep(np.empty(0), *fields)
        self.buffer.add(self.actor.newest_frames, step, actions, values)
        self.learner.observe_rewards(step.shaped_rewards)

    def _count_step(self, step: TimeStep, scores: np.ndarray) -> list[float]:
        step_count = len(step.first) - np.count_nonzero(step.first)
        self.state.frames += int(step_count) * self.config.environment.frames_per_step
        self.schedules.advance_epsilon(self.state)
        scores[0] += step.rewards
        scores[1] += step.shaped_rewards
        ended = step.ended
        final_scores, shaped_scores = scores[:, ended].tolist()
        if final_scores:
            scores[:, ended] = 0
            self.state.add_episodes(final_scores, shaped_scores)
        return final_scores

    def _run_due_updates(self, has_episode_ended: bool) -> Iterator[list[float]]:
        while (
            self.learner.update_count < self.schedules.count_due_updates(self.state)
            and self.buffer.is_ready
            and (self.config.recipe.update_after == "action" or has_episode_ended)
        ):
            self.update_network()
            yield []
