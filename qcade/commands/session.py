"""What `train`, `resume` and `demo` do around the training itself."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from qcade.common.errors import ResourceError
from qcade.common.quantities import format_count, format_duration
from qcade.common.shell import format_command

if TYPE_CHECKING:
    from qcade.agent.inference.agent import Agent

_PLAYING_PARTS = ("torso", "wrapper")


class TrainingSession:
    def __init__(self, watch: bool) -> None:
        self.run_path = Path()
        self.viewer_process: subprocess.Popen[bytes] | None = None
        self._watch = watch

    def choose_threads(self, requested: int | None) -> int | None:
        """By default the viewer gets its own core, as threads that share one block each other."""
        from qcade.agent.devices.hardware import count_usable_cores

        return max(count_usable_cores() - 1, 1) if self._watch and requested is None else requested

    def on_start(self, run_path: Path) -> None:
        self.run_path = run_path
        if self._watch:
            # A separate process, so that closing the window doesn't stop training.
            command = [sys.executable, "-P", "-m", "qcade", "watch", str(run_path)]
            self.viewer_process = subprocess.Popen(
                command + self._list_code_arguments(_PLAYING_PARTS)
            )

    def format_summary(self, agent: "Agent") -> str:
        from qcade.agent.runs.directory import RunDirectory

        run, history = RunDirectory(self.run_path), agent.history
        target = format_command([run.path, *self._list_code_arguments(_PLAYING_PARTS)])
        all_parts = (*_PLAYING_PARTS, "loss", "exploration")
        resume_target = format_command([run.path, *self._list_code_arguments(all_parts)])
        extent = (
            f"{agent.env_config.title} for {format_count(history.frames)} frames in "
            f"{format_duration(history.seconds)}"
        )
        metrics = run.read_metrics() if run.metrics.exists() else []
        if metrics and metrics[-1].frames == history.frames and not metrics[-1].updates:
            return (
                f"Played {extent}, but nothing was learnt: the budget ended before the first "
                f"update. Continue with a larger one:\n  qcade resume {resume_target} --minutes "
                f"{int(history.seconds // 60) + 5}"
            )
        curve = f" Its learning curve is {run.curve}." if run.curve.exists() else ""
        return (
            f"Trained {extent}.{curve} Next:\n"
            f"  qcade eval {target}\n  qcade watch {target}\n  qcade record {target} -o video.mp4"
        )

    def _list_code_arguments(self, parts: tuple[str, ...]) -> list[str]:
        """Training has already imported this code, at the user's request."""
        from qcade.agent.runs.directory import RunDirectory
        from qcade.agent.runs.identity import list_code_arguments

        return list_code_arguments(RunDirectory(self.run_path).read_config(), parts)


@contextmanager
def open_session(watch: bool) -> Iterator[TrainingSession]:
    """After a normal end, the viewer stays open on the trained agent."""
    if watch:
        from qcade.viewer.display import has_display

        if not has_display():
            raise ResourceError(
                "There is no display to watch on. Train without --watch, and make a video with "
                "`qcade record RUN -o video.mp4`."
            )
    session = TrainingSession(watch)
    try:
        yield session
    except BaseException:
        if session.viewer_process:
            session.viewer_process.terminate()
            session.viewer_process.wait()
        raise
