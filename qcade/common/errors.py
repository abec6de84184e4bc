"""The exceptions that users are meant to see."""

import difflib
from collections.abc import Iterable


class QcadeError(Exception):
    """An error that the user can correct. The message names the cause and the remedy."""


class ConfigError(QcadeError):
    """An argument or setting is invalid, or conflicts with another."""


class EnvError(QcadeError):
    """An environment is unknown or unsupported, raised an exception, or returned invalid data."""


class FileError(QcadeError):
    """A file or directory is missing, corrupt, unwritable or would be overwritten."""


class ResourceError(QcadeError):
    """A device, display or optional package is unavailable, or memory or disk is insufficient."""


class DivergenceError(QcadeError):
    """A loss, weight or Q-value became NaN or infinite."""


def format_suggestion(user_input: str, known_names: Iterable[str]) -> str:
    """A sentence that offers the closest matches to `user_input`, or an empty string."""
    matches = difflib.get_close_matches(user_input, list(known_names), n=3)
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
