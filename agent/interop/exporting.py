"""An agent as an ONNX graph, from raw observations to Q-values."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from qcade.agent.inference.agent import Agent
from qcade.agent.networks.network import QNetwork
from qcade.common.errors import ConfigError, ResourceError
from qcade.common.files import expand_path, write_atomically


class _QValuesModule(nn.Module):
    def __init__(self, network: QNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, observations: Tensor) -> Tensor:
        return self.network.q_values(observations)


def export_agent(agent: Agent, path: str | Path) -> None:
    """Write ONNX if `path` ends in `.onnx`, or a model file if it ends in `.safetensors`."""
    path = expand_path(path)
    match path.suffix.lower():
        case ".onnx":
            write_atomically(path, _encode_onnx(agent))
        case ".safetensors":
            agent.save(path)
        case _:
            raise ConfigError(f"Can't infer the format of {path}. End it in .safetensors or .onnx.")


def _encode_onnx(agent: Agent) -> bytes:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ResourceError("ONNX export needs two more packages: pip install onnx onnxscript")
    env_config = agent.env_config
    # The exporter treats a dimension of size 1 as static.
    example = np.zeros((2, *env_config.observation_shape), env_config.observation_dtype)
    network = copy.deepcopy(agent.network).cpu()
    network.bf16 = False
    with _suppress_exporter_warnings():
        program = torch.onnx.export(
            _QValuesModule(network).eval(),
            (torch.from_numpy(example),),
            input_names=["observations"],
            output_names=["q_values"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths in them.
    program.model.metadata_props["environment"] = msgspec.json.encode(env_config).decode()
    return program.model_proto.SerializeToString()


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """The exporter warns of missing optional packages and of its own deprecated calls."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
