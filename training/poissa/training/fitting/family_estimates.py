"""A fitted family's parameters, and how its spread depends on the predictors."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.families import Family, Likelihood
from poissa.model.families.gated import Hurdle
from poissa.model.summary import Estimate

_Z95 = 1.959964


def family_estimates(model: Model) -> tuple[Estimate, ...]:
    """For a model of one family. Parameters are averaged over its components."""
    means: dict[str, float] = defaultdict(float)
    for component in model.components:
        for name, value in _parameters(component.family):
            means[name] += component.weight * value
    own = [Estimate("Family parameters", name, float(mean)) for name, mean in means.items()]
    return (*own, *_spread(model))


def _parameters(family: Family | None, where: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(family, Likelihood):
        yield from ((name + where, value) for name, value in family.reported.items())
    elif isinstance(family, Hurdle):
        yield from _parameters(family.below, f", under {family.threshold} days")
        yield from _parameters(family.above, f", {family.threshold}+ days")


def _spread(model: Model) -> Iterator[Estimate]:
    """The spread's latent at the reference answers, and its change with each answer."""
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
    for (name, step), centre, reach in zip(rows, mean, _Z95 * sd, strict=True):
        if abs(centre) + reach > 1e-6:  # otherwise the spread does not use this answer
            figures = (np.array([centre, centre - reach, centre + reach]) / step).tolist()
            yield Estimate(f"Spread: {family.spread_name}", name, *figures)


def answer_changes(model: Model, reference: Array) -> Iterator[tuple[str, Array, float]]:
    """A name, the inputs with one answer moved from its reference, and by how many units."""
    encoding = model.encoding
    for at in np.unique(encoding.question[encoding.predictors]).tolist():
        question, own = model.questionnaire.questions[at], encoding.question == at
        if question.kind in ("binary", "categorical"):
            moves = [
                (f"{question.levels[int(code)]} vs {question.reference_answer}", code, 1.0)
                for code in np.setdiff1d(model.learned_levels(at), question.reference)
            ]
        else:
            step = float(encoding.scale[own][0] * (encoding.knee[own][0] or 1.0)) / 10
            moves = [
                ("per step" if question.levels else "per unit", question.reference + step, step)
            ]
        for label, code, size in moves:
            codes = model.reference_codes.copy()
            codes[at] = code
            x = np.where(own, encoding.encode(codes[None])[0], reference)
            yield f"{question.name}: {label}", x, size
