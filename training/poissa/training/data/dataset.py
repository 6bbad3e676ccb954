"""A table and its study to checked training data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import (
    Answers,
    find_column,
    recode_column,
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
from poissa.text import fold
from poissa.training.data.dependence import Dependence
from poissa.training.data.identifiers import find_person_id, number_people
from poissa.training.data.predictors import read_predictors
from poissa.training.data.prepared import register_rules
from poissa.training.data.sentinels import find_sentinels
from poissa.training.study import Study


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
    schema, answers = read_predictors(schema, frame, people, study, notes)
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
