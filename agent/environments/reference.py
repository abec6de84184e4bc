"""Published scores of random and human play on 57 games.

The figures are those of DeepMind's dqn_zoo (`atari_data.py`): no sticky actions, up to 30
no-ops, and a cap of 108,000 frames.
"""

import csv
from functools import cache
from importlib import resources
from typing import NamedTuple

# Aitchison et al. 2023: the five games whose scores best predict the median of the 57.
ATARI5_WEIGHTS = {
    "battle_zone": 0.3820,
    "double_dunk": 0.0679,
    "name_this_game": 0.3108,
    "phoenix": 0.1241,
    "qbert": 0.0805,
}


class ReferenceScores(NamedTuple):
    random: float
    human: float

    def normalise(self, score: float) -> float:
        """0 is random play and 1 is human play."""
        return (score - self.random) / (self.human - self.random)


@cache
def load_reference_scores() -> dict[str, ReferenceScores]:
    table = resources.files(__package__).joinpath("human_random.csv").read_text()
    rows = csv.DictReader(table.splitlines())
    return {row["game"]: ReferenceScores(float(row["random"]), float(row["human"])) for row in rows}


def get_reference_scores(game: str) -> ReferenceScores | None:
    return load_reference_scores().get(game)
