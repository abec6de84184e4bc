"""`qcade demo`"""

import sys
from pathlib import Path

import qcade
from qcade.commands.eval import eval_
from qcade.commands.options import Device
from qcade.commands.session import open_session

_VIDEO_SECONDS = 30


def demo(
    *, minutes: float = 5.0, seed: int = 0, out: Path | None = None, device: Device = "auto"
) -> None:
    """Train Pong from scratch, evaluate it, and make a video. With a display, watch it learn.

    Parameters
    ----------
    minutes
        How long to train.
    seed
        Another seed gives another agent.
    out
        The run directory, which also gets the video. By default, one under runs/.
    """
    from qcade.viewer.display import has_display

    with open_session(watch=has_display()) as session:
        agent = qcade.train(
            "pong",
            minutes=minutes,
            seed=seed,
            out=out,
            device=device,
            threads=session.choose_threads(None),
            on_start=session.on_start,
        )
        print("Evaluating the agent…", file=sys.stderr)
        eval_(str(session.run_path), episodes="10")
        print("Recording a video…", file=sys.stderr)
        video = session.run_path / "pong.mp4"
        qcade.record(agent, video, seconds=_VIDEO_SECONDS)
    print(f"Video: {video}\n{session.format_summary(agent)}")
