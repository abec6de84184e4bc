"""Callbacks that write metrics to the run directory.

They write synchronously, so that a full disk is an error and never a hang.
"""

import os
import time
from typing import Any

import msgspec
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from qcade.agent.runs.directory import RunDirectory
from qcade.agent.training.runner import Callback, TrainingRun
from qcade.common.files import wrap_write_errors

_SCALARS = (
    *("score", "shaped_score", "eval_score", "frames_per_second"),
    *("epsilon", "loss", "mean_q", "action_gap", "q_spread"),
)


class MetricsLogger(Callback):
    """Appends to metrics.jsonl."""

    def __init__(self, directory: RunDirectory) -> None:
        self._path = directory.metrics

    def on_start(self, run: TrainingRun) -> None:
        # Lines after the checkpoint describe steps that are about to be repeated.
        run.directory.truncate_metrics(run.trainer.state.frames)

    def on_metrics(self, run: TrainingRun, metrics: dict[str, Any]) -> None:
        with wrap_write_errors(self._path), self._path.open("ab") as file:
            file.write(msgspec.json.encode(metrics) + b"\n")

    def on_checkpoint(self, run: TrainingRun) -> None:
        with wrap_write_errors(self._path), self._path.open("ab") as file:
            os.fsync(file.fileno())


class TensorBoardLogger(Callback):
    def __init__(self, directory: RunDirectory) -> None:
        self._path = directory.path / f"events.out.tfevents.{time.time_ns()}.qcade"

    def on_start(self, run: TrainingRun) -> None:
        self._write_event(file_version="brain.Event:2")
        # This makes TensorBoard discard the events after the checkpoint.
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._write_event(step=run.trainer.state.frames + 1, session_log=restart)

    def on_metrics(self, run: TrainingRun, metrics: dict[str, Any]) -> None:
        values = [
            summary_pb2.Summary.Value(tag=f"train/{name}", simple_value=metrics[name])
            for name in _SCALARS
            if metrics[name] is not None
        ]
        self._write_event(step=metrics["frames"], summary=summary_pb2.Summary(value=values))

    def _write_event(self, **fields: object) -> None:
        event = event_pb2.Event(wall_time=time.time(), **fields)
        with wrap_write_errors(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
