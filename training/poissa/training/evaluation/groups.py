"""A column to groups of at least ten people that together hold every row.

No row is left out, so the total less the groups shown is nobody.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.model.answers import recode_column
from poissa.model.arrays import Array
from poissa.model.privacy import (
    coarsen,
    enough_people,
    none_or_enough,
    pool_classes,
    safe_edges,
)
from poissa.model.questionnaire import OTHER, Question
from poissa.reprs import brief_repr
from poissa.text import fold, words
from poissa.training.data.levels import count_answers
from poissa.training.evaluation.bins import band_names, bin_of
from poissa.training.study.schema import MAX_LEVELS

_SEX = re.compile("sex|gender|sukupuoli")
_AGE = re.compile(r"(age|ikä)[ _]?(years|band|group|ryhmä)?")
_CONTRACT = re.compile(
    "contract( type)?|employment (type|contract)|(part|full) time|work share|työsuhde|sopimus"
)
_AGE_EDGES = np.array([30.0, 40, 50, 60])
_REST = "smaller groups"
_FEW_NUMBERS = 7  # a rating scale keeps its steps


@brief_repr
@dataclass(frozen=True)
class Subgroups:
    column: str
    names: tuple[str, ...]
    of_row: Array

    def members(self) -> list[Array]:
        order = np.argsort(self.of_row, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.of_row))[:-1])


def usual_columns(names: Sequence[str]) -> list[str]:
    """The columns that look like sex and age."""
    found = ([name for name in names if kind.fullmatch(fold(name))] for kind in (_SEX, _AGE))
    return [matches[0] for matches in found if matches]


def contract_columns(names: Sequence[str]) -> list[str]:
    """The columns that look like the kind of contract, or the share of full time."""
    return [name for name in names if _CONTRACT.fullmatch(words(name))]


def hidden_groups(
    happened: Array, people: Array, grouping: Subgroups, both_sides: bool = True
) -> Array:
    """The groups with too few people who had an event or, with `both_sides`, who did not.

    One more joins them if the total less the groups shown would describe 1 to 9 people.
    """
    sides = (happened, ~happened) if both_sides else (happened,)
    hidden = np.array(
        [
            not all(enough_people(people[rows][side[rows]]) for side in sides)
            for rows in grouping.members()
        ]
    )
    rest = hidden[grouping.of_row]
    if not all(none_or_enough(people[rest & side]) for side in sides):
        hidden[np.where(hidden, np.inf, np.bincount(grouping.of_row, happened)).argmin()] = True
    return hidden


def group_column(column: pd.Series, people: Array) -> Subgroups:
    """For a column that the model knows nothing of."""
    question = Question(str(column.name), "numeric")
    codes, flags = recode_column(question, column)
    if flags.any() or column.dtype.kind == "b":
        question = Question(
            question.name, "categorical", tuple(count_answers(column, people, ()).spellings)
        )
        codes = recode_column(question, column.astype(object))[0]
    return group_answers(question, codes, people)


def group_answers(question: Question, codes: Array, people: Array) -> Subgroups:
    answered = ~np.isnan(codes)
    if question.levels:
        names, found = list(question.levels), codes[answered]
    else:
        names, found = _bands(question.name, codes[answered], people[answered])
    classes = np.full(len(codes), len(names))
    classes[answered] = found
    return _pooled(question.name, [*names, "no answer"], classes, people)


def _bands(name: str, values: Array, people: Array) -> tuple[list[str], Array]:
    distinct = np.unique(values)
    if len(distinct) <= _FEW_NUMBERS:
        return [f"{value:.10g}" for value in distinct], np.searchsorted(distinct, values)
    whole = not (distinct % 1).any()
    if _AGE.fullmatch(fold(name)) and np.median(values) > 15:
        edges = _AGE_EDGES
    else:
        quartiles = np.quantile(values, [0.25, 0.5, 0.75])
        # A common lowest value, such as 0, gets a band of its own.
        quartiles = np.maximum(quartiles, distinct[1])
        sd = float(np.ptp(quartiles) or values.std())
        edges = np.array([coarsen(edge, sd) for edge in quartiles])
        edges = np.unique(np.ceil(edges) if whole else edges)
    edges = safe_edges(edges, values, people)
    return band_names(edges, whole), bin_of(values, edges)


def _pooled(column: str, names: list[str], classes: Array, people: Array) -> Subgroups:
    """The groups with the small ones pooled, and named accordingly."""
    pooled, labels = pool_classes(classes, people, len(names), MAX_LEVELS)[classes], [*names, _REST]
    for host in np.unique(pooled[pooled != classes]):
        if labels[host] not in (OTHER, _REST):
            labels[host] += f" and {_REST}"
    shown, of_row = np.unique(pooled, return_inverse=True)
    return Subgroups(column, tuple(labels[group] for group in shown), of_row)
