"""The real Stable-Baselines3 DQN, set up as the other benchmarks compare with it."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from qcade.agent.environments.config import ATARI_FRAME_SKIP
from qcade.agent.environments.factory import DEFAULT_STICKY, find_env_factory
from qcade.agent.recipes.catalogue import FAST
from qcade.agent.training.state import RECENT_EPISODES

ZOO: dict[str, Any] = {
    "envs": 1,
    "batch_size": 32,
    "train_freq": 4,
    "learning_rate": 1e-4,
    "target_update_interval": 1_000,
    "exploration_final_eps": 0.01,
}
# Matches `fast`'s environments, batch, updates per frame, n-step returns and target period.
TUNED: dict[str, Any] = ZOO | {
    "envs": FAST.envs,
    "batch_size": FAST.batch_size,
    "train_freq": 1,
    "n_steps": FAST.n_step,
    "learning_rate": 2.5e-4,
    "target_update_interval": FAST.target_period_updates * FAST.envs,
    "learning_starts": 8_000,
    "buffer_size": 100_000,
}


def start_peer_process() -> ProcessPoolExecutor:
    """Training changes malloc's thresholds for its whole process, which could speed up the peer."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def make_peer(
    game: str, envs: int, seed: int = 0, sticky: float = DEFAULT_STICKY, **settings: Any
) -> DQN:
    name = find_env_factory(game).env_config.game.title().replace("_", "")
    vector_env = make_atari_env(
        f"{name}NoFrameskip-v4", envs, seed, env_kwargs={"repeat_action_probability": sticky}
    )
    return DQN("CnnPolicy", VecFrameStack(vector_env, 4), seed=seed, **settings)


class TimeLimitCallback(BaseCallback):
    """Ends learning after `seconds`, and keeps a curve of (frames, seconds, training score)."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.curve: list[tuple[int, float, float]] = []
        self._scores: list[float] = []
        self._seconds = seconds
        self._start = time.perf_counter()

    def _on_step(self) -> bool:
        elapsed = time.perf_counter() - self._start
        if final_scores := [
            info["episode"]["r"] for info in self.locals["infos"] if "episode" in info
        ]:
            self._scores = (self._scores + final_scores)[-RECENT_EPISODES:]
            score = sum(self._scores) / len(self._scores)
            self.curve.append((ATARI_FRAME_SKIP * self.num_timesteps, elapsed, float(score)))
        return elapsed < self._seconds
