"""Python values as the parts of a request: records, options, outcomes and histories."""

import numbers
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from google.protobuf.struct_pb2 import NULL_VALUE, Value
from numpy.typing import NDArray

from poissa.client.spells import HISTORY_KEYS, make_history, table_histories
from poissa.errors import InputError
from poissa.v1 import absence_pb2 as pb


def make_record(answers: Mapping[str, object]) -> pb.Record:
    """A record from Python, NumPy or pandas values; None, NaN and NA are unanswered.

    With the key `spells`, a table or a list of mappings, that and the keys `employment_start`,
    `as_of` and `employment_end` are the person's history.
    """
    if not hasattr(answers, "items"):
        raise InputError("a record is a mapping of questions to answers; for a table use predict")
    record = pb.Record()
    if "spells" in answers and pd.api.types.is_list_like(answers["spells"]):
        record.history.CopyFrom(make_history(answers))
        answers = {name: value for name, value in answers.items() if name not in HISTORY_KEYS}
    fields = record.answers.fields
    for name, answer in answers.items():
        try:
            _set_value(fields[str(name)], answer)
        except (OverflowError, UnicodeError):
            raise InputError(f"{name!a}: too large a number, or not valid Unicode") from None
    return record


def make_histories(
    frame: pd.DataFrame, spells: pd.DataFrame | None, match: pb.MatchColumnsResponse
) -> list[pb.History]:
    position = match.id_position if match.HasField("id_position") else None
    return [] if spells is None else table_histories(frame, spells, position)


def _set_value(value: Value, answer: object) -> None:
    if isinstance(answer, str):
        value.string_value = answer
    elif isinstance(answer, bool | np.bool_):
        value.bool_value = bool(answer)
    elif isinstance(answer, float | int | numbers.Real):
        value.number_value = float(answer)
    elif answer is None or answer is pd.NA or answer is pd.NaT:
        value.null_value = NULL_VALUE
    elif pd.api.types.is_list_like(answer):
        value.list_value.SetInParent()  # the server refuses this record alone
    else:
        value.string_value = str(answer)


def make_options(
    effects: bool, pmf: bool, quantiles: Sequence[float], thresholds: Sequence[int]
) -> pb.Options:
    if not all(0 <= days < 2**32 and days == int(days) for days in thresholds):
        raise InputError("thresholds must be whole numbers of days, 0 or more")
    return pb.Options(
        quantiles=quantiles,
        thresholds_days=map(int, thresholds),
        pmf=pmf,
        effects=effects,
        omit_defaults=True,
    )


def read_observed(days: Sequence[float] | pd.Series | None, rows: int) -> NDArray[np.float64]:
    if days is None:
        return np.zeros(0)
    try:
        observed = pd.Series(days).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError("observed_days must be numbers") from None
    if len(observed) != rows:
        raise InputError("observed_days must have one entry for each row")
    return observed
