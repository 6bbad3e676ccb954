"""The hyperparameters' log posterior: the approximate evidence plus their prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.model.families import Likelihood
from poissa.model.terms import Basis
from poissa.reprs import brief_repr
from poissa.training.inference.covariance import Covariance, NotPositiveDefinite, Posterior
from poissa.training.inference.ep import ExpectationPropagation
from poissa.training.inference.laplace import Laplace
from poissa.training.priors.hyperparameters import Hyperparameters

Engine: TypeAlias = Laplace | ExpectationPropagation
ENGINES: dict[str, type[Engine]] = {"laplace": Laplace, "ep": ExpectationPropagation}


@dataclass
class State:
    """The fit at one value of the hyperparameters."""

    theta: Array
    value: float
    likelihood: Likelihood
    bases: tuple[Basis, ...]
    prior: Covariance
    posterior: Posterior
    gradient: Array | None = None  # of `value`, once it has been asked for


@brief_repr
@dataclass(frozen=True)
class HyperparameterPosterior:
    space: Hyperparameters
    engine: Engine
    make_prior: Callable[[tuple[Basis, ...], Array], Covariance]
    x: Array

    def at(self, theta: Array, near: State | Array) -> State:
        guess = near.posterior if isinstance(near, State) else near
        likelihood, bases = self.space.build(theta)
        try:
            prior = self.make_prior(bases, self.x)
            posterior = self.engine.approximate(likelihood, prior, guess)
        except (NotPositiveDefinite, np.linalg.LinAlgError):
            raise FitError("a covariance matrix is not positive definite") from None
        value = posterior.log_evidence + self.space.log_prior(theta)[0]
        if not np.isfinite(value):
            raise FitError("the marginal likelihood is not finite")
        return State(theta, value, likelihood, bases, prior, posterior)

    def gradient(self, state: State) -> Array:
        if state.gradient is None:
            gradients = self.engine.gradients(state.likelihood, state.prior, state.posterior)
            state.gradient = self.space.gather(*gradients) + self.space.log_prior(state.theta)[1]
        return np.asarray(state.gradient)
