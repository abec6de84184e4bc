"""`qcade watch`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import qcade
from qcade.commands import options
from qcade.commands.options import CustomEnv, Flag
from qcade.common.assignments import parse_env_arguments
from qcade.viewer.options import BarScale, Layout

# The options that `record` shares.
Seed = Annotated[str, Parameter(help="The seed of the first episode, or of `eval` with --episode.")]
Episode = Annotated[
    str | None, Parameter(help="Play episode K, counted from 0, of `eval` with the same --seed.")
]
Skip = Annotated[str, Parameter(help="Start this far into the episode: 40, 40s or 0:40.")]
Bars = Annotated[
    BarScale, Parameter(help="Bars show the distance below the best Q-value, or start from zero.")
]
Panels = Annotated[
    str | None,
    Parameter(help="The panels to show, in order, from: bars,meter,value,learning,td,input."),
]
TextScale = Annotated[
    str, Parameter(help="Enlarge text and panels, such as by 1.5 for a projector.")
]
Title = Annotated[str | None, Parameter(help="A title above the frame.")]
Labels = Annotated[
    tuple[str, ...], Parameter(show_default=False, help="An agent's name. Give it once per agent.")
]
Saliency = Annotated[Flag, Parameter(help="Draw saliency over the game.")]
Progress = Annotated[
    Flag, Parameter(help="Show one run's snapshots side by side, from early to late.")
]


def watch(
    *agent: str,
    seed: Seed = "0",
    episode: Episode = None,
    skip: Skip = "0",
    layout: Layout = "full",
    size: str | None = None,
    bars: Bars = "relative",
    panels: Panels = None,
    text_scale: TextScale = "1",
    title: Title = None,
    label: Labels = (),
    saliency: Saliency = False,
    progress: Progress = False,
    mute: Flag = False,
    paused: Flag = False,
    out: Path = Path(),
    env: CustomEnv = None,
    env_args: options.EnvArguments = (),
    torso: options.Torso = None,
    wrapper: options.Wrapper = None,
) -> None:
    """Watch an agent play, with its Q-values live. Press ? in the window for the controls.

    Parameters
    ----------
    agent
        A bundled model's name, a run directory or a model file. Several play side by side. A run
        that is still training is followed as it learns. With none, choose a bundled one.
    layout
        All panels, large bars beside the game, or the game alone.
    size
        The window's size, as WIDTHxHEIGHT.
    mute
        Start without sound.
    paused
        Start paused.
    out
        The directory for screenshots and recordings.
    """
    qcade.watch(
        agent or None,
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
        mute=mute,
        paused=paused,
        out=out,
        env=env,
        env_args=parse_env_arguments(env_args),
        torso=torso,
        wrapper=wrapper,
        on_save=lambda path: print(f"Saved {path}", flush=True),
    )
