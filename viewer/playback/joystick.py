"""Actions as joystick positions."""

import re
from functools import lru_cache
from typing import NamedTuple

_ACTION_NAME = re.compile("NOOP|(UP|DOWN)?(RIGHT|LEFT)?(FIRE)?")
_DIRECTIONS = {"UP": -1, "DOWN": 1, "LEFT": -1, "RIGHT": 1, None: 0}


class JoystickPosition(NamedTuple):
    right: int
    down: int
    fire: bool


@lru_cache(256)
def parse_joystick_position(action_name: str) -> JoystickPosition | None:
    if not (match := _ACTION_NAME.fullmatch(action_name.upper())):
        return None
    return JoystickPosition(_DIRECTIONS[match[2]], _DIRECTIONS[match[1]], bool(match[3]))
