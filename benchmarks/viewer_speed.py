"""The viewer's frame rate, recording speed and memory, in the full layout at 1280×720.

    xvfb-run -s "-screen 0 1600x900x24" python benchmarks/viewer_speed.py

With no display, the window's frames are drawn but not presented. The output names the driver.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import cyclopts
import numpy as np
import psutil
import pygame

from qcade.viewer.options import FRAME_RATE, View
from qcade.viewer.playback.sources import load_agents, open_playbacks
from qcade.viewer.playback.step_record import EpisodeId
from qcade.viewer.recording import record
from qcade.viewer.window import Window

SIZE = (1280, 720)


def time_window(agent: str, seconds: float, runs_rollouts: bool) -> None:
    with (
        open_playbacks(load_agents(agent), EpisodeId(0)) as playbacks,
        closing(Window(playbacks, View(), SIZE)) as window,
    ):
        if runs_rollouts:
            window.commands.start_rollouts()
        timestamps: list[float] = []

        def should_stop() -> bool:
            timestamps.append(time.perf_counter())
            return len(timestamps) > seconds * FRAME_RATE

        window.run(should_stop)
        intervals = np.diff(timestamps)
        print(
            f"Window {'during rollouts' if runs_rollouts else 'playing'} "
            f"({pygame.display.get_driver()}, {seconds:g} s): {1 / intervals.mean():.1f} frames/s; "
            f"99th percentile interval {1000 * np.percentile(intervals, 99):.1f} ms",
            flush=True,
        )


def time_recording(agent: str, path: Path, seconds: float) -> None:
    start = time.perf_counter()
    record(agent, path, seconds=seconds, size=SIZE)
    speed = seconds / (time.perf_counter() - start)
    print(f"Recording ({seconds:g} s): {speed:.2f}× real time", flush=True)


def time_highlights(agent: str, path: Path) -> None:
    start = time.perf_counter()
    recording = record(agent, path, best_of=5, highlights=5, size=SIZE)
    elapsed = time.perf_counter() - start
    print(f"Best of 5, 5 highlights: {elapsed:.1f} s for {recording.seconds:g} s", flush=True)


def measure_memory(agent: str, path: Path, minutes: int) -> None:
    process, megabytes = psutil.Process(), []

    def sample_memory(seconds: float) -> None:
        if seconds % 60 == 0:
            megabytes.append(process.memory_info().rss / 1e6)

    record(agent, path, seconds=60 * minutes, size=SIZE, on_frame=sample_memory)
    print(
        f"Memory while recording: {megabytes[0]:.0f} MB after 1 minute of video, "
        f"{megabytes[-1]:.0f} MB after {minutes}, at most {max(megabytes):.0f} MB"
    )


def main(
    agent: str = "pong",
    *,
    window_seconds: float = 30,
    record_seconds: float = 60,
    highlights_agent: str = "breakout",
    memory_minutes: int = 30,
) -> None:
    """A length of 0, or an empty agent name, omits that measurement."""
    if window_seconds:
        time_window(agent, window_seconds, runs_rollouts=False)
        time_window(agent, window_seconds, runs_rollouts=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "video.mp4")
        if record_seconds:
            time_recording(agent, path, record_seconds)
        if highlights_agent:
            time_highlights(highlights_agent, path)
        if memory_minutes:
            measure_memory(agent, path, memory_minutes)


if __name__ == "__main__":
    cyclopts.run(main)
