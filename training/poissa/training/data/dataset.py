"""A table and its study to checked training data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import AnswerReader, Answers, find_column, row_number
from poissa.model.arrays import Array
from poissa.model.observed import read_days, read_numbers, refuse_rows, require_column
from poissa.model.privacy import MIN_PEOPLE, coarsen, count_people
from poissa.model.questionnaire import Exposure, Question, Questionnaire, Response, fold
from poissa.training.data.identifiers import identifying_reason, names_person_id, number_people
from poissa.training.data.questions import Unsuitable, infer_question, with_summaries
from poissa.training.study import Study

MAX_PREDICTORS = 500


@dataclass(frozen=True)
class Dataset:
    questionnaire: Questionnaire
    answers: Answers
    y: Array  # (n,) whole days, or any number for a continuous family
    people: Array  # (n,) each row's person, numbered from 0
    positions: Array  # (n,) where each row is in the table
    notes: tuple[str, ...] = ()  # what was left out or changed, for the analyst

    def __len__(self) -> int:
        return len(self.y)

    @property
    def continuous(self) -> bool:
        return self.y.dtype.kind == "f"

    def take(self, rows: Array) -> "Dataset":
        return replace(
            self,
            answers=self.answers.take(rows),
            y=self.y[rows],
            people=np.unique(self.people[rows], return_inverse=True)[1],
            positions=self.positions[rows],
        )

    def sample(self, rows: int, rng: np.random.Generator) -> "Dataset":
        """Whole people at random, to about that many rows."""
        if len(self) <= rows:
            return self
        chosen = rng.random(self.people.max() + 1) < rows / len(self)
        return self.take(np.flatnonzero(chosen[self.people]))


def make_dataset(
    frame: pd.DataFrame, study: Study, *, any_only: bool = False, continuous: bool = False
) -> Dataset:
    if frame.empty:
        raise InputError("the table has no rows")
    notes: list[str] = []
    id_column = _id_column(frame, study, notes)
    response, y = _read_response(frame, study, any_only, continuous)
    usable = ~np.isnan(y)
    if not usable.all():
        notes.append(f"Left out {np.sum(~usable):,} rows with no {response.name}.")
    exposure = None
    if study.exposure and not study.rescale_to_days:
        exposure, at_risk = _read_exposure(frame, study, y)
        if (usable & ~at_risk).any():
            notes.append(f"Left out {np.sum(usable & ~at_risk):,} rows with no time at risk.")
        usable &= at_risk
    if not usable.all():
        numbers = frame.index if frame.index.name == "row" else np.arange(1, len(frame) + 1)
        frame, y = frame[usable].set_axis(pd.Index(numbers, name="row")[usable]), y[usable]
    people = number_people(require_column(frame, id_column)) if id_column else np.arange(len(y))
    if count_people(people) < MIN_PEOPLE:
        raise InputError(f"a model needs at least {MIN_PEOPLE} people with a known {response.name}")
    if y.min() == y.max():
        raise InputError(f"column {response.name}: it is the same for everyone; nothing to predict")

    schema = Questionnaire((), response, exposure, id_column)
    schema = _with_questions(schema, frame, people, study, notes)
    answers = AnswerReader(schema).read_table(frame)
    y = y if continuous else y.astype(np.intp)
    return Dataset(schema, answers, y, people, np.flatnonzero(usable), tuple(notes))


def _id_column(frame: pd.DataFrame, study: Study, notes: list[str]) -> str | None:
    if study.id:
        return str(require_column(frame, study.id).name)
    # Without it, one person's ten rows would pass for ten people.
    taken = {fold(name) for name in (study.response, *(study.predictors or ()))}
    for name in map(str, frame.columns):
        if names_person_id(name) and fold(name) not in taken:
            notes.append(f"Took {name} as the id of each person; it is not a predictor.")
            return name
    return None


def _read_response(
    frame: pd.DataFrame, study: Study, any_only: bool, continuous: bool
) -> tuple[Response, Array]:
    response = Response(str(require_column(frame, study.response).name), study.max_days)
    if continuous:
        if study.exposure:
            raise InputError("a continuous family takes no exposure; make it a predictor instead")
        values = read_numbers(frame, response.name)
        refuse_rows(frame, np.abs(values) > 1e100, response.name, "too large; rescale the column")
        return response, values
    if study.rescale_to_days:
        response = replace(response, rescaled_by=study.exposure, full_year=study.rescale_to_days)
    days = read_days(frame, response)
    if any_only:
        return replace(response, max_days=1, any_only=bool((days > 1).any())), np.sign(days)
    cause = f"more than max_days ({study.max_days}); correct it or raise that setting"
    refuse_rows(frame, days > study.max_days, response.name, cause)
    return response, days


def _read_exposure(frame: pd.DataFrame, study: Study, y: Array) -> tuple[Exposure, Array]:
    name = str(require_column(frame, study.exposure or "").name)
    exposure = read_numbers(frame, name)
    at_risk, idle = exposure > 0, (exposure == 0) & (y == 0)
    refuse_rows(frame, ~(at_risk | idle | np.isnan(y)), name, "must be a number above 0")
    if study.exposure_in_days:
        refuse_rows(frame, y > np.ceil(exposure), study.response, f"more days than {name}")
    typical = float(np.median(exposure[at_risk])) if at_risk.any() else 1.0
    return Exposure(name, coarsen(typical, typical), study.exposure_in_days), at_risk


def _candidate_names(frame: pd.DataFrame, study: Study, roles: set[str]) -> list[str]:
    scales = [name for name, column in study.columns.items() if column.items]
    for name in (*study.exclude, *(name for name in study.columns if name not in scales)):
        require_column(frame, name)
    skipped = {fold(name) for name in study.exclude}
    if study.predictors is None:
        skipped |= roles | {fold(item) for name in scales for item in study.columns[name].items}
        skipped.add(fold(study.validation.column or ""))
        wanted = [*map(str, frame.columns), *scales]
    else:
        wanted = list(study.predictors)
        if clash := [name for name in wanted if fold(name) in roles]:
            raise InputError(
                f"{clash[0]} is the response, id or exposure; it cannot be a predictor"
            )
    names = {
        fold(name): name if study.column(name).items else str(require_column(frame, name).name)
        for name in wanted[: 2 * MAX_PREDICTORS]
        if fold(name) not in skipped
    }
    if len(names) > MAX_PREDICTORS:
        raise InputError(f"more than {MAX_PREDICTORS} predictors; choose some with --predictors")
    return list(names.values())


def _with_questions(
    schema: Questionnaire, frame: pd.DataFrame, people: Array, study: Study, notes: list[str]
) -> Questionnaire:
    roles = {fold(name) for name in (study.response, schema.id_column, study.exposure) if name}
    questions, unused, headcount = [], [], count_people(people)
    for name in _candidate_names(frame, study, roles):
        declared = study.column(name)
        try:
            asked_for = study.predictors is not None or declared.model_fields_set - {"group"}
            if not asked_for and (
                reason := identifying_reason(name, require_column(frame, name), headcount)
            ):
                raise Unsuitable(f"{reason} (list it among the predictors to use it)")
            question = infer_question(name, frame, people, study)
            codes = _checked_codes(question, schema, frame)
            questions.append(with_summaries(question, codes, people, declared))
        except Unsuitable as reason:
            notes.append(f"Left out {name}: {reason}.")
            unused.append(name)
            continue
        if question.pools_other:
            notes.append(f'{name}: levels of fewer than {MIN_PEOPLE} people count as "other".')
    return replace(schema, questions=tuple(questions), unused=tuple(unused))


def _checked_codes(question: Question, schema: Questionnaire, frame: pd.DataFrame) -> Array:
    columns = [find_column(frame, asked.name) for asked in (question, *question.items)]
    own = pd.concat([column for column in columns if column is not None], axis=1)
    answers = AnswerReader(Questionnaire((question,), schema.response)).read_table(own)
    if answers.problems:
        position = min(answers.problems)
        problem, count = answers.problems[position], len(answers.problems)
        cause = problem.cause.rsplit(";", 1)[0]
        raise InputError(
            f"row {row_number(frame, position)}, {problem.question}: {cause}"
            + (f" ({count - 1:,} more rows like it)" if count > 1 else "")
            + "; correct it, or declare the column's type or missing codes in a study file"
        )
    return answers.codes[:, 0]
