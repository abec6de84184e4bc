"""`qcade report`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import qcade
from qcade.commands.options import CustomEnv
from qcade.commands.outputs import Force, require_new_outputs


def report(
    *run: Path,
    output: Annotated[list[Path], Parameter(alias="-o")],
    episodes: str | None = None,
    env: CustomEnv = None,
    torso: tuple[str, ...] = (),
    wrapper: tuple[str, ...] = (),
    force: Force = False,
) -> None:
    """Compare runs: learning curves, final scores and statistics across games.

    Parameters
    ----------
    run
        Run directories, or directories that hold runs, such as a sweep's.
    output
        A self-contained .html page, the curves as .png, or the scores as .csv. May be repeated.
    episodes
        Episodes to evaluate each run on. By default, a sweep's saved scores, or else 30.
    torso
        module:name of a torso that the runs were trained with. May be repeated.
    wrapper
        module:name of a wrapper that the runs were trained with. May be repeated.
    """
    require_new_outputs(*output, force=force)
    qcade.report(run, output, episodes=episodes, env=env, torso=torso, wrapper=wrapper)
    for path in output:
        print(f"Saved {path}")
