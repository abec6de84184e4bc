"""Small environments whose right answers are known, and short ways to learn on them."""

from contextlib import closing
from typing import NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from qcade.agent.devices.hardware import Hardware, configure_cpu
from qcade.agent.environments.factory import find_env_factory
from qcade.agent.networks.architecture import design_network
from qcade.agent.runs.config import Budget, RunConfig
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import build_env_pool, build_trainer

ONE_CORE = Hardware(torch.device("cpu"), bf16=False, cores=1)


class Catch(gymnasium.Env):
    """A ball falls for two steps. Catching it pays 1 and missing costs 1; random play gets −0.6.

    The first move earns nothing but can lose the game, so it is learnt only by bootstrapping.
    """

    observation_space = spaces.Box(0, 255, (3, 5), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.ball, self.paddle = 0, int(self.np_random.integers(5)), 2
        return self._render_frame(), {}

    def step(self, action):
        self.row += 1
        self.paddle += int(action) - 1
        landed = self.row == 2
        reward = landed * (1.0 if self.paddle == self.ball else -1.0)
        return self._render_frame(), reward, landed, False, {}

    def _render_frame(self):
        frame = np.zeros((3, 5), np.uint8)
        frame[self.row, self.ball] = frame[2, self.paddle] = 255
        return frame


class Cliff(gymnasium.Env):
    """Three rows of four. The bottom row is the start, two cells of cliff, and the goal."""

    observation_space = spaces.Discrete(12)
    action_space = spaces.Discrete(4)
    NONTERMINAL_STATES = range(9)

    @staticmethod
    def move(state, action):
        """The next state, the reward, and whether the episode terminates."""
        down, right = ((-1, 0), (0, 1), (1, 0), (0, -1))[action]
        next_state = min(max(state // 4 + down, 0), 2) * 4 + min(max(state % 4 + right, 0), 3)
        return next_state, -1.0 if next_state in (9, 10) else -0.05, next_state > 8

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.choice(self.NONTERMINAL_STATES))
        return self.state, {}

    def step(self, action):
        self.state, reward, terminated = self.move(self.state, action)
        return self.state, reward, terminated, False, {}


class Cue(gymnasium.Env):
    """For 20 steps, `encode(cue)` shows which of two actions pays `reward`."""

    action_space = spaces.Discrete(2)

    def __init__(self, observation_space=spaces.Discrete(2), encode=int, reward=1.0):  # noqa: B008
        self.observation_space, self.encode, self.reward = observation_space, encode, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self._draw_cue(), {}

    def step(self, action):
        reward = self.reward * float(action == self.cue)
        self.step_count += 1
        return self._draw_cue(), reward, self.step_count == 20, False, {}

    def _draw_cue(self):
        self.cue = int(self.np_random.integers(2))
        return self.encode(self.cue)


class Move(NamedTuple):
    action: int
    reward: float
    terminated: bool
    lost_life: bool


class Counting(gymnasium.Env):
    """Numbers its frames, ends at random in both ways, and logs all that happened.

    An episode in `log` is its frames and the moves between them.
    """

    observation_space = spaces.Box(0, 255, (2, 2), np.uint8)
    action_space = spaces.Discrete(3)

    def __init__(self, env_index=0, end_probability=0.1):
        self.env_index, self.end_probability = env_index, end_probability
        self.frame_count = 0
        self.log = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lives = 3
        self.log.append(([], []))
        return self._make_frame(), {"lives": self.lives}

    def step(self, action):
        terminated, truncated, hit = self.np_random.random(3) < (
            self.end_probability,
            self.end_probability,
            0.2,
        )
        lost = bool(hit and self.lives > 1)
        self.lives -= lost
        reward = float(self.np_random.integers(-3, 4))
        self.log[-1][1].append(Move(int(action), reward, bool(terminated), lost))
        return self._make_frame(), reward, bool(terminated), bool(truncated), {"lives": self.lives}

    def _make_frame(self):
        self.frame_count += 1
        frame = np.array([divmod(self.frame_count, 256), (self.env_index, 255)], np.uint8)
        self.log[-1][0].append(frame)
        return frame


def make_trainer(game, recipe, frames, seed=0, hardware=ONE_CORE, buffer_device=None, **parts):
    """The real trainer on exactly this recipe, with no run directory."""
    env_factory = find_env_factory(game).with_frames(recipe.frame_size, recipe.stack)
    config = RunConfig(
        recipe_name="toy",
        seed=seed,
        budget=Budget(frames),
        environment=env_factory.env_config,
        recipe=recipe,
        architecture=design_network(recipe, env_factory.env_config),
    )
    trainer = build_trainer(config, hardware, buffer_device, **parts)
    trainer.env_factory, trainer.hardware = env_factory, hardware
    return trainer


def make_planned_trainer(game, recipe_name, frames, **settings):
    """The trainer that `qcade.train` would build."""
    config, _ = plan_run(game, recipe_name, budget=Budget(frames), settings=settings)
    return make_trainer(game, config.recipe, frames)


@torch.no_grad()
def count_greedy_wins(trainer):
    """The rewarded steps of one greedy episode of `Cue`."""
    env = trainer.env_factory.make_env()
    observation, _ = env.reset(seed=0)
    win_count = 0
    for _ in range(20):
        q_values = trainer.learner.network.q_values(torch.from_numpy(observation)[None])
        observation, reward, *_ = env.step(int(q_values.argmax()))
        win_count += reward > 0
    return win_count


def iterate_steps(trainer):
    pool = build_env_pool(trainer.config, trainer.env_factory, trainer.hardware)
    with closing(pool), configure_cpu(1):
        yield from trainer.run_steps(pool)


def spend_budget(trainer):
    """Train until the step that reaches the budget, and return the finished episodes' scores."""
    scores = []
    for final_scores in iterate_steps(trainer):
        scores += final_scores
        if trainer.progress >= 1:
            return scores


def sample_batch(buffer, progress=0.5):
    samples = buffer.draw_samples(progress)
    return buffer.gather_batch(*(torch.from_numpy(x).to(buffer.storage.device) for x in samples))


@torch.no_grad()
def make_table(network, rows):
    """Turn an MLP on one-hot states into a table, with a row of outputs for each state."""
    for layer in network.torso:
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.eye_(layer.weight)
            layer.bias.zero_()
    network.requires_grad_(False)
    network.head.actions.bias.zero_()
    table = network.head.actions.weight
    table.copy_(torch.as_tensor(rows, dtype=torch.float32).flatten(1).T)
    table.requires_grad_(True)


def shrink_recipe(recipe, **changes):
    """A recipe with all its parts, at sizes and periods that suit `Catch`."""
    sizes = {
        "frame_size": 16 if recipe.torso == "impala" else 36,
        "width": 1,
        "hidden": 64,
        "envs": min(recipe.envs, 16),
        "warmup_frames": min(recipe.warmup_frames, 2000),
        "exploration_frames": 2000,
        "replay_size": 12_000,
        "rollout_steps": 8,
        "batch_size": min(recipe.batch_size, 32),
        "update_period_frames": min(recipe.batch_size, 32) ** 0.5,
        "target_period_updates": min(recipe.target_period_updates, 25),
    }
    return recipe.with_settings(sizes | changes)
