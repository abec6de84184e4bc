"""Library messages, rewritten for the command line."""

import re

_PARAMETER = re.compile(r"`(?P<name>[a-z][a-z_0-9]*)=(?P<value>[^`]*)`")
_IRREGULAR_FLAGS = {"settings": "--set", "env_args": "--env-arg", "callbacks": "--callback"}


def translate_parameters(message: str) -> str:
    """Replace each marked parameter, such as `out=` or `device="cpu"`, with its flag."""
    return _PARAMETER.sub(_format_flag, message)


def _format_flag(match: re.Match[str]) -> str:
    from qcade.agent.recipes.recipe import Recipe

    name, value = match["name"], match["value"].strip("\"'")
    if name in Recipe.__struct_fields__ and ":" not in value:  # `torso=` is also a function.
        return f"--set {name}={value}" if value else f"--set {name}"
    flag = _IRREGULAR_FLAGS.get(name, "--" + name.replace("_", "-"))
    return flag if value in ("", "True") else f"{flag} {value}"
