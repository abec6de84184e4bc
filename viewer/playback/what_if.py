"""The two futures of a changed action."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qcade.viewer.playback.returns import ReturnAccumulator
from qcade.viewer.playback.rollouts import step_in_background
from qcade.viewer.playback.step_record import StepRecord
from qcade.viewer.playback.stepper import Stepper

_FIRST_CHUNK_STEPS = 150


class Branch(ReturnAccumulator):
    """One future, from the first of `records`."""

    def __init__(self, records: Sequence[StepRecord]) -> None:
        super().__init__(records[0])
        self.action = records[0].action
        self.values = [records[0].value]
        for record in records[1:]:
            self.add_record(record)

    def add_record(self, record: StepRecord) -> None:
        super().add_record(record)
        self.values.append(0.0 if record.terminated else record.value)


class WhatIf:
    """Plays the original future and the alternative to the end of the episode."""

    def __init__(self, stepper: Stepper, record: StepRecord, original: Branch, action: int) -> None:
        self.record = record
        self.original = original
        self.alternative = Branch([replace(record, action=action)])
        self.job = self._run(stepper)
        """Does one environment step per iteration."""

    @property
    def is_complete(self) -> bool:
        return self.original.last_record.ended and self.alternative.last_record.ended

    def _run(self, stepper: Stepper) -> Iterator[None]:
        # Changing branches may replay the episode so far, so the chunks double in length.
        step_limit = _FIRST_CHUNK_STEPS
        while not self.is_complete:
            for branch in (self.original, self.alternative):
                while len(branch.values) <= step_limit and not branch.last_record.ended:
                    yield from step_in_background(stepper, branch)
            step_limit *= 2
