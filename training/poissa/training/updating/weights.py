"""The weights' posterior in a new population, whose level and slopes may have shifted.

The old posterior, widened by a shift, is the prior, as in a dynamic model (West and Harrison 1997).
The shifts are those of clinical model updating (Steyerberg et al. 2004): the level, all effects
together, and each effect alone. Posteriors under several sizes of shift are averaged by their
evidence, so that few rows move little but the level, and many rows move everything.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import block_diag, lu_factor, lu_solve
from scipy.special import softmax

from poissa.model.arrays import Array, row_dots
from poissa.model.component import Component
from poissa.model.families import Likelihood
from poissa.model.groups import GroupEffect
from poissa.model.terms import Constant, consecutive_spans
from poissa.reprs import brief_repr
from poissa.training.fitting.estimates.inflation import variance_inflation
from poissa.training.inference.laplace import Laplace
from poissa.training.inference.low_rank import LowRankCovariance

# Prior sds of a shift in the latent, each with its prior probability.
LEVEL_SDS = {0.0: 0.4, 0.2: 0.35, 0.8: 0.25}
_SLOPE_SDS = {0.0: 0.55, 0.15: 0.3, 0.5: 0.15}
# Beside the sd of the slopes: those of the log of all effects' size, and of a log parameter.
_COMMON_SLOPE, _PARAMETER = 1.0, 1.5
_DEVIATION = 0.3  # a latent that is a deviation from the first shifts by this share as much
_JITTER = 1e-9


@brief_repr
@dataclass(frozen=True)
class PartRows:
    """The new rows of one factor of the likelihood."""

    y: Array
    people: Array
    x: Array  # the inputs through which the weights may learn
    forecast: Array  # (L, n) the latents' means under the old weights, exposure included


def moved_weights(part: Component, rows: PartRows) -> Component:
    """`part`, whose family is one Likelihood, after it has seen the rows."""
    likelihood, size = part.family, len(part.mean)
    assert isinstance(likelihood, Likelihood)
    names = likelihood.parameter_names
    old = block_diag(part.covariance, np.zeros((len(names), len(names))))
    level, of_slopes = _shifts(part, likelihood, rows.x)
    widest = old + max(LEVEL_SDS) ** 2 * level @ level.T + max(_SLOPE_SDS) ** 2 * of_slopes
    widest = widest[:size, :size] + _JITTER * np.eye(size)
    pull, information = _gaussian_likelihood(
        likelihood, LowRankCovariance(part.bases, rows.x, widest), rows
    )
    changes, covariances, evidence = [], [], []
    for slope_sd, chance in _SLOPE_SDS.items():
        for covariance, log_weight in _by_level(old + slope_sd**2 * of_slopes, level, information):
            covariances.append(covariance)
            changes.append(covariance @ pull)
            evidence.append(pull @ changes[-1] / 2 + log_weight + np.log(chance))
    shares = softmax(evidence)
    change = shares @ np.array(changes)
    apart = np.array(changes) - change
    within = sum(share * each for share, each in zip(shares, covariances, strict=True))
    covariance = (within + apart.T * shares @ apart)[:size, :size]
    factors = np.exp(change[size:].clip(-1, 1)).tolist()  # one Newton step is trusted no further
    values = {
        name: likelihood.parameters[name] * by for name, by in zip(names, factors, strict=True)
    }
    return replace(
        part,
        family=likelihood.with_parameters(values),
        mean=part.mean + change[:size],
        covariance=(covariance + covariance.T) / 2,
    )


def _by_level(prior: Array, level: Array, information: Array) -> Iterator[tuple[Array, float]]:
    """For each of LEVEL_SDS, the posterior covariance and log(its chance / √|I + S H|).

    The prior is S = `prior` + sd² U Uᵀ, with U = `level` of few columns, so one factorisation
    serves every sd (Woodbury's identity and the determinant lemma; GPML, A.9 and A.10).
    """
    # (I + S H)⁻¹ S needs no inverse of S, which is singular for a posterior draw.
    factor = lu_factor(np.eye(len(prior)) + prior @ information)
    covariance, moved = lu_solve(factor, prior), lu_solve(factor, level)
    log_det, of_level = np.log(np.abs(factor[0].diagonal())).sum(), level.T @ information @ moved
    for sd, chance in LEVEL_SDS.items():
        small = np.eye(len(of_level)) + sd**2 * of_level
        yield (
            covariance + moved @ np.linalg.solve(small, sd**2 * moved.T),
            np.log(chance) - (log_det + np.linalg.slogdet(small)[1]) / 2,
        )


def level_direction(component: Component) -> Array:
    """(L, P) the change of the weights that adds 1 to each latent."""
    direction = np.zeros((len(component.bases), len(component.mean)))
    for latent, (basis, span) in enumerate(zip(component.bases, component.spans, strict=True)):
        for term, within in zip(basis.terms, basis.spans, strict=True):
            if isinstance(term, Constant):
                direction[latent, span.start + within.start] = term.variance[0] ** -0.5
    return direction


def _shifts(part: Component, likelihood: Likelihood, x: Array) -> tuple[Array, Array]:
    """Unit shifts of the weights and log parameters: the levels' directions, as columns, and the
    slopes' covariance."""
    scale = np.ones(len(part.bases))
    if likelihood.deviation_names or likelihood.spread_name:
        scale[1:] = _DEVIATION
    level = scale[:, None] * level_direction(part)
    effects, variance = np.zeros(len(part.mean)), np.zeros(len(part.mean))
    for basis, span, share in zip(part.bases, part.spans, scale, strict=True):
        widths = [term.width for term in basis.terms]
        slopes = np.repeat([not isinstance(t, Constant | GroupEffect) for t in basis.terms], widths)
        effects[span] = slopes * part.mean[span]
        if (squares := np.mean(basis.features(x)[0] ** 2 @ slopes)) > 0:
            variance[span] = slopes * share**2 / squares
    of_slopes = np.diag(variance) + _COMMON_SLOPE**2 * np.outer(effects, effects)
    parameters = _PARAMETER**2 * np.eye(len(likelihood.parameter_names))
    return np.pad(level.T, ((0, len(parameters)), (0, 0))), block_diag(of_slopes, parameters)


def _gaussian_likelihood(
    likelihood: Likelihood, prior: LowRankCovariance, rows: PartRows
) -> tuple[Array, Array]:
    """b and H in log p(y | d) ≈ bᵀd − dᵀH d / 2, for a change d of weights and log parameters.

    The expansion is at the mode under `prior`, with each row's residual latents integrated out.
    """
    posterior = Laplace(rows.y, rows.forecast).approximate(likelihood, prior, rows.forecast)
    extra, n = len(likelihood.parameter_names), len(rows.y)
    jet, count = likelihood.jet(rows.y, posterior.mean, bool(extra)), len(prior.features)
    curvature, residual = (
        -jet.second.transpose(2, 0, 1),
        np.pad(prior.residual, ((0, extra), (0, 0))),
    )
    damping = np.linalg.inv(np.eye(count + extra) + curvature * residual.T[:, None])
    curvature = damping @ curvature
    # A residual's mode is not its mean; without this term a skewed family would seem shifted.
    variance = (residual.T[..., None] * damping)[:, :count, :count]
    skew = np.einsum("nab,abvn->vn", variance, jet.third) / 2
    scores = jet.first + np.einsum("nuv,vn->un", damping, skew)

    features = [*prior.features, *[np.ones((n, 1))] * extra]
    spans = consecutive_spans([phi.shape[1] for phi in features])
    information = np.zeros((spans[-1].stop, spans[-1].stop))
    for i, j in combinations_with_replacement(range(len(features)), 2):
        information[spans[j], spans[i]] = features[j].T * curvature[:, j, i] @ features[i]
    values, vectors = np.linalg.eigh(information)  # reads the lower triangle only
    information = vectors * np.abs(values) @ vectors.T  # curvature can have either sign
    gradient = np.concatenate([score @ phi for score, phi in zip(scores, features, strict=True)])
    mode, covariance = posterior.factor.weights(posterior.a)
    of_rows = np.empty((count, count, n))
    for i, j in combinations_with_replacement(range(count), 2):
        pulled = features[i] @ covariance[spans[i], spans[j]]
        of_rows[i, j] = of_rows[j, i] = row_dots(pulled, features[j])
    inflation = variance_inflation(
        scores[:count], curvature.T[:count, :count], of_rows, rows.people
    )
    return (gradient + information[:, : len(mode)] @ mode) / inflation, information / inflation
