"""Expectation propagation with parallel, damped updates (GPML, section 3.6; Minka 2001)."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.model.families import Likelihood
from poissa.model.kernels import Gradients
from poissa.model.latents import hermite_rule
from poissa.reprs import brief_repr
from poissa.training.inference import rowwise
from poissa.training.inference.covariance import Covariance, NotPositiveDefinite, Posterior
from poissa.training.inference.laplace import Laplace

_MAX_SWEEPS = 200


@dataclass(frozen=True)
class _Tilted:
    """Each row's cavity times its likelihood, as weights on nodes around the present marginal."""

    offsets: Array  # (L, n, q) from the posterior mean
    weights: Array  # (n, q)
    log_scale: Array  # (n,) log E[likelihood / site] under the marginal, sites 1 at its mean


@brief_repr
@dataclass(frozen=True)
class ExpectationPropagation:
    y: Array
    offset: Array  # (L, n) the latents' prior mean
    tolerance: float = 1e-4  # on the largest remaining change in a marginal's moments

    def approximate(
        self, likelihood: Likelihood, prior: Covariance, near: Posterior | Array
    ) -> Posterior:
        """Start from an earlier posterior's sites, or else from Laplace's."""
        if not (isinstance(near, Posterior) or likelihood.bounded):
            # With no mode to go by: one scoring step in the first latent, the others held.
            jet = likelihood.jet(self.y, near)
            usual = rowwise.temper(-jet.second.mean(axis=2, keepdims=True), -1.0)
            usual = np.repeat(usual, len(self.y), axis=2)
            shift = rowwise.apply(usual, near - self.offset)
            shift[0] += jet.first[0]
            near = self._combine(prior, usual, shift)
        if not isinstance(near, Posterior):
            near = Laplace(self.y, self.offset).approximate(likelihood, prior, near)
        precision = near.factor.curvature
        shift = near.a + rowwise.apply(precision, near.mean - self.offset)
        posterior = self._combine(prior, precision, shift)
        damping, last_change = 0.9, np.inf
        for _ in range(_MAX_SWEEPS):
            tilted, marginals = self._tilt(likelihood, posterior), posterior.factor.marginals()
            move = np.einsum("anq,nq->an", tilted.offsets, tilted.weights)
            centred = tilted.offsets - move[..., None]
            covariance = np.einsum("anq,bnq->abn", centred * tilted.weights, centred)
            change = max(np.abs(move).max(), np.abs(covariance - marginals).max())
            if change < self.tolerance:
                # Z = ∫ prior × sites × Π E[likelihood / site] (Seeger 2005).
                log_evidence = posterior.log_evidence + float(tilted.log_scale.sum())
                return Posterior(posterior.factor, posterior.a, posterior.mean, log_evidence)
            damping, last_change = (
                damping if change < last_change else max(damping * 0.7, 0.1),
                change,
            )
            wanted = rowwise.inverse(covariance)
            to_precision = wanted - rowwise.inverse(marginals)
            to_shift = rowwise.apply(to_precision, posterior.mean - self.offset)
            to_shift += rowwise.apply(wanted, move)
            for size in damping / 2 ** np.arange(8):
                try:
                    sites = precision + size * to_precision, shift + size * to_shift
                    posterior, (precision, shift) = self._combine(prior, *sites), sites
                    break
                except NotPositiveDefinite:
                    continue
        raise FitError("expectation propagation did not converge")

    def gradients(
        self, likelihood: Likelihood, prior: Covariance, posterior: Posterior
    ) -> tuple[list[Gradients], Array]:
        """At EP's fixed point the sites can be held still (GPML, eq. 5.27)."""
        count, of_likelihood = len(posterior.a), np.zeros(0)
        if likelihood.parameters:
            tilted = self._tilt(likelihood, posterior)
            f = (posterior.mean[..., None] + tilted.offsets).reshape(count, -1)
            jet = likelihood.jet(np.repeat(self.y, tilted.weights.shape[1]), f, parameters=True)
            of_likelihood = jet.first[count:] @ tilted.weights.ravel()
        return posterior.factor.gradients(posterior.a, posterior.a / 2), of_likelihood

    def _combine(self, prior: Covariance, precision: Array, shift: Array) -> Posterior:
        factor = prior.factor(precision)
        a = factor.solve(shift)
        latent = prior.times(a)
        log_integral = -(np.vdot(a, latent) + factor.log_determinant) / 2
        return Posterior(factor, a, self.offset + latent, float(log_integral))

    def _tilt(self, likelihood: Likelihood, posterior: Posterior) -> _Tilted:
        nodes, log_weights = _product_rule(len(posterior.a))
        values, vectors = rowwise.eigen(posterior.factor.marginals())
        # The symmetric root moves smoothly; eigenvectors can swing, and the sweeps with them.
        root = rowwise.product(vectors * np.sqrt(np.maximum(values, 1e-12)), vectors.swapaxes(0, 1))
        offsets = np.einsum("abn,bq->anq", root, nodes)
        pulled = np.einsum("abn,bnq->anq", posterior.factor.curvature, offsets)
        log_site = (offsets * (posterior.a[..., None] - pulled / 2)).sum(axis=0)
        log_density = likelihood.log_density(self.y[:, None], posterior.mean[..., None] + offsets)
        logs = log_density - log_site + log_weights
        peak = logs.max(axis=1)
        weights = np.exp(logs - peak[:, None])
        total = weights.sum(axis=1)
        return _Tilted(offsets, weights / total[:, None], peak + np.log(total))


@cache
def _product_rule(dimensions: int) -> tuple[Array, Array]:
    """(L, q) Gauss-Hermite nodes and their log weights."""
    nodes, weights = hermite_rule({1: 32, 2: 12}.get(dimensions, 5))
    chosen = np.array(list(product(range(len(nodes)), repeat=dimensions))).T
    return nodes[chosen], np.log(weights)[chosen].sum(axis=0)
