"""What inference and prediction need from a covariance function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, TypeAlias

from poissa.model.arrays import Array

# By hyperparameter name: the gradient with respect to its logarithm.
Gradients: TypeAlias = dict[str, Array]
# Takes an adjoint A, shaped like the covariances k, and differentiates sum(A * k).
Pullback: TypeAlias = Callable[[Array], Gradients]


class Kernel(ABC):
    """A frozen dataclass whose fields are arrays of positive hyperparameters."""

    per_input: ClassVar[tuple[str, ...]]  # fields with one entry for each input
    shared: ClassVar[tuple[str, ...]]  # fields with one entry in all

    @abstractmethod
    def linearise(self, x: Array, z: Array) -> tuple[Array, Pullback]:
        """The (n, m) covariances of x (n, d) with z (m, d), and their pullback."""

    @abstractmethod
    def linearise_diagonal(self, x: Array) -> tuple[Array, Pullback]:
        """The (n,) prior variances, and their pullback."""

    @abstractmethod
    def paired(self, x: Array, z: Array) -> Array:
        """The (n,) covariances of each row of x with the same row of z."""

    def against(self, z: Array) -> Callable[[Array], Array]:
        """The covariances with z as a function of x, for when z stays the same."""
        return partial(self._covariances, z=z)

    def _covariances(self, x: Array, z: Array) -> Array:
        return self.linearise(x, z)[0]
