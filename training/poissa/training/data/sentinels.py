"""Numbers such as 99 and -1 that stand for "no answer" without having been declared."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE
from poissa.model.questionnaire import as_number
from poissa.text import means_no_answer

_CODES = np.array(
    [8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9997, 9998, 9999, 99999, 999999]
    + [-code for code in (1, 7, 8, 9, 88, 97, 98, 99, 999, 9999)]
)
_HEAP_ROWS = 5


@dataclass(frozen=True)
class Sentinel:
    code: int
    rows: int
    clear: bool  # too far from the other answers to be one of them

    @property
    def heaped(self) -> bool:
        return self.rows >= _HEAP_ROWS


def is_no_answer(key: str) -> bool:
    """Whether an answer that is found among the words of a scale says that there is none."""
    return as_number(key) in _CODES.tolist() or means_no_answer(key)


def learn_sign(values: Array) -> Literal["any", "not negative", "positive"]:
    """The sign that an amount must have, judged so that a few slips such as -1 do not decide it."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) < MIN_PEOPLE:
        return "any"
    low = values[min(len(values) // 100, MIN_PEOPLE - 1)]
    if low >= max(10, np.median(values) / 4):  # as with age, height or body-mass index
        return "positive"
    # A negative fraction is a measurement that happens to be rare, not a code or a slip.
    return "not negative" if low >= 0 and not (values[values < 0] % 1).any() else "any"


def find_sentinels(values: Array) -> list[Sentinel]:
    """The customary codes that lie beyond all the other values."""
    values = values[np.isfinite(values)]
    if not len(values) or not np.isin([values.min(), values.max()], _CODES).any():
        return []
    distinct, counts = np.unique(values, return_counts=True)
    customary = np.isin(distinct, _CODES)
    rest = distinct[~customary]
    if len(rest) < 2:
        return []
    # Codes that continue a run of answers, as 8 and 9 do after 7, are answers.
    low, high = rest[0], rest[-1]
    while high + 1 in distinct[customary]:
        high += 1
    span, found = high - low, []
    short_scale = low in (0, 1) and len(rest) == span + 1
    for code, rows in zip(distinct[customary], counts[customary], strict=True):
        gap, heaped = code - high, rows >= _HEAP_ROWS
        if code < 0 <= low:
            # -1, 0, 1 and the like are scales.
            found.append(Sentinel(int(code), int(rows), bool(code < -1 or low > 0 or high >= 5)))
        elif code < low < 0 and low - code > 2 * span:
            found.append(Sentinel(int(code), int(rows), bool(code < -9)))
        elif gap > max(span / 10, 1) and (code > 9 or (heaped and short_scale)):
            clear = (heaped and gap >= max(span / 4, 3)) or (code > 9 and gap >= 2 * high > 0)
            found.append(Sentinel(int(code), int(rows), bool(clear)))
    return found
