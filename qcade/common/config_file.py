"""The options of `train`, from a TOML file."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from qcade.common.assignments import parse_env_arguments, split_assignment
from qcade.common.errors import ConfigError, FileError, format_suggestion
from qcade.common.files import expand_path
from qcade.common.quantities import parse_count

_MAX_BYTES = 1_000_000
_COUNT_OPTIONS = ("frames", "seed", "threads", "eval_every", "eval_episodes")
_OPTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("game", "recipe", "out", "observation", "device", "precision"), str),
    **dict.fromkeys(("torso", "loss", "exploration", "wrapper", "init_from"), str),
    **dict.fromkeys(("minutes", "sticky", "target_score", "checkpoint_seconds"), float),
    **dict.fromkeys(_COUNT_OPTIONS, int | float | str),
    **dict.fromkeys(("watch", "quiet"), bool),
    **dict.fromkeys(("settings", "env_args"), dict[str, Any] | list[str] | str),
    "callbacks": list[str] | str,
}
# The command line's spellings of the Python keywords.
_FLAG_KEYS = {"set": "settings", "env_arg": "env_args", "callback": "callbacks"}


def merge_config_file(path: str | Path | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The file's options, overridden by those of `options` that aren't None."""
    merged = {} if path is None else read_config_file(expand_path(path))
    for name, value in options.items():
        if name in ("settings", "env_args") and name in merged and isinstance(value, Mapping):
            merged[name] = merged[name] | dict(value)
        elif value is not None:
            merged[name] = value
    return merged


def read_config_file(path: Path) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in _parse_toml(path).items():
        name = key.strip().lstrip("-").lower().replace("-", "_")
        name = _FLAG_KEYS.get(name, name)
        if name not in _OPTION_TYPES:
            raise ConfigError(f"{path} has an unknown key '{key}'.{_suggest_key(name, value)}")
        if name in options:
            raise ConfigError(f"{path} gives {name} twice, the second time as '{key}'.")
        try:
            options[name] = _convert_value(name, value)
        except (msgspec.ValidationError, ConfigError) as error:
            reason = str(error).replace("`", "").rstrip(".")
            raise ConfigError(f"In {path}, {key} can't be {value!r}: {reason}.") from None
    return options


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise FileError(f"{path} is larger than {_MAX_BYTES:,} bytes, so it is no config file.")
        text = data.decode(json.detect_encoding(data))
        # Text copied from a web page has no-break spaces.
        return tomllib.loads("\n".join(text.replace("\xa0", " ").splitlines()))
    except OSError as error:
        raise FileError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FileError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise FileError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in frames = "2M".'
        ) from None


def _convert_value(name: str, value: Any) -> Any:
    if isinstance(value, str) and not value.isprintable():
        raise ConfigError("a backslash in double quotes is an escape. Use / or single quotes")
    if isinstance(value, str) and _OPTION_TYPES[name] in (bool, float):
        value = value.strip()
    value = msgspec.convert(value, _OPTION_TYPES[name], strict=False)
    if name in _COUNT_OPTIONS:
        return parse_count(value, name)
    if name in _FLAG_KEYS.values() and isinstance(value, str):
        value = [value]
    if name == "settings" and isinstance(value, list):
        return dict(map(split_assignment, value))
    return parse_env_arguments(value) if name == "env_args" and isinstance(value, list) else value


def _suggest_key(name: str, value: Any) -> str:
    suggestion = format_suggestion(name, [*_OPTION_TYPES, *_FLAG_KEYS])
    if isinstance(value, dict):
        return f"{suggestion} Options are top-level keys. The only tables are [set] and [env_args]."
    return f"{suggestion} A recipe's setting goes under [set]."
