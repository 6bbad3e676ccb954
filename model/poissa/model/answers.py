"""Raw answers, from a table or from records, to checked codes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.history.features import HISTORY_COLUMNS, PREVIOUS
from poissa.model.history.rules import PLANNED, POTENTIAL, WORK_SHARE
from poissa.model.history.table_note import NOTE_COLUMN, read_note
from poissa.model.questionnaire import Flag, Question, Questionnaire, as_number, level_key
from poissa.reprs import brief_repr
from poissa.text import fold, heading

_DERIVED = (*HISTORY_COLUMNS, PLANNED, POTENTIAL)
_SHARE_QUESTION = Question(WORK_SHARE, "numeric")
_FEW_ROWS, _PLAIN_TYPES = 8, {str, float, int, bool, type(None), type(pd.NA)}
_UNUSED = -1
TEAM = -2  # in place of a question's position: a column that only tells teams apart
_SHARE = -3  # likewise, the work share


@dataclass(frozen=True)
class RecordProblem:
    """Why one record was refused. It never holds an answer."""

    reason: str  # a refusing Flag's name, UNKNOWN_QUESTION, REPEATED_QUESTION or BAD_EXPOSURE
    question: str  # empty for an unknown one: the caller's own text could hold anything
    cause: str

    def __str__(self) -> str:
        return f"{self.question}: {self.cause}" if self.question else self.cause


@brief_repr
@dataclass(frozen=True)
class Answers:
    codes: Array  # (n, questions); NaN is a missing answer
    flags: Array  # (n, questions) of Flag
    exposure: Array | None  # (n,)
    problems: Mapping[int, RecordProblem]  # by position
    # For a question, or TEAM: (n,) numbers for the labels that no code tells apart; 0 for the rest.
    labels: Mapping[int, Array] = field(default_factory=dict)
    work_share: Array | None = None  # (n,) of full time, where a register's records give it

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def accepted(self) -> Array:
        mask = np.ones(len(self), dtype=bool)
        if self.problems:
            mask[list(self.problems)] = False
        return mask

    def take(self, rows: Array | slice) -> "Answers":
        """Some of the accepted rows."""
        exposure = None if self.exposure is None else self.exposure[rows]
        labels = {question: numbers[rows] for question, numbers in self.labels.items()}
        shares = None if self.work_share is None else self.work_share[rows]
        return Answers(self.codes[rows], self.flags[rows], exposure, {}, labels, shares)

    def part(self, rows: slice) -> "Answers":
        """Consecutive rows, the refused ones too."""
        inside = (row for row in self.problems if rows.start <= row < rows.stop)
        problems = {row - rows.start: self.problems[row] for row in inside}
        return replace(self.take(rows), problems=problems)

    def units(self, question: int) -> Array:
        """(n,) a number for each different label given for a question, or for TEAM."""
        labels = self.labels.get(question, np.zeros(len(self), dtype=np.intp))
        codes = 0 if question == TEAM else self.codes[:, question]
        return np.unique(np.where(labels, -labels, codes), return_inverse=True)[1]


@brief_repr
@dataclass(frozen=True)
class Derived:
    """Numbers worked out from some records' spells. They replace any answers of those names."""

    rows: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    names: tuple[str, ...] = ()
    values: Array = field(default_factory=lambda: np.zeros((0, 0)))  # (names, rows)
    problems: Mapping[int, RecordProblem] = field(default_factory=dict)  # of the other such rows


def find_column(frame: pd.DataFrame, name: str) -> "pd.Series | None":
    """The column of that name, whatever its letter case and spacing."""
    header = tuple(frame.columns.to_numpy(dtype=object))
    found = _positions(header).get(fold(name), [])
    if len(found) > 1:
        raise InputError(f"column {name}: the table has it {len(found)} times; keep one")
    return frame[header[found[0]]] if found else None


@lru_cache(maxsize=4)
def _positions(header: tuple[object, ...]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        for key in {fold(name), fold(heading(name))}:
            positions.setdefault(key, []).append(position)
    return positions


def row_numbers(frame: pd.DataFrame) -> pd.Index:
    """The rows as their file numbers them. Any other index could hold ids, and is not shown."""
    if frame.index.name == "row" and frame.index.dtype.kind in "iu":
        return frame.index
    return pd.RangeIndex(1, len(frame) + 1, name="row")


def row_number(frame: pd.DataFrame, position: int) -> int:
    return int(row_numbers(frame)[position])


def take_rows(frame: pd.DataFrame, positions: Array) -> pd.DataFrame:
    """Some rows of a table, which keep their numbers for error messages."""
    return frame.iloc[positions].set_axis(row_numbers(frame)[positions])


def recode_column(question: Question, column: "pd.Series | list[object]") -> tuple[Array, Array]:
    """Codes and flags of a whole column; each distinct answer of a Series is looked at once."""
    if isinstance(column, list):
        recoded = np.array([question.recode(answer) for answer in column], dtype=float)
        return recoded[:, 0], recoded[:, 1].astype(np.int8)
    if question.kind == "numeric" and column.dtype.kind in "iuf":
        codes = column.to_numpy(dtype=float, na_value=np.nan)
        unusable = infinite = np.isinf(codes)
        if question.missing_codes:
            numbers = [n for n in map(as_number, question.missing_codes) if n is not None]
            unusable = infinite | np.isin(codes, numbers)
        return np.where(unusable, np.nan, codes), infinite * np.int8(Flag.NOT_A_NUMBER)
    try:
        positions, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        raise InputError(f"column {question.name}: holds lists or objects, not answers") from None
    # The last entry serves position -1, which marks an empty cell.
    recoded = np.array([question.recode(answer) for answer in (*distinct.tolist(), None)])
    return recoded[:, 0][positions], recoded[:, 1].astype(np.int8)[positions]


def _columns(frame: pd.DataFrame) -> Iterable[tuple[Hashable, "pd.Series | list[object]"]]:
    """A short table's columns come as lists, which cost far less than a Series each."""
    if 0 < len(frame) <= _FEW_ROWS:
        cells = frame.to_numpy(dtype=object)
        if set(map(type, cells.flat)) <= _PLAIN_TYPES:
            return zip(frame.columns.tolist(), cells.T.tolist(), strict=True)
    return frame.items()


def _checked_shares(shares: Array, flags: Array) -> Array:
    """A blank is full time, and anything but a fraction is NaN."""
    return np.where((flags > 0) | (shares < 0) | (shares > 1), np.nan, np.nan_to_num(shares, nan=1))


def _number_labels(labels: Iterable[object]) -> Array:
    """1, 2, ... with one number for all the spellings of a label."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(level_key(label), len(numbers) + 1) for label in labels])


def _number_column(column: pd.Series) -> Array:
    """The same for a whole column, with 0 for an empty cell."""
    try:
        positions, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        raise InputError(f"column {column.name}: holds lists or objects, not labels") from None
    return np.asarray(np.append(_number_labels(distinct.tolist()), 0)[positions], dtype=np.intp)


class AnswerReader:
    """Applies one questionnaire's rules, the same way to tables and to records."""

    def __init__(self, questionnaire: Questionnaire, team_column: str = "") -> None:
        self._questionnaire = questionnaire
        self._inputs = inputs = questionnaire.inputs
        self._position = {fold(name): _UNUSED for name in questionnaire.unused}
        if questionnaire.register:
            self._position[WORK_SHARE] = _SHARE
        if team_column:
            self._position[fold(team_column)] = TEAM
        for position, question in enumerate(inputs):
            self._position[fold(question.name)] = self._position[question.name] = position
        anything = (-np.inf, np.inf)
        self._allowed = np.reshape([q.allowed or anything for q in inputs], (-1, 2)).T
        bounds = [q.bounds or anything for q in questionnaire.questions]
        self._bounds = np.reshape(bounds, (-1, 2)).T
        self._lowest = np.array([q.lowest_possible for q in inputs])
        self._tick_boxes = [position for position, q in enumerate(inputs) if q.tick_box]
        self._scales = [
            (position, [self._position[item.name] for item in question.items])
            for position, question in enumerate(questionnaire.questions)
            if question.items
        ]

    def read_table(self, frame: pd.DataFrame, derived: Derived | None = None) -> Answers:
        self._check_counting(frame)
        codes, flags = self._blank(len(frame), order="F")
        found: set[int] = set()
        labels: dict[int, Array] = {}
        shares = None
        for index, (name, column) in enumerate(_columns(frame)):
            position = self._locate(name)
            if position in found:
                raise InputError(f"column {self._inputs[position].name}: the table has it twice")
            if position == TEAM:
                labels[TEAM] = _number_column(frame.iloc[:, index])
            elif position == _SHARE:
                shares = _checked_shares(*recode_column(_SHARE_QUESTION, column))
            elif position is not None and position != _UNUSED:
                codes[:, position], flags[:, position] = recode_column(
                    self._inputs[position], column
                )
                found.add(position)
                if (
                    self._inputs[position].pools_other
                    and (pooled := flags[:, position] == Flag.POOLED).any()
                ):
                    labels[position] = pooled * _number_column(frame.iloc[:, index])
        if derived:
            found.update(self._position.get(name, _UNUSED) for name in _DERIVED)
        elif self._position.get(PREVIOUS) in found and not any(
            self._position.get(name) in found for name in HISTORY_COLUMNS[1:]
        ):
            # Last year's days alone are a history too; the rest of it then counts as missing.
            found.update(self._position.get(name, _UNUSED) for name in HISTORY_COLUMNS)
        for position, items in self._scales:
            if position in found or found.issuperset(items):
                found.update((position, *items))
        if lacking := [q.name for position, q in enumerate(self._inputs) if position not in found]:
            advice = "If a question was not asked, add its column and leave it empty"
            if self._questionnaire.register and set(lacking) & set(_DERIVED):
                advice = "`poissa prepare --as-of DATE` makes the table to forecast from"
            raise InputError(
                f"the table lacks columns that the model needs: {', '.join(lacking)}. {advice}"
            )
        answers = self._check(codes, flags, self._fill(codes, derived), labels)
        return answers if shares is None else replace(answers, work_share=shares)

    def read_records(
        self, records: Sequence[Iterable[tuple[str, object]]], derived: Derived | None = None
    ) -> Answers:
        """Each record is its (question, answer) pairs; a question left out is missing."""
        codes, flags = self._blank(len(records), order="C")
        problems: dict[int, RecordProblem] = {}
        uncoded: dict[int, dict[int, object]] = {}
        shares = None
        for row, record in enumerate(records):
            seen: set[int] = set()
            for name, answer in record:
                position = self._locate(name)
                if position is None:
                    cause = "an answer names a question that the model lacks; see GetModel"
                    problems[row] = RecordProblem("UNKNOWN_QUESTION", "", cause)
                elif position in seen:
                    problems[row] = RecordProblem(
                        "REPEATED_QUESTION", self._inputs[position].name, "repeated"
                    )
                elif position == TEAM:
                    if answer is not None:
                        uncoded.setdefault(TEAM, {})[row] = answer
                elif position == _SHARE:
                    shares = (
                        np.tile([np.nan, Flag.OK], (len(records), 1)) if shares is None else shares
                    )
                    shares[row] = _SHARE_QUESTION.recode(answer)
                elif position != _UNUSED:
                    seen.add(position)
                    codes[row, position], flag = self._inputs[position].recode(answer)
                    if flag:
                        flags[row, position] = flag
                        if flag == Flag.POOLED:
                            uncoded.setdefault(position, {})[row] = answer
        labels = {question: np.zeros(len(records), dtype=np.intp) for question in uncoded}
        for question, by_row in uncoded.items():
            labels[question][list(by_row)] = _number_labels(by_row.values())
        answers = self._check(codes, flags, self._fill(codes, derived) | problems, labels)
        return (
            answers if shares is None else replace(answers, work_share=_checked_shares(*shares.T))
        )

    def extra_columns(self, frame: pd.DataFrame) -> list[str]:
        """The columns of a table that play no part in its forecasts, the id aside."""
        read = {fold(self._questionnaire.id_column or "")}
        read |= {NOTE_COLUMN} if self._questionnaire.register else set()
        return [
            str(name)
            for name in frame.columns.tolist()
            if self._locate(name) in (None, _UNUSED) and fold(name) not in read
        ]

    def _check_counting(self, frame: pd.DataFrame) -> None:
        """A prepared table must count its days and people as the model's training table did."""
        trained = self._questionnaire.register
        note = trained and read_note(find_column(frame, NOTE_COLUMN))
        if trained and note and note.rules.days != trained.days:
            raise InputError(
                f"the table counts {note.rules.days} days and the model {trained.days} days; "
                f"prepare it with --days {trained.days}"
            )
        if trained and note and note.rules.outcome == "long-spell" != trained.outcome:
            raise InputError(
                "the table is for long spells, so it lacks the people who are already off sick; "
                f"for this model, prepare it with --outcome {trained.outcome}"
            )

    def _fill(self, codes: Array, derived: Derived | None) -> dict[int, RecordProblem]:
        """Write in the derived numbers, though a time at risk that the caller gave stands."""
        if derived is None:
            return {}
        pairs = [(n, self._position.get(name, _UNUSED)) for n, name in enumerate(derived.names)]
        if pairs := [pair for pair in pairs if pair[1] >= 0]:
            sources, columns = np.array(pairs).T
            values, rows = derived.values[sources].T, derived.rows
            given = codes[rows, -1]
            codes[rows[:, None], columns] = values
            if self._questionnaire.exposure:
                codes[rows, -1] = np.where(np.isnan(given), codes[rows, -1], given)
        return dict(derived.problems)

    def _locate(self, name: object) -> int | None:
        position = self._position.get(str(name))
        if position is None:
            position = self._position.get(fold(name), self._position.get(fold(heading(name))))
        return position

    def _blank(self, rows: int, order: str) -> tuple[Array, Array]:
        shape = (rows, len(self._inputs))
        if order == "F":
            return np.full(shape[::-1], np.nan).T, np.zeros(shape[::-1], dtype=np.int8).T
        return np.full(shape, np.nan), np.zeros(shape, dtype=np.int8)

    def _check(
        self,
        codes: Array,
        flags: Array,
        problems: dict[int, RecordProblem],
        labels: dict[int, Array],
    ) -> Answers:
        codes[codes < self._lowest] = np.nan
        if self._tick_boxes:
            codes[:, self._tick_boxes] = np.nan_to_num(codes[:, self._tick_boxes])
        for position, items in self._scales:
            answered = np.count_nonzero(~np.isnan(codes[:, items]), axis=1)
            total = np.nansum(codes[:, items], axis=1) * len(items) / np.maximum(answered, 1)
            summed = np.isnan(codes[:, position]) & (answered >= self._inputs[position].min_items)
            codes[summed, position] = total[summed]
        flags[(codes < self._allowed[0]) | (codes > self._allowed[1])] = Flag.OUT_OF_RANGE
        exposure = None
        if self._questionnaire.exposure:
            exposure = codes[:, -1]
            bad = RecordProblem("BAD_EXPOSURE", self._inputs[-1].name, "must be a number above 0")
            problems = dict.fromkeys(np.flatnonzero(~(exposure > 0)).tolist(), bad) | problems
        refused = flags >= Flag.NOT_A_NUMBER
        # From the last, so that a bad item is blamed before the scale it spoils.
        for position in np.nonzero(refused.any(axis=0))[0][::-1]:
            question = self._inputs[position]
            for flag in map(Flag, np.unique(flags[refused[:, position], position])):
                problem = RecordProblem(flag.name, question.name, question.explain(flag))
                rows = np.flatnonzero(flags[:, position] == flag).tolist()
                problems = dict.fromkeys(rows, problem) | problems
        count = len(self._questionnaire.questions)
        codes, flags = codes[:, :count], flags[:, :count]
        flags[(codes < self._bounds[0]) | (codes > self._bounds[1])] = Flag.CLAMPED
        codes.clip(self._bounds[0], self._bounds[1], out=codes)
        return Answers(codes, flags, exposure, problems, labels)
