"""What a table from `poissa prepare` settles about its own study."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import find_column
from poissa.model.arrays import Array
from poissa.model.history.features import HISTORY_COLUMNS, OBSERVED
from poissa.model.history.rules import (
    PLANNED,
    POTENTIAL,
    RESPONSES,
    WORK_SHARE,
    YEAR,
    RegisterRules,
)
from poissa.model.history.table_note import NOTE_COLUMN, TableNote, read_note
from poissa.model.observed import read_numbers
from poissa.model.privacy import MIN_PEOPLE
from poissa.model.questionnaire import level_key
from poissa.text import fold
from poissa.training.data.levels import MAX_SCALE_STEPS
from poissa.training.study import Study

_FUTURE = (*RESPONSES.values(), POTENTIAL)
_NOT_HEALTH = (PLANNED, YEAR, WORK_SHARE, NOTE_COLUMN)


def study_of_table(frame: pd.DataFrame, study: Study) -> Study:
    """The study, with what it leaves open filled in from a prepared table. Others need a response.

    The roles follow from the columns' names, so they outlive the column of rules.
    """
    note, present = _note(frame), set(map(fold, frame.columns))
    if not study.response:
        if note is None:
            raise InputError(
                "name the column of absence days: --response, or response in the study"
            )
        if RESPONSES[note.rules.outcome] not in present and "as_of" in present:
            raise InputError("this table is for forecasting; prepare one without --as-of to train")
        study = study.updated(response=RESPONSES[note.rules.outcome])
    response = fold(study.response)
    if not (note or _has_history(frame)):
        # Release 0.1.0 wrote only these two, and time at risk is known only afterwards.
        unsaid = not (study.exposure or study.predictors or POTENTIAL in map(fold, study.exclude))
        if unsaid and response == RESPONSES["days"] and POTENTIAL in present:
            return study.updated(exposure=POTENTIAL)
        return study

    for name in study.predictors or ():
        if fold(name) in _FUTURE:
            raise InputError(f"{name} is known only after the year, so it cannot be a predictor")
    settings: dict[str, Any] = {"columns": _columns(present, note, study)}
    excluded = set(map(fold, study.exclude))
    if note and not study.id:
        settings["id"] = note.id_column
    # The thesis rescales by the days that turned out possible; a forecast knows only the plan.
    exposure = PLANNED if PLANNED in present and not study.preset else POTENTIAL
    if not study.exposure and response in RESPONSES.values() and exposure not in excluded:
        if note and note.rules.window == "after" and PLANNED not in present:
            raise InputError(f"the table has lost its column {PLANNED}; prepare it again")
        settings["exposure"] = exposure if exposure in present else None
    if response == RESPONSES["days"]:
        in_days = fold(study.exposure or settings.get("exposure") or "") in (PLANNED, POTENTIAL)
        if in_days and not study.preset and "exposure_in_days" not in study.model_fields_set:
            settings["exposure_in_days"] = True
    elif response in RESPONSES.values() and "max_days" not in study.model_fields_set:
        settings["max_days"] = 1
    kept = excluded | set(map(fold, study.predictors or ()))
    others = [name for name in (*_FUTURE, *_NOT_HEALTH) if name in present and name not in kept]
    settings["exclude"] = (*study.exclude, *others)
    chosen = study.validation.model_fields_set & {"method", "folds"}
    if not (chosen or study.preset) and _can_hold_out_latest_year(frame):
        settings["validation"] = {"method": "latest", "column": YEAR}
    return study.updated(**settings)


def register_rules(
    frame: pd.DataFrame, study: Study, rows: Array, notes: list[str]
) -> RegisterRules | None:
    """The rules for a model of these rows to store. Adds to `notes` what the analyst must know."""
    note = _note(frame)
    if fold(study.exposure or "") == POTENTIAL and not study.rescale_to_days:
        planned = find_column(frame, PLANNED) is not None
        notes.append(
            f"The time at risk is {POTENTIAL}, which is known only afterwards: if people left "
            "or took leave, the scores are too good, and forecasts for planned days too high."
            + f" Without --exposure it is {PLANNED}."
            * planned
        )
    if note is None and _has_history(frame):
        notes.append(
            f"The table has lost its column {NOTE_COLUMN}. The model will not know how spells "
            "were counted, or the order of any ordinal answers, and cannot be sent spells."
        )
    if note is None or fold(study.response) != RESPONSES[note.rules.outcome]:
        return None
    years = _years(frame)[rows]
    span = (np.nanmin(years), np.nanmax(years)) if np.isfinite(years).any() else ()
    return replace(note.rules, years=tuple(map(int, span)))


def require_same_outcome(frame: pd.DataFrame, rules: RegisterRules | None) -> None:
    """Outcomes that differ in diagnosis or length share a column's name, which cannot tell."""
    if rules and (note := _note(frame)) and note.rules.definition != rules.definition:
        raise InputError(
            f"the table counts {note.rules.definition}, and the model {rules.definition}; "
            "prepare it as the training table was"
        )


def unseen_years(frame: pd.DataFrame, usable: Array, last: int, notes: list[str]) -> Array:
    """The usable rows after a model's `last` year if there are any, and else all of them.

    A register's next table repeats its earlier years, which the model has learned.
    """
    if not (later := usable & (_years(frame) > last)).any():
        return usable
    if earlier := np.count_nonzero(usable & ~later):
        notes.append(
            f"Left out {earlier:,} rows of {last} and before, which the model may have learned "
            f"from. If they are another employer's, remove the column {YEAR} to use them too."
        )
    return np.asarray(later)


def column_labels(frame: pd.DataFrame) -> dict[str, str]:
    """The wording of questions, from an SPSS or Stata file or from the one behind `prepare`."""
    note = _note(frame)
    return {**(note.labels if note else {}), **frame.attrs.get("labels", {})}


def _note(frame: pd.DataFrame) -> TableNote | None:
    return read_note(find_column(frame, NOTE_COLUMN))


def _has_history(frame: pd.DataFrame) -> bool:
    """Whether the table has columns that only `prepare` writes."""
    return bool({PLANNED, OBSERVED, NOTE_COLUMN} & set(map(fold, frame.columns)))


def _columns(present: set[str], note: TableNote | None, study: Study) -> dict[str, Any]:
    """History holds only numbers, none of them a code; an ordinal answer keeps its order."""
    known: dict[str, dict[str, Any]] = {
        name: {"type": "numeric", "missing": ()} for name in HISTORY_COLUMNS
    }
    for name, order in note.orders.items() if note else ():
        declared = study.column(name)
        missing = set(map(level_key, (*study.missing, *declared.missing)))
        levels = {key: level for level in order if (key := level_key(level)) not in missing}
        if 2 <= len(levels) <= MAX_SCALE_STEPS and not (declared.type or declared.levels):
            kind = "ordinal" if len(levels) > 2 else "binary"
            known[name] = {"type": kind, "levels": tuple(levels.values())}
    items = (item for column in study.columns.values() for item in column.items)
    roles = set(map(fold, (study.response, study.exposure, study.id, *items)))
    spelling = {fold(name): name for name in study.columns}
    return {
        spelling.get(fold(name), name): keys | study.column(name).model_dump(exclude_unset=True)
        for name, keys in known.items()
        if fold(name) in present - roles and not study.column(name).range
    }


def _years(frame: pd.DataFrame) -> Array:
    known = find_column(frame, YEAR) is not None
    return read_numbers(frame, YEAR) if known else np.full(len(frame), np.nan)


def _can_hold_out_latest_year(frame: pd.DataFrame) -> bool:
    """The earlier years must be a fair part of the table, and have history to learn from."""
    years = _years(frame)
    if not len(years) or np.isnan(years).any():
        return False
    latest = years == years.max()
    if latest.sum() < 2 * MIN_PEOPLE or not 0.05 <= latest.mean() <= 0.6:
        return False
    if find_column(frame, OBSERVED) is None:
        return True
    return bool(np.mean(read_numbers(frame, OBSERVED)[~latest] > 0) >= 0.25)
