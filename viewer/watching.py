"""Shows agents in a window, or inline in a notebook that has no display."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qcade.agent.environments.factory import EnvSource
from qcade.common.errors import ResourceError
from qcade.common.files import expand_path
from qcade.common.signals import defer_signals
from qcade.common.user_code import FunctionSource
from qcade.viewer.display import has_display
from qcade.viewer.options import BarScale, Layout, Size, parse_size, parse_time, parse_view
from qcade.viewer.playback.sources import (
    Source,
    load_agents,
    open_playbacks,
    parse_episode,
    skip_ahead,
)
from qcade.viewer.recording import record
from qcade.viewer.window.model_watcher import ModelWatcher
from qcade.viewer.window.picker import pick_agent
from qcade.viewer.window.window import Window

_INLINE_SECONDS = 60


def watch(
    agents: Source | Sequence[Source] | None = None,
    *,
    seed: int | str = 0,
    episode: int | str | None = None,
    skip: float | str = 0.0,
    layout: Layout | None = None,
    size: str | Size | None = None,
    bars: BarScale = "relative",
    panels: str | Sequence[str] | None = None,
    text_scale: float | str = 1.0,
    title: str | None = None,
    label: str | Sequence[str] | None = None,
    saliency: bool = False,
    progress: bool = False,
    mute: bool = False,
    paused: bool = False,
    out: str | Path = ".",
    env: EnvSource | None = None,
    env_args: Mapping[str, Any] | None = None,
    torso: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    inline: bool | None = None,
    seconds: float | str | None = None,
    on_save: Callable[[Path], None] = lambda path: None,
) -> None:
    """Show an agent, or several side by side, until the window is closed.

    The keywords are the options of `qcade watch`, which docs/viewer.md describes.

    Parameters
    ----------
    agents
        An agent, a bundled model's name, a run directory or a model file; or a list of them.
        None opens a menu of the bundled agents.
    inline
        Show the page of `qcade.record` in the notebook instead of a window. It is the default in
        a notebook with no display.
    seconds
        The length of the inline page: by default one minute, or all of `episode`.
    on_save
        Called with the path of each screenshot and recording.
    """
    view = parse_view(layout or "full", bars, panels, text_scale, title, saliency)
    size = None if size is None else parse_size(size)
    skip, episode_id = parse_time(skip, "skip"), parse_episode(seed, episode)
    if inline or not has_display():
        if inline is False or not _is_in_notebook():
            raise ResourceError(
                "There is no display for a window, and no notebook for an inline page. "
                "`qcade record AGENT -o video.mp4`, or qcade.record, needs neither."
            )
        from IPython.display import display

        with TemporaryDirectory() as directory:
            recording = record(
                [] if agents is None else agents,
                Path(directory, "watch.html"),
                seconds=_INLINE_SECONDS if seconds is None and episode is None else seconds,
                seed=seed,
                episode=episode,
                skip=skip,
                layout=layout,
                size=size,
                bars=bars,
                panels=panels,
                text_scale=text_scale,
                title=title,
                label=label,
                saliency=saliency,
                progress=progress,
                env=env,
                env_args=env_args,
                torso=torso,
                wrapper=wrapper,
            )
            if recording._repr_html_() is None:
                raise ResourceError("The page is too large for a notebook. Give fewer seconds.")
            display(recording)
        return
    if agents is None and (agents := pick_agent()) is None:
        return
    loaded_agents = load_agents(
        agents, label, progress, env, env_args=env_args, torso=torso, wrapper=wrapper
    )
    with ExitStack() as stack:
        playbacks = stack.enter_context(open_playbacks(loaded_agents, episode_id))
        skip_ahead(playbacks, skip)
        for agent, playback in zip(loaded_agents, playbacks, strict=True):
            if agent.run:
                stack.enter_context(closing(ModelWatcher(agent.run, playback, torso)))
        signals = stack.enter_context(defer_signals())
        window = Window(playbacks, view, size, expand_path(out), on_save, shows_labels=bool(label))
        stack.enter_context(closing(window))
        window.commands.muted, window.controller.paused = mute, paused
        window.run(should_stop=lambda: bool(signals))


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
