"""`poisson/dp`: posterior draws in the stored form."""

from dataclasses import replace

import numpy as np

from poissa.errors import FitError
from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.families.mixture import PoissonMixture
from poissa.model.privacy import (
    common_classes,
    enough_people,
)
from poissa.model.summary import Estimate
from poissa.model.terms import Basis, Constant, Linear
from poissa.training.data.design import Design
from poissa.training.dirichlet.chain import Draw
from poissa.training.dirichlet.posterior import counts_of, prior_of, sample_posterior
from poissa.training.fitting.spec import ModelSpec


def fit_dirichlet(design: Design, spec: ModelSpec) -> Model:
    """FitError if the chains do not mix."""
    settings, source = spec.settings.dp, design.encoding.question
    inputs = design.encoding.predictors
    if spec.questions is not None:
        inputs = inputs[np.isin(source[inputs], spec.questions[0])]
    counts = counts_of(design, inputs)
    posterior = sample_posterior(counts, prior_of(design, counts, settings), settings, design.seed)
    if problem := posterior.mixing.problem:
        raise FitError(problem)
    count, draws = min(settings.components, len(posterior.draws)), posterior.draws
    chosen = ((np.arange(count) + 0.5) * len(draws) / count).astype(int)
    basis = Basis((Constant(np.ones(1)), Linear(np.ones(len(inputs)), inputs)))
    squares, rng = np.mean(counts.x**2, axis=0), np.random.default_rng(design.seed)
    components = []
    for index in chosen:
        family, coefficients = stored_classes(draws[index], design.data.people, squares, rng)
        covariance = np.zeros((coefficients.size, coefficients.size))
        bases = (basis,) * len(coefficients)
        components.append(Component(1 / count, family, bases, coefficients.ravel(), covariance))
    model = Model(spec.name, design.data.questionnaire, design.encoding, tuple(components))
    return replace(model, estimates=_estimates(posterior.figures))


def _estimates(figures: dict[str, float]) -> tuple[Estimate, ...]:
    rows = {
        "classes": (figures["classes"], figures["classes_low95"], figures["classes_high95"]),
        "mass": (figures["mass"],),
        "largest R-hat": (figures["r_hat"],),
        "fewest effective draws": (figures["effective_draws"],),
    }
    return tuple(Estimate("Dirichlet process", name, *values) for name, values in rows.items())


def stored_classes(
    draw: Draw, people: Array, squares: Array, rng: np.random.Generator
) -> tuple[PoissonMixture, Array]:
    """A draw's classes of ten people or more, its small ones as one, and the new class; (L, p).

    `squares` (p,) are the inputs' mean squares, which turn variances of coefficients into that of
    log rates. Shares are drawn too, since a team shares the doubt about them.
    """
    sizes = np.bincount(draw.labels)
    large = common_classes(draw.labels, people, len(sizes))
    classes = [
        (float(size), beta, 0.0)
        for size, beta in zip(sizes[large], draw.coefficients[large], strict=True)
    ]
    unseen, scattered = draw.mass, ~large[draw.labels]
    if enough_people(people[scattered]):
        # Each person counts once, so that no one with many rows is most of the mean.
        owners = people[scattered]
        weights, beta = 1 / np.bincount(owners)[owners], draw.coefficients[draw.labels[scattered]]
        centre = np.average(beta, axis=0, weights=weights)
        variance = np.average((beta - centre) ** 2 @ squares, weights=weights)
        classes.append((float(len(owners)), centre, float(variance)))
    else:
        unseen += np.count_nonzero(scattered)
    classes.append((unseen, draw.base.mean, float(draw.base.sd**2 @ squares)))
    rows, coefficients, variances = map(np.array, zip(*classes, strict=True))
    return PoissonMixture(rng.dirichlet(rows), np.sqrt(variances)), coefficients
