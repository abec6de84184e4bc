"""Saving and restoring everything that a resume needs.

The buffer's rows are immutable, so each save appends only the new ones, as segment files. The
state file is replaced last and lists the segments, so the previous checkpoint is valid until then.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import torch
import zstandard

from qcade.agent.runs.config import RUN_FORMAT, Budget
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.tensor_files import all_finite, read_tensors, wrap_read_errors, write_tensors
from qcade.agent.training.migrations import migrate_v1_generator, migrate_v1_optimizers
from qcade.agent.training.state import TrainingState
from qcade.agent.training.trainer import Trainer
from qcade.common.constraints import NonNegativeInt
from qcade.common.errors import DivergenceError, FileError
from qcade.common.files import PARTIAL_SUFFIX

# The previous checkpoint's rows stay until the new ones are written, and may be incompressible.
DISK_BYTES_PER_BUFFER_BYTE = 2.2
_MAX_SEGMENT_BYTES = 16_000_000
_MIN_SEGMENTS_PER_BUFFER = 10


class Segment(msgspec.Struct, frozen=True):
    """A range of the storage's rows."""

    start: NonNegativeInt
    stop: NonNegativeInt

    @property
    def rows(self) -> range:
        return range(self.start, self.stop)


class LoggerState(msgspec.Struct):
    best_score: float | None = None
    best_eval_score: float | None = None
    curve: list[tuple[int, float, float]] = []
    curve_spacing_frames: int = 1


class CheckpointHeader(msgspec.Struct, frozen=True, omit_defaults=True):
    training_state: TrainingState = msgspec.field(name="counters")
    logger_state: LoggerState = msgspec.field(name="journal")
    updates: NonNegativeInt
    segments: list[Segment]
    generators: dict[str, dict[str, Any]] | None = None
    generator: dict[str, Any] = {}
    """Version 1 has this single state in place of `generators`."""
    budget: Budget | None = None
    """The budget that the schedules followed. Version 1 has it only in config.json."""


class Checkpointer:
    def __init__(self, directory: RunDirectory, trainer: Trainer, thread_count: int = 1) -> None:
        self.logger_state = LoggerState()
        self.saved_budget: Budget | None = None
        self.is_outdated = True
        """Whether the files differ from the trainer before it has made a step."""
        self._path = directory.state
        self._trainer = trainer
        self._storage = trainer.buffer.storage
        self._thread_count = thread_count
        self._segments: list[Segment] = []

    def save(self) -> None:
        trainer, storage = self._trainer, self._storage
        tensors = trainer.learner.state_dict() | trainer.buffer.state_dict()
        if not all_finite(tensors):
            raise DivergenceError(
                f"The weights became NaN or infinite by update {trainer.learner.update_count:,}."
            )
        kept = [segment for segment in self._segments if segment.stop > storage.first_stored_row]
        max_row_count = min(
            _MAX_SEGMENT_BYTES // storage.frames[: storage.num_envs].nbytes,
            storage.row_capacity // _MIN_SEGMENTS_PER_BUFFER,
        )
        new_rows = storage.split_rows(kept[-1].stop if kept else 0, max(max_row_count, 1))
        added = [Segment(rows.start, rows.stop) for rows in new_rows]
        with ThreadPoolExecutor(self._thread_count) as executor:
            list(executor.map(self._write_segment, added))
        header = CheckpointHeader(
            trainer.state,
            self.logger_state,
            trainer.learner.update_count,
            kept + added,
            trainer.generators.state_dict(),
            budget=trainer.config.budget,
        )
        write_tensors(self._path, "state", RUN_FORMAT, header, tensors)
        self._segments = header.segments
        self._delete_unlisted_files()

    def restore(self, discard_replay: bool = False) -> None:
        trainer = self._trainer
        header, tensors = read_tensors(self._path, "state", RUN_FORMAT, CheckpointHeader)
        with wrap_read_errors(self._path, "state"):
            generators = header.generators
            if generators is None:
                generators = migrate_v1_generator(header.generator)
                tensors = migrate_v1_optimizers(tensors, trainer.learner)
            trainer.learner.load_state_dict(tensors)
            if not discard_replay:
                trainer.buffer.load_state_dict(tensors)
            trainer.generators.load_state_dict(generators)
        trainer.learner.update_count = header.updates
        trainer.state = header.training_state
        self.logger_state, self.saved_budget = header.logger_state, header.budget
        self.is_outdated = discard_replay
        if discard_replay:  # The next save deletes the segments.
            trainer.schedules.pause_updates(trainer.state)
            return
        try:
            for segment in header.segments:
                self._read_segment(segment)
        except FileError as error:
            raise FileError(
                f"{error} `discard_replay=True` resumes with the same weights and an empty replay "
                "buffer."
            ) from error
        self._segments = header.segments
        self._delete_unlisted_files()

    def _get_segment_path(self, segment: Segment) -> Path:
        return self._path.with_name(f"rows-{segment.start:012}-{segment.stop:012}.safetensors")

    def _write_segment(self, segment: Segment) -> None:
        columns = self._storage.export_rows(segment.rows)
        compressed = zstandard.compress(columns["frames"].cpu().numpy().data.cast("B"), level=1)
        columns["frames"] = torch.frombuffer(bytearray(compressed), dtype=torch.uint8)
        write_tensors(self._get_segment_path(segment), "replay", RUN_FORMAT, segment, columns)

    def _read_segment(self, segment: Segment) -> None:
        path = self._get_segment_path(segment)
        _, columns = read_tensors(path, "replay", RUN_FORMAT, Segment)
        with wrap_read_errors(path, "replay"):
            stored_frames = self._storage.export_rows(segment.rows)["frames"]
            # Decompressed into a buffer of the expected size, whatever size the file declares.
            frames = torch.empty_like(stored_frames, device="cpu")
            reader = zstandard.ZstdDecompressor().stream_reader(columns["frames"].numpy().data)
            if reader.readinto(frames.numpy().data.cast("B")) != frames.nbytes or reader.read(1):
                raise ValueError("its frames don't match the run's config")
            self._storage.import_rows(segment.rows, columns | {"frames": frames})

    def _delete_unlisted_files(self) -> None:
        directory = self._path.parent
        paths = {*directory.glob("rows-*.safetensors"), *directory.glob(f"*{PARTIAL_SUFFIX}")}
        for path in paths - set(map(self._get_segment_path, self._segments)):
            path.unlink()
