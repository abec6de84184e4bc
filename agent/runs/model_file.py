"""A model: weights, and all that is needed to play with them. See docs/formats.md."""

from importlib.metadata import version
from pathlib import Path

import msgspec
import torch

from qcade.agent.environments.config import EnvConfig
from qcade.agent.networks.architecture import Architecture
from qcade.agent.networks.network import QNetwork
from qcade.agent.networks.torso import TorsoFactory
from qcade.agent.recipes.objective import Objective
from qcade.agent.runs.tensor_files import all_finite, read_tensors, wrap_read_errors, write_tensors
from qcade.common.errors import ConfigError, DivergenceError
from qcade.common.user_code import describe_missing_function, get_function_name

MODEL_FORMAT = 2


class Score(msgspec.Struct, frozen=True):
    """The mean of greedy episodes that were used neither to train nor to select the weights."""

    mean: float
    ci95: tuple[float, float]
    episodes: int
    seed: int


class History(msgspec.Struct, frozen=True, kw_only=True):
    """How the weights were trained."""

    recipe_name: str = ""
    settings: dict[str, bool | int | float | str] = {}
    seed: int | None = None
    frames: int = 0
    seconds: float = 0.0
    hardware: str = ""
    versions: dict[str, str] = {}
    curve: list[tuple[int, float, float]] = []
    """Frames, seconds and the mean score of recent training episodes."""
    command: str = ""
    score: Score | None = None


class ModelHeader(msgspec.Struct, frozen=True):
    environment: EnvConfig
    architecture: Architecture
    objective: Objective
    history: History


def get_library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("qcade", "torch", "ale-py", "gymnasium")}


def write_model(path: Path, header: ModelHeader, network: QNetwork) -> None:
    weights = network.state_dict()
    if not all_finite(weights):
        raise DivergenceError("The weights hold NaN or infinity, so they were not saved.")
    write_tensors(path, "model", MODEL_FORMAT, header, weights)


def read_model_header(path: Path) -> ModelHeader:
    return read_tensors(path, "model", MODEL_FORMAT, ModelHeader)[0]


def read_model(path: Path, torso: TorsoFactory | None = None) -> tuple[ModelHeader, QNetwork]:
    """`torso` is used only if the model has a custom one."""
    header, weights = read_tensors(path, "model", MODEL_FORMAT, ModelHeader)
    architecture, config = header.architecture, header.environment
    if architecture.custom_torso:
        if torso is None:
            missing = describe_missing_function("torso", architecture.custom_torso)
            raise ConfigError(f"Can't open {path}. {missing}")
        network = QNetwork(architecture, config, torso_factory=torso)
        if _get_shapes(network.state_dict()) != _get_shapes(weights):
            raise ConfigError(
                f"The torso {get_function_name(torso)} doesn't fit the weights in {path}, "
                f"which are those of {architecture.custom_torso}."
            )
        network.load_state_dict(weights)
        return header, network
    with wrap_read_errors(path, "model"):
        # The meta device allocates nothing, so an oversized architecture is rejected at no cost.
        with torch.device("meta"):
            declared = QNetwork(architecture, config).state_dict()
        if _get_shapes(declared) != _get_shapes(weights):
            raise ValueError("its weights don't fit the network that it declares")
        if not all_finite(weights):
            raise ValueError("its weights hold NaN or infinity")
        network = QNetwork(architecture, config)
        network.load_state_dict(weights)
    return header, network


def _get_shapes(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
