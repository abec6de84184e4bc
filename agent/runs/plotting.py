"""A run's learning curve as a PNG image, in the style that reports share."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.reference import get_reference_scores

# Okabe and Ito's colours, which colour-blind people can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_AXIS_LABELS = {
    "frames": "frames",
    "seconds": "minutes",
    "score": "training score",
    "eval_score": "greedy score",
    "loss": "loss",
    "mean_q": "Q of the best action",
    "frames_per_second": "frames per second",
}
plot_style = matplotlib.rc_context(
    {
        "text.parse_math": False,  # Dollar signs in a name are literal text.
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.alpha": 0.25,
        "font.size": 9,
        "figure.constrained_layout.use": True,
    }
)


@plot_style
def render_learning_curve(
    env_config: EnvConfig, curve: Sequence[tuple[int, float, float]]
) -> bytes:
    figure = Figure((6.4, 3.6))
    axes = figure.subplots()
    frames, _, scores = np.reshape(curve, (-1, 3)).T
    axes.plot(frames, scores, color=COLOURS[0], marker="o" if len(curve) == 1 else None)
    axes.set_title(env_config.title)
    format_axes(axes, env_config.rom_name, "frames", "score")
    return encode_png(figure)


def format_axes(axes: Axes, game: str, x: str, y: str) -> None:
    axes.set(xlabel=_AXIS_LABELS[x], ylabel=_AXIS_LABELS[y])
    axes.set_xlim(left=0)
    if not any(np.size(line.get_xdata()) for line in axes.lines):
        axes.set_xticks([])
        axes.text(0.5, 0.5, "no data yet", color="grey", ha="center", transform=axes.transAxes)
    elif x == "frames":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if y == "frames_per_second":
        axes.set_ylim(bottom=0)
    if y in ("score", "eval_score") and (reference := get_reference_scores(game)):
        bottom, top = axes.get_ylim()
        for name, score in reference._asdict().items():
            # A line far above every curve would flatten them all.
            if score > top + 2 * (top - min(bottom, reference.random)):
                axes.set_title(f"{name} {score:,g} ↑", loc="right", color="grey", size=9)
                continue
            axes.axhline(score, color="grey", linewidth=0.8, linestyle="--")
            axes.text(1, score, f" {name}", color="grey", transform=axes.get_yaxis_transform())
            axes.update_datalim([(0, score)], updatex=False)
        axes.autoscale(axis="y")


def encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
