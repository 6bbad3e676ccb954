"""Which columns are predictors, and each one read as a question with checked codes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import (
    AnswerReader,
    Answers,
    find_column,
    recode_column,
    row_number,
)
from poissa.model.arrays import Array
from poissa.model.observed import require_column
from poissa.model.privacy import MIN_PEOPLE
from poissa.model.questionnaire import (
    Question,
    Questionnaire,
)
from poissa.text import fold, heading, tidy
from poissa.training.data.identifiers import identifying_reason
from poissa.training.data.prepared import column_labels
from poissa.training.data.questions import Unsuitable, infer_question, missing_codes, with_summaries
from poissa.training.data.sentinels import find_sentinels, learn_sign
from poissa.training.study import Study

MAX_PREDICTORS = 500

MAX_ROWS, MAX_ANSWERS = 5_000_000, 40_000_000  # training then needs under 4 GB
MAX_INPUTS = 1000  # a category has an input for each level


def predictor_names(frame: pd.DataFrame, study: Study, id_column: str | None) -> list[str]:
    """The columns and summed scales that may become predictors."""
    roles = {fold(name) for name in (study.response, id_column, study.exposure) if name}
    scales = [name for name, column in study.columns.items() if column.items]
    known = {fold(heading(name)) for name in (*scales, *frame.columns)}
    for name in (*study.exclude, *study.columns):
        if fold(name) not in known:
            require_column(frame, name)
    items = [item for name in scales for item in study.columns[name].items]
    # A drafted study says of most columns only that they are numeric, which binds nothing.
    declared = {
        name: keys
        for name, column in study.columns.items()
        if (keys := column.model_fields_set - {"label", "type" * (column.type == "numeric")})
    }
    taken = {*roles, *map(fold, (*declared, *(study.predictors or ())))}
    for item in items:
        if fold(item) in taken:
            raise InputError(
                f"{item} is an item of a summed scale; it can have no other use or section"
            )
        taken.add(fold(item))
    for name, keys in declared.items():
        allowed = {"missing"} if fold(name) == fold(study.response) else set()
        if fold(name) in roles and keys - allowed:
            raise InputError(f"columns.{name}: not a predictor; only the response takes `missing`")
    skipped = {fold(name) for name in study.exclude}
    if study.predictors is None:
        skipped |= roles | {*map(fold, items), fold(study.validation.column or "")}
        wanted = [*map(str, frame.columns), *scales]
    else:
        wanted = list(study.predictors)
        if clash := [name for name in wanted if fold(name) in roles]:
            raise InputError(
                f"{clash[0]} is the response, id or exposure; it cannot be a predictor"
            )
    names = {fold(n): n for n in wanted if not {fold(n), fold(heading(n))} & skipped}
    if len(names) > MAX_PREDICTORS:
        raise InputError(f"more than {MAX_PREDICTORS} predictors; choose some with --predictors")
    if len(frame) > MAX_ROWS or len(frame) * len(names) > MAX_ANSWERS:
        raise InputError(
            f"{len(frame):,} rows of {len(names)} predictors; training takes {MAX_ROWS:,} rows and "
            f"{MAX_ANSWERS:,} answers at most. Use a random sample of the people"
        )
    return [
        name if study.column(name).items else str(require_column(frame, name).name)
        for name in names.values()
    ]


def read_predictors(
    schema: Questionnaire, frame: pd.DataFrame, people: Array, study: Study, notes: list[str]
) -> tuple[Questionnaire, Answers]:
    names = predictor_names(frame, study, schema.id_column)
    labels = column_labels(frame)
    questions: list[Question] = []
    codes = np.empty((len(names), len(frame)))
    flags = np.empty(codes.shape, dtype=np.int8)
    for name in names:
        try:
            question, read = read_predictor(name, schema, frame, people, study, notes)
        except Unsuitable as reason:
            notes.append(f"Left out {name}: {reason}.")
            continue
        codes[len(questions)], flags[len(questions)] = read.codes[:, 0], read.flags[:, 0]
        questions.append(
            replace(question, label=tidy(study.column(name).label or labels.get(name, "")))
        )
    if sum(len(q.levels) if q.kind == "categorical" else 1 for q in questions) > MAX_INPUTS:
        raise InputError(f"the predictors and their levels are more than {MAX_INPUTS}; use fewer")
    schema = replace(schema, questions=tuple(questions))
    used = set(map(fold, (study.response, schema.id_column, *(q.name for q in schema.inputs))))
    unused = tuple(str(name) for name in frame.columns if fold(name) not in used)
    answers = Answers(codes[: len(questions)].T, flags[: len(questions)].T, None, {})
    return replace(schema, unused=unused), answers


def read_predictor(
    name: str,
    schema: Questionnaire,
    frame: pd.DataFrame,
    people: Array,
    study: Study,
    notes: list[str],
) -> tuple[Question, Answers]:
    """One predictor's question and answers, or Unsuitable. Adds to `notes` what it changed."""
    declared, frame = study.column(name), source_columns(frame, name, study)
    asked_for = study.predictors is not None or declared.model_fields_set - {"group", "label"}
    if not asked_for:
        headcount, id_known = int(people.max()) + 1, schema.id_column is not None
        if reason := identifying_reason(name, frame.iloc[:, 0], headcount, id_known=id_known):
            raise Unsuitable(f"{reason} (to use it, declare its type in a study file)")
    question, codes = read_question(name, schema, frame, people, study, notes)
    question = with_summaries(question, codes, people, declared)
    if heading(name) != name and not asked_for:
        raise InputError(
            f"column {name}: another has the same heading; rename them, or give --exclude"
        )
    if question.pools_other:
        notes.append(f'{name}: levels of fewer than {MIN_PEOPLE} people count as "other".')
    return question, AnswerReader(Questionnaire((question,), schema.response)).read_table(frame)


def read_question(
    name: str,
    schema: Questionnaire,
    frame: pd.DataFrame,
    people: Array,
    study: Study,
    notes: list[str],
    infer: Callable[[str, pd.DataFrame, Array, Study], Question] = infer_question,
) -> tuple[Question, Array]:
    """The question and its codes, less the answers that stand for none or are impossible."""
    declared, known = study.column(name), missing_codes(name, study)
    says_missing = "missing" in declared.model_fields_set
    question = infer(name, frame, people, study)
    codes = checked_codes(question, schema, frame)
    found = [code for code in question.missing_codes if code not in known]
    if not says_missing and (sentinels := _sentinels(question, frame, codes)):
        found = [*found, *map(str, sentinels)]
        columns = {name: declared.model_copy(update={"missing": tuple(found)})}
        question = infer(name, frame, people, study.model_copy(update={"columns": columns}))
        codes = checked_codes(question, schema, frame)
    if found:
        listed = ", ".join(found)
        notes.append(f"{name}: read {listed} as no answer; declare `missing` to change that.")
    if question.tick_box:
        notes.append(f"{name}: read as a tick box, where a blank means no.")
    all_are_answers = says_missing and not declared.missing
    if not (question.levels or question.allowed or question.items or all_are_answers):
        question = replace(question, sign=learn_sign(codes))
        if (impossible := codes < question.lowest_possible).any():
            notes.append(
                f"{name}: the other answers are {question.sign}, so read {impossible.sum():,} rows "
                f"as no answer, the first at row {row_number(frame, int(impossible.argmax()))}; "
                "declare a `range` to change that."
            )
            codes = np.where(impossible, np.nan, codes)
    return question, codes


def source_columns(frame: pd.DataFrame, name: str, study: Study) -> pd.DataFrame:
    items = study.column(name).items
    if not items:
        return _hashed(require_column(frame, name)).to_frame()
    columns = [require_column(frame, item) for item in items]
    if (total := find_column(frame, name)) is not None:
        columns.append(total)
    return pd.concat(map(_hashed, columns), axis=1)


def _hashed(column: pd.Series) -> pd.Series:
    """Text is hashed here once, not again by each rule that looks at it, if it is long."""
    if len(column) < 2000 or not isinstance(column.dtype, pd.StringDtype):
        return column
    positions, distinct = column.factorize()
    coded = pd.Categorical.from_codes(positions, pd.Index(distinct), validate=False)
    return pd.Series(coded, column.index, name=column.name)


def _sentinels(question: Question, frame: pd.DataFrame, codes: Array) -> tuple[int, ...]:
    if question.levels or question.allowed:
        return ()
    if question.items:
        codes = np.concatenate(
            [recode_column(q, require_column(frame, q.name))[0] for q in question.items]
        )
    return tuple(sentinel.code for sentinel in find_sentinels(codes) if sentinel.clear)


def checked_codes(question: Question, schema: Questionnaire, frame: pd.DataFrame) -> Array:
    """The codes of one question in its `source_columns`; InputError for the first bad answer."""
    answers = AnswerReader(Questionnaire((question,), schema.response)).read_table(frame)
    if answers.problems:
        position = min(answers.problems)
        problem, count = answers.problems[position], len(answers.problems)
        cause = problem.cause.rsplit(";", 1)[0]
        raise InputError(
            f"row {row_number(frame, position)}, {problem.question}: {cause}"
            + (f" ({count - 1:,} more rows like it)" if count > 1 else "")
            + "; correct it, or in a study file declare its type or missing codes, or exclude it"
        )
    return answers.codes[:, 0]
