"""Train a DQN on Atari in minutes, and see what it thinks."""

import importlib
from typing import TYPE_CHECKING, Any

from qcade.common.errors import (
    ConfigError,
    DivergenceError,
    EnvError,
    FileError,
    QcadeError,
    ResourceError,
)

if TYPE_CHECKING:
    from qcade.agent.buffers.batch import Batch
    from qcade.agent.inference.agent import Agent
    from qcade.agent.inference.evaluation import Evaluation, evaluate
    from qcade.agent.inference.loading import load_agent as load
    from qcade.agent.networks.network import QNetwork
    from qcade.agent.reports.api import report
    from qcade.agent.sweeps.api import sweep
    from qcade.agent.training.api import resume, train
    from qcade.agent.training.runner import Callback, TrainingRun
    from qcade.viewer.recording import record
    from qcade.viewer.watching import watch

__all__ = [
    "Agent",
    "Batch",
    "Callback",
    "ConfigError",
    "DivergenceError",
    "EnvError",
    "Evaluation",
    "FileError",
    "QNetwork",
    "QcadeError",
    "ResourceError",
    "TrainingRun",
    "evaluate",
    "load",
    "record",
    "report",
    "resume",
    "sweep",
    "train",
    "watch",
]

# Imported on first use: `qcade --help` needs no torch, and training needs no pygame.
_LAZY_IMPORTS = {
    "Agent": "qcade.agent.inference.agent:Agent",
    "Batch": "qcade.agent.buffers.batch:Batch",
    "QNetwork": "qcade.agent.networks.network:QNetwork",
    "Callback": "qcade.agent.training.runner:Callback",
    "TrainingRun": "qcade.agent.training.runner:TrainingRun",
    "sweep": "qcade.agent.sweeps.api:sweep",
    "report": "qcade.agent.reports.api:report",
    "Evaluation": "qcade.agent.inference.evaluation:Evaluation",
    "evaluate": "qcade.agent.inference.evaluation:evaluate",
    "load": "qcade.agent.inference.loading:load_agent",
    "record": "qcade.viewer.recording:record",
    "resume": "qcade.agent.training.api:resume",
    "train": "qcade.agent.training.api:train",
    "watch": "qcade.viewer.watching:watch",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'qcade' has no attribute '{name}'")
    module, attribute = _LAZY_IMPORTS[name].split(":")
    return getattr(importlib.import_module(module), attribute)


def __dir__() -> list[str]:
    return __all__
