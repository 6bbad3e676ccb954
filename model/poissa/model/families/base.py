"""The family contract: how days are distributed, given one or more latent values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.jet import Jet
from poissa.model.families.table import PmfTable
from poissa.model.latents import Latents, hermite_rule
from poissa.reprs import brief_repr


@brief_repr
@dataclass(frozen=True)
class Part:
    """A factor of the likelihood that can be fitted alone."""

    label: str  # parts with the same label and likelihood have the same fit
    likelihood: "Likelihood"
    rows: Array  # (m,) positions
    y: Array  # (m,)


class Family(ABC):
    """A frozen dataclass. Latent values `f` have shape (L, ...) and broadcast with `y`."""

    outcome_names: ClassVar[tuple[str, str]] = ("days", "any")  # of the rows of `outcomes`

    @property
    def latent_count(self) -> int:
        return 1

    @property
    def origin(self) -> float:
        """The response at which the first latent is 0, if that latent is a location."""
        return 0.0

    @property
    def unit(self) -> float:
        """One unit of the first latent, in the units of users' priors and estimates."""
        return 1.0

    @property
    def exposure_loading(self) -> Array:
        """(L,) which latents the exposure moves."""
        return np.ones(self.latent_count)

    @property
    def takes_log_offset(self) -> bool:
        """Whether adding log(exposure) to those latents is all that exposure needs."""
        return True

    @abstractmethod
    def log_density(self, y: Array, f: Array) -> Array: ...

    @abstractmethod
    def parts(self, y: Array, rows: Array, label: str = "all") -> list[Part]:
        """The likelihood's independent factors, in the order of their latents."""

    @abstractmethod
    def with_parts(self, fitted: list["Likelihood"]) -> "Family":
        """The family made of fitted parts, which it takes from the front of the list."""

    @abstractmethod
    def pmf(self, latents: Latents, max_days: int) -> Array:
        """(n, max_days + 1) predictive probabilities; the last day holds all mass beyond it."""

    @abstractmethod
    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        """(2, ...) the `outcome_names` at given latent values.

        For days these are the expected days, at most `cap`, and the chance of any absence.
        Where f has single precision, so may they.
        """

    @abstractmethod
    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        """(2, n) `outcomes` averaged over the latents' posterior."""


class Likelihood(Family):
    """A family that does not factorise. With one latent, all forecasting comes from a table."""

    parameter_names: ClassVar[tuple[str, ...]] = ()  # positive fields, optimised as logarithms
    quadrature_step: ClassVar[float] = 0.25  # the density is smooth in f at this distance
    spread_name: ClassVar[str] = ""  # what the last latent is, if it sets the spread
    # What each latent after the first is for, if they are small deviations from the first.
    deviation_names: ClassVar[tuple[str, ...]] = ()
    noise_name: ClassVar[str | None] = None  # the parameter that scales a measurement's noise
    # False where fitting rows exactly makes the density unbounded: a mode then misleads.
    bounded: ClassVar[bool] = True

    @abstractmethod
    def jet(self, y: Array, f: Array, parameters: bool = False) -> Jet:
        """Derivatives for y (n,) at f (L, n); on request also in the log parameters."""

    @abstractmethod
    def start(self, y: Array) -> Array:
        """(L,) latent values that roughly explain y with no predictors."""

    def with_shape(self, y: Array, people: Array, max_days: int) -> Self:
        """A copy that has learned from the response alone, as an ordinal family's cuts do."""
        return self

    def with_moved_shape(self, y: Array, people: Array, marginal: Callable[[Self], Array]) -> Self:
        """A copy whose learned shape, if it has one, has moved towards the new days y.

        `marginal` gives a copy's mean forecast for those rows, as probabilities of 0 .. max_days.
        """
        return self

    @property
    def parameters(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.parameter_names}

    @property
    def reported(self) -> dict[str, float]:
        """The parameters as users know them, in the response's units."""
        return {name.replace("_", " "): value for name, value in self.parameters.items()}

    @property
    def spread_origin(self) -> float:
        """What to add to the spread's latent to have it in the response's units."""
        return 0.0

    def with_parameters(self, values: dict[str, float]) -> Self:
        return replace(self, **values)  # type: ignore[type-var]

    def parts(self, y: Array, rows: Array, label: str = "all") -> list[Part]:
        return [Part(label, self, rows, y[rows])]

    def with_parts(self, fitted: list["Likelihood"]) -> Family:
        return fitted.pop(0)

    def pmf(self, latents: Latents, max_days: int) -> Array:
        return self._table(max_days).integrate(latents.mean[0], latents.sd(), self.quadrature_step)

    def outcomes(self, f: Array, max_days: int, cap: Array | None = None) -> Array:
        return self._table(max_days).outcomes(f[0], cap)

    def expected_outcomes(self, latents: Latents, max_days: int, cap: Array | None = None) -> Array:
        nodes, weights = hermite_rule(20)
        f = latents.mean[..., None] + latents.sd()[:, None] * nodes
        return np.asarray(
            self.outcomes(f, max_days, None if cap is None else cap[:, None]) @ weights
        )

    def probabilities(self, f: Array, max_days: int) -> Array:
        """(g, max_days + 1) probabilities of 0 .. max_days at the latent values f (g,)."""
        log_pmf = self.log_density(np.arange(max_days + 1), f[None, :, None])
        # The floor keeps later products clear of underflow, which is slow.
        return np.asarray(np.exp(np.maximum(log_pmf, -600)))

    def __getstate__(self) -> dict[str, object]:
        """Worker processes send fits back without their tables, which are large."""
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def _table(self, max_days: int) -> PmfTable:
        if max_days not in self._tables:
            # A copy has no tables. With `self` there would be a cycle, which outlives its model.
            family = copy(self)
            self._tables[max_days] = PmfTable(lambda f: family.probabilities(f, max_days), max_days)
        return self._tables[max_days]

    @cached_property
    def _tables(self) -> dict[int, PmfTable]:
        return {}
