"""Greedy action selection that presses FIRE for an agent that has stalled."""

import zlib

import numpy as np

from qcade.agent.environments.config import EnvConfig

# Four seconds of emulated time.
STALL_STEPS = 60


class AutoFire:
    """Forces FIRE after `STALL_STEPS` consecutive frames that were seen before.

    The criterion is novelty and not stillness, since a stalled agent may keep moving its paddle.
    """

    def __init__(self, config: EnvConfig) -> None:
        can_fire = bool(config.rom_name) and "FIRE" in config.action_names
        self._fire_action = config.action_names.index("FIRE") if can_fire else None
        # Another library's observation may not end in its newest frame.
        self._frame_index = slice(None) if config.kind == "external" else slice(-1, None)
        # Frame hashes since the last reward. Shallow copies share the list, which is append-only
        # until it is replaced, so each copy's count identifies its own prefix.
        self._hash_list: list[int] = []
        self._hash_set: set[int] = set()
        self._hash_count = 0
        self._stalled_steps = 0

    def select_action(
        self, q_values: np.ndarray, observation: np.ndarray, reward: float
    ) -> tuple[int, bool]:
        """The action, and whether it is forced. `reward` is what came with `observation`."""
        forced_action = self.get_forced_action(observation, reward)
        return (int(q_values.argmax()), False) if forced_action is None else (forced_action, True)

    def get_forced_action(self, observation: np.ndarray, reward: float) -> int | None:
        """Advances the state, so call this or `select_action` once per step."""
        if self._fire_action is None:
            return None
        if reward:
            self._hash_count = 0
        if self._hash_count < len(self._hash_list):
            self._hash_list = self._hash_list[: self._hash_count]
            self._hash_set = set(self._hash_list)
        frame_hash = zlib.crc32(observation[self._frame_index].tobytes())
        self._stalled_steps += 1
        if frame_hash not in self._hash_set:
            self._hash_set.add(frame_hash)
            self._hash_list.append(frame_hash)
            self._hash_count += 1
            self._stalled_steps = 0
        if self._stalled_steps < STALL_STEPS:
            return None
        self._stalled_steps = 0
        return self._fire_action
