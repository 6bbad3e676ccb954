"""How answers and forecasts were distributed in training, in bins that each hold many people."""

from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.model.stored import stored

MAX_BINS = 5


@stored("bins")
@dataclass(frozen=True, eq=False)
class Bins:
    """Bin k holds edges[k - 1] < value <= edges[k]; unordered levels are mapped one by one."""

    edges: Array
    of_level: Array  # empty unless the question is categorical
    shares: Array  # among the answered rows; sums to 1
    missing_share: float  # 0 or 1 when fewer than ten people are on one side

    def __len__(self) -> int:
        return len(self.shares)

    def assign(self, values: Array) -> Array:
        """Each value's bin; a missing one gets len(self)."""
        missing = np.isnan(values)
        if len(self.of_level):
            found = self.of_level[np.where(missing, 0, values).astype(np.intp)]
        else:
            found = np.searchsorted(self.edges, values)
        return np.where(missing, len(self), found)

    def count(self, values: Array) -> Array:
        """(len(self) + 1,) values in each bin, and last the missing ones."""
        if len(values) < 2000 or len(self.of_level) > 2 * MAX_BINS:
            return np.bincount(self.assign(values), minlength=len(self) + 1)
        # A few comparisons with a long column are far quicker than a search for each value.
        edges = np.arange(len(self.of_level) - 1) + 0.5 if len(self.of_level) else self.edges
        values = np.ascontiguousarray(values)
        at_most = [int(np.count_nonzero(values <= edge)) for edge in (*edges, np.inf)]
        classes = self.of_level if len(self.of_level) else np.arange(len(self))
        return np.bincount([*classes, len(self)], np.diff([0, *at_most, len(values)])).astype(
            np.intp
        )


@stored("drift")
@dataclass(frozen=True, eq=False)
class DriftReference:
    questions: tuple[Bins, ...]  # in the questionnaire's order
    forecast: Bins  # of `Forecasts.level`

    def assign(self, codes: Array) -> Array:
        """(n, questions) the bin of each answer."""
        found = np.empty(codes.shape, dtype=np.intp)
        for index, bins in enumerate(self.questions):
            found[:, index] = bins.assign(codes[:, index])
        return found
