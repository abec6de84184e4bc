"""A run's budget and resolved config."""

import msgspec
from msgspec.structs import replace

from qcade.agent.environments.config import EnvConfig
from qcade.agent.networks.architecture import Architecture
from qcade.agent.recipes.recipe import Recipe
from qcade.common.constraints import Fraction, NonNegativeInt, PositiveFloat, PositiveInt
from qcade.common.quantities import format_count, format_duration, parse_count, require_positive
from qcade.common.user_code import strip_module

RUN_FORMAT = 2


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Training ends at whichever limit comes first."""

    frames: PositiveInt | None = None
    seconds: PositiveFloat | None = None

    def __post_init__(self) -> None:
        if self.frames is None and self.seconds is None:
            raise ValueError("a budget needs frames or seconds")

    def get_progress(self, frames: int, seconds: float) -> float:
        """The fraction of the budget that is spent, from 0 to 1."""
        fractions = [used / limit for used, limit in self._list_limits(frames, seconds)]
        return min(max(fractions), 1.0)

    def estimate_seconds_left(self, frames: int, seconds: float, frames_per_second: float) -> float:
        by_frames = (self.frames - frames) / max(frames_per_second, 1) if self.frames else None
        by_clock = self.seconds - seconds if self.seconds else None
        return max(min(left for left in (by_frames, by_clock) if left is not None), 0.0)

    def _list_limits(self, frames: int, seconds: float) -> list[tuple[float, float]]:
        pairs = ((frames, self.frames), (seconds, self.seconds))
        return [(used, limit) for used, limit in pairs if limit]

    def __str__(self) -> str:
        frames = [f"{format_count(self.frames)} frames"] if self.frames else []
        return " or ".join(frames + ([format_duration(self.seconds)] if self.seconds else []))


def parse_budget(frames: int | str | None, minutes: float | None) -> Budget | None:
    if frames is None and minutes is None:
        return None
    return Budget(
        None if frames is None else parse_count(frames, "frames", minimum=1),
        None if minutes is None else 60 * require_positive(minutes, "minutes"),
    )


class EvaluationSchedule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    period_frames: PositiveInt
    episodes: PositiveInt = 10
    target_score: float | None = None


class Initialization(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The trained agent that a run started from."""

    game: str
    frames: NonNegativeInt
    is_same_game: bool

    def __str__(self) -> str:
        return f"{self.game} at {format_count(self.frames)} frames"


class RunConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = RUN_FORMAT
    recipe_name: str
    seed: NonNegativeInt
    budget: Budget
    environment: EnvConfig
    recipe: Recipe
    architecture: Architecture
    max_warmup_fraction: Fraction = 1.0
    """The warm-up ends early once it has taken this much of a budget in seconds."""
    loss: str = ""
    exploration: str = ""
    """This and `loss` are the `module:name` of the user's function, if any."""
    evaluation: EvaluationSchedule | None = None
    initialization: Initialization | None = None

    @property
    def continues_policy(self) -> bool:
        """Whether the network can already play this game at the start."""
        return self.initialization is not None and self.initialization.is_same_game

    def get_function_names(self) -> dict[str, str]:
        """By the field of `Extensions`. Empty where the part is the recipe's own."""
        return {
            "torso": self.architecture.custom_torso,
            "loss": self.loss,
            "exploration": self.exploration,
            "wrapper": self.environment.wrapper,
        }

    def get_conditions(self) -> dict[str, object]:
        """Everything that affects the score, except the game and the seed."""
        protocol = ("sticky", "noop_max", "frame_cap", "preprocessing")
        return {
            "recipe": self.recipe_name,
            "budget": self.budget,
            **{name: getattr(self.environment, name) for name in protocol},
            "observation": self.environment.observation_choice,
            **msgspec.structs.asdict(self.recipe),
            **{f"env_args.{key}": repr(value) for key, value in self.environment.env_args.items()},
            # `torso` is the recipe's setting.
            **{
                f"{part}_function": strip_module(name) or "built-in"
                for part, name in self.get_function_names().items()
            },
            "init_from": str(self.initialization or "nothing"),
            "target_score": self.evaluation and self.evaluation.target_score,
            "layers": replace(self.architecture, custom_torso=""),
        }
