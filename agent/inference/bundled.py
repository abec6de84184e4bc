"""The agents that ship with qcade."""

from importlib import resources
from pathlib import Path


def list_bundled_models() -> dict[str, Path]:
    directory = Path(str(resources.files("qcade.models")))
    return {path.stem: path for path in sorted(directory.glob("*.safetensors"))}
