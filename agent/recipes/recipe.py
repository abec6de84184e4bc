"""Every setting of the algorithm, as one frozen value."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from qcade.common.constraints import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StackSize,
)
from qcade.common.errors import ConfigError, format_suggestion
from qcade.common.quantities import parse_count, require_type

FrameSize = Annotated[int, Meta(ge=1, le=256)]
Atoms = Annotated[int, Meta(ge=2, le=1024)]
HeadKind = Literal["scalar", "categorical", "quantile"]
LayerNorm = Literal["none", "hidden", "all"]


def _help(text: str) -> Meta:
    return Meta(description=text)


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the textbook's algorithm; each setting switches on one idea."""

    frame_size: Annotated[FrameSize, _help("Side of a preprocessed frame, in pixels")] = 84
    stack: Annotated[StackSize, _help("Frames in an observation")] = 4
    clip_rewards: Annotated[bool, _help("Learn from rewards clipped to ±1")] = True
    scale_rewards: Annotated[bool, _help("Learn in units of the typical reward")] = False
    life_ends_return: Annotated[bool, _help("A lost life ends the return")] = False

    envs: Annotated[PositiveInt, Meta(le=4096), _help("Environments stepped in parallel")] = 1
    env_groups: Annotated[PositiveInt, Meta(le=16), _help("Groups that act and step in turn")] = 1
    warmup_frames: Annotated[NonNegativeInt, _help("Frames of random actions before learning")] = (
        20_000
    )
    epsilon_start: Annotated[Fraction, _help("Probability of a random action after warm-up")] = 1.0
    epsilon_final: Annotated[Fraction, _help("Final probability of a random action")] = 0.1
    exploration_frames: Annotated[PositiveInt, _help("Frames over which ε decays")] = 4_000_000
    longest_hold: Annotated[
        PositiveInt, Meta(le=10_000), _help("Maximum duration of a random action, in steps")
    ] = 1

    memory: Annotated[
        Literal["replay", "rollout"], _help("The buffer that updates sample from")
    ] = "replay"
    replay_size: Annotated[PositiveInt, _help("Capacity of the replay buffer, in transitions")] = (
        1_000_000
    )
    recency_exponent: Annotated[
        float, Meta(ge=1, le=100), _help("Sample recent transitions more often; 1 is uniform")
    ] = 1.0
    priority_exponent: Annotated[Fraction, _help("Prioritised replay; 0 is uniform")] = 0.0
    importance_start: Annotated[Fraction, _help("Importance exponent at the start")] = 0.4
    importance_final: Annotated[Fraction, _help("Importance exponent at the end")] = 1.0
    rollout_steps: Annotated[PositiveInt, _help("Steps per environment in a rollout")] = 32
    batch_size: Annotated[PositiveInt, Meta(le=65_536), _help("Transitions per update")] = 1
    update_period_frames: Annotated[PositiveFloat, _help("Frames played per update")] = 4.0
    update_after: Annotated[Literal["action", "game"], _help("When updates are made")] = "action"

    gamma: Annotated[Fraction, _help("Discount γ per step")] = 0.99
    n_step: Annotated[PositiveInt, Meta(le=100), _help("Rewards summed before bootstrapping")] = 1
    trace_lambda: Annotated[Fraction, _help("λ of Q(λ), for rollouts")] = 0.0
    target_period_updates: Annotated[
        NonNegativeInt, _help("Updates per target copy; 0 for no target")
    ] = 0
    double: Annotated[bool, _help("The online network picks the next action")] = False
    sarsa: Annotated[bool, _help("Bootstrap from the action really taken")] = False
    munchausen: Annotated[bool, _help("Add the log-policy to the reward")] = False
    munchausen_scale: Annotated[Fraction, _help("Munchausen's α")] = 0.9
    munchausen_temperature: Annotated[PositiveFloat, _help("Munchausen's τ")] = 0.03

    torso: Annotated[
        Literal["small", "pooled", "nature", "resnet", "impala", "grid", "mlp"],
        _help("Feature layers"),
    ] = "nature"
    width: Annotated[PositiveInt, Meta(le=16), _help("Multiplies the convolutions' channels")] = 1
    hidden: Annotated[int, Meta(ge=2, le=8192), _help("Units in a dense layer")] = 512
    he_init: Annotated[bool, _help("He initialisation instead of PyTorch's")] = False
    centre_input: Annotated[bool, _help("Subtract the warm-up's mean frame, and amplify")] = False
    layer_norm: Annotated[LayerNorm, _help("Which layers LayerNorm follows")] = "none"
    spectral_norm: Annotated[bool, _help("Normalise the residual convolutions")] = False
    dueling: Annotated[bool, _help("Half the hidden units learn V, half advantages")] = False
    noisy: Annotated[bool, _help("Explore by noise in the dense layers")] = False
    head: Annotated[HeadKind, _help("Learn a mean or a distribution")] = "scalar"
    atoms: Annotated[Atoms, _help("Bins or quantiles of a distribution")] = 51
    value_min: Annotated[float, _help("Lowest bin of the categorical head")] = -10.0
    value_max: Annotated[float, _help("Highest bin of the categorical head")] = 10.0
    huber: Annotated[bool, _help("The scalar head's loss is linear beyond |δ| = 1")] = False

    optimizer: Annotated[
        Literal["sgd", "rmsprop", "adam", "radam", "muon"],
        _help("Muon leaves some weights to Adam"),
    ] = "sgd"
    learning_rate: Annotated[PositiveFloat, _help("Learning rate α")] = 1e-3
    muon_rate: Annotated[PositiveFloat, _help("Learning rate of the weights that Muon updates")] = (
        0.01
    )
    muon_decay: Annotated[Fraction, _help("Decoupled weight decay of those weights")] = 0.0
    optimizer_epsilon: Annotated[
        PositiveFloat, _help("Added to an adaptive optimizer's denominator")
    ] = 1e-8
    decay_share: Annotated[
        Fraction, _help("Final fraction of the budget, with learning rate decay")
    ] = 0.0
    max_gradient_norm: Annotated[NonNegativeFloat, _help("Clip the gradient; 0 for never")] = 0.0

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise ConfigError(f"{name} must be a finite number; got {value}.")
        for is_violated, reason in self._list_conflicts():
            if is_violated:
                raise ConfigError(f"These settings conflict: {reason}.")

    def _list_conflicts(self) -> list[tuple[bool, str]]:
        rollout = self.memory == "rollout"
        rules = [name for name in ("double", "sarsa", "munchausen") if getattr(self, name)]
        return [
            (len(rules) > 1, f"{' and '.join(rules)} each choose the next action; keep one"),
            (
                self.double and not self.target_period_updates,
                "double needs a second network; set target_period_updates above 0",
            ),
            (
                self.munchausen and self.head == "categorical",
                "munchausen shifts returns off the categorical head's bins; use head=quantile",
            ),
            (
                self.spectral_norm and self.torso != "impala",
                "spectral_norm acts on residual blocks, which only torso=impala has",
            ),
            (
                self.scale_rewards and (self.clip_rewards or self.head == "categorical"),
                "clip_rewards and head=categorical fix the rewards' units, so scale_rewards "
                "must be false",
            ),
            (
                self.recency_exponent > 1 and (rollout or self.priority_exponent > 0),
                "priority_exponent and memory=rollout have their own sampling, so "
                "recency_exponent must be 1",
            ),
            (self.env_groups > self.envs, "env_groups is larger than envs"),
            (self.value_min >= self.value_max, "value_min must be below value_max"),
            (self.epsilon_final > self.epsilon_start, "epsilon_final is above epsilon_start"),
            (self.dueling and self.hidden % 2 == 1, "dueling halves hidden, so it must be even"),
            (
                self.centre_input and self.torso in ("grid", "mlp"),
                f"centre_input is for frames, which torso={self.torso} doesn't take",
            ),
            (
                self.centre_input and not self.warmup_frames,
                "centre_input takes its mean from the warm-up; set warmup_frames above 0",
            ),
            (
                not rollout and self.trace_lambda > 0,
                "trace_lambda needs consecutive steps (memory=rollout); replay uses n_step",
            ),
            (
                not rollout and self.replay_size < self.min_replay_size,
                f"replay_size must be at least {self.min_replay_size} for {self.envs} envs",
            ),
            (
                rollout and bool(rules or self.target_period_updates or self.n_step > 1),
                "a rollout's targets are Q(λ) returns from the acting network, so double, sarsa, "
                "munchausen, n_step and target_period_updates don't apply; see trace_lambda",
            ),
            (
                rollout and (self.priority_exponent > 0 or self.update_after == "game"),
                "a rollout is used whole once it is full, so priority_exponent and "
                "update_after=game need memory=replay",
            ),
            (
                rollout and self.head != "scalar",
                "a Q(λ) return is one number, so a distributional head needs memory=replay",
            ),
            (
                rollout and self.batch_size > self.envs * self.rollout_steps,
                "batch_size is larger than a rollout of envs × rollout_steps transitions",
            ),
        ]

    @property
    def min_replay_size(self) -> int:
        return self.envs * (self.stack + self.n_step)

    def list_differences(self, other: "Recipe") -> list[str]:
        """The changes that make this recipe from `other`, as `--set` takes them."""
        ours, theirs = msgspec.structs.asdict(self), msgspec.structs.asdict(other)
        return [f"{name}={ours[name]}".lower() for name in ours if ours[name] != theirs[name]]

    def with_settings(self, changes: Mapping[str, object]) -> "Recipe":
        """This recipe with some settings replaced. Values may be text, as `--set` gives them."""
        require_type(changes, Mapping, "settings", "a dict, such as {'n_step': 3}")
        parsed = {
            resolve_setting_name(key): _parse_value(resolve_setting_name(key), changes[key])
            for key in changes
        }
        if parsed.get("double") or parsed.get("sarsa") or parsed.get("head") == "categorical":
            # An explicit choice replaces the recipe's own Munchausen bonus.
            parsed.setdefault("munchausen", False)
        if parsed.get("clip_rewards") or parsed.get("head") == "categorical":
            parsed.setdefault("scale_rewards", False)
        if parsed.get("priority_exponent") or parsed.get("memory") == "rollout":
            parsed.setdefault("recency_exponent", 1.0)
        if "envs" in parsed:
            parsed.setdefault("env_groups", min(self.env_groups, parsed["envs"]))
        return Recipe(**msgspec.structs.asdict(self) | parsed)


_FIELDS = {field.name: field.type for field in msgspec.structs.fields(Recipe)}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def resolve_setting_name(user_input: str) -> str:
    name = str(user_input).strip().lower().replace("-", "_")
    if name not in _FIELDS:
        raise ConfigError(
            f"There is no setting '{user_input}'.{format_suggestion(name, _FIELDS)} "
            "`qcade list settings` shows them all."
        )
    return name


def _get_metadata(name: str) -> types.Metadata:
    info = types.type_info(_FIELDS[name])
    assert isinstance(info, types.Metadata)
    return info


def describe_setting(name: str) -> str:
    return (_get_metadata(name).extra_json_schema or {})["description"]


def _parse_value(name: str, user_input: object) -> Any:
    kind = _get_metadata(name).type
    text = str(user_input).strip().lower()
    value: object = text
    try:
        if isinstance(kind, types.IntType):
            value = parse_count(user_input, name)
        elif isinstance(kind, types.FloatType):
            value = float(text)
        elif isinstance(kind, types.BoolType):
            value = _BOOLEANS.get(text, text)
        return msgspec.convert(value, _FIELDS[name], strict=False)
    except (ValueError, msgspec.ValidationError) as error:
        reason = str(error).replace("`", "")
        if isinstance(kind, types.LiteralType):
            reason = f"Choose from {', '.join(map(str, kind.values))}"
        elif isinstance(kind, types.BoolType):
            reason = "Write true or false"
        elif value is text:
            reason = "Write a number such as 0.5 or 1e-4"
        raise ConfigError(f"{name} can't be '{user_input}'. {reason}.") from None
