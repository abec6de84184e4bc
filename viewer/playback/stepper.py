"""Computes each step record from the previous one."""

import copy
import math
from dataclasses import dataclass, field

import numpy as np

from qcade.agent.environments.vector import is_life_lost
from qcade.agent.inference.auto_fire import AutoFire
from qcade.agent.inference.q_function import QFunction
from qcade.common.errors import DivergenceError
from qcade.viewer.playback.envs import EnvStep, RewindableEnv
from qcade.viewer.playback.step_record import (
    ActionSource,
    CompressedFrame,
    EpisodeId,
    HumanStats,
    StepRecord,
    TdStep,
)


@dataclass
class Stepper:
    q_function: QFunction
    env: RewindableEnv
    capture: bool = True
    """Whether records get frames and audio."""
    cached_q_values: dict[int, np.ndarray] = field(default_factory=dict)
    """Q-values by step, for replaying one episode without forward passes."""

    def reset(self, episode: EpisodeId) -> StepRecord:
        return self._make_record(self.env.reset(episode.env_seed), episode, None)

    def step(self, record: StepRecord) -> StepRecord:
        """The result of `record.action`. `record` may be any earlier record."""
        for _ in self.env.restore(record.snapshot):
            pass
        return self._make_record(self.env.step(record.action, self.capture), record.episode, record)

    def make_background_stepper(self) -> "Stepper":
        return Stepper(self.q_function, self.env.get_background_env(), capture=False)

    def _make_record(
        self, env_step: EnvStep, episode: EpisodeId, previous: StepRecord | None
    ) -> StepRecord:
        config, observation = self.q_function.env_config, env_step.observation
        step = previous.step + 1 if previous else 0
        if (q_values := self.cached_q_values.get(step)) is None:
            q_values = self.q_function.q_values(observation)
        if not (np.isfinite(q_values).all() and math.isfinite(env_step.reward)):
            raise DivergenceError(
                f"{config.title} led to a Q-value or a reward of NaN or infinity. "
                "Check the environment's observations and rewards."
            )
        auto_fire = copy.copy(previous.auto_fire) if previous else AutoFire(config)
        action, is_forced = auto_fire.select_action(q_values, observation, env_step.reward)
        life_lost, td = False, None
        if previous:
            life_lost = bool(is_life_lost(previous.lives, env_step.lives))
            reward = env_step.reward if env_step.shaped_reward is None else env_step.shaped_reward
            reward, discount = self.q_function.objective.transform(
                reward, env_step.terminated, life_lost
            )
            prediction = previous.q_values[previous.action]
            td = TdStep(*map(float, (prediction, reward, discount, q_values.max())))
        return StepRecord(
            episode=episode,
            step=step,
            frames=tuple(map(CompressedFrame, env_step.frames)),
            audio=tuple(env_step.audio),
            observation=observation,
            reward=env_step.reward,
            score=(previous.score if previous else 0.0) + env_step.reward,
            lives=env_step.lives,
            life_lost=life_lost,
            terminated=env_step.terminated,
            truncated=env_step.truncated,
            q_values=q_values,
            action=action,
            action_source=ActionSource.AUTO_FIRE if is_forced else ActionSource.AGENT,
            td=td,
            human_stats=_update_human_stats(previous) if previous else HumanStats(),
            snapshot=env_step.snapshot,
            auto_fire=auto_fire,
        )


def _update_human_stats(record: StepRecord) -> HumanStats:
    if record.action_source != ActionSource.HUMAN:
        return record.human_stats
    gap = record.value - float(record.q_values[record.action])
    decision_count, agreement_count, total_gap = record.human_stats
    return HumanStats(decision_count + 1, agreement_count + (gap == 0), total_gap + gap)
