"""Scoring an agent on whole episodes."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from scipy.special import stdtrit

from qcade.agent.devices.hardware import choose_hardware, configure_cpu
from qcade.agent.environments.config import MAX_FRAME_CAP
from qcade.agent.environments.factory import EnvSource
from qcade.agent.environments.reference import get_reference_scores
from qcade.agent.inference.episodes import EpisodeRunner
from qcade.agent.inference.loading import load_q_function
from qcade.agent.inference.q_function import QFunction
from qcade.agent.runs.model_file import get_library_versions
from qcade.common.quantities import (
    parse_count,
    parse_episode_count,
    require_probability,
    require_type,
)
from qcade.common.user_code import FunctionSource


@dataclass(frozen=True)
class Evaluation:
    """Raw episode scores, and the protocol that they were measured under."""

    game: str
    scores: list[float]
    mean: float
    ci95: tuple[float, float]
    """Student's t interval for the mean. One episode gives an interval of zero width."""
    human_normalised: float | None
    sticky: float
    epsilon: float
    truncated: int
    """Episodes ended by the frame cap or by the environment's own time limit."""
    forced_serves: int
    frames: int
    seed: int
    noop_max: int
    frame_cap: int
    trained_frames: int
    trained_seconds: float
    versions: dict[str, str]
    env_args: dict[str, Any] = field(default_factory=dict)
    wrapper: str = ""


def evaluate(
    agent: QFunction | str | Path,
    episodes: int = 30,
    seed: int = 0,
    *,
    sticky: float | None = None,
    epsilon: float = 0.0,
    max_steps: int | str | None = None,
    device: str = "auto",
    threads: int | None = None,
    env: EnvSource | None = None,
    env_args: Mapping[str, Any] | None = None,
    torso: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    on_game: Callable[[float], None] = lambda score: None,
    on_progress: Callable[[int], None] = lambda frames: None,
) -> Evaluation:
    """Play `episodes` whole episodes, greedily unless `epsilon` is given.

    Each episode's seed is fixed in advance, so short episodes aren't favoured. `sticky` defaults
    to the agent's training value, and `max_steps` truncates an episode. `on_game` receives each
    episode's score, and `on_progress` the total number of frames so far.
    """
    episodes, seed = parse_episode_count(episodes), parse_count(seed, "seed")
    require_type(on_game, Callable, "on_game", "a function")
    require_type(on_progress, Callable, "on_progress", "a function")
    epsilon = require_probability(epsilon, "epsilon")
    hardware = choose_hardware(device, threads=threads)
    q_function = load_q_function(agent, env, torso=torso, wrapper=wrapper, env_args=env_args)
    env_factory = q_function.env_factory.with_sticky(sticky)
    config = env_factory.env_config
    if max_steps is not None:
        frame_cap = parse_count(max_steps, "max_steps", minimum=1) * config.frames_per_step
        env_factory = env_factory.with_config(frame_cap=min(frame_cap, MAX_FRAME_CAP))
        config = env_factory.env_config

    thread_count = max(hardware.cores // 4, 1) if hardware.device.type == "cpu" else 1
    runner = EpisodeRunner(
        q_function, hardware.device, env_factory, seed, epsilon, on_game, on_progress
    )
    # TF32 would round Q-values by more than many actions differ.
    with configure_cpu(thread_count), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        results = runner.run_episodes(episodes, hardware.cores - thread_count + 1)

    scores = [episode.score for episode in results]
    mean = statistics.fmean(scores)
    reference = None if config.changes_rules else get_reference_scores(config.rom_name)
    return Evaluation(
        game=config.game,
        scores=scores,
        mean=mean,
        ci95=compute_mean_interval(scores),
        human_normalised=reference.normalise(mean) if reference else None,
        sticky=config.sticky,
        epsilon=epsilon,
        truncated=sum(episode.is_truncated for episode in results),
        forced_serves=sum(episode.forced_count for episode in results),
        frames=sum(episode.step_count for episode in results) * config.frames_per_step,
        seed=seed,
        noop_max=config.noop_max,
        frame_cap=config.frame_cap,
        trained_frames=q_function.history.frames,
        trained_seconds=q_function.history.seconds,
        versions=get_library_versions(),
        env_args=config.env_args,
        wrapper=config.wrapper,
    )


def compute_mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's t at 95%."""
    mean, count, margin = statistics.fmean(values), len(values), 0.0
    if count > 1:
        margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
    return mean - margin, mean + margin
