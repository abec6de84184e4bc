"""Several environments stepped together in one process.

An episode's last step returns its true final observation. The next step ignores its action and
starts a new episode, so an initial observation never replaces a final one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv

from qcade.agent.environments.atari import AtariEnv
from qcade.agent.environments.config import ATARI_FRAME_SKIP, FULL_ACTION_NAMES, EnvConfig
from qcade.agent.environments.raw_score import SHAPED_REWARD_KEY
from qcade.common.errors import EnvError, QcadeError


class TimeStep(NamedTuple):
    """One entry per environment."""

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    lives: np.ndarray
    first: np.ndarray
    """True where an episode starts, so that no transition leads to this observation."""
    shaped_rewards: np.ndarray
    """What the agent learns from. They differ from `rewards` only under a wrapper."""

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated


def is_life_lost(previous_lives: Any, lives: Any) -> Any:
    """A count of 0 means the end of the episode, or a game without lives."""
    return (lives < previous_lives) & (lives > 0)


class VectorEnv(Protocol):
    def reset(self, seeds: Sequence[int]) -> TimeStep: ...

    def step_async(self, actions: np.ndarray) -> None:
        """Start a step. Exactly one `step_wait` must follow."""

    def step_wait(self) -> TimeStep: ...

    def close(self) -> None: ...


class AleVectorEnv:
    """ALE's C++ vectoriser, whose threads emulate between `step_async` and `step_wait`."""

    def __init__(self, config: EnvConfig, num_envs: int, thread_count: int) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._action_count = len(config.action_names)
        self._ended = np.zeros(num_envs, bool)
        self._vectoriser = AtariVectorEnv(
            config.game,
            num_envs,
            num_threads=min(thread_count, num_envs),
            max_num_frames_per_episode=config.frame_cap,
            repeat_action_probability=config.sticky,
            autoreset_mode="NextStep",
            img_height=config.frame_shape[0],
            img_width=config.frame_shape[1],
            stack_num=config.stack,
            frameskip=ATARI_FRAME_SKIP,
            maxpool=True,
            full_action_space=config.action_names == FULL_ACTION_NAMES,
            noop_max=config.noop_max,
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        observations: Any
        observations, info = self._vectoriser.reset(seed=np.array(seeds))
        ended = self._ended = np.zeros(len(seeds), bool)
        rewards = np.zeros(len(seeds))
        return TimeStep(observations, rewards, ended, ended, info["lives"], ~ended, rewards)

    def step_async(self, actions: np.ndarray) -> None:
        # AtariVectorEnv deadlocks on an out-of-range action, so validate before send().
        values = actions.tolist()
        if min(values) < 0 or max(values) >= self._action_count:
            raise ValueError(f"Expected actions from 0 to {self._action_count - 1}: {actions}")
        self._vectoriser.send(actions)

    def step_wait(self) -> TimeStep:
        observations, rewards, terminated, truncated, info = self._vectoriser.recv()
        step = TimeStep(
            observations, rewards, terminated, truncated, info["lives"], self._ended, rewards
        )
        self._ended = step.ended
        return step

    def close(self) -> None:
        del self._vectoriser  # Its threads are joined when its last reference is dropped.


class SingleAtariEnv:
    """One `AtariEnv`, for one episode at a time. The vectoriser would load its ROM twice."""

    def __init__(self, config: EnvConfig) -> None:
        self._env = AtariEnv(config)
        self._action = 0

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        observation, info = self._env.reset(seed=seeds[0])
        return self._make_time_step(observation, 0.0, False, False, info["lives"], True, 0.0)

    def step_async(self, actions: np.ndarray) -> None:
        self._action = actions.item()

    def step_wait(self) -> TimeStep:
        observation, reward, *flags, info = self._env.step(self._action)
        return self._make_time_step(observation, reward, *flags, info["lives"], False, reward)

    def close(self) -> None:
        self._env.close()

    def _make_time_step(self, *fields: Any) -> TimeStep:
        return TimeStep._make(fields)  # The pool's records broadcast each to one entry.


@contextmanager
def wrap_env_errors(env_id: str) -> Iterator[None]:
    """Attribute an exception in a user's environment to that environment."""
    try:
        yield
    except QcadeError:
        raise
    except Exception as error:
        raise EnvError(
            f"The environment {env_id} raised {type(error).__name__}: {error}"
        ) from error


class SyncVectorEnv:
    """Gymnasium environments, stepped sequentially in `step_wait`."""

    def __init__(self, env_id: str, make_env: Callable[[], gymnasium.Env], num_envs: int) -> None:
        self._env_id = env_id
        self._actions = np.zeros(num_envs, int)
        with wrap_env_errors(env_id):
            self._vector_env = gymnasium.vector.SyncVectorEnv(
                [make_env] * num_envs, autoreset_mode="NextStep"
            )
        if len({id(env.unwrapped) for env in self._vector_env.envs}) < num_envs:
            raise EnvError(f"{env_id} must return a new environment each time it is called.")
        self._ended = np.zeros(num_envs, bool)

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        with wrap_env_errors(self._env_id):
            observations, info = self._vector_env.reset(seed=list(seeds))
        ended = np.zeros(len(seeds), bool)
        self._ended = ~ended
        return self._make_time_step(observations, np.zeros(len(seeds)), ended, ended, info)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> TimeStep:
        with wrap_env_errors(self._env_id):
            return self._make_time_step(*self._vector_env.step(self._actions))

    def close(self) -> None:
        self._vector_env.close()

    def _make_time_step(
        self, observations: Any, rewards: Any, terminated: Any, truncated: Any, info: dict[str, Any]
    ) -> TimeStep:
        shaped_rewards = info.get(SHAPED_REWARD_KEY, rewards)
        checked = (("an observation", observations), ("a reward", rewards + shaped_rewards))
        for name, values in checked:
            if not np.isfinite(values).all():
                raise EnvError(f"The environment {self._env_id} gave {name} of NaN or infinity.")
        lives = info.get("lives", np.zeros(len(rewards), int))
        truncated = truncated & ~terminated
        step = TimeStep(
            observations, rewards, terminated, truncated, lives, self._ended, shaped_rewards
        )
        self._ended = step.ended
        return step
