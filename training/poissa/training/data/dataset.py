"""A table and its study to checked training data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import (
    AnswerReader,
    Answers,
    find_column,
    recode_column,
    row_number,
    take_rows,
)
from poissa.model.arrays import Array
from poissa.model.history.rules import WORK_SHARE
from poissa.model.history.table_note import NOTE_COLUMN
from poissa.model.observed import read_numbers, refuse_rows, require_column
from poissa.model.privacy import MIN_PEOPLE, coarsen, enough_people
from poissa.model.questionnaire import (
    DEFAULT_MAX_DAYS,
    Exposure,
    Question,
    Questionnaire,
    Response,
    level_key,
)
from poissa.model.response_kinds import DAYS, ResponseKind
from poissa.reprs import brief_repr
from poissa.text import fold, heading, tidy
from poissa.training.data.dependence import Dependence
from poissa.training.data.identifiers import find_person_id, identifying_reason, number_people
from poissa.training.data.prepared import column_labels, register_rules
from poissa.training.data.questions import Unsuitable, infer_question, missing_codes, with_summaries
from poissa.training.data.sentinels import find_sentinels, learn_sign
from poissa.training.study import Study

MAX_PREDICTORS = 500
MAX_INPUTS = 1000  # a category has an input for each level


@brief_repr
@dataclass(frozen=True)
class Dataset:
    questionnaire: Questionnaire
    answers: Answers
    kind: ResponseKind
    y: Array  # (n,) the response
    people: Array  # (n,) each row's person, numbered from 0
    positions: Array  # (n,) where each row is in the table
    notes: tuple[str, ...] = ()  # what was left out or changed, for the analyst
    dependence: Dependence = field(default_factory=Dependence)
    left_out: tuple[tuple[str, int], ...] = ()  # rows of the table, by what they lack

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "Dataset":
        return replace(
            self,
            answers=self.answers.take(rows),
            y=self.y[rows],
            people=np.unique(self.people[rows], return_inverse=True)[1],
            positions=self.positions[rows],
            dependence=self.dependence.take(rows),
        )

    def asking(self, questions: Sequence[int]) -> "Dataset":
        """With only these questions, in ascending order. Records may still carry the others."""
        schema, position = self.questionnaire, {old: new for new, old in enumerate(questions)}
        dropped = [q for index, q in enumerate(schema.questions) if index not in position]
        schema = replace(
            schema,
            questions=tuple(schema.questions[index] for index in position),
            unused=(*schema.unused, *(q.name for whole in dropped for q in (whole, *whole.items))),
        )
        answers = replace(
            self.answers,
            codes=self.answers.codes[:, list(position)],
            flags=self.answers.flags[:, list(position)],
            labels={position[q]: each for q, each in self.answers.labels.items() if q in position},
        )
        groupings = tuple(
            replace(
                grouping,
                question=None if grouping.question is None else position[grouping.question],
                slopes=tuple(position[slope] for slope in grouping.slopes),
            )
            for grouping in self.dependence.groupings
        )
        dependence = replace(self.dependence, groupings=groupings)
        return replace(self, questionnaire=schema, answers=answers, dependence=dependence)

    def sample(self, rows: int, rng: np.random.Generator) -> "Dataset":
        """Whole people at random, to about that many rows."""
        if len(self) <= rows:
            return self
        chosen = rng.random(self.people.max() + 1) < rows / len(self)
        return self.take(np.flatnonzero(chosen[self.people]))


def make_dataset(frame: pd.DataFrame, study: Study, kind: ResponseKind = DAYS) -> Dataset:
    if frame.empty:
        raise InputError("the table has no rows")
    notes: list[str] = []
    id_column = find_id_column(frame, study)
    if id_column and not study.id:
        notes.append(f"Took {id_column} as the id of each person; if it is not, give --id.")
    response, y = _read_response(frame, study, kind)
    if kind.served and not response.rescaled_by:
        recorded = read_numbers(frame, response.name, response.missing_codes)
        if parts := np.count_nonzero(recorded % 1 > 0):
            notes.append(f"{response.name}: rounded part days in {parts:,} rows, with halves up.")
    usable = ~np.isnan(y)
    left_out = [(response.name, int(np.sum(~usable)))]
    exposure = None
    if study.exposure and not study.rescale_to_days:
        exposure, at_risk = _read_exposure(frame, study, y)
        left_out.append(("time at risk", int(np.sum(usable & ~at_risk))))
        usable &= at_risk
    left_out = [(lacking, rows) for lacking, rows in left_out if rows]
    notes += [f"Left out {rows:,} rows with no {lacking}." for lacking, rows in left_out]
    register = register_rules(frame, study, usable, notes)
    if register and register.outcome != "days":  # its 1 is an event, and not a day
        response = replace(response, any_only=response.max_days == 1)
    if not usable.all():
        frame, y = take_rows(frame, np.flatnonzero(usable)), y[usable]
    people = number_people(require_column(frame, id_column)) if id_column else np.arange(len(y))
    if not enough_people(people):
        raise InputError(
            f"a model needs at least {MIN_PEOPLE} people with a known {response.name}"
            + (f"; {id_column} tells them apart" if id_column else "")
        )
    if y.min() == y.max():
        raise InputError(f"column {response.name}: it is the same for everyone; nothing to predict")

    schema = Questionnaire((), response, exposure, id_column, register=register)
    schema, answers = _read_predictors(schema, frame, people, study, notes)
    if exposure:
        answers = replace(answers, exposure=read_numbers(frame, exposure.name))
    if register and (shares := find_column(frame, WORK_SHARE)) is not None:
        codes = recode_column(Question(WORK_SHARE, "numeric"), shares)[0]
        answers = replace(answers, work_share=np.nan_to_num(codes, nan=1))
    return Dataset(
        schema,
        answers,
        kind,
        y.astype(kind.dtype),
        people,
        np.flatnonzero(usable),
        tuple(notes),
        left_out=tuple(left_out),
    )


def find_id_column(frame: pd.DataFrame, study: Study) -> str | None:
    if study.id:
        return str(require_column(frame, study.id).name)
    items = (item for column in study.columns.values() for item in column.items)
    roles = (study.response, study.exposure, study.validation.column)
    taken = set(map(fold, (*roles, *(study.predictors or ()), *study.columns, *items)))
    return find_person_id(frame, [str(name) for name in frame.columns if fold(name) not in taken])


def _read_response(frame: pd.DataFrame, study: Study, kind: ResponseKind) -> tuple[Response, Array]:
    name = str(require_column(frame, study.response).name)
    missing = tuple(map(level_key, study.column(name).missing))
    response = Response(name, study.max_days, missing_codes=missing)
    if study.exposure and not kind.served:
        raise InputError("a continuous family takes no exposure; make it a predictor instead")
    if study.rescale_to_days:
        response = replace(response, rescaled_by=study.exposure, full_year=study.rescale_to_days)
    counted = find_column(frame, NOTE_COLUMN) is not None  # by `prepare`, which writes no codes
    if kind.served and not counted and "missing" not in study.column(name).model_fields_set:
        _refuse_codes(frame, name)
    return kind.read(frame, response)


def _refuse_codes(frame: pd.DataFrame, name: str) -> None:
    """Among days, 88 can mean none and 99 no answer, so only the analyst can say."""
    days = read_numbers(frame, name)
    for found in find_sentinels(days):
        if found.clear and found.code > 9 and (found.heaped or found.code > DEFAULT_MAX_DAYS):
            cause = (
                f"{found.code} looks like a code, not days. Replace it if it means none. Else, "
                f"under [columns.{name}] in a --study file, write missing = [{found.code}] "
                "if it means no answer, or missing = [] if it is days"
            )
            refuse_rows(frame, days == found.code, name, cause)


def _read_exposure(frame: pd.DataFrame, study: Study, y: Array) -> tuple[Exposure, Array]:
    name = str(require_column(frame, study.exposure or "").name)
    exposure = read_numbers(frame, name)
    at_risk, idle = exposure > 0, (exposure == 0) & (y == 0)
    refuse_rows(frame, ~(at_risk | idle | np.isnan(y)), name, "must be a number above 0")
    if study.exposure_in_days:
        refuse_rows(frame, y > np.ceil(exposure), study.response, f"more days than {name}")
    typical = float(np.median(exposure[at_risk])) if at_risk.any() else 1.0
    return Exposure(name, coarsen(typical, typical), study.exposure_in_days), at_risk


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
    return [
        name if study.column(name).items else str(require_column(frame, name).name)
        for name in names.values()
    ]


def _read_predictors(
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
    declared, frame = study.column(name), own_columns(frame, name, study)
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
                f"{name}: the other answers are {question.sign}, so read {impossible.sum():,} as "
                f"no answer, the first at row {row_number(frame, int(impossible.argmax()))}; "
                "declare a `range` to change that."
            )
            codes = np.where(impossible, np.nan, codes)
    return question, codes


def own_columns(frame: pd.DataFrame, name: str, study: Study) -> pd.DataFrame:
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
    """The codes of one question in its `own_columns`; InputError for the first bad answer."""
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
