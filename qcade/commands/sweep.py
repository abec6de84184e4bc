"""`qcade sweep`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import qcade
from qcade.commands import options
from qcade.commands.messages import translate_parameters
from qcade.commands.options import (
    CheckpointSeconds,
    Device,
    Frames,
    Observation,
    SettingOverrides,
    Sticky,
)
from qcade.common.assignments import parse_env_arguments, split_assignment
from qcade.common.shell import format_command


def sweep(
    *game: str,
    out: Path,
    seeds: int = 3,
    recipe: tuple[str, ...] = ("fast",),
    vary: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    overrides: SettingOverrides = (),
    frames: Frames = None,
    minutes: float | None = None,
    sticky: Sticky = None,
    observation: Observation = "auto",
    env_args: options.EnvArguments = (),
    torso: options.Torso = None,
    wrapper: options.Wrapper = None,
    loss: options.Loss = None,
    exploration: options.Exploration = None,
    callbacks: options.Callbacks = (),
    eval_every: options.EvalEvery = None,
    episodes: int = 30,
    ray: str | None = None,
    device: Device = "auto",
    threads: int | None = None,
    checkpoint_seconds: CheckpointSeconds = 60.0,
) -> None:
    """Train and evaluate many runs. Run again, it skips those finished and resumes the rest.

    Parameters
    ----------
    game
        Games, or the sets atari57, atari5 and atari100k.
    out
        The sweep's directory.
    seeds
        The number of seeds for each combination, from seed 0.
    recipe
        A recipe to try. May be repeated.
    vary
        KEY=A,B,C, to try each value of a setting, of sticky, or of env.KEY.
        May be repeated, for every combination.
    minutes
        Stop each run after this long.
    episodes
        Episodes to evaluate each run on.
    ray
        Run on the Ray cluster at HOST:PORT, or `auto`.
    threads
        CPU cores for each run.
    """
    qcade.sweep(
        game,
        out=out,
        seeds=seeds,
        recipe=recipe,
        vary=list(map(split_assignment, vary)),
        settings=dict(map(split_assignment, overrides)),
        env_args=parse_env_arguments(env_args),
        frames=frames,
        minutes=minutes,
        sticky=sticky,
        observation=observation,
        torso=torso,
        loss=loss,
        exploration=exploration,
        wrapper=wrapper,
        callbacks=callbacks,
        eval_every=eval_every,
        episodes=episodes,
        ray=ray,
        device=device,
        threads=threads,
        checkpoint_seconds=checkpoint_seconds,
        format_message=translate_parameters,
    )
    print(f"Next:\n  {format_command(['qcade', 'report', out, '-o', 'report.html'])}")
