"""Learning how exposure moves each latent of a family that has several.

Expected days are proportional to exposure whatever is learned here. What is open is how a shorter
time divides into fewer people absent and shorter absence. A fixed division that is wrong shows up
as an effect of any answer that goes with exposure.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from poissa.model.arrays import Array, blocks
from poissa.model.component import Component
from poissa.model.exposure import exposure_offset
from poissa.model.families import Family
from poissa.model.latents import Latents
from poissa.training.data.design import Design
from poissa.training.fitting.spec import ModelSpec, parse_spec
from poissa.training.study import FittingSettings

_PRIOR_SD = 1.0  # of the slopes
_PARAMETER_SD = 0.5  # stands in for the priors of the family's log parameters
_MAX_STEPS, _LONGEST_STEP, _TOLERANCE = 6, 1.5, 0.5  # of Newton's method; the last in nats
_STEP = 1e-3  # of finite differences in the latents
_BLOCK_ROWS = 2000


def solved_offsets(component: Component, design: Design) -> Array:
    """(L, n) what exposure adds to each row's latents in a forecast by `component`."""
    log_ratio, max_days = design.log_exposure, design.data.questionnaire.response.max_days
    assert log_ratio is not None
    offsets = np.zeros((len(component.bases), len(log_ratio)))
    moved = np.flatnonzero(log_ratio)
    for block in blocks(len(moved), _BLOCK_ROWS):
        rows = moved[block]
        latents = component.latents(design.inputs(rows))
        offsets[:, rows] = exposure_offset(
            component.family, latents, log_ratio[rows], max_days, component.exposure_slopes
        )
    return offsets


def pilot_spec(spec: ModelSpec, structure: str) -> ModelSpec:
    """The family of `spec` with that structure, the default priors and no random effects."""
    return parse_spec(f"{spec.family_name}/{structure}", FittingSettings(dependence="independent"))


def learn_exposure_slopes(
    marginal: Component, design: Design, fit: Callable[[Array], Component]
) -> Array:
    """(L,) each latent's slope on log exposure.

    `marginal` is the family fitted with neither predictors nor exposure, and `fit` fits it with
    predictors, given (L, n) offsets. The slopes are first learned without the predictors: where
    the rows cannot tell exposure from an answer that goes with it, exposure then gets the credit.
    """
    log_ratio, max_days = design.log_exposure, design.data.questionnaire.response.max_days
    assert log_ratio is not None
    family, x = marginal.family, design.inputs(np.arange(len(log_ratio)))
    typical = marginal.latents(x[:1]).mean[:, 0]
    slopes = _of_independent_spells(family, typical, max_days)
    if not log_ratio.any():
        return slopes
    centre = slopes = _without_predictors(family, typical, slopes, design.data.y, log_ratio)
    # Along the family's own loading, proportionality leaves nothing to learn.
    free, component = null_space(family.exposure_loading[None]), marginal
    precision = np.eye(free.shape[1]) / _PRIOR_SD**2
    for _ in range(_MAX_STEPS):
        offsets = solved_offsets(replace(component, exposure_slopes=slopes), design)
        component = fit(offsets)
        f = component.latents(x).mean + offsets
        moves = _proportional_moves(component.family, f, free, max_days) * log_ratio
        score, information = _profile(component, x, design.data.y, f, moves)
        score -= precision @ free.T @ (slopes - centre)
        step = np.linalg.solve(information + precision, score)
        slopes = slopes + free @ step / max(1, np.linalg.norm(step) / _LONGEST_STEP)
        if score @ step / 2 < _TOLERANCE:
            break
    offsets = solved_offsets(replace(component, exposure_slopes=slopes), design)
    return np.asarray(offsets @ log_ratio / (log_ratio @ log_ratio))


def _without_predictors(
    family: Family, f: Array, prior: Array, y: Array, log_ratio: Array
) -> Array:
    """(L,) the slopes' posterior mode in a regression of the latents on log exposure alone."""
    from scipy.optimize import minimize  # slow to import, and seldom needed

    centred = np.round(log_ratio - log_ratio.mean(), 2)  # so that many rows are alike
    (days, log_ratios), counts = np.unique([y, centred], axis=1, return_counts=True)
    start = np.r_[f, prior]

    def loss(theta: Array) -> float:
        level, slopes = theta.reshape(2, -1, 1)
        loglik = counts @ family.log_density(days.astype(y.dtype), level + slopes * log_ratios)
        return float(np.sum((theta - start) ** 2) / (2 * _PRIOR_SD**2) - loglik)

    return np.asarray(minimize(loss, start, method="L-BFGS-B").x[len(f) :])


def _of_independent_spells(family: Family, f: Array, max_days: int) -> Array:
    """(L,) the slopes by which two independent half periods best add up to the whole one at f."""
    from scipy.optimize import minimize  # slow to import, and seldom needed

    def pmf(mean: Array) -> Array:
        latents = Latents(mean[:, None], np.zeros((len(f), len(f), 1)))
        return family.pmf(latents, max_days).ravel()

    def loss(slopes: Array) -> float:
        half = pmf(f - np.log(2) * slopes)
        both = np.convolve(half, half)
        both = np.append(both[:max_days], both[max_days:].sum())
        ridge = 1e-3 * np.sum((slopes - family.exposure_loading) ** 2)  # for flat directions
        return float(ridge - whole @ np.log(both + 1e-300))

    whole = pmf(f)
    return np.asarray(
        minimize(loss, family.exposure_loading, options={"eps": _STEP, "gtol": 1e-4}).x
    )


def _proportional_moves(family: Family, f: Array, directions: Array, max_days: int) -> Array:
    """(L, k, n) the `directions` (L, k), less as much of the loading as keeps expected days."""

    def change(direction: Array) -> Array:
        step = _STEP * direction[:, None]
        return np.asarray(
            family.outcomes(f + step, max_days)[0] - family.outcomes(f - step, max_days)[0]
        )

    loading = family.exposure_loading
    shares = np.array([*map(change, directions.T)]) / np.maximum(change(loading), 1e-12)
    return np.asarray(directions[..., None] - loading[:, None, None] * shares.clip(-10, 10))


def _profile(
    component: Component, x: Array, y: Array, f: Array, moves: Array
) -> tuple[Array, Array]:
    """The score (k,) and information (k, k) along `moves` (L, k, n) of the latents f.

    The weights and the family's parameters follow to their new mode, so the information is a Schur
    complement.
    """
    count = moves.shape[1]
    score, information, start = np.zeros(count), np.zeros((count, count)), 0
    for part in component.family.parts(y, np.arange(len(y))):
        latents = part.likelihood.latent_count
        span = slice(start, start := start + latents)
        jet = part.likelihood.jet(part.y, f[span, part.rows], True)
        # The directions are the moves, and then each parameter alone.
        parameters = len(jet.first) - latents
        directions = np.zeros((len(jet.first), count + parameters, len(part.rows)))
        directions[:latents, :count] = moves[span, :, part.rows]
        directions[latents:, count:] = np.eye(parameters)[..., None]
        pulled = -np.einsum("abn,bkn->akn", jet.second, directions)
        features = (basis.features(x[part.rows])[0] for basis in component.bases[span])
        cross = np.hstack(
            [pull @ phi for pull, phi in zip(pulled[:latents], features, strict=True)]
        )
        weights = slice(component.spans[span][0].start, component.spans[span][-1].stop)
        joint = np.einsum("ajn,akn->jk", directions, pulled)
        joint -= cross @ component.covariance[weights, weights] @ cross.T
        # Truncated and zero-inflated likelihoods can have negative curvature.
        values, vectors = np.linalg.eigh(joint)
        joint = vectors * np.abs(values) @ vectors.T
        of_parameters = joint[count:, count:] + np.eye(parameters) / _PARAMETER_SD**2
        followed = np.linalg.solve(of_parameters, joint[count:, :count])
        information += joint[:count, :count] - joint[:count, count:] @ followed
        score += np.einsum("akn,an->k", directions[:, :count], jet.first)
    return score, information
