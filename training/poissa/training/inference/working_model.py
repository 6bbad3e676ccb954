"""A quick way to the hyperparameters' mode, when every term is a fixed set of functions.

The log likelihood is replaced by its quadratic expansion. The evidence of that working model costs
nothing for each row, so it is maximised in full before the rows are visited again. This is Gu's
(1992) performance iteration, or PQL (Breslow and Clayton 1993). It leaves out how the curvature
moves with the hyperparameters, so the Laplace approximation has the last word.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg import lapack

from poissa.errors import FitError
from poissa.model.arrays import Array, row_dots
from poissa.model.terms import Basis, FiniteTerm, consecutive_spans
from poissa.training.inference import rowwise
from poissa.training.inference.covariance import NotPositiveDefinite, cholesky
from poissa.training.inference.hyperposterior import HyperparameterPosterior
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.optimise import maximise
from poissa.training.priors.hyperparameters import Hyperparameters

_ROUNDS, _HALVINGS = 5, 8
_ROUND_GAIN, _INNER_GAIN = 1.0, 0.05  # nats for each thousand rows, under which a search stops
_LONGEST_STEP = 0.5  # in the logarithm of a parameter of the likelihood


def has_working_model(space: Hyperparameters) -> bool:
    terms = [term for basis in space.build(space.start)[1] for term in basis.terms]
    return space.of_terms > 0 and all(isinstance(term, FiniteTerm) for term in terms)


def working_mode(target: HyperparameterPosterior, latents: Array) -> tuple[Array, Array, Array]:
    """θ near the mode, the latent values there, and a guess at θ's covariance."""
    space, y, offset = target.space, target.engine.y, target.engine.offset
    theta, (likelihood, bases) = space.start, space.build(space.start)
    features, count, split = LowRankCovariance(bases, target.x), len(latents), space.of_terms
    jet, thousands = likelihood.jet(y, latents, parameters=True), max(1, len(y) / 1000)
    covariance = space.guess_covariance(jet.first[count:])
    for remaining in reversed(range(_ROUNDS)):
        # The likelihood's parameters take a scoring step first. In one step with the weights,
        # which can do much the same, the two would overshoot or run away.
        covariance[split:, split:] = space.guess_parameter_covariance(jet.first[count:])
        slope = jet.first[count:][space.free].sum(axis=1) + space.log_prior(theta)[1][split:]
        step = (covariance[split:, split:] @ slope).clip(-_LONGEST_STEP, _LONGEST_STEP)
        curvature, mixed = -jet.second[:count, :count], jet.second[:count, count:][:, space.free]
        pull = jet.first[:count] + step @ mixed + rowwise.apply(curvature, latents - offset)
        model = _WorkingModel(
            space,
            theta[split:] + step,
            _variances(bases),
            features.to_weights(pull),
            features.information(curvature),
        )
        start = model.at(theta[:split])
        best, covariance[:split, :split] = maximise(
            model, start, covariance[:split, :split], _INNER_GAIN * thousands
        )
        towards = np.append(best.theta, model.parameters)
        change = offset + features.from_weights(best.weights) - latents
        fit = step @ slope + np.vdot(change, rowwise.apply(curvature, change))
        if not remaining or best.value - start.value + fit / 2 < _ROUND_GAIN * thousands:
            break
        # Far from the mode the expansion can overshoot. Smaller variances may cost a little fit.
        lowest = jet.value.sum() - 10 * thousands
        for share in 0.5 ** np.arange(_HALVINGS):
            tried = theta + share * (towards - theta), latents + share * change
            jet = space.build(tried[0])[0].jet(y, tried[1], parameters=True)
            if jet.value.sum() > lowest:
                break
        else:
            raise FitError("the working model diverged")
        theta, latents = tried
    return towards, latents + change, covariance


def _variances(bases: tuple[Basis, ...]) -> Array:
    terms = [cast(FiniteTerm, term) for basis in bases for term in basis.terms]
    return np.concatenate([term.variance for term in terms])


@dataclass(frozen=True)
class _Point:
    theta: Array
    value: float
    weights: Array  # of the working model's features
    gradient: Array


@dataclass(frozen=True)
class _WorkingModel:
    """The terms' hyperparameters' log posterior, if log p(y | w) were bᵀw − wᵀH w / 2."""

    space: Hyperparameters
    parameters: Array  # the rest of θ: the likelihood's own
    variances: Array  # those that the features were scaled by
    pull: Array  # b
    information: Array  # H

    def at(self, theta: Array, near: object = None) -> _Point:
        whole = np.append(theta, self.parameters)
        bases = self.space.build(whole)[1]
        sd = np.sqrt(_variances(bases) / self.variances)
        precision = self.information * np.outer(sd, sd)
        precision.flat[:: len(sd) + 1] += 1
        try:
            factor, log_determinant = cholesky(precision)
        except NotPositiveDefinite:
            raise FitError("the working model has no maximum") from None
        root = np.triu(lapack.dtrtri(factor, overwrite_c=True)[0])  # of the weights' covariance
        whitened = (sd * self.pull) @ root
        weights = root @ whitened
        of_variances = (weights**2 + row_dots(root, root) - 1) / 2
        spans = consecutive_spans([term.width for basis in bases for term in basis.terms])
        of_terms = [{"variance": of_variances[span]} for span in spans]
        log_prior, gradient = self.space.log_prior(whole)
        gradient += self.space.gather(of_terms, np.zeros(len(self.space.free)))
        value = (whitened @ whitened - log_determinant) / 2 + log_prior
        return _Point(theta, value, sd * weights, gradient[: len(theta)])

    def gradient(self, point: _Point) -> Array:
        return point.gradient
