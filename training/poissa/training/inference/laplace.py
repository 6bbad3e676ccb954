"""The Laplace approximation (GPML, algorithms 3.1 and 5.1), for curvature of either sign."""

from dataclasses import dataclass

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.model.families import Likelihood
from poissa.model.families.jet import Jet
from poissa.model.kernels import Gradients
from poissa.reprs import brief_repr
from poissa.training.inference import rowwise
from poissa.training.inference.covariance import Covariance, Factor, NotPositiveDefinite, Posterior

_MAX_STEPS = 200


@dataclass(frozen=True)
class _Point:
    a: Array
    f: Array
    jet: Jet
    objective: float  # log p(y | f) - aᵀ K a / 2


@brief_repr
@dataclass(frozen=True)
class Laplace:
    y: Array
    offset: Array  # (L, n) the latents' prior mean
    tolerance: float = 1e-4  # on the largest remaining change in a latent value
    # Under 1, only this share of any negative curvature counts. Where a mode is about to vanish
    # the plain approximation's variance and evidence go to infinity; the tempered one's do not.
    negative_share: float = 1.0

    def approximate(
        self, likelihood: Likelihood, prior: Covariance, near: Posterior | Array
    ) -> Posterior:
        """Find the mode, starting from an earlier posterior or from guessed latent values."""
        guess = near.mean if isinstance(near, Posterior) else near
        jet = likelihood.jet(self.y, guess)
        factor = _ascent_factor(prior, -jet.second)
        a = factor.solve(jet.first + rowwise.apply(factor.curvature, guess - self.offset))
        point = self._at(likelihood, a, self.offset + prior.times(a))
        if not point.objective > jet.value.sum() - 10 * len(self.y):
            point = self._at(likelihood, 0 * a, self.offset)
        fresh, last_change = False, np.inf
        for _ in range(_MAX_STEPS):
            step = factor.solve(point.jet.first - point.a)
            move = prior.times(step)
            change = np.abs(move).max()
            if change < self.tolerance and fresh:
                break
            # An old factor serves for as long as its steps keep shrinking quickly.
            if fresh or self.tolerance <= change < last_change / 3:
                point = self._search(likelihood, point, step, move)
                fresh, last_change = False, change
            else:
                if change < self.tolerance:
                    point = self._at(likelihood, point.a + step, point.f + move)
                factor, fresh = _ascent_factor(prior, -point.jet.second), True
        else:
            raise FitError("the search for the latent values' mode did not converge")
        if not np.array_equal(factor.curvature, -point.jet.second):
            raise FitError("the search for the latent values' mode ended at a saddle point")
        newton = None
        if self.negative_share < 1:
            newton = factor
            factor = prior.factor(rowwise.temper(factor.curvature, self.negative_share))
        log_evidence = point.objective - factor.log_determinant / 2
        return Posterior(factor, point.a, point.f, log_evidence, newton)

    def gradients(
        self, likelihood: Likelihood, prior: Covariance, posterior: Posterior
    ) -> tuple[list[Gradients], Array]:
        """Of the log evidence, in the terms' and in the likelihood's log hyperparameters."""
        count = len(posterior.a)
        jet = likelihood.jet(self.y, posterior.mean, parameters=True)
        marginals, newton = posterior.factor.marginals(), posterior.newton or posterior.factor
        if posterior.newton:
            marginals = rowwise.temper_pullback(newton.curvature, self.negative_share, marginals)
        # How the log determinant changes with each latent and parameter, and so as the mode moves.
        through_curvature = np.einsum("abn,abvn->vn", marginals, jet.third) / 2
        u = newton.solve(through_curvature[:count])
        of_likelihood = (jet.first[count:] + through_curvature[count:]).sum(axis=1)
        if len(of_likelihood):
            of_likelihood += np.einsum("an,apn->p", prior.times(u), jet.second[:count, count:])
        return posterior.factor.gradients(posterior.a, posterior.a / 2 + u), of_likelihood

    def _at(self, likelihood: Likelihood, a: Array, f: Array) -> _Point:
        jet = likelihood.jet(self.y, f)
        return _Point(a, f, jet, float(jet.value.sum() - np.vdot(a, f - self.offset) / 2))

    def _search(self, likelihood: Likelihood, start: _Point, step: Array, move: Array) -> _Point:
        size, rounding = 1.0, 1e-10 * abs(start.objective)
        while size > 1e-9:
            point = self._at(likelihood, start.a + size * step, start.f + size * move)
            if point.objective >= start.objective - rounding:
                return point
            size /= 3
        raise FitError("the search for the latent values' mode stalled")


def _ascent_factor(prior: Covariance, curvature: Array) -> Factor:
    """Newton's factor where it leads uphill, and elsewhere one with the curvature made positive."""
    try:
        return prior.factor(curvature)
    except NotPositiveDefinite:
        return prior.factor(rowwise.temper(curvature, -1.0))
