"""The schema: which questions a model asks and which answers each one takes."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from poissa.model.history.features import HISTORY_LABELS, OPEN, PREVIOUS
from poissa.model.history.rules import RegisterRules
from poissa.model.stored import stored
from poissa.text import BLANKS, fold

Kind: TypeAlias = Literal["numeric", "binary", "ordinal", "categorical"]

OTHER = "other"
DEFAULT_MAX_DAYS = 366
_BOOLEAN_SPELLINGS = {"true": ("yes", "1"), "false": ("no", "0")}


class Flag(IntEnum):
    """What happened to one answer. From NOT_A_NUMBER on, its record is refused."""

    OK = 0
    POOLED = 1
    CLAMPED = 2
    NOT_A_NUMBER = 3
    UNKNOWN_LEVEL = 4
    OUT_OF_RANGE = 5


def as_number(answer: object) -> float | None:
    """The answer as a finite number, or None when it is not one."""
    if isinstance(answer, bool | np.bool_) or (isinstance(answer, str) and "_" in answer):
        return None
    try:
        number = float(answer)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def level_key(answer: object) -> str:
    """The form in which answers are compared: as for names, and 1, 1.0 and "01" are one."""
    number = as_number(answer)
    return fold(answer) if number is None else f"{number + 0.0:.15g}"


@stored("question")
@dataclass(frozen=True)
class Question:
    """One predictor. An answer's code is the number itself, or the position of its level."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    reference: float = 0.0  # the code that effects are measured from
    allowed: tuple[float, float] | None = None  # declared range: beyond it a record is refused
    bounds: tuple[float, float] | None = None  # learned range: beyond it a number is clamped
    pools_other: bool = False  # an unlisted level counts as "other"
    missing_codes: tuple[str, ...] = ()  # as level keys
    group: str = ""
    items: tuple["Question", ...] = ()  # a summed scale, when it is not answered as a total
    min_items: int = 0  # with fewer items answered the sum is missing; with more, prorated
    # The learned sign of its numbers. One of another sign is impossible, and counts as missing.
    sign: Literal["any", "not negative", "positive"] = "any"
    tick_box: bool = False  # exports leave an unticked box blank, so no answer is the first level
    label: str = ""  # its wording, for pages

    @property
    def reference_answer(self) -> float | str:
        return self.levels[int(self.reference)] if self.levels else self.reference

    @property
    def lowest_possible(self) -> float:
        return {"any": -math.inf, "not negative": 0.0, "positive": math.ulp(0)}[self.sign]

    def recode(self, answer: object) -> tuple[float, Flag]:
        """The code of one raw answer (NaN when missing), before any check of its range."""
        if answer is None or answer is pd.NA or answer != answer:
            return math.nan, Flag.OK
        if type(answer) is float and not (self.levels or self.missing_codes):
            return (answer, Flag.OK) if math.isfinite(answer) else (math.nan, Flag.NOT_A_NUMBER)
        if type(answer) is str and answer in self._code_of_level:
            return self._code_of_level[answer], Flag.OK
        key = level_key(answer)
        if key in self.missing_codes or (key in BLANKS and key not in self._code_of_level):
            return math.nan, Flag.OK
        if not self.levels:
            number = as_number(answer)
            return (math.nan, Flag.NOT_A_NUMBER) if number is None else (number, Flag.OK)
        for spelling in (key, *_BOOLEAN_SPELLINGS.get(key, ())):
            if spelling in self._code_of_level:
                return self._code_of_level[spelling], Flag.OK
        if self.pools_other:
            return self._code_of_level[OTHER], Flag.POOLED
        return math.nan, Flag.UNKNOWN_LEVEL

    def explain(self, flag: Flag) -> str:
        """Why an answer was refused, without repeating it."""
        if self.name == OPEN and self.allowed == (0, 0):
            return "the person is already off sick; the model forecasts only new long spells"
        if flag == Flag.UNKNOWN_LEVEL:
            shown = ", ".join(self.levels[:12]) + (", ..." if len(self.levels) > 12 else "")
            cause = f"not one of its levels ({shown})"
        elif flag == Flag.OUT_OF_RANGE and self.allowed:
            cause = f"outside {self.allowed[0]:g} to {self.allowed[1]:g}"
        else:
            cause = "not a number"
        return f"{cause}; omit the item if unanswered"

    @cached_property
    def _code_of_level(self) -> dict[str, float]:
        return {level_key(level): float(code) for code, level in enumerate(self.levels)}


@stored("exposure")
@dataclass(frozen=True)
class Exposure:
    """The time at risk, to which expected days are proportional."""

    name: str
    reference: float  # a typical exposure; offsets are log(exposure / reference)
    in_days: bool = False  # then no one can be absent for longer


@stored("response")
@dataclass(frozen=True)
class Response:
    name: str
    max_days: int = DEFAULT_MAX_DAYS
    any_only: bool = False  # the model tells whether there is absence, not how much
    rescaled_by: str | None = None  # days were scaled to `full_year` by this column
    full_year: float = 220.0
    missing_codes: tuple[str, ...] = ()  # as level keys


@stored("questionnaire")
@dataclass(frozen=True)
class Questionnaire:
    questions: tuple[Question, ...]
    response: Response
    exposure: Exposure | None = None
    id_column: str | None = None
    unused: tuple[str, ...] = ()  # training columns that a record may carry, to no effect
    register: RegisterRules | None = None  # if `prepare` made the training table

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(question.name for question in self.questions)

    @cached_property
    def titles(self) -> dict[str, str]:
        """What pages call each question: its label, with its name if others share the label."""
        known = HISTORY_LABELS if self.register else {PREVIOUS: HISTORY_LABELS[PREVIOUS]}
        labels = {q.name: q.label or known.get(q.name, q.name) for q in self.questions}
        uses = Counter(labels.values())
        return {
            name: f"{label} ({name})" if uses[label] > 1 else label
            for name, label in labels.items()
        }

    @cached_property
    def inputs(self) -> tuple[Question, ...]:
        """Everything a record can answer: the questions, the items of scales, the exposure."""
        items = [item for question in self.questions for item in question.items]
        exposure = [Question(self.exposure.name, "numeric")] if self.exposure else []
        # A model of new long spells learned from no one who was already off sick.
        if self.register and self.register.outcome == "long-spell" and OPEN not in self.names:
            items.append(Question(OPEN, "numeric", allowed=(0, 0)))
        return (*self.questions, *items, *exposure)
