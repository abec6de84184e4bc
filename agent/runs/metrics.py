"""One line of `metrics.jsonl`."""

import msgspec

_MIN_UPDATES_FOR_DIAGNOSIS = 500
_NEGLIGIBLE_LOSS = 1e-4


class MetricsRecord(msgspec.Struct, frozen=True, kw_only=True):
    frames: int
    seconds: float
    progress: float
    seconds_left: float
    frames_per_second: float
    updates: int
    games: int
    """The number of training episodes that have ended."""
    score: float | None
    """The mean raw score of the most recent training episodes."""
    scores: list[float]
    """The raw score of each episode that ended since the previous record."""
    epsilon: float | None
    """None under the user's own exploration."""
    loss: float | None
    mean_q: float | None
    action_gap: float | None
    q_spread: float | None
    shaped_score: float | None = None
    """`score`, in the rewards of the user's wrapper."""
    eval_score: float | None = None
    """The mean of the greedy episodes, if there was an evaluation at this frame."""

    @property
    def ignores_input(self) -> bool:
        """True when the network gives every state the same values, and those values are wrong."""
        if self.q_spread is None or self.updates < _MIN_UPDATES_FOR_DIAGNOSIS:
            return False
        is_constant = self.q_spread <= 1e-5 * abs(self.mean_q or 0)
        return is_constant and (self.loss or 0) > _NEGLIGIBLE_LOSS
