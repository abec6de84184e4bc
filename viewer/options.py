"""Options that `watch` and `record` share. It has no heavy imports, which keeps --help fast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from qcade.common.errors import ConfigError

Layout = Literal["full", "overlay", "game"]
BarScale = Literal["relative", "absolute"]
Panel = Literal["bars", "meter", "value", "learning", "td", "input"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
PANELS: tuple[Panel, ...] = get_args(Panel)
Size = tuple[int, int]

FRAME_RATE = 60
CHART_STEPS = 450
"""The width of the value chart: half a minute of Atari."""
MIN_SIDE = 160
_MAX_SIDE = 4096
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?"
_TIME = re.compile(rf"(?:(?:(\d+):)?(\d+):(?=[0-5]\d(?!\d)))?({_DECIMAL}) ?s?")
_FACTOR = re.compile(rf"({_DECIMAL})(?:/([1-9]\d*))? ?[x×]?")


@dataclass(frozen=True)
class View:
    """The display options of one frame."""

    layout: Layout = "full"
    bars: BarScale = "relative"
    panels: tuple[Panel, ...] | None = None
    """None selects the layout's default panels."""
    text_scale: float = 1.0
    title: str = ""
    saliency: bool = False
    saliency_action: int | None = None
    """None follows the greedy action."""
    distributions: bool = True
    """Whether absolute bars show a distributional head's return distributions."""
    deflicker: bool = False
    """Whether to merge sprites that are drawn on alternate frames."""


def parse_view(
    layout: str,
    bars: str,
    panels: str | Sequence[str] | None,
    text_scale: float | str,
    title: str | None,
    saliency: bool,
) -> View:
    return View(
        layout=_parse_choice(layout, "layout", LAYOUTS),
        bars=_parse_choice(bars, "bars", get_args(BarScale)),
        panels=None if panels is None else _parse_panels(panels),
        text_scale=parse_factor(text_scale, "text_scale", 0.5, 4),
        title="" if title is None else str(title).strip(),
        saliency=saliency,
    )


def parse_size(size: str | Size) -> Size:
    """Accepts `1280x720` or a pair."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"(\d{1,5}) ?[x×] ?(\d{1,5})", text.strip().lower())
    if not match or not all(MIN_SIDE <= int(side) <= _MAX_SIDE for side in match.groups()):
        raise ConfigError(
            f"size must be WIDTHxHEIGHT, such as 1280x720, with sides from {MIN_SIDE} "
            f"to {_MAX_SIDE} pixels; got '{text}'."
        )
    return int(match[1]), int(match[2])


def parse_time(time: float | str, name: str) -> float:
    """Seconds, from `40`, `40s`, `0:40` or `1:00:40`."""
    match = _TIME.fullmatch(str(time).strip().lower())
    if not match or float(match[3]) > 1e9:
        raise ConfigError(
            f"{name} must be a non-negative time, such as 40, 40s or 0:40; got '{time}'."
        )
    return int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + float(match[3])


def parse_factor(factor: float | str, name: str, minimum: float, maximum: float) -> float:
    """A multiplier, from `0.25`, `0.25x` or `1/4`."""
    match = _FACTOR.fullmatch(str(factor).strip().lower())
    if not match or not minimum <= (value := float(match[1]) / int(match[2] or 1)) <= maximum:
        raise ConfigError(
            f"{name} must be a number from {minimum:g} to {maximum:g}; got '{factor}'."
        )
    return value


def round_down_to_even(size: Size) -> Size:
    """yuv420p stores color at half resolution, so a video's sides must be even."""
    return size[0] // 2 * 2, size[1] // 2 * 2


def _parse_choice(user_input: object, name: str, choices: Sequence[str]) -> Any:
    choice = str(user_input).strip().lower()
    if choice not in choices:
        raise ConfigError(f"{name} must be one of {', '.join(choices)}; got {user_input!r}.")
    return choice


def _parse_panels(panels: str | Sequence[str]) -> tuple[Panel, ...]:
    names = re.findall(r"[^,\s]+", panels) if isinstance(panels, str) else panels
    return tuple(dict.fromkeys(_parse_choice(name, "Each of panels", PANELS) for name in names))
