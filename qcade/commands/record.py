"""`qcade record`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import qcade
from qcade.commands import options
from qcade.commands import watch as shared
from qcade.commands.options import CustomEnv
from qcade.commands.outputs import Force, require_new_outputs
from qcade.common.assignments import parse_env_arguments
from qcade.viewer.options import Layout


def record(
    *agent: str,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    trace: Path | None = None,
    seconds: str | None = None,
    skip: shared.Skip = "0",
    seed: shared.Seed = "0",
    episode: shared.Episode = None,
    best_of: str | None = None,
    highlights: str | None = None,
    speed: str = "1",
    layout: Layout | None = None,
    size: str | None = None,
    bars: shared.Bars = "relative",
    panels: shared.Panels = None,
    text_scale: shared.TextScale = "1",
    title: shared.Title = None,
    label: shared.Labels = (),
    saliency: shared.Saliency = False,
    progress: shared.Progress = False,
    env: CustomEnv = None,
    env_args: options.EnvArguments = (),
    torso: options.Torso = None,
    wrapper: options.Wrapper = None,
    force: Force = False,
) -> None:
    """Make a video or an interactive page of an agent and its Q-values. It needs no display.

    Parameters
    ----------
    agent
        A bundled model's name, a run directory or a model file. Several play side by side.
    output
        An .mp4 or .webm with sound, a .gif, or a self-contained .html page.
    trace
        A .csv file for each decision's Q-values. It needs no --output.
    seconds
        The video's length. By default one episode, up to 5 minutes (20 seconds for a GIF).
    best_of
        Score N episodes as `eval` does, and record the best.
    highlights
        Record only the episode's N most interesting moments.
    speed
        The playback speed, such as 0.25 for slow motion. Only speed 1 has sound.
    layout
        All panels, large bars beside the game, or the game alone. By default full, or game for a
        page.
    size
        The video's size, as WIDTHxHEIGHT.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    require_new_outputs(*filter(None, (output, trace)), force=force)
    console = Console(stderr=True)
    columns = (BarColumn(), TextColumn("{task.description}"))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Searching" if best_of or highlights else "Loading", total=None)
        recording = qcade.record(
            agent,
            output,
            trace=trace,
            seconds=seconds,
            skip=skip,
            seed=seed,
            episode=episode,
            best_of=best_of,
            highlights=highlights,
            speed=speed,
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
            env_args=parse_env_arguments(env_args),
            torso=torso,
            wrapper=wrapper,
            on_frame=lambda elapsed: bar.update(task, description=f"Recorded {elapsed:.0f} s"),
        )
    print(f"Saved {recording}")
    if output and trace:
        print(f"Saved {trace}")
