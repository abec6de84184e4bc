"""KEY=VALUE pairs, as typed on a command line."""

import ast
from collections.abc import Iterable
from typing import Any

from qcade.common.errors import ConfigError

_KEYWORDS = {"true": True, "false": False, "none": None, "null": None}


def split_assignment(assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise ConfigError(f"A setting is written KEY=VALUE, such as n_step=3; got '{assignment}'.")
    return key, value


def parse_env_arguments(assignments: Iterable[str]) -> dict[str, Any]:
    pairs = map(split_assignment, assignments)
    return {key.strip().replace("-", "_"): parse_literal(value) for key, value in pairs}


def parse_literal(text: str) -> Any:
    """A boolean, None, number or list if `text` spells one, and otherwise the text."""
    text = text.strip()
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    # An environment would take any of these as true.
    if text.lower() in ("no", "off"):
        raise ConfigError(f"'{text}' is ambiguous. Write false, or '\"{text}\"' for the text.")
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
