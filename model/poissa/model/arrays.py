"""Array types, and blocking that keeps temporaries in the processor's cache."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# glibc maps and unmaps each block larger than the largest one freed so far, and the page faults
# double the cost of NumPy's temporaries. Freeing one large, untouched block stops that.
np.empty(30 << 20, dtype=np.uint8)


def blocks(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def row_dots(left: Array, right: Array) -> Array:
    """The dot product of each row of `left` with the same row of `right`."""
    return np.asarray(np.vecdot(left, right))
