"""Numbers such as 99 and -1 that stand for "no answer" without having been declared."""

from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array

_CODES = np.array(
    [8, 9, 88, 97, 98, 99, 888, 997, 998, 999, 9997, 9998, 9999, 99999, 999999]
    + [-code for code in (1, 7, 8, 9, 88, 97, 98, 99, 999, 9999)]
)
_HEAP_ROWS = 5


@dataclass(frozen=True)
class Sentinel:
    code: int
    rows: int
    clear: bool  # too far from the other answers to be one of them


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
