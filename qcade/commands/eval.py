"""`qcade eval`"""

import dataclasses
import sys
import time
from contextlib import closing
from json import dumps
from typing import TYPE_CHECKING

import qcade
from qcade.commands import options
from qcade.commands.options import CustomEnv, Device, Flag, Threads
from qcade.common.assignments import parse_env_arguments
from qcade.common.quantities import format_count, format_duration, format_score, parse_episode_count

if TYPE_CHECKING:
    from qcade.agent.inference.evaluation import Evaluation

_LOG_PERIOD_SECONDS = 5.0


def eval_(
    agent: str,
    /,
    *,
    episodes: str = "30",
    seed: int = 0,
    sticky: float | None = None,
    epsilon: float = 0.0,
    max_steps: str | None = None,
    json: Flag = False,
    env: CustomEnv = None,
    env_args: options.EnvArguments = (),
    torso: options.Torso = None,
    wrapper: options.Wrapper = None,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Evaluate an agent on full episodes.

    Parameters
    ----------
    agent
        A bundled agent's name, a run directory or a model file.
    episodes
        The number of episodes.
    seed
        Decides which episodes are played.
    sticky
        The probability that an action repeats. By default, what the agent trained with.
    epsilon
        The probability of a random action.
    max_steps
        Truncate each episode after this many steps. By default, at the environment's limit.
    json
        Print one JSON object.
    """
    episode_count = parse_episode_count(episodes)
    with closing(_EvaluationProgress(episode_count)) as progress:
        result = qcade.evaluate(
            agent,
            episode_count,
            seed,
            sticky=sticky,
            epsilon=epsilon,
            max_steps=max_steps,
            env=env,
            env_args=parse_env_arguments(env_args),
            torso=torso,
            wrapper=wrapper,
            device=device,
            threads=threads,
            on_game=progress.on_episode,
            on_progress=progress.on_progress,
        )
    print(dumps(dataclasses.asdict(result)) if json else format_evaluation(result))


class _EvaluationProgress:
    """On stderr: a progress bar on a terminal, and periodic lines otherwise."""

    def __init__(self, episode_count: int) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        columns = (BarColumn(), TextColumn("{task.description}"))
        self._bar = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        )
        self._task = self._bar.add_task("Evaluating", total=episode_count)
        self._episode_count, self._finished_count = episode_count, 0
        self._last_log_time = time.monotonic()
        self._bar.start()

    def on_episode(self, score: float) -> None:
        self._finished_count += 1

    def on_progress(self, frames: int) -> None:
        text = (
            f"{self._finished_count} of {self._episode_count} episodes, "
            f"{format_count(frames)} frames"
        )
        if not self._bar.disable:
            self._bar.update(self._task, completed=self._finished_count, description=text)
        elif time.monotonic() - self._last_log_time >= _LOG_PERIOD_SECONDS:
            self._last_log_time = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        if not self._bar.disable:  # Stopping a disabled bar prints an empty line.
            self._bar.stop()


def format_evaluation(result: "Evaluation") -> str:
    from qcade.agent.environments.reference import get_reference_scores

    episode_count, (low, high) = len(result.scores), map(format_score, result.ci95)
    spread = (
        f" (95% interval {low} to {high}; "
        f"lowest {min(result.scores):,g}, highest {max(result.scores):,g})"
    )
    lines = [f"{result.game}: mean score {format_score(result.mean)} over {episode_count} "]
    lines[0] += f"episodes{spread}" if episode_count > 1 else "episode"
    if result.human_normalised is not None:
        lines.append(f"Human-normalised {result.human_normalised:.0%}")
    if result.human_normalised is not None and (reference := get_reference_scores(result.game)):
        lines[-1] += f" (random {reference.random:,g}, human {reference.human:,g}, both not sticky)"
    variant = [f"{key}={value}" for key, value in result.env_args.items()]
    variant += [f"wrapper {result.wrapper}"] * bool(result.wrapper)
    lines += [
        f"Protocol: raw scores, ε {result.epsilon:g}, sticky {result.sticky:g}, "
        f"up to {max(result.noop_max - 1, 0)} no-ops, cap {result.frame_cap:,} frames, "
        + ", ".join([f"seed {result.seed}", *variant]),
        f"Episodes truncated by a time limit: {result.truncated}. "
        f"Forced serves: {result.forced_serves}",
        f"Trained for {format_count(result.trained_frames)} frames in "
        f"{format_duration(result.trained_seconds)}",
        "Versions: " + ", ".join(f"{name} {version}" for name, version in result.versions.items()),
    ]
    return "\n".join(lines)
