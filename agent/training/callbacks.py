"""Callbacks that save models and checkpoints."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from qcade.agent.environments.config import EnvConfig
from qcade.agent.inference.evaluation import Evaluation
from qcade.agent.recipes.objective import Objective
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.model_file import History, ModelHeader, get_library_versions, write_model
from qcade.agent.training.checkpoint import Checkpointer, LoggerState
from qcade.agent.training.runner import Callback, TrainingRun
from qcade.common.errors import ConfigError, FileError
from qcade.common.files import write_atomically
from qcade.common.quantities import require_type
from qcade.common.user_code import describe_value, resolve_object

_LATEST_MODEL_SECONDS = 5.0
_SNAPSHOT_COUNT = 10
_MAX_CURVE_POINTS = 400


def write_learning_curve(directory: RunDirectory, config: EnvConfig, state: LoggerState) -> None:
    from qcade.agent.runs.plotting import render_learning_curve  # matplotlib imports slowly.

    write_atomically(directory.curve, render_learning_curve(config, state.curve))


def resolve_callbacks(sources: Any) -> list[Callback]:
    """Each source is a callback, its class, or the `module:name` of either."""
    callbacks = []
    for source in (
        sources if isinstance(sources, list | tuple) else [sources] * (sources is not None)
    ):
        callback = resolve_object(source, "callback")
        if isinstance(callback, type) and issubclass(callback, Callback):
            callback = callback()
        if not isinstance(callback, Callback):
            raise ConfigError(
                f"A callback must derive from qcade.Callback; got {describe_value(callback)}."
            )
        callbacks.append(callback)
    return callbacks


class ModelSaver(Callback):
    """Writes the latest and best models, the snapshots, and the learning curve."""

    def __init__(self, state: LoggerState) -> None:
        self._state = state
        self._versions = get_library_versions()
        self._snapshot_index = 0
        self._latest_deadline = 0.0
        self._is_latest_stale = False

    def on_start(self, run: TrainingRun) -> None:
        frames = run.trainer.state.frames
        self._snapshot_index = int(run.trainer.progress * _SNAPSHOT_COUNT)
        for snapshot in run.directory.list_snapshots():
            if int(snapshot.stem) > frames:
                snapshot.unlink()
        self._save_latest(run)
        if not frames:
            self._save_model(run, run.directory.get_snapshot_path(0))

    def on_metrics(self, run: TrainingRun, metrics: dict[str, Any]) -> None:
        if metrics["score"] is not None:
            self._extend_curve(metrics["frames"], metrics["seconds"], metrics["score"])
        snapshot_index = int(metrics["progress"] * _SNAPSHOT_COUNT)
        if snapshot_index > self._snapshot_index:
            self._snapshot_index = snapshot_index
            self._save_model(run, run.directory.get_snapshot_path(metrics["frames"]))
        if time.monotonic() >= self._latest_deadline:
            self._save_latest(run)

    def on_evaluation(self, run: TrainingRun, evaluation: Evaluation) -> None:
        best_score = self._state.best_eval_score
        is_best = best_score is None or evaluation.mean >= best_score
        if is_best and self._replace_model(run, run.directory.best):
            self._state.best_eval_score = evaluation.mean

    def on_checkpoint(self, run: TrainingRun) -> None:
        best_score, score = self._state.best_score, run.trainer.state.recent_score
        self._save_latest(run)
        is_best = best_score is None or (score is not None and score >= best_score)
        is_unevaluated = self._state.best_eval_score is None
        if is_best and is_unevaluated and self._replace_model(run, run.directory.best):
            self._state.best_score = score

    def on_finish(self, run: TrainingRun) -> None:
        if self._is_latest_stale:
            self._save_model(run, run.directory.model)
        write_learning_curve(run.directory, run.trainer.config.environment, self._state)

    def _replace_model(self, run: TrainingRun, path: Path) -> bool:
        """False if a reader holds the file on Windows, which is no reason to end training."""
        try:
            self._save_model(run, path)
        except FileError as error:
            if sys.platform != "win32" or not isinstance(error.__cause__, PermissionError):
                raise
            return False
        return True

    def _save_latest(self, run: TrainingRun) -> None:
        self._is_latest_stale = not self._replace_model(run, run.directory.model)
        self._latest_deadline = time.monotonic() + _LATEST_MODEL_SECONDS

    def _save_model(self, run: TrainingRun, path: Path) -> None:
        config, state = run.trainer.config, run.trainer.state
        history = History(
            recipe_name=config.recipe_name,
            settings=msgspec.structs.asdict(config.recipe),
            seed=config.seed,
            frames=state.frames,
            seconds=state.seconds,
            hardware=str(run.hardware),
            versions=self._versions,
            curve=self._state.curve,
        )
        objective = Objective.from_recipe(config.recipe)
        header = ModelHeader(config.environment, config.architecture, objective, history)
        write_model(path, header, run.trainer.learner.network)

    def _extend_curve(self, frames: int, seconds: float, score: float) -> None:
        """Keep a bounded number of evenly spaced points, however long the run."""
        state = self._state
        if state.curve and frames - state.curve[-1][0] < state.curve_spacing_frames:
            return
        state.curve.append((frames, round(seconds, 1), round(score, 3)))
        if len(state.curve) > _MAX_CURVE_POINTS:
            state.curve = state.curve[::2]
            state.curve_spacing_frames = frames // len(state.curve)


class CheckpointSaver(Callback):
    """Must follow the callbacks that update the checkpointer's `logger_state`."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer

    def on_checkpoint(self, run: TrainingRun) -> None:
        self._checkpointer.save()


class PathHooks(Callback):
    """Calls the `on_start` and `on_checkpoint` arguments of `train` with the run's path."""

    def __init__(
        self, on_start: Callable[[Path], None], on_checkpoint: Callable[[Path], None]
    ) -> None:
        require_type(on_start, Callable, "on_start", "a function")
        require_type(on_checkpoint, Callable, "on_checkpoint", "a function")
        self._on_start, self._on_checkpoint = on_start, on_checkpoint

    def on_start(self, run: TrainingRun) -> None:
        self._on_start(run.directory.path)

    def on_checkpoint(self, run: TrainingRun) -> None:
        self._on_checkpoint(run.directory.path)
