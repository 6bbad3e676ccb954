"""Choosing the levels of a question from its answers, with rare ones pooled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE, people_per_class
from poissa.model.questionnaire import OTHER, Kind, as_number, level_key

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
    )
]
_YES_AND_NO = [("no", "yes"), ("false", "true"), ("ei", "kyllä")]


@dataclass(frozen=True)
class Tally:
    """The distinct answers of a column, compared as the model compares them."""

    keys: list[str]
    spellings: list[str]  # the commonest spelling of each
    rows: Array
    people: Array

    @property
    def numeric_share(self) -> float:
        numeric = np.array([as_number(key) is not None for key in self.keys], dtype=bool)
        return float(self.rows[numeric].sum() / max(self.rows.sum(), 1))


def tally(column: pd.Series, people: Array, missing_codes: tuple[str, ...]) -> Tally:
    positions, distinct = column.factorize()
    raw = distinct.tolist()
    key_of = [level_key(answer) for answer in raw]
    keys = sorted(set(key_of) - {"", *missing_codes}, key=lambda k: (as_number(k) or 0, k))
    number = {key: at for at, key in enumerate(keys)}
    classes = np.array([*(number.get(key, -1) for key in key_of), -1])[positions]
    by_use = np.argsort(np.bincount(positions[positions >= 0]), kind="stable")
    commonest = {key_of[at]: raw[at] for at in by_use}
    answered = classes >= 0
    return Tally(
        keys,
        [level_name(commonest[key]) for key in keys],
        np.bincount(classes[answered], minlength=len(keys)),
        people_per_class(classes[answered], people[answered], len(keys)),
    )


def level_name(answer: object) -> str:
    return " ".join(answer.split()) if isinstance(answer, str) else level_key(answer)


def choose_levels(answers: Tally, declared: Kind | None) -> tuple[Kind, tuple[str, ...], bool]:
    """The kind, its levels, and whether unlisted answers count as "other"."""
    spelling = dict(zip(answers.keys, answers.spellings, strict=True))
    for pair in _YES_AND_NO:
        if spelling and set(spelling) <= set(pair):
            return "binary", tuple(spelling.get(key, key) for key in pair), False
    common = answers.people >= MIN_PEOPLE
    # A rare answer to a two-way item is a word of the questionnaire, not of the respondent.
    plain = np.array([len(k) <= 2 or (len(k) <= 12 and k.isalpha()) for k in spelling], dtype=bool)
    if len(spelling) == 2 and (common | plain).all() and common.any():
        return "binary", tuple(spelling.values()), False
    if declared in (None, "ordinal") and len(spelling) > 2:
        for scale in _SCALES:
            if set(spelling) <= set(scale):
                return "ordinal", tuple(spelling[key] for key in scale if key in spelling), False
    if declared == "ordinal" and answers.numeric_share == 1 and plain.all():
        return "ordinal", tuple(spelling.values()), False
    if common.all():
        return "categorical", tuple(spelling.values()), False
    kept = [key for key, keep in zip(spelling, common, strict=True) if keep and key != OTHER]
    return "categorical", (*(spelling[key] for key in kept), OTHER), True
