"""What a report shows of one part's posterior: variance components, coefficients, diagnostics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import expit, logit, ndtri

from poissa.errors import FitError
from poissa.model import Model
from poissa.model.arrays import Array, row_dots
from poissa.model.component import Component
from poissa.model.groups import GroupEffect
from poissa.model.summary import Estimate
from poissa.model.terms import Constant, Linear
from poissa.training.data.design import Design
from poissa.training.fitting.family_estimates import answer_changes
from poissa.training.inference.evidence import HyperparameterPosterior, State
from poissa.training.inference.mcmc.posterior import Sample
from poissa.training.inference.stored_effects import MAX_OWN_WEIGHTS
from poissa.training.structure.effects import RandomEffect, effects_of

Figures: TypeAlias = dict[tuple[str, str, str], float]  # by section, name and kind

_LIMITS = np.array([0.025, 0.975])
_STEP = 0.02
_TYPICAL_ROWS = 500
# For each kind of figure, the scale on which its posterior is near Gaussian, and the way back.
_LINKS = {"size": (np.log, np.exp), "correlation": (np.arctanh, np.tanh), "share": (logit, expit)}


def spread_estimates(evidence: HyperparameterPosterior, mode: State) -> list[Estimate]:
    """At the mode, with intervals from the curvature there, the other hyperparameters held."""

    def linked(theta: Array) -> Array:
        figures = _figures(evidence, mode, theta)
        return np.array([_LINKS[kind][0](value) for (_, _, kind), value in figures.items()])

    figures, centre = _figures(evidence, mode, mode.theta), linked(mode.theta)
    if not (figures and len(mode.theta)):
        return []
    steps = _STEP * np.eye(len(mode.theta))
    slopes = np.array([linked(mode.theta + step) - centre for step in steps]) / _STEP
    moved = np.flatnonzero(slopes.any(axis=1))
    try:
        at_mode = evidence.gradient(mode)
        states = (evidence.at(mode.theta + step, mode.posterior) for step in steps[moved])
        hessian = np.array([at_mode - evidence.gradient(s) for s in states])[:, moved] / _STEP
        whitened = np.linalg.solve(np.linalg.cholesky((hessian + hessian.T) / 2), slopes[moved])
        reach = np.linalg.norm(whitened, axis=0)
    except (FitError, np.linalg.LinAlgError):
        reach = np.full(len(centre), np.nan)
    estimates = []
    for ((section, name, kind), value), middle, sd in zip(
        figures.items(), centre, reach, strict=True
    ):
        limits = _LINKS[kind][1](middle + sd * ndtri(_LIMITS))
        known = sd > 0 and np.isfinite(limits).all()
        estimates.append(Estimate(section, name, float(value), *(limits.tolist() if known else ())))
    return [own for own, is_free in zip(estimates, slopes.any(axis=0), strict=True) if is_free]


def sample_estimates(
    evidence: HyperparameterPosterior, mode: State, sample: Sample
) -> list[Estimate]:
    """The same from the draws, and how well those mixed."""
    draws = [_figures(evidence, mode, theta) for theta in sample.theta]
    estimates = [_of_draws(*key[:2], np.array([own[key] for own in draws])) for key in draws[0]]
    estimates = [own for own in estimates if own.low != own.high]  # not those held fixed
    found = sample.diagnostics
    diagnostics = {
        "draws": found.draws,
        "largest R-hat": found.r_hat,
        "smallest effective sample size": found.effective_draws,
        "divergences": found.divergences,
    }
    return estimates + [Estimate("Sampler", name, float(n)) for name, n in diagnostics.items()]


def coefficient_estimates(
    design: Design, components: Sequence[Component], draws: Sequence[Array] = ()
) -> Iterator[Estimate]:
    """Of each latent that is linear, in the table's units; from each component's `draws` of its
    terms' weights, if they are given."""
    first = components[0]
    model = Model("", design.data.questionnaire, design.encoding, ())
    reference = np.nan_to_num(model.encoding.encode(model.reference_codes[None]))[0]
    numeric = [
        question.kind in ("numeric", "ordinal") for question in model.questionnaire.questions
    ]
    zero = np.nan_to_num(model.encoding.encode(np.where(numeric, 0, model.reference_codes)[None]))
    changes = list(answer_changes(model, reference))
    x = np.array([reference, zero[0], *(changed for _, changed, _ in changes)])
    names = ["at the reference answers", "intercept", *(name for name, _, _ in changes)]
    steps = np.array([step for _, _, step in changes])[:, None]
    start = 0
    for latent, section in _latents(first, "Coefficients"):
        terms = [term for term in first.bases[latent].terms if not isinstance(term, GroupEffect)]
        width = sum(term.width for term in terms)
        start += width
        if not all(isinstance(term, Constant | Linear) for term in terms):
            continue
        contrasts = [own.bases[latent].features(x)[0][:, :width] * _unit(own) for own in components]
        for own in contrasts:
            own[2:] = (own[2:] - own[0]) / steps
        origin = np.zeros(len(x))
        origin[:2] = first.family.origin
        used = np.flatnonzero(contrasts[0].any(axis=1))
        if draws:
            pairs = zip(contrasts, draws, strict=True)
            values = np.vstack([own[:, start - width : start] @ c.T for c, own in pairs]) + origin
            yield from (_of_draws(section, names[at], values[:, at]) for at in used)
        else:
            spans = [own.spans[latent].start + np.arange(width) for own in components]
            mean, limits = _of_mixture(components, contrasts, spans)
            for at in used:
                yield Estimate(
                    section, names[at], *(np.append(mean[at], limits[at]) + origin[at]).tolist()
                )


def group_estimates(design: Design, components: Sequence[Component]) -> Iterator[Estimate]:
    """Each stored group's intercept, less the population's, if there are few enough to list."""
    first, questions = components[0], design.data.questionnaire.questions
    for latent, suffix in _latents(first, ""):
        for at, term in enumerate(first.bases[latent].terms):
            if not (isinstance(term, GroupEffect) and 1 < len(term.loadings) <= MAX_OWN_WEIGHTS):
                continue
            question, contrasts, spans = (
                questions[design.encoding.question[term.group_input]],
                [],
                [],
            )
            for own in components:
                basis = own.bases[latent]
                effect = basis.terms[at]
                assert isinstance(effect, GroupEffect)
                contrasts.append(effect.loadings[1:, 0] * _unit(own))
                spans.append(np.arange(basis.width)[basis.spans[at]] + own.spans[latent].start)
            mean, limits = _of_mixture(components, contrasts, spans)
            for level, middle, own_limits in zip(
                question.levels, mean.tolist(), limits, strict=True
            ):
                section = f"Group effects: {question.name}{suffix}"
                yield Estimate(section, level, middle, *own_limits.tolist())


def of_part(estimates: Sequence[Estimate], label: str) -> tuple[Estimate, ...]:
    """With the part named, where the family has several."""
    if label == "all":
        return tuple(estimates)
    suffix = f" (days {label.removeprefix('all, ')})"
    return tuple(replace(own, section=own.section + suffix) for own in estimates)


def across_imputations(each: list[list[Estimate]]) -> list[Estimate]:
    """The spread between imputations widens each side of an interval (Rubin 1987)."""
    if len(each) == 1:
        return each[0]
    combined = []
    for alike in zip(*each, strict=True):
        figures = np.array([(own.mean, own.low, own.high) for own in alike], dtype=float)
        if np.isnan(figures).any():
            combined.append(alike[0])
            continue
        mean, sides = figures[:, 0].mean(), ((figures[:, 1:] - figures[:, :1]) ** 2).mean(axis=0)
        below, above = np.sqrt(sides + ndtri(_LIMITS) ** 2 * figures[:, 0].var())
        limits = (mean + np.array([0, -below, above])).tolist()
        combined.append(Estimate(alike[0].section, alike[0].name, *limits))
    return combined


def _figures(evidence: HyperparameterPosterior, mode: State, theta: Array) -> Figures:
    likelihood, bases = evidence.space.build(theta)
    figures: Figures = {
        ("Family parameters", name, "size"): v for name, v in likelihood.reported.items()
    }
    for latent, basis in enumerate(bases):
        if not (effects := effects_of(basis)):
            continue
        # The family's own variance on the latent scale, by the delta method (Nakagawa et al. 2017).
        rows = slice(None, None, len(evidence.x) // _TYPICAL_ROWS + 1)
        jet = likelihood.jet(evidence.engine.y[rows], mode.posterior.mean[:, rows])
        noise = 1 / max(-float(jet.second[latent, latent].mean()), 1e-12)
        total = noise + sum(np.exp(2 * effect.theta[0]) for effect in effects)
        for effect in effects:
            own = effect.figures()
            section = effect.name
            if isinstance(effect, RandomEffect):
                section = f"Random effects: {effect.name}"
                own["intraclass correlation", "share"] = np.exp(2 * effect.theta[0]) / total
            section += f", latent {latent + 1}" * bool(latent)
            figures |= {(section, *key): value for key, value in own.items()}
    return figures


def _latents(component: Component, title: str) -> list[tuple[int, str]]:
    """All but one that sets the spread, which has a section of its own."""
    count = len(component.bases) - bool(getattr(component.family, "spread_name", ""))
    return [(at, title + f", latent {at + 1}" * bool(at)) for at in range(count)]


def _unit(component: Component) -> float:
    return component.family.unit


def _of_draws(section: str, name: str, values: Array) -> Estimate:
    return Estimate(section, name, float(values.mean()), *np.quantile(values, _LIMITS).tolist())


def _of_mixture(
    components: Sequence[Component], contrasts: list[Array], spans: list[Array]
) -> tuple[Array, Array]:
    """Means, and (m, 2) Gaussian limits, of contrasts of equally likely components' weights."""
    means, variances = [], []
    for own, contrast, span in zip(components, contrasts, spans, strict=True):
        means.append(contrast @ own.mean[span])
        variances.append(row_dots(contrast @ own.covariance[np.ix_(span, span)], contrast))
    mean, variance = np.mean(means, axis=0), np.mean(variances, axis=0) + np.var(means, axis=0)
    return mean, mean[:, None] + np.sqrt(np.maximum(variance, 0))[:, None] * ndtri(_LIMITS)
