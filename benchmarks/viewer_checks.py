"""How far apart the bars are, and whether a recorded episode ends on its evaluation score.

python benchmarks/viewer_checks.py bars [pong breakout seaquest]
python benchmarks/viewer_checks.py episodes [AGENT ...] [--episodes 2]
"""

import tempfile
from pathlib import Path

import numpy as np
from cyclopts import App

import qcade
from qcade.agent.inference.bundled import list_bundled_models
from qcade.viewer.options import View
from qcade.viewer.playback.sources import load_agents, open_playbacks
from qcade.viewer.playback.step_record import EpisodeId
from qcade.viewer.rendering.renderer import Renderer

SIZE = (1280, 720)
MIN_MEDIAN_PIXELS = 15
MIN_PERCENTILE_RATIO = 3

app = App()


@app.command(name="bars")
def measure_bars(*agents: str) -> int:
    """The best bar's length minus the worst's, over evaluation episode 0 of seed 0."""
    views = [View("full"), View("overlay")]
    has_failed = False
    for agent in agents or ("pong", "breakout", "seaquest"):
        with open_playbacks(load_agents(agent), EpisodeId(0, 0)) as (playback,):
            track_widths = []
            for view in views:
                renderer = Renderer([playback], SIZE)
                renderer.draw(view)
                widths = [bar.filled_area.width for bar in renderer.bars[0].values()]
                track_widths.append(max(widths) * renderer.layout.scale)
            # The best bar fills its track, and an empty bar keeps about 4% of a joystick cell.
            fractions = []
            while not playback.record.ended:
                scale = playback.scale_tracker.scale
                fractions.append(1 - max(scale.compute_bar_fractions(playback.record.spread), 0.04))
                playback.step()
        for view, width in zip(views, track_widths, strict=True):
            median, p99 = width * np.percentile(fractions, [50, 99])
            has_failed |= median < MIN_MEDIAN_PIXELS or p99 < MIN_PERCENTILE_RATIO * median
            print(
                f"{agent}, {view.layout}, {len(fractions)} steps: median {median:.0f} px, "
                f"99th percentile {p99:.0f} px ({p99 / median:.1f}×)",
                flush=True,
            )
    return int(has_failed)


@app.command(name="episodes")
def compare_episodes(*agents: str, episodes: int = 2) -> int:
    """Evaluate `episodes` episodes with seed 0, and record the last of them."""
    has_failed = False
    for agent in agents or list_bundled_models():
        expected = qcade.evaluate(agent, episodes).scores[-1]
        with tempfile.TemporaryDirectory() as directory:
            trace = Path(directory, "trace.csv")
            (actual,) = qcade.record(agent, trace=trace, episode=episodes - 1).scores
        has_failed |= actual != expected
        print(f"{agent}: evaluated {expected:g}, recorded {actual:g}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    app()
