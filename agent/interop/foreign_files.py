"""Stable-Baselines3's and CleanRL's DQN files, read as plain tensors and JSON."""

import io
import json
import re
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from qcade.agent.environments.config import Preprocessing
from qcade.common.constraints import Fraction, NonNegativeInt
from qcade.common.errors import FileError

_SB3_WEIGHTS_FILE, _SB3_DATA_FILE = "policy.pth", "data"
_SB3_LAYER = re.compile(r"q_net\.(features_extractor\.(cnn|linear)|q_net)\.\d+\.(weight|bias)")
_CLEANRL_LAYER = re.compile(r"network\.\d+\.(weight|bias)")
# Options that change a policy's outputs without changing the shapes of its weights.
_SB3_SUPPORTED_OPTIONS = {
    "activation_fn": r".*\.ReLU'>",
    "features_extractor_class": r".* 'stable_baselines3\..*\.(NatureCNN|FlattenExtractor)'>",
    "normalize_images": "True",
}


class ForeignModel(NamedTuple):
    library: Preprocessing
    weights: list[Tensor]
    """Each layer's weight and then its bias, from the input onwards."""
    frame_shape: tuple[int, ...] = (84, 84)
    gamma: float = 0.99
    steps: int = 0


class _SB3Space(msgspec.Struct):
    shape: tuple[int, ...] | None = msgspec.field(default=None, name="_shape")


class _SB3Class(msgspec.Struct):
    module: str = msgspec.field(default="", name="__module__")


class _SB3Data(msgspec.Struct):
    """The JSON descriptions that Stable-Baselines3 writes beside its pickles."""

    policy_class: _SB3Class
    observation_space: _SB3Space
    policy_kwargs: dict[str, Any] = {}
    gamma: Fraction = 0.99
    num_timesteps: NonNegativeInt = 0


def read_foreign_model(path: Path) -> ForeignModel:
    """Read a Stable-Baselines3 model, zipped or extracted, or a CleanRL state dict."""
    if path.is_dir():
        return _read_sb3_directory(path)
    if path.name == _SB3_WEIGHTS_FILE and path.with_name(_SB3_DATA_FILE).is_file():
        return _read_sb3(path, path.with_name(_SB3_DATA_FILE).read_bytes(), path.read_bytes())
    contents = path.read_bytes()
    if model := _read_sb3_archive(path, contents):
        return model
    state_dict = _load_state_dict(path, contents)
    if any(_SB3_LAYER.fullmatch(name) for name in state_dict):
        raise FileError(
            f"{path} holds Stable-Baselines3 weights without the model's '{_SB3_DATA_FILE}' file. "
            "Import the whole .zip, or the directory that it was extracted to."
        )
    return ForeignModel("cleanrl", _extract_weights(path, state_dict, _CLEANRL_LAYER))


def _read_sb3_directory(path: Path) -> ForeignModel:
    names = [file.relative_to(path).as_posix() for file in path.glob("*/*")]
    members = _find_sb3_members(path, [file.name for file in path.iterdir()] + names)
    if members is None:
        raise FileError(
            f"{path} is not an extracted Stable-Baselines3 model, which has the files "
            f"'{_SB3_DATA_FILE}' and '{_SB3_WEIGHTS_FILE}'."
        )
    return _read_sb3(path, *((path / member).read_bytes() for member in members))


def _read_sb3_archive(path: Path, contents: bytes) -> ForeignModel | None:
    """None for any other file. `torch.save` writes zip archives too."""
    if not zipfile.is_zipfile(io.BytesIO(contents)):
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            names = archive.namelist()
            if members := _find_sb3_members(path, names):
                return _read_sb3(path, *map(archive.read, members))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(error) from error
    if nested := [name for name in names if name.endswith(".zip")]:
        raise FileError(f"{path} holds another archive. Extract {nested[0]}, and import that.")
    return None


def _find_sb3_members(path: Path, names: list[str]) -> tuple[str, str] | None:
    """The names of the data file and the weights file, which may be in a subdirectory."""
    pairs = [
        (name.removesuffix(_SB3_WEIGHTS_FILE) + _SB3_DATA_FILE, name)
        for name in sorted(names)
        if PurePosixPath(name).name == _SB3_WEIGHTS_FILE
    ]
    pairs = [pair for pair in pairs if pair[0] in names]
    if len(pairs) > 1:
        raise FileError(
            f"{path} holds {len(pairs)} models, such as {pairs[0][1]} and {pairs[1][1]}. "
            "Import the directory of one of them."
        )
    return pairs[0] if pairs else None


def _read_sb3(path: Path, data_json: bytes, policy: bytes) -> ForeignModel:
    # The standard library's parser, as these descriptions may hold NaN and Infinity.
    data = msgspec.convert(json.loads(data_json), _SB3Data)
    if data.policy_class.module != "stable_baselines3.dqn.policies":
        raise FileError(
            f"{path} holds a policy from {data.policy_class.module or 'an unknown module'}. Only "
            "Stable-Baselines3's own DQN policies can be imported."
        )
    for option, pattern in _SB3_SUPPORTED_OPTIONS.items():
        if option in data.policy_kwargs and not re.fullmatch(
            pattern, str(data.policy_kwargs[option])
        ):
            raise FileError(
                f"{path} was trained with {option}={data.policy_kwargs[option]}, which qcade's "
                "networks don't support."
            )
    tensors = _load_state_dict(path, policy)
    online = {name: tensors[name] for name in tensors if not name.startswith("q_net_target.")}
    frame_shape = (data.observation_space.shape or (4, 84, 84))[1:]
    weights = _extract_weights(path, online, _SB3_LAYER)
    return ForeignModel("stable-baselines3", weights, frame_shape, data.gamma, data.num_timesteps)


def _load_state_dict(path: Path, contents: bytes) -> dict[str, Tensor]:
    try:
        with warnings.catch_warnings(action="ignore"):
            loaded = torch.load(io.BytesIO(contents), map_location="cpu", weights_only=True)
    except Exception:  # The unpickler's exception type depends on its input.
        loaded = None
    if not isinstance(loaded, dict) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in loaded.items()
    ):
        raise FileError(
            f"{path} is neither a Stable-Baselines3 .zip nor a plain state dict, such as "
            "torch.save(q_network.state_dict(), file) writes. qcade unpickles nothing else."
        )
    return loaded


def _extract_weights(
    path: Path, tensors: dict[str, Tensor], layer_pattern: re.Pattern[str]
) -> list[Tensor]:
    if unexpected := [name for name in tensors if not layer_pattern.fullmatch(name)]:
        raise FileError(f"{path} holds '{unexpected[0]}', which is no part of a plain DQN.")
    prefixes = [name.removesuffix("weight") for name in tensors if name.endswith("weight")]
    ranks = "".join(str(tensors[prefix + "weight"].ndim) for prefix in prefixes)
    if not re.fullmatch("(444)?22+", ranks):
        raise FileError(
            f"{path} holds neither the Nature network nor an MLP with a hidden layer, which are "
            "the networks that can be imported."
        )
    return [tensors[prefix + suffix] for prefix in prefixes for suffix in ("weight", "bias")]
