"""What training would make of a table, and all that would stop it, without any fit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import find_column, recode_column, row_number, take_rows
from poissa.model.arrays import Array
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.history.rules import POTENTIAL
from poissa.model.history.table_note import NOTE_COLUMN
from poissa.model.privacy import count_people, enough, people_per_class
from poissa.model.questionnaire import Flag, Question, Questionnaire, Response, level_key
from poissa.text import fold
from poissa.training.data.dataset import Dataset, find_id_column
from poissa.training.data.dependence_columns import without_group_columns
from poissa.training.data.identifiers import number_people
from poissa.training.data.predictors import predictor_names, read_predictor
from poissa.training.data.prepared import study_of_table
from poissa.training.data.questions import Unsuitable
from poissa.training.data.sentinels import find_sentinels
from poissa.training.evaluation.leaks import refuse_leaks
from poissa.training.selection.plan import make_plan
from poissa.training.study import Study

Role = Literal["response", "id", "exposure", "predictor", "group", "item", "unused", "error"]

_RESPONSE = re.compile(r"((sick(ness)?|absence|absent)[ _]?)+days|(sairaus)?poissaolopäivät")


@dataclass
class ColumnCheck:
    name: str
    role: Role = "unused"
    type: str | None = None
    levels: tuple[str, ...] = ()  # none are shown if one of them is rare
    missing: int = 0  # rows, missing codes included
    missing_codes: tuple[str, ...] = ()
    suspicious_codes: dict[int, int] = field(default_factory=dict)  # the rows that hold each
    reason: str = ""  # why it is unused


@dataclass
class TableCheck:
    rows: int = 0
    people: int = 0
    duplicate_rows: int = 0  # copies of an earlier row
    repeated_ids: int = 0  # people with more than one row
    columns: list[ColumnCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def named(self, role: Role) -> str | None:
        return next((column.name for column in self.columns if column.role == role), None)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if str(error) not in self.errors:
                self.errors.append(str(error))


def check_table(frame: pd.DataFrame, study: Study) -> TableCheck:
    """With an empty `study.response`, the column that is named like one is checked as such."""
    check = TableCheck(rows=len(frame))
    if not study.response and find_column(frame, NOTE_COLUMN) is None:
        likely = [str(name) for name in frame.columns if _RESPONSE.fullmatch(fold(name))]
        if len(likely) == 1:
            study = study.updated(response=likely[0])
            check.notes.append(f"Took {likely[0]} as the response; if it is not, give --response.")
        else:
            check.warnings.append("no response is named, so none was checked; give --response")
    id_column = None
    with check.collecting():
        if study.response or find_column(frame, NOTE_COLUMN) is not None:
            study = study_of_table(frame, study)
    with check.collecting():
        id_column = find_id_column(frame, study)
    people = number_people(frame[id_column]) if id_column else np.arange(len(frame))
    _count_repeats(check, frame, people)

    data = _training_data(check, frame, study, id_column) if study.response else None
    if data:
        frame, people = take_rows(frame, data.positions), data.people
    roles: dict[str, Role] = {
        fold(item): "item" for column in study.columns.values() for item in column.items
    }
    roles |= dict.fromkeys(map(fold, study.random), "group")
    roles |= {fold(id_column or ""): "id", fold(study.exposure or ""): "exposure"}
    roles[fold(study.response)] = "response"
    columns = {
        fold(name): ColumnCheck(str(name), roles.get(fold(name), "unused"), missing=int(gaps))
        for name, gaps in frame.isna().sum().items()
    }
    schema = Questionnaire((), Response(study.response), id_column=id_column)
    with check.collecting():
        for name in predictor_names(frame, without_group_columns(study), id_column):
            column = columns.setdefault(fold(name), ColumnCheck(name))
            with check.collecting():
                _check_predictor(check, column, schema, frame, people, study)
    check.columns = list(columns.values())
    for column in check.columns:
        _look_for_codes(check, column, frame, study)
        if column.role == "predictor" and column.name == POTENTIAL:
            check.warnings.append(f"{column.name} looks like time at risk; give it as --exposure")
    check.notes = list(dict.fromkeys(check.notes))
    return check


def _count_repeats(check: TableCheck, frame: pd.DataFrame, people: Array) -> None:
    check.people = count_people(people)
    check.repeated_ids = int((np.bincount(people) > 1).sum())
    copies = np.flatnonzero(frame.duplicated())
    check.duplicate_rows = len(copies)
    if len(copies):
        first = row_number(frame, int(copies[0]))
        check.warnings.append(f"duplicate rows: {len(copies):,}, the first at row {first}")


def _training_data(
    check: TableCheck, frame: pd.DataFrame, study: Study, id_column: str | None
) -> Dataset | None:
    """Training's own checks; if they fail, once more without predictors, which are seen later."""
    for attempt in (study, study.updated(predictors=(), id=id_column)):
        with check.collecting():
            data = make_plan(frame, attempt).data
            check.notes += data.notes
            with check.collecting():
                refuse_leaks(data, attempt)
            return data
    return None


def _check_predictor(
    check: TableCheck,
    column: ColumnCheck,
    schema: Questionnaire,
    frame: pd.DataFrame,
    people: Array,
    study: Study,
) -> None:
    column.role = "error"
    try:
        question, answers = read_predictor(column.name, schema, frame, people, study, check.notes)
    except Unsuitable as reason:
        column.role, column.reason = "unused", str(reason)
        check.notes.append(f"Left out {column.name}: {reason}.")
        return
    answered = ~np.isnan(codes := answers.codes[:, 0])
    column.role, column.type = "predictor", question.kind
    column.missing, column.missing_codes = int((~answered).sum()), question.missing_codes
    if question.levels and not question.pools_other:
        counts = people_per_class(codes[answered], people[answered], len(question.levels))
        column.levels = question.levels if enough(counts.min()) else ()
    if far := np.flatnonzero(answers.flags[:, 0] == Flag.CLAMPED).tolist():
        check.warnings.append(
            f"{column.name}: numbers far from the others are clamped: {len(far):,}, "
            f"the first at row {row_number(frame, far[0])}"
        )


def _look_for_codes(
    check: TableCheck, column: ColumnCheck, frame: pd.DataFrame, study: Study
) -> None:
    cells, declared = find_column(frame, column.name), study.column(column.name)
    if cells is None or column.name in HISTORY_COLUMNS:
        return
    if column.role not in ("response", "exposure", "predictor", "error"):
        return
    shared = study.missing if column.role in ("predictor", "error") else ()
    known = tuple(map(level_key, (*shared, *declared.missing, *declared.levels)))
    numbers = recode_column(Question(column.name, "numeric", missing_codes=known), cells)[0]
    for found in find_sentinels(numbers):
        column.suspicious_codes[found.code] = found.rows
        if level_key(found.code) not in column.missing_codes:
            check.warnings.append(
                f"{column.name}: {found.code} may be a code for no answer; "
                "if so, declare it under `missing` in a study file"
            )
