"""A run directory: the path of each file, and the lock on writing. See docs/formats.md."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from qcade.agent.runs.config import RUN_FORMAT, RunConfig
from qcade.agent.runs.metrics import MetricsRecord
from qcade.agent.runs.tensor_files import check_version, wrap_read_errors
from qcade.common.errors import FileError
from qcade.common.files import expand_path, read_json_text, wrap_write_errors, write_atomically
from qcade.common.shell import format_command

# `is_training` holds the lock briefly, so a trainer needs a timeout above zero.
_LOCK_TIMEOUT_SECONDS = 1.0


class _Versioned(msgspec.Struct):
    version: int


def is_run(path: str | Path) -> bool:
    directory = RunDirectory(path)
    return directory.config.is_file() and (directory.model.exists() or directory.lock.exists())


def make_directory_name(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")


class RunDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = expand_path(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.model = self.path / "model.safetensors"
        self.best = self.path / "best.safetensors"
        self.state = self.path / "resume" / "state.safetensors"
        self.curve = self.path / "curve.png"
        self.evaluation = self.path / "evaluation.json"
        self.sweep_settings = self.path / "sweep-settings.json"
        self.lock = self.path / "training.lock"

    @staticmethod
    def find_unused(title: str) -> "RunDirectory":
        """`runs/pong`, or else `runs/pong-2` and so on."""
        name = make_directory_name(title)
        numbered = (f"{name}-{number}" for number in itertools.count(2))
        paths = (Path("runs", candidate) for candidate in itertools.chain([name], numbered))
        return RunDirectory(next(path for path in paths if not path.exists()))

    def get_snapshot_path(self, frames: int) -> Path:
        return self.path / "snapshots" / f"{frames:012}.safetensors"

    def list_snapshots(self) -> list[Path]:
        """The snapshots' paths, in order of frames."""
        return sorted(self.path.glob(f"snapshots/{'[0-9]' * 12}.safetensors"))

    def require_empty(self) -> None:
        if is_run(self.path):
            command = format_command(["qcade", "resume", self.path])
            raise FileError(
                f"{self.path} already holds a run. Continue it with `{command}`, "
                "or choose another `out=`."
            )
        if self.path.exists() and (self.path.is_file() or set(self.path.iterdir()) - {self.lock}):
            raise FileError(
                f"{self.path} exists and is not an empty directory. Choose another `out=`."
            )

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Hold the exclusive training lock. The OS releases it however the process ends."""
        lock = filelock.FileLock(self.lock)
        with wrap_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(_LOCK_TIMEOUT_SECONDS)
            except filelock.Timeout:
                raise FileError(f"Another process is training in {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def is_training(self) -> bool:
        if not self.lock.exists():
            return False
        try:
            with filelock.FileLock(self.lock, timeout=0):
                return False
        except OSError as error:
            return isinstance(error, filelock.Timeout)

    def read_metrics(self) -> list[MetricsRecord]:
        """The records of `metrics.jsonl`, without truncated or partly written lines."""
        with wrap_read_errors(self.metrics, "log"):
            return [
                msgspec.json.decode(line, type=MetricsRecord) for line in self._read_metrics_lines()
            ]

    def truncate_metrics(self, frames: int) -> None:
        """Rewrite `metrics.jsonl` with only its complete records up to `frames`, for appending."""
        with wrap_read_errors(self.metrics, "log"):
            lines = [
                f"{line}\n"
                for line in (self._read_metrics_lines() if self.metrics.exists() else [])
                if msgspec.json.decode(line, type=MetricsRecord).frames <= frames
            ]
        write_atomically(self.metrics, "".join(lines).encode())

    def _read_metrics_lines(self) -> Iterator[str]:
        for line in read_json_text(self.metrics).splitlines():
            try:
                msgspec.json.decode(line)
            except msgspec.DecodeError:
                continue
            yield line

    def write_config(self, config: RunConfig) -> None:
        write_atomically(self.config, msgspec.json.format(msgspec.json.encode(config)) + b"\n")

    def read_config(self) -> RunConfig:
        if not self.config.is_file():
            raise FileError(f"{self.path} is not a run directory: it has no config.json.")
        with wrap_read_errors(self.config, "config"):
            text = read_json_text(self.config)
            version = msgspec.json.decode(text, type=_Versioned).version
            check_version(self.config, version, RUN_FORMAT)
            return msgspec.json.decode(text, type=RunConfig)
