"""Records agents to a video, a page or a trace, with no display."""

import base64
import copy
import html
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from qcade.agent.environments.factory import EnvSource
from qcade.agent.inference.evaluation import evaluate
from qcade.common.errors import ConfigError
from qcade.common.files import expand_path
from qcade.common.quantities import format_bytes, parse_count
from qcade.common.signals import TrainingInterrupted, defer_signals
from qcade.common.user_code import FunctionSource
from qcade.viewer.media.audio import DcBlocker
from qcade.viewer.media.page import PageWriter, open_page
from qcade.viewer.media.trace import open_trace
from qcade.viewer.media.video import VIDEO_SUFFIXES, VideoWriter, open_video
from qcade.viewer.options import (
    CHART_STEPS,
    FRAME_RATE,
    BarScale,
    Layout,
    Size,
    View,
    parse_factor,
    parse_size,
    parse_time,
    parse_view,
    round_down_to_even,
)
from qcade.viewer.playback.highlights import Clip, select_highlights
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.sources import (
    Source,
    load_agents,
    open_playbacks,
    parse_episode,
    skip_ahead,
)
from qcade.viewer.playback.step_record import StepRecord

# The limits on the length when neither `seconds` nor a specific episode is requested.
_MAX_VIDEO_SECONDS = 300
_MAX_GIF_SECONDS = 20
_HIGHLIGHT_SECONDS = 4
_MAX_INLINE_BYTES = 100_000_000


@dataclass(frozen=True)
class Recording:
    """A finished recording. As the result of a notebook cell, it plays inline."""

    path: Path
    """The video or the page, or the trace if there is neither."""
    seconds: float
    size: Size | None
    scores: tuple[float, ...]
    """Each agent's score on the last frame."""
    episode: int | None = None
    """The evaluation episode, if `episode` or `best_of` selected one."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        byte_count = self.path.stat().st_size
        details = [
            f"{self.seconds:.1f} s",
            *(["{}×{}".format(*self.size)] if self.size else []),
            format_bytes(byte_count) if byte_count >= 1e6 else f"{byte_count / 1e3:.0f} kB",
            *([] if self.episode is None else [f"episode {self.episode}"]),
            "score " + " and ".join(f"{score:.7g}" for score in self.scores),
        ]
        return f"{self.path} ({', '.join(details)})"

    def _repr_html_(self) -> str | None:
        if not self.size or self.path.stat().st_size > _MAX_INLINE_BYTES:
            return None
        # The content is embedded, because a hosted notebook's page can't read the kernel's files.
        file_type = self.path.suffix[1:].lower()
        if file_type == "html":
            page = html.escape(self.path.read_text("utf-8"))
            return f'<iframe style="width:100%;height:820px;border:0" srcdoc="{page}"></iframe>'
        data, style = base64.b64encode(self.path.read_bytes()).decode(), 'style="max-width:100%"'
        if file_type == "gif":
            return f'<img {style} alt="The agent playing" src="data:image/gif;base64,{data}">'
        return f'<video controls loop {style} src="data:video/{file_type};base64,{data}"></video>'


def record(
    agents: Source | Sequence[Source],
    path: str | Path | None = None,
    *,
    seconds: float | str | None = None,
    skip: float | str = 0.0,
    seed: int | str = 0,
    episode: int | str | None = None,
    best_of: int | str | None = None,
    highlights: int | str | None = None,
    speed: float | str = 1.0,
    layout: Layout | None = None,
    size: str | Size | None = None,
    bars: BarScale = "relative",
    panels: str | Sequence[str] | None = None,
    text_scale: float | str = 1.0,
    title: str | None = None,
    label: str | Sequence[str] | None = None,
    saliency: bool = False,
    trace: str | Path | None = None,
    progress: bool = False,
    env: EnvSource | None = None,
    env_args: Mapping[str, Any] | None = None,
    torso: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    on_frame: Callable[[float], None] | None = None,
) -> Recording:
    """Record an agent, or several side by side. Existing files are replaced.

    The keywords are the options of `qcade record`, which docs/viewer.md describes.

    Parameters
    ----------
    agents
        An agent, a bundled model's name, a run directory or a model file; or a list of them.
    path
        An `.mp4`, `.webm`, `.gif` or `.html` file. It may be omitted if `trace` is given.
    on_frame
        Called after each frame with the seconds recorded so far.
    """
    path, trace = _parse_output_paths(path, trace)
    suffix = path.suffix.lower() if path else ""
    default_layout = "game" if suffix == ".html" else "full"
    view = parse_view(layout or default_layout, bars, panels, text_scale, title, saliency)
    size = None if size is None else parse_size(size)
    speed = parse_factor(speed, "speed", 0.05, 16)
    skip = parse_time(skip, "skip")
    seconds = None if seconds is None else parse_time(seconds, "seconds")
    if seconds == 0:
        raise ConfigError("seconds must be above 0.")
    clip_count = None if highlights is None else parse_count(highlights, "highlights", minimum=1)
    if best_of is not None and episode is not None:
        raise ConfigError("best_of and episode both select the episode. Give only one of them.")
    episode_id = parse_episode(seed, episode)
    loaded_agents = load_agents(
        agents, label, progress, env, env_args=env_args, torso=torso, wrapper=wrapper
    )
    # The last agent, which is a run's latest, selects the episode and clips, and is the one heard.
    if best_of is not None:
        episode_count = parse_count(best_of, "best_of", minimum=1)
        scores = evaluate(
            loaded_agents[-1].q_function, episode_count, episode_id.seed, device="cpu"
        ).scores
        episode_id = episode_id._replace(evaluation_index=scores.index(max(scores)))
    is_single_episode = episode_id.evaluation_index is not None or clip_count is not None
    with ExitStack() as stack:
        playbacks = stack.enter_context(open_playbacks(loaded_agents, episode_id, CHART_STEPS))
        for playback in playbacks:
            playback.auto_reset = seconds is not None and not is_single_episode
        skip_ahead(playbacks, skip)
        clips = [Clip(0, "")]
        if clip_count:
            clip_seconds = seconds / clip_count if seconds else _HIGHLIGHT_SECONDS / speed
            clips = _find_highlights(playbacks[-1], clip_count, clip_seconds * speed)
        elif is_single_episode or not path:
            clip_seconds = seconds or math.inf
        else:
            clip_seconds = seconds or (_MAX_GIF_SECONDS if suffix == ".gif" else _MAX_VIDEO_SECONDS)
        signals = stack.enter_context(defer_signals())
        write_row = stack.enter_context(open_trace(trace, playbacks)) if trace else None
        output = None
        if path:
            view = replace(view, deflicker=suffix == ".gif" or speed != 1)
            has_audio = bool(playbacks[-1].config.rom_name) and speed == 1
            output = _FrameOutput(stack, path, playbacks, view, size, has_audio, bool(label))
        frame_count = 0
        for caption in _play_clips(playbacks, clips, clip_seconds, speed, write_row):
            frame_count += 1
            if output:
                output.add_frame(caption)
            if on_frame:
                on_frame(frame_count / FRAME_RATE)
            if signals:
                location = f" What was recorded is in {output.writer.path}." if output else ""
                raise TrainingInterrupted(signals[0], f"Stopped.{location}")
    return Recording(
        path or trace or Path(),
        frame_count / FRAME_RATE,
        output.size if output else None,
        tuple(playback.record.score for playback in playbacks),
        episode_id.evaluation_index,
    )


class _FrameOutput:
    """Renders the playbacks into a video or a page, which closes with `stack`."""

    def __init__(
        self,
        stack: ExitStack,
        path: Path,
        playbacks: Sequence[Playback],
        view: View,
        size: Size | None,
        has_audio: bool,
        shows_labels: bool,
    ) -> None:
        # Imported here so that a trace alone does not load pygame's SDL.
        from qcade.viewer.rendering.layout import compute_default_size
        from qcade.viewer.rendering.renderer import Renderer

        is_page = path.suffix.lower() == ".html"
        self._view = replace(view, title="") if is_page else view  # A page has its own heading.
        self.size = round_down_to_even(size or compute_default_size(self._view, playbacks))
        self._renderer = Renderer(playbacks, self.size, shows_labels)
        self._dc_blocker = DcBlocker()
        self.writer: PageWriter | VideoWriter
        if is_page:
            self.writer = stack.enter_context(
                open_page(path, self.size, has_audio, playbacks, view)
            )
        else:
            self.writer = stack.enter_context(open_video(path, self.size, has_audio))

    def add_frame(self, caption: str) -> None:
        self._renderer.draw(self._view, caption)
        samples = self._dc_blocker.filter_frame(self._renderer.playbacks[-1].audio)
        self.writer.add_frame(self._renderer.get_pixels(), samples)


def _parse_output_paths(
    path: str | Path | None, trace: str | Path | None
) -> tuple[Path | None, Path | None]:
    path, trace = (None if name is None else expand_path(name) for name in (path, trace))
    if path is None and trace is None:
        raise ConfigError("There is nothing to record to. Give an output file, a trace, or both.")
    suffixes = (*VIDEO_SUFFIXES, ".html")
    if path and path.suffix.lower() not in suffixes:
        raise ConfigError(
            f"The output's name must end in one of {', '.join(suffixes)}; got '{path}'."
        )
    if trace and trace.suffix.lower() != ".csv":
        raise ConfigError(f"The trace's name must end in .csv; got '{trace}'.")
    return path, trace


def _find_highlights(playback: Playback, count: int, clip_seconds: float) -> list[Clip]:
    """Plays the rest of the episode without frames, and caches its Q-values for the replay."""
    stepper, tracker = (
        playback.stepper.make_background_stepper(),
        copy.deepcopy(playback.scale_tracker),
    )
    record = playback.record
    records = [record.drop_env_state()]
    while not record.ended:
        record = stepper.step(record)
        tracker.add_record(record)
        records.append(record.drop_env_state())
    playback.stepper.cached_q_values = {record.step: record.q_values for record in records}
    clip_steps = max(math.ceil(clip_seconds * playback.steps_per_second), 1)
    clips = select_highlights(records, count, clip_steps, tracker.scale.max_gap)
    return [
        clip._replace(caption=f"{number}/{len(clips)} · {clip.caption.capitalize()}")
        for number, clip in enumerate(clips, 1)
    ]


def _play_clips(
    playbacks: Sequence[Playback],
    clips: Sequence[Clip],
    clip_seconds: float,
    speed: float,
    write_row: Callable[[Playback, StepRecord, StepRecord], None] | None,
) -> Iterator[str]:
    """Advances the playbacks frame by frame, and yields each frame's caption."""
    for start_step, caption in clips:
        for playback in playbacks:
            playback.on_step = None
            # Only an episode that is known to reach the clip can skip its frames on the way.
            playback.stepper.capture = not playback.stepper.cached_q_values
            playback.fast_forward(start_step - 1)
            playback.stepper.capture = True
            playback.fast_forward(start_step)
            playback.on_step = partial(write_row, playback) if write_row else None
        yield caption
        frame_count = 1
        while frame_count + 0.5 < clip_seconds * FRAME_RATE:
            if all(playback.is_finished for playback in playbacks):
                return
            for playback in playbacks:
                playback.advance(speed)
            frame_count += 1
            yield caption
