"""`qcade resume`"""

from pathlib import Path

import qcade
from qcade.commands import options
from qcade.commands.options import (
    CheckpointSeconds,
    CustomEnv,
    Device,
    Flag,
    Precision,
    Threads,
    Watch,
)
from qcade.commands.session import open_session


def resume(
    run: Path,
    /,
    *,
    frames: str | None = None,
    minutes: float | None = None,
    env: CustomEnv = None,
    torso: options.Torso = None,
    loss: options.Loss = None,
    exploration: options.Exploration = None,
    wrapper: options.Wrapper = None,
    callbacks: options.Callbacks = (),
    eval_every: options.EvalEvery = None,
    eval_episodes: options.EvalEpisodes = None,
    target_score: options.TargetScore = None,
    discard_replay: Flag = False,
    watch: Watch = False,
    device: Device = "auto",
    precision: Precision = "auto",
    threads: Threads = None,
    checkpoint_seconds: CheckpointSeconds = 60.0,
) -> None:
    """Continue a run, to the end of its budget or to a new total.

    Parameters
    ----------
    run
        The run directory.
    frames
        A new total of frames, counting those already trained.
    minutes
        A new total of minutes, counting those already trained.
    discard_replay
        Keep the weights but start from an empty replay buffer, as when its files are damaged.
    """
    with open_session(watch) as session:
        session.run_path = run
        agent = qcade.resume(
            run,
            frames=frames,
            minutes=minutes,
            env=env,
            torso=torso,
            loss=loss,
            exploration=exploration,
            wrapper=wrapper,
            callbacks=callbacks,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            target_score=target_score,
            discard_replay=discard_replay,
            device=device,
            precision=precision,
            threads=session.choose_threads(threads),
            checkpoint_seconds=checkpoint_seconds,
            on_start=session.on_start,
        )
    print(session.format_summary(agent))
