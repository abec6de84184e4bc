"""Running a trainer until its budget is spent, and notifying callbacks."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qcade.agent.devices.hardware import Hardware
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.pool import EnvPool
from qcade.agent.inference.agent import Agent
from qcade.agent.inference.evaluation import Evaluation
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.training.evaluator import copy_agent, evaluate_agent
from qcade.agent.training.speed import SpeedMeter
from qcade.agent.training.trainer import Trainer
from qcade.common.signals import defer_signals

METRICS_SECONDS = 2.0
# A short run logs after each such fraction of its budget too, so that it has a curve.
_METRICS_PROGRESS = 0.025


class Callback:
    """Override any of these. Callbacks are called in order, between training steps."""

    def on_start(self, run: "TrainingRun") -> None:
        """Called before the first step of each `train` or `resume`."""

    def on_metrics(self, run: "TrainingRun", metrics: dict[str, Any]) -> None:
        """Called with each line of metrics.jsonl."""

    def on_evaluation(self, run: "TrainingRun", evaluation: Evaluation) -> None:
        """Called after each evaluation of `eval_every`."""

    def on_checkpoint(self, run: "TrainingRun") -> None:
        """Called periodically, and after the last step."""

    def on_finish(self, run: "TrainingRun") -> None:
        """Called last, unless training was interrupted."""


class TrainingRun:
    """The caller holds the directory's lock. `start_time` is a value of `time.monotonic`."""

    def __init__(
        self,
        directory: RunDirectory,
        trainer: Trainer,
        env_factory: EnvFactory,
        hardware: Hardware,
        start_time: float,
    ) -> None:
        self.directory = directory
        self.trainer = trainer
        self.env_factory = env_factory
        self.hardware = hardware
        self._logged_progress = trainer.progress
        self._clock_origin = start_time - trainer.state.seconds
        self._is_stop_requested = False
        self._new_scores: list[float] = []
        self._speed_meter = self._make_speed_meter()

    @property
    def path(self) -> Path:
        return self.directory.path

    @property
    def frames(self) -> int:
        return self.trainer.state.frames

    def copy_agent(self) -> Agent:
        """An agent with the current weights, which later updates don't change."""
        return copy_agent(self.trainer, self.env_factory)

    def request_stop(self) -> None:
        """End training after the current step, as if the budget were spent."""
        self._is_stop_requested = True

    def train(
        self, pool: EnvPool, callbacks: Sequence[Callback], checkpoint_seconds: float
    ) -> int | None:
        """Returns the number of the signal that interrupted training, if any."""
        with defer_signals() as signals:
            for callback in callbacks:
                callback.on_start(self)
            self._run_loop(pool, callbacks, checkpoint_seconds, signals)
            self._notify_checkpoint(callbacks, evaluates=not signals)
        if signals:
            return signals[0]
        for callback in callbacks:
            callback.on_finish(self)
        return None

    def _run_loop(
        self,
        pool: EnvPool,
        callbacks: Sequence[Callback],
        checkpoint_seconds: float,
        signals: list[int],
    ) -> None:
        trainer, state = self.trainer, self.trainer.state
        metrics_deadline = checkpoint_deadline = math.inf
        for index, scores in enumerate(trainer.run_steps(pool)):
            self._new_scores += scores
            now = time.monotonic()
            state.seconds = now - self._clock_origin
            if not index:  # Speed excludes the environments' start-up.
                self._speed_meter = self._make_speed_meter()
                metrics_deadline = now + METRICS_SECONDS
                checkpoint_deadline = now + checkpoint_seconds
            self._speed_meter.observe_updates(trainer.learner.update_count)
            if signals or trainer.progress >= 1:
                return
            if (is_evaluation_due := self._is_evaluation_due()) or now >= checkpoint_deadline:
                self._notify_checkpoint(callbacks, is_evaluation_due)
                checkpoint_deadline = time.monotonic() + checkpoint_seconds
                metrics_deadline = time.monotonic() + METRICS_SECONDS
            elif (
                now >= metrics_deadline
                or trainer.progress - self._logged_progress >= _METRICS_PROGRESS
            ):
                self._notify_metrics(callbacks)
                metrics_deadline = now + METRICS_SECONDS
            if self._is_stop_requested:
                return

    def _make_speed_meter(self) -> SpeedMeter:
        state = self.trainer.state
        return SpeedMeter(state.frames, state.seconds, self.trainer.learner.update_count)

    def _is_evaluation_due(self) -> bool:
        schedule, state = self.trainer.config.evaluation, self.trainer.state
        if schedule is None:
            return False
        period = schedule.period_frames
        return state.frames // period > state.evaluated_frames // period

    def _notify_checkpoint(self, callbacks: Sequence[Callback], evaluates: bool) -> None:
        """Each evaluation has a checkpoint, so that a resume knows the best model's score."""
        evaluation = self._run_evaluation() if evaluates else None
        self._notify_metrics(callbacks, evaluation.mean if evaluation else None)
        for callback in callbacks:
            if evaluation:
                callback.on_evaluation(self, evaluation)
        for callback in callbacks:
            callback.on_checkpoint(self)

    def _run_evaluation(self) -> Evaluation | None:
        schedule, state = self.trainer.config.evaluation, self.trainer.state
        if schedule is None or state.evaluated_frames == state.frames:
            return None
        start = time.monotonic()
        evaluation = evaluate_agent(self.copy_agent(), schedule, self.hardware)
        self._clock_origin += time.monotonic() - start  # The budget is for training.
        state.evaluated_frames = state.frames
        if schedule.target_score is not None and evaluation.mean >= schedule.target_score:
            self.request_stop()
        return evaluation

    def _notify_metrics(
        self, callbacks: Sequence[Callback], eval_score: float | None = None
    ) -> None:
        trainer, state, learner = self.trainer, self.trainer.state, self.trainer.learner
        speed = self._speed_meter.measure_speed(state.frames, state.seconds)
        budget = trainer.config.budget
        metrics = {
            "frames": state.frames,
            "seconds": round(state.seconds, 3),
            "progress": round(trainer.progress, 5),
            "seconds_left": round(
                budget.estimate_seconds_left(state.frames, state.seconds, speed), 1
            ),
            "frames_per_second": round(speed, 1),
            "updates": learner.update_count,
            "games": state.episodes,
            "score": state.recent_score,
            "scores": self._new_scores,
            "epsilon": None if trainer.config.exploration else trainer.epsilon,
            **learner.metrics.read_summary(learner.update_count)._asdict(),
            "shaped_score": state.recent_shaped_score
            if trainer.config.environment.wrapper
            else None,
            "eval_score": eval_score,
        }
        self._logged_progress = trainer.progress
        self._new_scores = []
        for callback in callbacks:
            callback.on_metrics(self, metrics)
