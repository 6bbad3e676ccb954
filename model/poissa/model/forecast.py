"""Summaries of predictive distributions, as arrays and as the table that users get."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from poissa.errors import InputError
from poissa.model.answers import Answers
from poissa.model.arrays import Array, bounded_blocks
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.effects import EFFECT_FIELDS, Effects
from poissa.model.questionnaire import Flag, Questionnaire

MAX_SUMMARIES = 400
_TEXT = pd.StringDtype(na_value=np.nan)
_EMPTY = pa.scalar("", pa.large_string())


@dataclass(frozen=True)
class Request:
    """What to report beside the mean, the sd and P(any absence)."""

    quantiles: tuple[float, ...] = (0.5, 0.9)
    thresholds: tuple[int, ...] = (10, 30)  # P(days ≥ k)
    pmf: bool = False
    effects: bool = False

    def __post_init__(self) -> None:
        if max(len(self.quantiles), len(self.thresholds)) > MAX_SUMMARIES:
            raise InputError(f"ask for at most {MAX_SUMMARIES} quantiles and as many thresholds")
        if not all(0 < level < 1 for level in self.quantiles):
            raise InputError("quantiles must lie between 0 and 1, such as 0.9")
        if not all(0 <= days < 2**32 and days == int(days) for days in self.thresholds):
            raise InputError("thresholds must be whole numbers of days, 0 or more")


class Forecasts:
    """One row for each record, in order. The rows of refused records hold NaN."""

    def __init__(self, questionnaire: Questionnaire, answers: Answers, request: Request) -> None:
        self.questionnaire, self.answers, self.request = questionnaire, answers, request
        self.has_days = not questionnaire.response.any_only  # if not, figures in days are NaN
        n, max_days = len(answers), questionnaire.response.max_days
        self._functionals = _functionals(max_days, tuple(request.thresholds))
        self._linear = np.full((len(self._functionals), n), np.nan)
        self.quantiles = np.full((n, len(request.quantiles)), np.nan)
        self.pmf = np.full((n, max_days + 1), np.nan) if request.pmf else None
        shape = (n, len(questionnaire.questions), len(EFFECT_FIELDS))
        self.effects = np.full(shape, np.nan) if request.effects else None

    @property
    def mean_days(self) -> Array:
        return self._if_has_days(self._linear[0])

    @property
    def sd_days(self) -> Array:
        return np.asarray(np.sqrt(np.maximum(self._linear[1] - self.mean_days**2, 0)))

    @property
    def p_any(self) -> Array:
        return np.asarray(np.minimum(self._linear[2], 1))

    @property
    def p_at_least(self) -> Array:
        """(n, thresholds)."""
        return self._if_has_days(np.minimum(self._linear[3:], 1).T)

    @property
    def level(self) -> Array:
        """One number for each record's risk: mean days or, without days, P(any absence)."""
        return np.asarray(self._linear[0])

    def fill(
        self,
        components: tuple[Component, ...],
        batches: Iterable[tuple[Array, Batch]],
        effects: Effects | None,
    ) -> Self:
        """Forecast the accepted records, which come in batches with their positions."""
        for rows, batch in batches:
            if self.effects is not None and effects:
                # First, since it leaves the records' latents in the batch's cache.
                found = effects.of(batch)
                found[..., :3] = self._if_has_days(found[..., :3])
                self.effects[rows] = found
            self.record(rows, batch.pmf(components))
        return self

    def record(self, rows: Array, pmf: Array) -> None:
        """Summarise the pmfs of the records `rows`."""
        self._linear[:, rows] = self._functionals @ pmf.T
        self.quantiles[rows] = self._if_has_days(quantiles_of(pmf, self.request.quantiles))
        if self.pmf is not None:
            self.pmf[rows] = pmf

    def to_frame(self) -> pd.DataFrame:
        names, request, answers = self.questionnaire.names, self.request, self.answers
        labels = ["mean_days", "sd_days", "p_any"]
        labels += [f"q{100 * level:g}" for level in request.quantiles]
        labels += [f"p_ge_{days}" for days in request.thresholds]
        numbers = [self.mean_days, self.sd_days, self.p_any, self.quantiles, self.p_at_least]
        if self.effects is not None:
            labels += [f"effect_{field}.{name}" for name in names for field in EFFECT_FIELDS]
            numbers.append(self.effects.reshape(len(answers), len(names) * len(EFFECT_FIELDS)))
        if self.pmf is not None:
            labels += [f"pmf_{days}" for days in range(self.pmf.shape[1])]
            numbers.append(self.pmf)
        return self.table_of(labels, np.column_stack(numbers))

    def table_of(self, labels: Sequence[str], numbers: Array) -> pd.DataFrame:
        """The (n, labels) numbers, and then for each record the answers that were missing, clamped
        or pooled, and any refusal. Of columns with the same label, the first is kept."""
        names, answers = self.questionnaire.names, self.answers
        columns, kept = _columns(tuple(labels))
        blank = pd.array(pa.repeat(_EMPTY, len(answers)), dtype=_TEXT)
        marks = np.isnan(answers.codes), answers.flags == Flag.CLAMPED, answers.flags == Flag.POOLED
        accepted, errors = answers.accepted[:, None], [str(p) for p in answers.problems.values()]
        texts = [_list_names(blank, marked & accepted, names) for marked in marks]
        texts.append(_sparse_text(blank, list(answers.problems), errors))
        # The DataFrame constructor would take longer than a short table's forecasts.
        parts = [
            ((numbers if len(kept) == len(labels) else numbers[:, kept]).T, np.arange(len(kept)))
        ]
        parts += [(text, np.array([place])) for place, text in enumerate(texts, len(kept))]
        index = pd.RangeIndex(len(answers))
        return cast(
            pd.DataFrame, create_dataframe_from_blocks(parts, index, columns.copy(deep=True))
        )

    def _if_has_days(self, days: Array) -> Array:
        return days if self.has_days else np.full(days.shape, np.nan)


@lru_cache(maxsize=8)
def _functionals(max_days: int, thresholds: tuple[int, ...]) -> Array:
    """Moments and tail probabilities are all linear in the pmf: one product gives them."""
    days = np.arange(max_days + 1.0)
    return np.vstack([days, days**2, days >= np.array([1, *thresholds])[:, None]])


@lru_cache(maxsize=8)
def _columns(labels: tuple[str, ...]) -> tuple[pd.Index, Array]:
    """A table's header, and the positions of the labels in it: the first of any that are equal."""
    first = np.flatnonzero(~pd.Index(labels).duplicated())
    return pd.Index([*dict.fromkeys(labels), "missing", "clamped", "pooled", "error"]), first


def quantiles_of(pmf: Array, levels: Sequence[float]) -> Array:
    """(n, levels) the fewest days whose cumulative probability reaches each level."""
    # Most quantiles lie in the first month, which spares summing the whole year.
    cdf = pmf[:, :32].cumsum(axis=1)
    found = _count_below(cdf, levels)
    (later,) = (cdf[:, -1] < max(levels, default=0)).nonzero()
    if len(later):
        found[later] = _count_below(np.cumsum(pmf[later, :-1], axis=1), levels)
    return found


def _count_below(cdf: Array, levels: Sequence[float]) -> Array:
    found, column = np.empty((len(cdf), len(levels)), np.intp), np.array(levels)[:, None]
    for rows in bounded_blocks(len(cdf), cdf.shape[1] * len(levels)):
        (cdf[rows, None] < column).sum(axis=2, out=found[rows])
    return found


def _list_names(blank: Any, marked: Array, names: Sequence[str]) -> Any:
    (rows,) = np.nonzero(marked.any(axis=1))
    if not len(rows):
        return blank.copy()
    record, question = np.nonzero(marked[rows])
    lists = pa.ListArray.from_arrays(
        np.searchsorted(record, np.arange(len(rows) + 1)),
        pa.array(names, pa.string()).take(question),
    )
    return _sparse_text(blank, rows, pc.binary_join(lists, "; "))


def _sparse_text(blank: Any, rows: Any, texts: Any) -> Any:
    """A text column that is empty but for some rows."""
    if not len(rows):
        return blank.copy()
    position = np.zeros(len(blank), dtype=np.intp)
    position[rows] = np.arange(1, len(rows) + 1)
    choices = pa.concat_arrays([pa.array([""]), pa.array(texts, pa.string())])
    return pd.array(choices.take(position), dtype=_TEXT)
