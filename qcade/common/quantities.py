"""Parsing, validation and formatting of counts, scores, sizes and durations."""

import math
import numbers
import re
import reprlib
from decimal import Decimal
from typing import Any

from qcade.common.errors import ConfigError

_MAX_VALUE = 2**62 - 1
_MAX_EPISODES = 1_000_000
_COUNT = re.compile(r"(\d+\.?\d*(?:e\+?\d{1,2})?|\.\d+) ?([kmb]?)")
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[, ]\d{3})+")
_DOT_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def parse_count(user_input: object, name: str, minimum: int = 0, maximum: int = _MAX_VALUE) -> int:
    """An integer from `2000000`, `2_000_000`, `2,000,000`, `2e6`, `2M` or `500k`."""
    text = str(user_input).strip().lower().replace("_", "")
    if _DOT_GROUPED.fullmatch(text):
        raise ConfigError(
            f"{name} '{user_input}' is ambiguous: the dot may group thousands. Omit the dot."
        )
    if _GROUPED.fullmatch(text):
        text = re.sub("[, ]", "", text)
    match = _COUNT.fullmatch(text)
    value = Decimal(match[1]) * _MULTIPLIERS[match[2]] if match else None
    if value is None or value != int(value) or value < minimum:
        raise ConfigError(
            f"{name} must be a whole number of at least {minimum}, such as 30, 500k, 2M or 2e6; "
            f"got '{user_input}'."
        )
    if value > maximum:
        raise ConfigError(f"{name} must be at most {maximum:,}; got '{user_input}'.")
    return int(value)


def parse_episode_count(user_input: object) -> int:
    return parse_count(user_input, "episodes", minimum=1, maximum=_MAX_EPISODES)


def require_type(value: object, expected: Any, name: str, description: str) -> None:
    if not isinstance(value, expected):
        raise ConfigError(f"{name} must be {description}; got {reprlib.repr(value)}.")


def require_positive(value: float, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < value <= _MAX_VALUE:
        raise ConfigError(f"{name} must be a number above 0 and below 2**62; got {value!r}.")
    return float(value)


def require_finite(value: float, name: str) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ConfigError(f"{name} must be a finite number; got {value!r}.")
    return float(value)


def require_probability(value: float, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= value <= 1:
        raise ConfigError(f"{name} is a probability, from 0 to 1; got {value!r}.")
    return float(value)


def format_count(count: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def format_score(score: float) -> str:
    """At least three significant digits: `0.433`, `-0.0500`, `20.8`, `1,234.5`."""
    return f"{score:#.3g}" if 0 < abs(score) < 10 else f"{score:z,.1f}"


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}" if hours else f"{minutes}:{whole_seconds:02}"
