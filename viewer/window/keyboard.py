"""The keyboard as a joystick."""

from collections.abc import Collection

import pygame

from qcade.agent.environments.config import EnvConfig
from qcade.viewer.playback.joystick import JoystickPosition, parse_joystick_position

_NUMBER_KEYS = range(pygame.K_0, pygame.K_9 + 1)


def map_keys_to_action(held_keys: Collection[int], config: EnvConfig) -> int:
    """The action that is nearest to `held_keys`."""
    action_count = len(config.action_names)
    for action, key in enumerate(_NUMBER_KEYS[:action_count]):
        if key in held_keys:
            return action
    right = (pygame.K_RIGHT in held_keys) - (pygame.K_LEFT in held_keys)
    down = (pygame.K_DOWN in held_keys) - (pygame.K_UP in held_keys)
    if config.game == "pong":  # Its controller is a dial: RIGHT moves the paddle up.
        right = right or -down
    requested = JoystickPosition(right, down, pygame.K_SPACE in held_keys)
    positions = {
        action: position
        for action, name in enumerate(config.action_names)
        if (position := parse_joystick_position(name))
    }
    if not positions:
        # Gymnasium's classic control tasks list their actions from left to right.
        return {-1: 0, 0: (action_count - 1) // 2, 1: action_count - 1}[right]

    def compute_distance(action: int) -> int:
        """An input that was not requested costs more than one that is omitted."""
        pairs = zip(positions[action], requested, strict=True)
        return sum(0 if actual == expected else 4 if actual else 1 for actual, expected in pairs)

    return min(positions, key=compute_distance)
