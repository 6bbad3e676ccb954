"""What the sections of a training report draw on."""

from dataclasses import dataclass
from functools import cached_property

from poissa.model.privacy import count_people
from poissa.training.data.dataset import Dataset
from poissa.training.evaluation import Evidence, held_out_evidence, likely_leaks
from poissa.training.result import Training


@dataclass(frozen=True)
class Subject:
    training: Training
    leaks: list[str]
    data: Dataset  # the rows that the release lets a report describe
    people: int

    @classmethod
    def of(cls, training: Training) -> "Subject":
        data = training.release.learned
        return cls(training, likely_leaks(data), data, count_people(data.people))

    @cached_property
    def evidence(self) -> Evidence:
        """How good the forecasts of the held-out rows are. Only for a response in days."""
        return held_out_evidence(self.training.held_out, self.training.study.seed)

    @property
    def learned(self) -> bool:
        validation = self.training.model.validation
        return validation is None or validation.learned

    @property
    def method(self) -> str:
        validation = self.training.model.validation
        return validation.method if validation else "validation"
