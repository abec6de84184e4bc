"""One self-contained HTML page with a video and the Q-values of each of its steps."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from qcade.viewer.media.staging import stage_output
from qcade.viewer.media.video import VideoWriter, open_video
from qcade.viewer.options import FRAME_RATE, Size, View
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.returns import compute_realised_returns
from qcade.viewer.playback.scale import Scale, merge_scales
from qcade.viewer.playback.step_record import ActionSource, StepRecord

_TEMPLATE_PATH = Path(__file__).with_name("page.html")


class PageWriter:
    """A `VideoWriter` that also logs which step each agent is at in each frame."""

    def __init__(self, video: VideoWriter, path: Path, playbacks: Sequence[Playback]) -> None:
        self.path = path
        self.logs: list[dict[int, StepRecord]] = [{} for _ in playbacks]
        """For each agent, the records by the index of their first frame."""
        self._video, self._playbacks = video, playbacks
        self._last_records: list[StepRecord | None] = [None] * len(playbacks)

    def add_frame(self, pixels: np.ndarray, samples: np.ndarray) -> None:
        for index, playback in enumerate(self._playbacks):
            if playback.record is not self._last_records[index]:
                self._last_records[index] = playback.record
                self.logs[index][self._video.frame_count] = playback.record.drop_env_state()
        self._video.add_frame(pixels, samples)


@contextmanager
def open_page(
    path: Path, size: Size, has_audio: bool, playbacks: Sequence[Playback], view: View
) -> Iterator[PageWriter]:
    """The page is written on exit, also after a `KeyboardInterrupt`."""
    from jinja2 import Template

    interrupt = None
    with stage_output(path) as staging_path, TemporaryDirectory() as directory:
        with open_video(Path(directory, "video.mp4"), size, has_audio) as video:
            page = PageWriter(video, staging_path, playbacks)
            try:
                yield page
            except KeyboardInterrupt as error:
                interrupt = error
        scale = merge_scales(playback.scale_tracker.scale for playback in playbacks)
        html = Template(_TEMPLATE_PATH.read_text("utf-8"), autoescape=True).render(
            title=view.title or playbacks[0].config.title,
            size=size,
            has_audio=has_audio,
            video=base64.b64encode(video.path.read_bytes()).decode(),
            data={
                "frameRate": FRAME_RATE,
                "frameCount": video.frame_count,
                "maxGap": scale.max_gap,
                "isRelative": view.bars == "relative",
                "agents": [
                    _serialize_log(playback, log, scale, view)
                    for playback, log in zip(playbacks, page.logs, strict=True)
                ],
            },
        )
        staging_path.write_text(html, "utf-8", errors="replace")
        if interrupt:
            raise interrupt


def _serialize_log(
    playback: Playback, log: dict[int, StepRecord], scale: Scale, view: View
) -> dict[str, Any]:
    steps = []
    realised, unknown_weights = compute_realised_returns(list(log.values()))
    for index, (frame, record) in enumerate(log.items()):
        fractions = scale.compute_bar_fractions(record.value - record.q_values)
        if view.bars == "absolute":
            fractions = (record.q_values - scale.min_value) / (
                scale.max_value - scale.min_value or 1
            )
        is_own_action = record.action_source == ActionSource.AGENT
        steps.append(
            {
                "frame": frame,
                "step": record.step,
                "action": record.action,
                "verdict": scale.describe_spread(record.spread)
                if is_own_action
                else record.action_source,
                "q": [_round_significant(value) for value in record.q_values],
                "widths": (1000 * fractions).round().astype(int).tolist(),
                "emphasis": (100 * scale.compute_emphasis(record.q_values)).astype(int).tolist(),
                "value": 0 if record.terminated else _round_significant(record.value),
                "realised": _round_significant(realised[index]),
                "unknown": round(unknown_weights[index], 2),
                "reward": record.reward,
                "score": record.score,
                "events": record.events,
            }
        )
    return {
        "label": playback.label,
        "actions": playback.config.action_names,
        "clipsRewards": playback.q_function.objective.clip_rewards,
        "steps": steps,
    }


def _round_significant(value: float) -> float:
    return float(f"{value:.6g}")
