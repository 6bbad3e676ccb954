"""One column and its declarations to a Question."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.observed import require_column
from poissa.model.privacy import MIN_PEOPLE, coarsen
from poissa.model.questionnaire import Flag, Question, level_key
from poissa.training.data.levels import choose_levels, level_name, tally
from poissa.training.study import MAX_LEVELS, Column, Study

_SAMPLE_ROWS = 5000
_PERSONAL = "it looks like ids, names or free text"


class Unsuitable(Exception):
    """A column that cannot be a predictor; the text says why."""


def infer_question(name: str, frame: pd.DataFrame, people: Array, study: Study) -> Question:
    """The question, so far without its reference answer and bounds."""
    declared = study.column(name)
    missing = tuple(level_key(code) for code in (*study.missing, *declared.missing))
    question = Question(
        name, "numeric", allowed=declared.range, missing_codes=missing, group=declared.group
    )
    if declared.levels:
        levels = tuple(level_name(level) for level in declared.levels)
        kind = declared.type or ("binary" if len(levels) == 2 else "categorical")
        question = replace(question, kind=kind, levels=levels)
    if declared.items:
        return _summed_scale(question, declared, frame)
    column = require_column(frame, name)
    if declared.levels or declared.range or declared.type == "numeric":
        return question
    try:
        distinct = column.iloc[:_SAMPLE_ROWS].nunique()
    except (TypeError, NotImplementedError):
        raise Unsuitable("it holds lists or objects") from None
    if declared.type is None and column.dtype.kind in "iuf" and distinct > 2 + len(missing):
        return question
    if distinct > _SAMPLE_ROWS / 2 and pd.to_numeric(column, errors="coerce").isna().mean() > 0.5:
        raise Unsuitable(_PERSONAL)
    answers = tally(column, people, missing)
    if not answers.keys:
        raise Unsuitable("it is empty")
    if declared.type is None and answers.numeric_share > 0.8 and answers.keys != ["0", "1"]:
        return question
    kind, levels, pools_other = choose_levels(answers, declared.type)
    if pools_other and answers.rows[answers.people >= MIN_PEOPLE].sum() < answers.rows.sum() / 4:
        raise Unsuitable(f"{_PERSONAL}: few answers are shared by {MIN_PEOPLE} people")
    if declared.type is None and max(map(len, levels)) > 80:
        raise Unsuitable("it looks like free text")
    if len(levels) > MAX_LEVELS:
        raise Unsuitable(f"it has more than {MAX_LEVELS} levels")
    if declared.type in ("binary", "ordinal") and kind not in (declared.type, "binary"):
        raise InputError(f"columns.{name}: list the levels of this {declared.type} item, in order")
    return replace(question, kind=kind, levels=levels, pools_other=pools_other)


def _summed_scale(item: Question, declared: Column, frame: pd.DataFrame) -> Question:
    count = len(declared.items)
    each = (0.0, len(item.levels) - 1.0) if item.levels else item.allowed
    item = replace(item, kind="ordinal" if item.levels else "numeric")
    return Question(
        item.name,
        "numeric",
        allowed=(each[0] * count, each[1] * count) if each else None,
        group=item.group,
        items=tuple(
            replace(item, name=str(require_column(frame, name).name)) for name in declared.items
        ),
        min_items=declared.min_items or math.ceil(0.8 * count),
    )


def with_summaries(question: Question, codes: Array, people: Array, declared: Column) -> Question:
    """Adds the reference answer and the bounds, coarse enough to describe no one."""
    answered = ~np.isnan(codes)
    codes, people = codes[answered], people[answered]
    if not len(codes):
        raise Unsuitable("it is empty")
    if codes.min() == codes.max():
        raise Unsuitable("everyone gave the same answer")
    if question.levels:
        commonest = np.bincount(codes.astype(int)).argmax()
        middle = np.quantile(codes, 0.5, method="lower")
        question = replace(
            question, reference=float(middle if question.kind == "ordinal" else commonest)
        )
    else:
        question = _with_numeric_summaries(question, codes, people)
    if declared.reference is None:
        return question
    code, flag = question.recode(declared.reference)
    low, high = question.allowed or question.bounds or (-math.inf, math.inf)
    if flag != Flag.OK or not low <= code <= high:
        raise InputError(f"columns.{question.name}.reference: not a possible answer")
    return replace(question, reference=code)


def _with_numeric_summaries(question: Question, codes: Array, people: Array) -> Question:
    if len(pd.unique(people[:_SAMPLE_ROWS])) < MIN_PEOPLE and len(pd.unique(people)) < MIN_PEOPLE:
        raise Unsuitable(f"fewer than {MIN_PEOPLE} people answered it")
    low, high = _tenth_lowest(codes, people), -_tenth_lowest(-codes, people)
    if low >= high:
        raise Unsuitable(f"fewer than {MIN_PEOPLE} people differ from the usual answer")
    spread = high - low
    if not 1e-100 < spread < 1e100:
        raise InputError(f"column {question.name}: its numbers are too large or small; rescale it")
    bounds = coarsen(low - spread, 10 * spread), coarsen(high + spread, 10 * spread)
    return replace(
        question,
        reference=coarsen(float(np.median(codes)), float(np.clip(codes, low, high).std())),
        bounds=None if question.allowed else bounds,
    )


def _tenth_lowest(codes: Array, people: Array) -> float:
    """The lowest value that ten people reach; in a tiny table, that a quarter of them reach."""
    lowest = np.full(people.max() + 1, np.inf)
    np.minimum.at(lowest, people, codes)
    rank = min(MIN_PEOPLE, int(np.isfinite(lowest).sum()) // 4) - 1
    return float(np.partition(lowest, rank)[rank])
