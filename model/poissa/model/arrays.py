"""Array types, and blocking that bounds the memory of temporaries."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]

BLOCK_NUMBERS = 1 << 19  # 4 MB, and a step holds up to ten such arrays

# glibc maps and unmaps each block larger than the largest one freed so far, so NumPy's temporaries
# cost page faults. Freeing one large, untouched block stops that: forecasts with effects for 541
# rows take 39 ms against 64. NumPy has no setting for it, and glibc reads its own only at start-up.
np.empty(30 << 20, dtype=np.uint8)


def blocks(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def bounded_blocks(count: int, sizes: Array | int) -> list[slice]:
    """Runs of items whose temporaries hold about BLOCK_NUMBERS at most, or else single items.

    `sizes` is how many numbers each item adds to the largest arrays. Every forecast that could
    grow with the model or the batch is cut by this, which is what bounds its working memory.
    """
    if isinstance(sizes, int):
        if 0 < count * sizes <= BLOCK_NUMBERS:
            return [slice(0, count)]
        return list(blocks(count, max(BLOCK_NUMBERS // max(sizes, 1), 1)))
    found, ends, start, used = [], sizes.cumsum(), 0, 0
    while start < count:
        stop = max(int(ends.searchsorted(used + BLOCK_NUMBERS, "right")), start + 1)
        found.append(slice(start, stop))
        start, used = stop, ends[stop - 1]
    return found


def runs(lengths: Array, chosen: Array | slice) -> Array:
    """The positions in each of the `chosen` runs in turn, of runs that lie end to end."""
    counts = lengths[chosen]
    jumps = lengths.cumsum()[chosen] - counts.cumsum()
    return np.asarray(jumps.repeat(counts) + np.arange(counts.sum()))


def row_dots(left: Array, right: Array) -> Array:
    """The dot product of each row of `left` with the same row of `right`."""
    return np.asarray(np.vecdot(left, right))


def one_blas_thread() -> AbstractContextManager[object]:
    """Our products are small: threads that wait for a busy core make them four times slower."""
    return _thread_pools().limit(limits=1)  # type: ignore[no-any-return]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes 2 ms
