"""Array types, and blocking that keeps temporaries in the processor's cache."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]

# glibc maps and unmaps each block larger than the largest one freed so far, so NumPy's temporaries
# cost page faults. Freeing one large, untouched block stops that: forecasts with effects for 541
# rows take 39 ms against 64. NumPy has no setting for it, and glibc reads its own only at start-up.
np.empty(30 << 20, dtype=np.uint8)


def blocks(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def row_dots(left: Array, right: Array) -> Array:
    """The dot product of each row of `left` with the same row of `right`."""
    return np.asarray(np.vecdot(left, right))


def one_blas_thread() -> AbstractContextManager[object]:
    """Our products are small: threads that wait for a busy core make them four times slower."""
    return _thread_pools().limit(limits=1)  # type: ignore[no-any-return]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes 2 ms
