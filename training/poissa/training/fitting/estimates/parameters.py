"""Estimates of the hyperparameters that users read: the family's, and the variance components."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import expit, logit, ndtri

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.model.summary import Estimate
from poissa.training.fitting.estimates.intervals import LIMITS, estimate_from_draws
from poissa.training.inference.dense import DenseCovariance
from poissa.training.inference.hyperposterior import HyperparameterPosterior, State
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.mcmc.posterior import Sample
from poissa.training.structure.effects import RandomEffect, effects_of

Figures: TypeAlias = dict[tuple[str, str, str], float]  # by section, name and kind

_STEP = 0.02
_TYPICAL_ROWS = 500
# For each kind of figure, the scale on which its posterior is near Gaussian, and the way back.
_LINKS = {"size": (np.log, np.exp), "correlation": (np.arctanh, np.tanh), "share": (logit, expit)}


def parameter_estimates(hyperposterior: HyperparameterPosterior, mode: State) -> list[Estimate]:
    """Posterior modes, with intervals from the curvature there; other hyperparameters are held."""

    def linked(theta: Array) -> Array:
        figures = _figures(hyperposterior, mode, theta)
        return np.array([_LINKS[kind][0](value) for (_, _, kind), value in figures.items()])

    figures, centre = _figures(hyperposterior, mode, mode.theta), linked(mode.theta)
    reported = hyperposterior.space.reported
    if not (figures and len(reported)):
        return []
    steps = _STEP * np.eye(len(mode.theta))[reported]
    slopes = np.array([linked(mode.theta + step) - centre for step in steps]) / _STEP
    try:
        if hyperposterior.make_prior is DenseCovariance:
            # The low-rank curvature is close enough for an interval, and far cheaper.
            hyperposterior = replace(hyperposterior, make_prior=LowRankCovariance)
            mode = hyperposterior.at(mode.theta, mode)
        at_mode = hyperposterior.gradient(mode)
        states = (hyperposterior.at(mode.theta + step, mode) for step in steps)
        hessian = (
            np.array([at_mode - hyperposterior.gradient(s) for s in states])[:, reported] / _STEP
        )
        whitened = np.linalg.solve(np.linalg.cholesky((hessian + hessian.T) / 2), slopes)
        reach = np.linalg.norm(whitened, axis=0)
    except (FitError, np.linalg.LinAlgError):
        reach = np.full(len(centre), np.nan)
    estimates = []
    for ((section, name, kind), value), middle, sd in zip(
        figures.items(), centre, reach, strict=True
    ):
        limits = _LINKS[kind][1](middle + sd * ndtri(LIMITS))
        known = sd > 0 and np.isfinite(limits).all()
        estimates.append(Estimate(section, name, float(value), *(limits.tolist() if known else ())))
    return [
        estimate for estimate, is_free in zip(estimates, slopes.any(axis=0), strict=True) if is_free
    ]


def sample_estimates(
    hyperposterior: HyperparameterPosterior, mode: State, sample: Sample
) -> list[Estimate]:
    """Posterior means and quantiles from the sampler's draws, and how well the chains mixed."""
    draws = [_figures(hyperposterior, mode, theta) for theta in sample.theta]
    estimates = [
        estimate_from_draws(*key[:2], np.array([each[key] for each in draws])) for key in draws[0]
    ]
    estimates = [each for each in estimates if each.low != each.high]  # not those held fixed
    found = sample.diagnostics
    diagnostics = {
        "draws": found.draws,
        "largest R-hat": found.r_hat,
        "smallest effective sample size": found.effective_draws,
        "divergences": found.divergences,
    }
    return estimates + [Estimate("Sampler", name, float(n)) for name, n in diagnostics.items()]


def _figures(hyperposterior: HyperparameterPosterior, mode: State, theta: Array) -> Figures:
    likelihood, bases = hyperposterior.space.build(theta)
    figures: Figures = {
        ("Family parameters", name, "size"): v for name, v in likelihood.reported.items()
    }
    for latent, basis in enumerate(bases):
        if not (effects := effects_of(basis)):
            continue
        # The family's own variance on the latent scale, by the delta method (Nakagawa et al. 2017).
        rows = slice(None, None, len(hyperposterior.x) // _TYPICAL_ROWS + 1)
        jet = likelihood.jet(hyperposterior.engine.y[rows], mode.posterior.mean[:, rows])
        noise = 1 / max(-float(jet.second[latent, latent].mean()), 1e-12)
        total = noise + sum(np.exp(2 * effect.theta[0]) for effect in effects)
        for effect in effects:
            of_effect = effect.figures()
            section = effect.name
            if isinstance(effect, RandomEffect):
                section = f"Random effects: {effect.name}"
                of_effect["intraclass correlation", "share"] = np.exp(2 * effect.theta[0]) / total
            section += f", latent {latent + 1}" * bool(latent)
            figures |= {(section, *key): value for key, value in of_effect.items()}
    return figures
