"""One column and its declarations to a Question."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.observed import refuse_rows, require_column
from poissa.model.privacy import MIN_PEOPLE, coarsen, count_people, enough, enough_people
from poissa.model.questionnaire import Flag, Question, as_number, level_key
from poissa.text import fold
from poissa.training.data.levels import (
    MAX_SCALE_STEPS,
    choose_levels,
    count_answers,
    level_name,
    no_answer_codes,
    tick_box_levels,
)
from poissa.training.study import Study
from poissa.training.study.schema import MAX_LEVELS, Column

_SAMPLE_ROWS = 5000
_WITH_UNIT = re.compile(r"([$€£]?) ?-?\d[\d ]*(?:[.,]\d+)? ?([$€£%]| [^\d\s]{1,5}|kg|cm|h|)")
_PERSONAL = "it looks like ids, names or free text"


class Unsuitable(Exception):
    """A column that cannot be a predictor; the text says why."""


def missing_codes(name: str, study: Study) -> tuple[str, ...]:
    """A column's own codes, and the study's except those that it lists as levels."""
    declared = study.column(name)
    levels, of_column = set(map(level_key, declared.levels)), list(map(level_key, declared.missing))
    if levels.intersection(of_column):
        raise InputError(f"columns.{name}: a level is also listed as missing")
    codes = () if fold(name) in HISTORY_COLUMNS else study.missing  # 99 days are days
    shared = (key for key in map(level_key, codes) if key not in levels)
    return tuple(dict.fromkeys((*shared, *of_column)))


def infer_question(name: str, frame: pd.DataFrame, people: Array, study: Study) -> Question:
    """The question, so far without its reference answer and bounds."""
    declared = study.column(name)
    missing = missing_codes(name, study)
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
    if declared.type in (None, "binary") and not declared.range and _has_few_answers(column):
        ticks = tick_box_levels(name, column, count_answers(column, people, missing))
        levels = question.levels or ticks
        if ticks and len(levels) == 2 and level_key(levels[1]) == level_key(ticks[1]):
            return replace(question, kind="binary", levels=levels, tick_box=True)
    if declared.levels or declared.range or declared.type == "numeric":
        return question
    if declared.type in (None, "ordinal") and (order := _stated_order(column, missing)):
        return replace(question, kind="ordinal" if len(order) > 2 else "binary", levels=order)
    sample = column.iloc[:: len(column) // _SAMPLE_ROWS + 1]
    try:
        distinct = sample.nunique()
    except (TypeError, NotImplementedError):
        raise Unsuitable("it holds lists or objects") from None
    if declared.type is None and column.dtype.kind in "iuf" and distinct > 2 + len(missing):
        return question
    if declared.type is None and distinct > MAX_SCALE_STEPS and _has_unit(sample):
        cause = "numbers with a unit; remove it, or declare the column's type"
        refuse_rows(frame, column.notna().to_numpy(), name, cause)
    if distinct > _SAMPLE_ROWS / 4 and _text_share(sample) > 0.5:
        raise Unsuitable(_PERSONAL)
    answers = count_answers(column, people, missing)
    if "missing" not in declared.model_fields_set and (codes := no_answer_codes(answers)):
        question = replace(question, missing_codes=(*missing, *codes))
        answers = count_answers(column, people, question.missing_codes)
    if not answers.keys:
        raise Unsuitable("it is empty")
    if declared.type is None and answers.is_numeric:
        return question
    kind, levels, pools_other = choose_levels(answers, declared.type)
    if pools_other and answers.rows[enough(answers.people)].sum() < answers.rows.sum() / 4:
        raise Unsuitable(f"{_PERSONAL}: few answers are shared by {MIN_PEOPLE} people")
    if declared.type is None and (answers.is_free_text or max(map(len, levels)) > 80):
        raise Unsuitable("it looks like free text")
    if len(levels) > MAX_LEVELS:
        raise Unsuitable(f"it has more than {MAX_LEVELS} levels")
    if declared.type in ("binary", "ordinal") and kind not in (declared.type, "binary"):
        raise InputError(f"columns.{name}: list the levels of this {declared.type} item, in order")
    return replace(question, kind=kind, levels=levels, pools_other=pools_other)


def _has_few_answers(column: pd.Series) -> bool:
    if not column.hasnans:
        return False
    some = column.dropna().array[:100].tolist()
    return all(map(np.isscalar, some)) and len(set(some)) <= 3


def _has_unit(column: pd.Series) -> bool:
    found = [_WITH_UNIT.fullmatch(str(answer)) for answer in column.dropna().unique()[:100]]
    units = {match and match[1] + match[2] for match in found}
    return len(units) == 1 and all(units)


def _text_share(column: pd.Series) -> float:
    return float(np.mean([as_number(answer) is None for answer in column.dropna().unique()]))


def _stated_order(column: pd.Series, missing: tuple[str, ...]) -> tuple[str, ...]:
    """The levels of an ordered categorical, which is how an ordinal SPSS variable is read."""
    if not (isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered):
        return ()
    levels = {level_key(level): level_name(level) for level in column.dtype.categories}
    order = tuple(name for key, name in levels.items() if key not in missing)
    return order if 2 <= len(order) <= MAX_SCALE_STEPS else ()


def _summed_scale(item: Question, declared: Column, frame: pd.DataFrame) -> Question:
    count = len(declared.items)
    each = (0.0, len(item.levels) - 1.0) if item.levels else item.allowed
    item = replace(item, kind="ordinal" if item.levels else "numeric")
    total = (each[0] * count, each[1] * count) if each else None
    low, high = total or (-math.inf, math.inf)
    numbers = {code: as_number(code) for code in item.missing_codes}
    return Question(
        item.name,
        "numeric",
        allowed=total,
        # 9 may mean "no answer" in an item, but as a total it is a score.
        missing_codes=tuple(c for c, n in numbers.items() if n is None or not low <= n <= high),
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
    if flag != Flag.OK or not max(low, question.lowest_possible) <= code <= high:
        raise InputError(f"columns.{question.name}.reference: not a possible answer")
    return replace(question, reference=code)


def _with_numeric_summaries(question: Question, codes: Array, people: Array) -> Question:
    if not enough_people(people):
        raise Unsuitable(f"fewer than {MIN_PEOPLE} people answered it")
    low, high = _tenth_extremes(codes, people)
    if low >= high:
        raise Unsuitable(f"fewer than {MIN_PEOPLE} people differ from the usual answer")
    width = high - low
    if not 1e-100 < width < 1e100:
        raise InputError(f"column {question.name}: its numbers are too large or small; rescale it")
    # Among few people the tenth lies near a quartile, so Tukey's far-out fences are needed.
    margin = width if count_people(people) >= 20 * MIN_PEOPLE else 3 * width
    lowest = low - margin if question.sign == "any" else max(low - margin, 0)
    bounds = coarsen(lowest, 10 * width), coarsen(high + margin, 10 * width)
    return replace(
        question,
        reference=coarsen(float(np.median(codes)), float(np.clip(codes, low, high).std())),
        bounds=None if question.allowed else bounds,
    )


def _tenth_extremes(codes: Array, people: Array) -> tuple[float, float]:
    """The lowest and highest values that ten people reach; in a tiny table, a quarter of them."""
    lowest, highest = np.full((2, people.max() + 1), np.inf)
    np.minimum.at(lowest, people, codes)
    np.minimum.at(highest, people, -codes)
    rank = min(MIN_PEOPLE, int(np.isfinite(lowest).sum()) // 4) - 1
    return float(np.partition(lowest, rank)[rank]), -float(np.partition(highest, rank)[rank])
