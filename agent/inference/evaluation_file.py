"""A run's final evaluation, stored in its directory."""

import msgspec

from qcade.agent.inference.evaluation import Evaluation
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.model_file import read_model_header
from qcade.agent.runs.tensor_files import wrap_read_errors
from qcade.common.files import read_json_text, write_atomically


def save_evaluation(run: RunDirectory, evaluation: Evaluation) -> None:
    write_atomically(run.evaluation, msgspec.json.encode(evaluation) + b"\n")


def load_evaluation(run: RunDirectory) -> Evaluation | None:
    """The saved evaluation, or None if it is missing or the model was trained further since."""
    if not run.evaluation.exists():
        return None
    with wrap_read_errors(run.evaluation, "evaluation"):
        evaluation = msgspec.json.decode(read_json_text(run.evaluation), type=Evaluation)
    is_current = evaluation.trained_frames == read_model_header(run.model).history.frames
    return evaluation if is_current else None
