"""A table to the classical model matrix: complete rows, dummy coding, original units."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import take_rows
from poissa.model.arrays import Array
from poissa.model.observed import read_numbers, refuse_rows, require_column
from poissa.model.privacy import count_people, enough, enough_people, people_per_class
from poissa.model.questionnaire import Flag, Question, level_key
from poissa.reprs import brief_repr
from poissa.text import fold
from poissa.training.data.dataset import Dataset, make_dataset
from poissa.training.data.identifiers import identifying_reason
from poissa.training.data.levels import count_answers
from poissa.training.data.predictors import predictor_names, read_question, source_columns
from poissa.training.data.questions import Unsuitable, infer_question
from poissa.training.glm.results import GlmTerm
from poissa.training.study import Study
from poissa.training.study.schema import MAX_LEVELS

MAX_COUNT = 1_000_000  # the densities tabulate every count up to the largest
MAX_COLUMNS = 500
_SMALL_TABLE = 200


@brief_repr
@dataclass(frozen=True)
class ModelMatrix:
    response: str
    y: Array  # (n,)
    x: Array  # (columns, n), without the intercept
    log_exposure: Array | None  # (n,)
    people: Array  # (n,)
    positions: Array  # (n,) in the table
    terms: tuple[GlmTerm, ...]
    groups: dict[str, str]  # of every predictor, "" for none
    notes: tuple[str, ...]


def model_matrix(frame: pd.DataFrame, study: Study) -> ModelMatrix:
    data = _response_and_roles(frame, study)
    schema, notes = data.questionnaire, list(data.notes)
    if len(data) < len(frame):
        frame = take_rows(frame, data.positions)
    answered: list[tuple[Question, Array]] = []
    complete = np.ones(len(data), dtype=bool)
    for name in predictor_names(frame, study, schema.id_column):
        try:
            sources = source_columns(frame, name, study)
            question, codes = read_question(
                name, schema, sources, data.people, study, notes, _question
            )
            if (missing := np.isnan(codes)).all():
                raise Unsuitable("it is empty")
        except Unsuitable as reason:
            notes.append(f"Left out {name}: {reason}.")
            continue
        answered.append((question, codes))
        complete &= ~missing

    data = data if complete.all() else data.take(np.flatnonzero(complete))
    if incomplete := np.count_nonzero(~complete):
        gaps, worst = max((np.isnan(codes).sum(), question.name) for question, codes in answered)
        notes.append(f"Left out {incomplete:,} incomplete rows; {worst} is missing in {gaps:,}.")
        if not enough_people(data.people) or data.y.min() == data.y.max():
            raise InputError(
                f"too few complete rows: {worst} is missing in {gaps:,} of {len(complete):,}; "
                "choose fewer predictors with --predictors"
            )
    terms: list[GlmTerm] = []
    columns: list[Array] = []
    for question, codes in answered:
        kept = codes[complete] if incomplete else codes
        for term, column in _coded(question, kept, data.people, study):
            terms.append(term)
            columns.append(column)
        if len(terms) > MAX_COLUMNS:
            raise InputError(
                f"the predictors and their levels are more than {MAX_COLUMNS}; use fewer"
            )
    exposure = data.answers.exposure
    return ModelMatrix(
        schema.response.name,
        data.y,
        np.array(columns, dtype=float).reshape(len(terms), len(data)),
        None if exposure is None else np.log(exposure),
        data.people,
        data.positions,
        tuple(terms),
        {question.name: question.group for question, _ in answered},
        tuple(notes),
    )


def _response_and_roles(frame: pd.DataFrame, study: Study) -> Dataset:
    """The response, exposure and people, under training's rules but with no limit on days."""
    if not frame.empty:
        too_large = read_numbers(frame, study.response) > MAX_COUNT
        refuse_rows(frame, too_large, study.response, f"counts above {MAX_COUNT:,} are not fitted")
    return make_dataset(frame, study.model_copy(update={"predictors": (), "max_days": MAX_COUNT}))


def _question(name: str, frame: pd.DataFrame, people: Array, study: Study) -> Question:
    """The question as training infers it, with every level of its own, alphabetically."""
    declared = study.column(name)
    if declared.items or declared.levels:
        return infer_question(name, frame, people, study)
    column = require_column(frame, name)
    asked_for = study.predictors is not None or declared.model_fields_set - {"group"}
    if not asked_for and (reason := identifying_reason(name, column, count_people(people))):
        raise Unsuitable(f"{reason} (list it among the predictors to use it)")
    try:
        question = infer_question(name, frame, people, study)
    except Unsuitable:
        if not _is_small_factor(column):
            raise
        codes = tuple(map(level_key, (*study.missing, *declared.missing)))
        question = Question(
            name, "categorical", pools_other=True, missing_codes=codes, group=declared.group
        )
    levels = question.levels
    if question.pools_other or (question.kind == "ordinal" and declared.type is None):
        levels = tuple(count_answers(column, people, question.missing_codes).spellings)
    elif levels == ("0", "1") and declared.type is None:
        return replace(question, kind="numeric", levels=())
    elif not question.tick_box and not all(
        level_key(level).lstrip("-")[:1].isdigit() for level in levels
    ):
        levels = tuple(sorted(levels, key=fold))
    if len(levels) > MAX_LEVELS:
        raise Unsuitable(f"it has more than {MAX_LEVELS} levels")
    return replace(question, levels=levels, pools_other=False)


def _is_small_factor(column: pd.Series) -> bool:
    """In a small table no level may reach ten people; short answers that recur still count."""
    if len(column) > _SMALL_TABLE or column.dtype.kind in "Mm":
        return False
    counts = column.dropna().astype(str).value_counts()
    return 1 < len(counts) <= counts.sum() / 3 and max(map(len, counts.index)) <= 40


def _coded(
    question: Question, codes: Array, people: Array, study: Study
) -> list[tuple[GlmTerm, Array]]:
    if not question.levels:
        low, high = codes.min(), codes.max()
        if max(-low, high) > 1e100 or 0 < high - low < 1e-100:
            raise InputError(
                f"column {question.name}: its numbers are too large or small; rescale it"
            )
        # An answer that nearly everyone gives is the median of any large sample.
        usual = np.median(codes[:: max(len(codes) // 1000, 1)])
        few = not enough_people(people[codes != usual])
        return [(GlmTerm(question.name, rare=bool(few and low < high)), codes)]
    headcount = people_per_class(codes, people, len(question.levels))
    present = np.flatnonzero(headcount).tolist()
    if len(present) == 1:
        return [(GlmTerm(question.name), np.zeros(len(codes)))]
    reference = present[0]
    if (declared := study.column(question.name).reference) is not None:
        code, flag = question.recode(declared)
        if flag != Flag.OK or code not in present:
            raise InputError(f"columns.{question.name}.reference: no complete row has this answer")
        reference = int(code)
    return [
        (
            GlmTerm(
                question.name,
                question.levels[level],
                question.levels[reference],
                rare=not enough(headcount[[level, reference]]).all(),
            ),
            codes == level,
        )
        for level in present
        if level != reference
    ]
