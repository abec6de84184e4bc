"""Each step's Q-values, as CSV."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qcade.common.spreadsheet import escape_formula
from qcade.viewer.media.staging import stage_output
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.step_record import StepRecord

_COLUMNS = (
    *("agent", "seed", "step", "action", "action_name", "chosen_by"),
    *("reward", "score", "lives", "terminated", "truncated"),
)


@contextmanager
def open_trace(
    path: Path, playbacks: Sequence[Playback]
) -> Iterator[Callable[[Playback, StepRecord, StepRecord], None]]:
    """Yields a function that writes one step's row, with the outcome from the following record."""
    q_columns = {playback: _list_q_columns(playback) for playback in playbacks}
    all_q_columns = dict.fromkeys(column for columns in q_columns.values() for column in columns)
    with stage_output(path) as staging_path, staging_path.open("w", 1, "utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*_COLUMNS, *all_q_columns])
        writer.writeheader()

        def write_row(playback: Playback, record: StepRecord, outcome: StepRecord) -> None:
            action_name = escape_formula(playback.config.action_names[record.action])
            cells = (
                *(escape_formula(playback.label), record.episode.env_seed, record.step),
                *(record.action, action_name, record.action_source, outcome.reward, outcome.score),
                *(outcome.lives, int(outcome.terminated), int(outcome.truncated), *record.q_values),
            )
            writer.writerow(dict(zip((*_COLUMNS, *q_columns[playback]), cells, strict=True)))

        yield write_row


def _list_q_columns(playback: Playback) -> list[str]:
    names = playback.config.action_names
    return [f"q_{name}" + f"_{i}" * (names.count(name) > 1) for i, name in enumerate(names)]
