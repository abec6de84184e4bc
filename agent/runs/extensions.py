"""The user's functions that replace parts of a recipe."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qcade.common.user_code import FunctionSource, get_function_name, resolve_function


class Extensions(NamedTuple):
    torso: Callable[..., Any] | None = None
    loss: Callable[..., Any] | None = None
    exploration: Callable[..., Any] | None = None
    wrapper: Callable[..., Any] | None = None

    @staticmethod
    def resolve(**sources: FunctionSource | None) -> "Extensions":
        return Extensions(**{part: resolve_function(sources[part], part) for part in sources})

    def get_names(self) -> dict[str, str]:
        """Each function's `module:name`, or an empty string."""
        return {part: get_function_name(function) for part, function in self._asdict().items()}
