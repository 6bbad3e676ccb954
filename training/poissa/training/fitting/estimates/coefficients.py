"""Estimates of how the latents move with each answer and each group, in the table's units."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from poissa.model import Model
from poissa.model.arrays import Array, row_dots
from poissa.model.component import Component
from poissa.model.families import Likelihood
from poissa.model.groups import GroupEffect
from poissa.model.summary import Estimate
from poissa.model.terms import Basis, Constant, Linear
from poissa.training.data.design import Design
from poissa.training.fitting.estimates.intervals import LIMITS, estimate_from_draws
from poissa.training.inference.stored_effects import MAX_OWN_WEIGHTS


def spread_estimates(model: Model) -> Iterator[Estimate]:
    """In a -varying family: the spread at the reference answers, and its change with each."""
    family = model.components[0].family
    if not (isinstance(family, Likelihood) and family.spread_name):
        return
    reference = np.nan_to_num(model.encoding.encode(model.reference_codes[None]))
    changes = list(answer_changes(model, reference[0]))
    changed = np.array([x for _, x, _ in changes]).reshape(len(changes), reference.shape[1])
    moments = []
    for component in model.components:
        latents, cross = component.latents_with_changes(
            reference, changed, np.zeros(len(changed), int)
        )
        mean, variance = latents.mean[-1], latents.covariance[-1, -1]
        mean[1:] -= mean[0]
        variance[1:] += variance[0] - 2 * cross[-1, -1]
        moments.append(component.weight * np.array([mean, variance + mean**2]))
    mean, second = np.sum(moments, axis=0)
    sd = np.sqrt(np.maximum(second - mean**2, 0))
    mean[0] += family.spread_origin
    rows = [("at the reference answers", 1.0), *((name, step) for name, _, step in changes)]
    for (name, step), centre, reach in zip(rows, mean, ndtri(LIMITS[1]) * sd, strict=True):
        if abs(centre) + reach > 1e-6:  # otherwise the spread does not use this answer
            figures = (np.array([centre, centre - reach, centre + reach]) / step).tolist()
            yield Estimate(f"Spread: {family.spread_name}", name, *figures)


def answer_changes(model: Model, reference: Array) -> list[tuple[str, Array, float]]:
    """For each move of one answer from its reference: its name, inputs and size in units."""
    encoding, moves = model.encoding, list[tuple[int, str, float, float]]()
    for index in np.unique(encoding.question[encoding.predictors]).tolist():
        question = model.questionnaire.questions[index]
        if question.kind in ("binary", "categorical"):
            moves += [
                (index, f"{question.levels[int(code)]} vs {question.reference_answer}", code, 1.0)
                for code in model.learned_levels(index)
                if code != question.reference
            ]
        else:
            column = np.argmax(encoding.question == index)
            step, knee = float(encoding.scale[column]) / 10, float(encoding.knee[column])
            if knee:
                # The input is asinh(x / knee), which grows by log 2 when a large x doubles.
                code = knee * np.sinh(np.arcsinh(question.reference / knee) + step)
                moves.append((index, f"per doubling, well above {knee:g}", code, step / np.log(2)))
            else:
                label = "per step" if question.levels else "per unit"
                moves.append((index, label, question.reference + step, step))
    codes = np.tile(model.reference_codes, (len(moves), 1))
    for row, (index, _, code, _) in zip(codes, moves, strict=True):
        row[index] = code
    names = model.questionnaire.names
    return [
        (f"{names[index]}: {label}", np.where(encoding.question == index, x, reference), size)
        for (index, label, _, size), x in zip(moves, encoding.encode(codes), strict=True)
    ]


def coefficient_estimates(
    design: Design, components: Sequence[Component], draws: Sequence[Array] = ()
) -> Iterator[Estimate]:
    """The intercept and slopes of each latent that is linear.

    The intervals are Gaussian, unless `draws` holds each component's sampled weights.
    """
    first = components[0]
    if not any(map(_is_linear, first.bases)):
        return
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
        if not _is_linear(first.bases[latent]):
            continue
        contrasts = [
            each.bases[latent].features(x)[0][:, :width] * each.family.unit for each in components
        ]
        for contrast in contrasts:
            contrast[2:] = (contrast[2:] - contrast[0]) / steps
        origin = np.zeros(len(x))
        origin[:2] = first.family.origin
        used = np.flatnonzero(contrasts[0].any(axis=1))
        if draws:
            pairs = zip(contrasts, draws, strict=True)
            values = np.vstack([each[:, start - width : start] @ c.T for c, each in pairs]) + origin
            yield from (
                estimate_from_draws(section, names[index], values[:, index]) for index in used
            )
        else:
            spans = [each.spans[latent].start + np.arange(width) for each in components]
            mean, limits = _of_mixture(components, contrasts, spans)
            for index in used:
                yield Estimate(
                    section,
                    names[index],
                    *(np.append(mean[index], limits[index]) + origin[index]).tolist(),
                )


def group_estimates(design: Design, components: Sequence[Component]) -> Iterator[Estimate]:
    """Each stored group's intercept, less the population's, if there are few enough to list."""
    first, questions = components[0], design.data.questionnaire.questions
    for latent, suffix in _latents(first, ""):
        for index, term in enumerate(first.bases[latent].terms):
            if not (isinstance(term, GroupEffect) and 1 < len(term.loadings) <= MAX_OWN_WEIGHTS):
                continue
            question, contrasts, spans = (
                questions[design.encoding.question[term.group_input]],
                [],
                [],
            )
            for component in components:
                basis = component.bases[latent]
                effect = basis.terms[index]
                assert isinstance(effect, GroupEffect)
                contrasts.append(effect.loadings[1:, 0] * component.family.unit)
                spans.append(
                    np.arange(basis.width)[basis.spans[index]] + component.spans[latent].start
                )
            mean, limits = _of_mixture(components, contrasts, spans)
            for level, middle, own_limits in zip(
                question.levels, mean.tolist(), limits, strict=True
            ):
                section = f"Group effects: {question.name}{suffix}"
                yield Estimate(section, level, middle, *own_limits.tolist())


def _is_linear(basis: Basis) -> bool:
    return all(isinstance(term, Constant | Linear | GroupEffect) for term in basis.terms)


def _latents(component: Component, title: str) -> list[tuple[int, str]]:
    """Each latent's number and heading, leaving out one that sets the response's spread."""
    count = len(component.bases) - bool(getattr(component.family, "spread_name", ""))
    return [(index, title + f", latent {index + 1}" * bool(index)) for index in range(count)]


def _of_mixture(
    components: Sequence[Component], contrasts: list[Array], spans: list[Array]
) -> tuple[Array, Array]:
    """Means, and (m, 2) Gaussian limits, of contrasts of equally likely components' weights."""
    means, variances = [], []
    for component, contrast, span in zip(components, contrasts, spans, strict=True):
        means.append(contrast @ component.mean[span])
        variances.append(row_dots(contrast @ component.covariance[np.ix_(span, span)], contrast))
    mean, variance = np.mean(means, axis=0), np.mean(variances, axis=0) + np.var(means, axis=0)
    return mean, mean[:, None] + np.sqrt(np.maximum(variance, 0))[:, None] * ndtri(LIMITS)
