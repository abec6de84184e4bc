"""The user's own functions: finding them by name, naming them, and sending them to processes."""

import importlib
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from qcade.common.errors import ConfigError, format_suggestion

FunctionSource = str | Callable[..., Any]
"""A function, or its `module:name`."""


def import_user_module(name: str) -> ModuleType:
    # Last on the path, so that the user's files can't shadow a library.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def resolve_object(source: Any, parameter: str) -> Any:
    """Import `module:name` or `path/module.py:name`. Anything but a string is returned as is."""
    if not isinstance(source, str):
        return source
    location, _, name = (part.strip() for part in source.rpartition(":"))
    if not location or not name:
        remedy = f" For a built-in one, set torso={name}." * (parameter == "torso")
        raise ConfigError(f"{parameter} is written module:name; got '{source}'.{remedy}")
    if location.endswith(".py"):
        directory = str(Path(location).expanduser().resolve().parent)
        sys.path += [directory] * (directory not in sys.path)
        location = Path(location).stem
    try:
        module = import_user_module(location)
    except Exception as error:
        raise ConfigError(
            f"Importing {location} for {parameter} raised {type(error).__name__}: {error}"
        ) from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ConfigError(
            f"{getattr(module, '__file__', location)} has no '{name}'."
            + format_suggestion(name, vars(module))
        ) from None


def resolve_function(source: FunctionSource | None, parameter: str) -> Callable[..., Any] | None:
    function = resolve_object(source, parameter)
    if source is not None and not callable(function):
        raise ConfigError(
            f"{parameter} must be a function or its module:name; got {type(function).__name__}."
        )
    return function


def get_function_name(function: Callable[..., Any] | None) -> str:
    """`module:name`, with a partial's plain arguments, or an empty string for None."""
    if function is None:
        return ""
    if isinstance(function, partial):
        pairs = [("", value) for value in function.args]
        pairs += [(f"{key}=", value) for key, value in function.keywords.items()]
        plain = [f"{key}{value}" for key, value in pairs if isinstance(value, int | float)]
        return f"{get_function_name(function.func)}({', '.join(plain)})"
    named = function if hasattr(function, "__name__") else type(function)
    return f"{named.__module__}:{named.__name__}"


def strip_module(function_name: str) -> str:
    """A script's `__main__:f` and its importer's `script:f` are the same function."""
    return function_name.partition(":")[2]


def describe_missing_function(parameter: str, function_name: str) -> str:
    hint = function_name.replace("__main__:", "module:")
    return (
        f"It was trained with the {parameter} {function_name}, and a file may not import code. "
        f"If you trust it, pass `{parameter}={hint}`."
    )


def describe_value(value: Any) -> str:
    """The type of what a function returned, with its dtype and shape if it is an array."""
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        dtype = str(value.dtype).removeprefix("torch.")
        return f"a {dtype} {type(value).__name__} of shape {list(value.shape)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def pickle_with_user_code(value: Any, functions: Iterable[Any]) -> bytes:
    """Includes the code and current globals of the user's modules that define `functions`."""
    import cloudpickle

    modules = {inspect.getmodule(getattr(function, "func", function)) for function in functions}
    with ExitStack() as stack:
        for module in modules:
            if module and _is_user_module(module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(value)


def _is_user_module(module: ModuleType) -> bool:
    path = Path(getattr(module, "__file__", None) or sysconfig.get_path("stdlib"))
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    is_library = is_installed or module.__name__.partition(".")[0] == "qcade"
    return not is_library and not path.is_relative_to(sysconfig.get_path("stdlib"))
