"""The seed of each evaluation episode."""

import numpy as np


def seed_episode(seed: int, episode_index: int) -> tuple[int, np.random.Generator]:
    """The environment's seed, and the generator for the episode's random actions."""
    # The spawn key separates these streams from those that training derives from the same seed.
    generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1, episode_index)))
    return int(generator.integers(2**31)), generator
