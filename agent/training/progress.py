"""Training progress on standard error: a live panel in a terminal, plain lines elsewhere."""

import math
from typing import Any

import msgspec
import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.reference import get_reference_scores
from qcade.agent.inference.bundled import list_bundled_models
from qcade.agent.inference.evaluation import Evaluation
from qcade.agent.recipes.catalogue import RECIPES
from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.metrics import MetricsRecord
from qcade.agent.runs.model_file import read_model_header
from qcade.agent.training.runner import Callback, TrainingRun
from qcade.common.quantities import format_count, format_duration, format_score

_PLAIN_LINE_SECONDS = 10


class _Baselines:
    """Scores to compare with: random and human play, and the bundled agent's own training."""

    def __init__(self, env_config: EnvConfig) -> None:
        self._reference = (
            None if env_config.changes_rules else get_reference_scores(env_config.rom_name)
        )
        self._curve = np.empty((0, 3))
        is_standard = not env_config.describe_variant()
        if is_standard and (model := list_bundled_models().get(env_config.game)):
            header = read_model_header(model)
            if header.environment.sticky == env_config.sticky:
                self._curve = np.reshape(header.history.curve, (-1, 3))

    def format_labels(self, frames: int) -> list[str]:
        baselines = []
        if self._reference:
            baselines += [
                f"random {self._reference.random:,g}",
                f"human {self._reference.human:,g}",
            ]
        curve_frames, _, scores = self._curve.T
        if len(curve_frames) and curve_frames[0] <= frames <= curve_frames[-1]:
            baselines.append(f"bundled run {np.interp(frames, curve_frames, scores):,.1f}")
        return baselines


class ProgressDisplay(Callback):
    def __init__(self, run: TrainingRun) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._console.print(_format_heading(run), soft_wrap=True)
        self._baselines = _Baselines(run.trainer.config.environment)
        self._live = Live(Text("Starting…"), console=self._console, auto_refresh=False)
        self._printed_seconds = -math.inf
        if self._console.is_terminal:
            self._live.start(refresh=True)

    def on_metrics(self, run: TrainingRun, metrics: dict[str, Any]) -> None:
        record = msgspec.convert(metrics, MetricsRecord)
        lines = _format_lines(record, self._baselines)
        if record.ignores_input:
            lines.append(_format_constant_output_warning(run.trainer.config.recipe))
        if self._console.is_terminal:
            self._live.update(_build_panel(record.progress, lines), refresh=True)
        elif record.seconds - self._printed_seconds >= _PLAIN_LINE_SECONDS or record.progress >= 1:
            self._printed_seconds = record.seconds
            self._console.print(" | ".join(lines), soft_wrap=True)

    def on_evaluation(self, run: TrainingRun, evaluation: Evaluation) -> None:
        self._console.print(
            f"Greedy score at {format_count(evaluation.trained_frames)} frames: "
            f"{format_score(evaluation.mean)} over {len(evaluation.scores)} episodes"
        )

    def close(self) -> None:
        self._live.stop()


def _format_heading(run: TrainingRun) -> str:
    config, start_frame = run.trainer.config, run.trainer.state.frames
    env_config = config.environment
    shape = "×".join(map(str, env_config.observation_shape))
    game = f"{len(env_config.action_names)} actions, observations {shape}"
    if env_config.rom_name:
        game += f", {env_config.frames_per_step} frames a step, sticky {env_config.sticky:g}"
    game = ", ".join([game, *env_config.describe_variant()])
    reading = ""
    if env_config.kind != "atari":
        reading = (
            f"Reading observations as {env_config.describe_observation()} "
            f"(observation={env_config.observation_choice})\n"
        )
    start = f", from frame {start_frame:,}" if start_frame else ""
    recipe = config.recipe_name
    if recipe in RECIPES and (changes := config.recipe.list_differences(RECIPES[recipe].recipe)):
        recipe += f" with {' '.join(changes)}"
    for part, name in config.get_function_names().items():
        recipe += f", {part} {name}" if name and part != "wrapper" else ""
    if config.initialization:
        recipe += f", from the agent for {config.initialization}"
    return (
        f"Training {env_config.title} ({game})\n{reading}"
        f"Recipe {recipe}, seed {config.seed}, budget {config.budget}{start}, "
        f"on {run.hardware}\nSaving to {run.directory.path}"
    )


def _format_constant_output_warning(recipe: Recipe) -> str:
    rates = "learning_rate and muon_rate" if recipe.optimizer == "muon" else "learning_rate"
    remedy = ", or layer_norm=hidden" * (recipe.layer_norm == "none")
    return (
        "The network gives every state the same values, so it is ignoring its input. Check that "
        f"the observations vary. If they do, try a lower {rates}{remedy}."
    )


def _format_lines(record: MetricsRecord, baselines: _Baselines) -> list[str]:
    speed = (
        f"{record.progress:.0%}  {format_count(record.frames)} frames  "
        f"{record.frames_per_second:,.0f} frames/s  {format_duration(record.seconds_left)} left"
    )
    score = "no episode finished yet" if record.score is None else f"score {record.score:,.1f}"
    if labels := baselines.format_labels(record.frames):
        score += f" ({', '.join(labels)})"
    if record.shaped_score is not None:
        score += f", shaped {record.shaped_score:,.1f}"
    learning = "own exploration" if record.epsilon is None else f"ε {record.epsilon:.2f}"
    if record.loss is not None:
        learning += f"  loss {record.loss:.3g}  Q {record.mean_q:.3g}  gap {record.action_gap:.2g}"
    elif not record.updates:
        learning += "  not learning yet"
    return [speed, score, learning]


def _build_panel(progress: float, lines: list[str]) -> Group:
    speed, score, *rest = lines
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(1.0, progress, width=24), Text(speed))
    return Group(bar, Text(score, style="bold"), *map(Text, rest))
