"""Choosing the levels of a question from its answers, with rare ones pooled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE, enough, people_per_class
from poissa.model.questionnaire import OTHER, Kind, as_number, level_key
from poissa.reprs import brief_repr
from poissa.text import BLANKS, fold
from poissa.training.data.sentinels import is_no_answer

# Answers drawn from one of these are taken as ordered.
_SCALES = [
    scale.split(", ")
    for scale in (
        "never, rarely, seldom, occasionally, sometimes, often, very often, usually, always",
        "strongly disagree, disagree, neutral, neither agree nor disagree, agree, strongly agree",
        "very poor, poor, fair, good, very good, excellent",
        "none, mild, moderate, severe, very severe",
        "very low, low, medium, moderate, high, very high",
        "not at all, a little, somewhat, quite a lot, very much",
        "ei koskaan, harvoin, joskus, usein, aina",
        "ei lainkaan, jonkin verran, melko paljon, erittäin paljon",
        "erittäin huono, huono, melko huono, kohtalainen, melko hyvä, hyvä, erittäin hyvä",
    )
]
YES_AND_NO = [("no", "yes"), ("false", "true"), ("ei", "kyllä")]
# The words of a questionnaire, unlike a respondent's own, can be stored however few chose them.
_TWO_WAY = [
    set(pair.split())
    for pair in (
        "0 1",
        "1 2",
        "n y",
        "e k",
        "f m",
        "m n",
        "female male",
        "man woman",
        "mies nainen",
    )
]
_TICKS = {"1": "0", "true": "false", "kyllä": "ei"} | dict.fromkeys(
    ("yes", "x", "checked", "selected", "on"), "no"
)
MAX_SCALE_STEPS = 12


@brief_repr
@dataclass(frozen=True)
class AnswerCounts:
    """The distinct answers of a column, compared as the model compares them."""

    keys: list[str]
    spellings: list[str]  # the commonest spelling of each
    rows: Array
    people: Array

    @cached_property
    def is_number(self) -> Array:
        return np.array([as_number(key) is not None for key in self.keys], dtype=bool)

    @property
    def is_numeric(self) -> bool:
        """Whether the column is meant to hold numbers, so that any text in it is a slip."""
        numbers, texts = self.is_number.sum(), (~self.is_number).sum()
        if not texts:
            return set(self.keys) not in _TWO_WAY
        if numbers < 8:
            # Options such as 0, 1, 2, "3 or more" are levels.
            offered = (enough(self.people[~self.is_number])).all()
            return not offered and bool(self.rows[self.is_number].sum() > 0.8 * self.rows.sum())
        return bool(numbers > 2 * texts or self.rows[self.is_number].sum() > 0.8 * self.rows.sum())

    @property
    def is_free_text(self) -> bool:
        """Sentences that few people share, even if many others wrote "none"."""
        rare = [key for key, count in zip(self.keys, self.people, strict=True) if count < 3]
        return sum(key.count(" ") >= 3 for key in rare) >= max(MIN_PEOPLE, len(rare) / 2)


def count_answers(column: pd.Series, people: Array, missing_codes: tuple[str, ...]) -> AnswerCounts:
    positions, distinct = column.factorize()
    raw = distinct.tolist()
    key_of = [level_key(answer) for answer in raw]
    keys = sorted(set(key_of) - {*BLANKS, *missing_codes}, key=_numbers_first)
    number = {key: index for index, key in enumerate(keys)}
    classes = np.array([*(number.get(key, -1) for key in key_of), -1])[positions]
    by_use = np.argsort(np.bincount(positions[positions >= 0]), kind="stable")
    commonest = {key_of[index]: raw[index] for index in by_use}
    answered = classes >= 0
    return AnswerCounts(
        keys,
        [level_name(commonest[key]) for key in keys],
        np.bincount(classes[answered], minlength=len(keys)),
        people_per_class(classes[answered], people[answered], len(keys)),
    )


def _numbers_first(key: str) -> tuple[bool, float, str]:
    number = as_number(key)
    return number is None, number or 0.0, key


def level_name(answer: object) -> str:
    return " ".join(answer.split()) if isinstance(answer, str) else level_key(answer)


def known_scale(answers: AnswerCounts) -> tuple[str, ...]:
    """The most answers that are steps of one familiar scale, in its order."""
    spelled = zip(answers.keys, answers.spellings, strict=True)
    words = {key.replace("_", " "): name for key, name in spelled}
    scales = (*_SCALES, *YES_AND_NO)
    return max((tuple(words[key] for key in scale if key in words) for scale in scales), key=len)


def no_answer_codes(answers: AnswerCounts) -> tuple[str, ...]:
    """Answers such as -99 and "don't know", in a column that is otherwise a familiar scale."""
    steps = len(known_scale(answers))
    codes = tuple(filter(is_no_answer, answers.keys))
    if steps == 2:  # beside yes and no, "don't know" is a third answer
        codes = tuple(code for code in codes if as_number(code) is not None)
    return codes if steps >= 2 and len(answers.keys) - len(codes) <= 2 * steps - 2 else ()


def tick_box_levels(name: str, column: pd.Series, answers: AnswerCounts) -> tuple[str, ...]:
    """The two levels of a column that holds only a tick or a blank; else none."""
    if len(answers.keys) != 1 or not enough(column.isna().sum()):
        return ()
    (tick,) = answers.keys
    own_label = enough(answers.people[0]) and len(tick) > 2 and fold(name).endswith(tick)
    if tick not in _TICKS and not own_label:
        return ()
    return _TICKS.get(tick, "no"), answers.spellings[0]


def choose_levels(
    answers: AnswerCounts, declared: Kind | None
) -> tuple[Kind, tuple[str, ...], bool]:
    """The kind, its levels, and whether unlisted answers count as "other"."""
    spelling = dict(zip(answers.keys, answers.spellings, strict=True))
    for pair in YES_AND_NO:
        if spelling and set(spelling) <= set(pair):
            return "binary", tuple(spelling.get(key, key) for key in pair), False
    common = enough(answers.people)
    if len(spelling) == 2 and (common.all() or set(spelling) in _TWO_WAY):
        return "binary", tuple(spelling.values()), False
    if declared in (None, "ordinal") and len(scale := known_scale(answers)) > 2:
        # A few slips must not turn a scale into a category. Left off it, they are pointed out.
        slips = ~np.isin(answers.spellings, scale)
        if not common[slips].any() and answers.rows[slips].sum() <= answers.rows.sum() / 20:
            return "ordinal", scale, False
    steps = len(spelling) <= MAX_SCALE_STEPS and all(len(key) <= 2 for key in spelling)
    if declared == "ordinal" and answers.is_number.all() and (steps or common.all()):
        return "ordinal", tuple(spelling.values()), False
    if common.all():
        return "categorical", tuple(spelling.values()), False
    kept = [key for key, keep in zip(spelling, common, strict=True) if keep and key != OTHER]
    return "categorical", (*(spelling[key] for key in kept), OTHER), True
